"""The events file's overrides: what each does to a forecast, and from when it is known."""

import json

import polars as pl
import pytest
from support import DAY_AHEAD, hours, load_source, utc

from featurestore.stages.overrides import Overrides
from featurestore.stages.problem import Problem

HEADER = "series,start,end,action,value,announced,note"
DAY = ("2024-03-12", "2024-03-12")


def desk(project, events, task=DAY_AHEAD, **keys):
    """Two flat series, of 1,000 and 200 MW, so that the model's own number is known."""
    times = hours("2024-02-01", 60 * 24)
    project.write(
        "load.csv",
        "time,zone,mw",
        [(t, z, mw) for t in times for z, mw in (("a", 1000), ("b", 200))],
    )
    project.write("events.csv", HEADER, events)
    load = {"zones": load_source(series="zone")}
    return project.configure("America/Chicago", events="events.csv", load=load, task=task, **keys)


def changes(project, issued_at, targets, series="a"):
    """What a forecast of 1,000, give or take 100, becomes."""

    rows = pl.DataFrame({"target_at": targets}).with_columns(
        series=pl.lit(series), issued_at=utc(issued_at), forecast=1000.0, q10=900.0
    )
    with project.store._opened() as (db, settings):
        problem = Problem(settings, settings.task["day_ahead"], {}, "past", [], {})
        return Overrides.read(db, problem).applied(rows)


def test_each_action_changes_the_forecast_and_its_band(project):
    events = [
        ("a", "2024-03-12T01:00Z", "2024-03-12T04:00Z", "add", "-100", "", "outage"),
        ("", "2024-03-12T02:00Z", "2024-03-12T03:00Z", "Scale", "0.5", "", ""),
        ("a", "2024-03-12T03:00Z", "2024-03-12T04:30Z", "set", "1,200", "", "test"),
    ]
    desk(project, events).store.build(at="2024-03-01")
    found = changes(project, "2024-03-11", hours("2024-03-12", 6))
    assert found["forecast"].to_list() == [1000, 900, 400, 1200, 1100, 1000]
    assert found["q10"].to_list() == [900, 800, 350, 1200, 1050, 900]
    assert set(found["model_forecast"]) == {1000}
    assert found["override"].to_list() == [
        None,
        "outage",
        "scale 0.5; outage",
        "outage; test",
        "test",
        None,
    ]
    other = changes(project, "2024-03-11", hours("2024-03-12", 4), "b")
    assert other["forecast"].to_list() == [1000, 1000, 500, 1000]


def test_a_days_energy_changes_by_the_hours_that_the_day_has(project):
    daily = {"day_ahead": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}}
    desk(project, [("a", "2024-03-10", "2024-03-11 06:00", "add", -10, "", "")], daily)
    project.store.build(at="2024-03-01")
    days = [utc("2024-03-10T06:00"), utc("2024-03-11T05:00"), utc("2024-03-12T05:00")]
    assert changes(project, "2024-03-09", days)["forecast"].to_list() == [770, 940, 1000]


def outage(size, announced):
    return [("a", *DAY, "add", size, announced, "")]


@pytest.mark.parametrize(
    ("builds", "seen"),
    [
        ({"03-05": outage(-8, "")}, {"03-04": 0, "03-06": -8}),
        ({"03-05": outage(-8, "2024-03-02 09:00")}, {"03-02": 0, "03-03": -8}),
        ({"03-01": outage(-8, "2024-03-02")}, {"03-02T23:00": 0, "03-03T06:00": -8}),
        ({"03-02 09:00": outage(-8, "2024-03-02")}, {"03-02T14:59": 0, "03-02T15:00": -8}),
        # A build looked after the stated time, and did not find it.
        ({"03-03": [], "03-05": outage(-8, "2024-03-02 09:00")}, {"03-04": 0, "03-06": -8}),
        ({"03-01": [], "03-05": outage(-8, "2024-03-02 09:00")}, {"03-02": 0, "03-04": -8}),
        # An archive is not late.
        ({"03-20": [], "03-21": outage(-8, "2024-03-02 09:00")}, {"03-02": 0, "03-04": -8}),
        (
            {"03-20": outage(-8, "2024-03-02 09:00"), "03-21": outage(-5, "2024-03-02 09:00")},
            {"03-04": -8, "03-22": -5},
        ),
        (
            {
                "03-03": outage(-8, ""),
                "03-06": outage(-5, "2024-03-04 09:00"),
                "03-08": [],
                "03-10": outage(-8, ""),
            },
            {"03-04": -8, "03-05": -5, "03-07": -5, "03-09": 0, "03-11": -8},
        ),
    ],
)
def test_an_override_is_seen_only_while_it_was_known(project, builds, seen):
    desk(project, [])
    for at, events in builds.items():
        project.write("events.csv", HEADER, events)
        project.store.build(at=f"2024-{at}")
    for at, change in seen.items():
        found = changes(project, f"2024-{at}", [utc("2024-03-12T12:00")])
        assert found["forecast"].item() == 1000 + change, at


def test_a_project_that_drops_its_events_file_cancels_them(project):
    desk(project, outage(-8, "")).store.build(at="2024-03-01")
    file = project.folder / "featurestore.toml"
    file.write_text(file.read_text().replace(f"events = {json.dumps('events.csv')}", ""))
    project.store.build(at="2024-03-05")
    target = [utc("2024-03-12T12:00")]
    assert [
        changes(project, at, target)["forecast"].item() for at in ("2024-03-04", "2024-03-06")
    ] == [992, 1000]


def test_a_wrong_override_is_refused(project):
    desk(project, [])
    for events, said in [
        (outage("", ""), "line 2: this action needs a number"),
        (outage("800 MW", ""), 'line 2: "800 MW" is not a number'),
        (outage(-8, "soon"), 'line 2: "soon"'),
        ([("a", *DAY, "scale", 90, "", "")], "line 2: scale takes a factor"),
        (outage(-8, "") * 2, "line 3: this repeats an earlier row"),
        ([("A", *DAY, "add", 1, "", "")], 'there is no series "A". Did you mean "a"?'),
    ]:
        project.write("events.csv", HEADER, events)
        assert said in project.fs("build", exits=2).stderr
