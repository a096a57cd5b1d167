"""Totals in the store: as of any moment, each is the sum of its parts as they were known then."""

import random
from zoneinfo import ZoneInfo

import oracle
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, HOUR, hours, load_source

from featurestore.storage.database import connect

ZONE = ZoneInfo("America/New_York")
TIMES = hours("2024-10-18 04:00", 22 * 24)  # The clocks go back on 3 November.
TOTALS = {
    "town": {"of": ["feeder_*"]},
    "net": {"of": {"town": 1.03, "pv": -1}},
    "metered": {"of": ["town"]},
    "all": {"of": ["metered", "pv"]},
}
SUMS = {
    "town": {"feeder_1": 1, "feeder_2": 1},
    "net": {"feeder_1": 1.03, "feeder_2": 1.03, "pv": -1},
    "metered.rest": {"metered": 1, "feeder_1": -1, "feeder_2": -1},
    "all": {"metered": 1, "pv": 1},
}


def configure(project, total=TOTALS, **keys):
    source = load_source(series="name", delay="1h", max_age="12h")
    project.configure(str(ZONE), load={"m": source}, total=total, **keys)


def steady(project, total, names=("feeder_1", "feeder_2", "pv"), **keys):
    configure(project, total, **keys)
    project.write("load.csv", "name,time,mw", [(n, t, 10) for n in names for t in TIMES[:240]])
    return project


def test_sums_follow_gaps_revisions_and_withdrawals_as_a_full_build_does(project):
    chance, names = random.Random(0), ["feeder_1", "feeder_2", "pv", "metered"]
    configure(project, task={"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}})
    file, versions = {}, []
    for count in (400, 430, 431, 480, 528):
        now = TIMES[count - 1] + 2 * HOUR
        for name, time in ((name, time) for name in names for time in TIMES[:count]):
            value = round(chance.uniform(80, 160), 2)
            if (name, time) not in file:
                file[name, time] = None if chance.random() < 0.01 else value
                versions.append((name, time, time + 2 * HOUR, file[name, time]))
            elif file[name, time] and time > now - 5 * DAY and chance.random() < 0.04:
                file[name, time] = chance.choice([value, value, None])
                versions.append((name, time, now, file[name, time]))
        project.write("load.csv", "name,time,mw", [(*key, mw) for key, mw in file.items()])
        project.store.build(at=now)

    spine = [(name, t, t + 14 * HOUR) for name in SUMS for t in TIMES[380::7]]
    rows = pl.DataFrame(spine, ["series", "issued_at", "target_at"], orient="row")
    for row in project.store.dataset("daily", spine=rows).to_dicts():
        at = row["issued_at"], row["target_at"], ZONE
        load = oracle.summed(versions, SUMS[row["series"]], row["issued_at"])
        expected = oracle.load_features(load, *at, max_age=12 * HOUR)
        expected |= oracle.daily_load_features(load, *at, delay=HOUR)
        if expected["energy_age_hours"] >= 24 + 12:
            expected |= dict.fromkeys(["energy_latest", "energy_mean_168h", "energy_std_168h"])
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5), row

    assert project.store.audit(samples=8).passed
    incremental = project.derived()
    project.store.build(full=True)
    for table, full in project.derived().items():
        assert_frame_equal(incremental[table], full, check_exact=True)


def test_the_audit_finds_a_total_that_is_known_before_its_parts(project):
    steady(project, {"town": TOTALS["town"]}).fs("build")
    with connect() as db:
        db.execute(f"attach '{project.store.file}' as store")
        db.execute(
            "update store.history.load set available_at = available_at - interval 1 hour "
            "where series = 'town'"
        )
    assert '"town" for 2024-10' in project.fs("audit", "--samples", 8, exits=1).output


def test_a_changed_total_is_made_again_and_a_removed_one_goes(project):
    loads = "select distinct series, load from readings where series not like 'feeder%' order by 1"
    steady(project, {"town": {"of": {"*": 1, "pv": -0.5}}}).fs("build")
    assert project.rows(loads) == [("pv", 10), ("town", 15)]
    steady(project, {"town": {"of": ["feeder_1"]}}).fs("build")
    assert project.rows(loads) == [("pv", 10), ("town", 10)]
    steady(project, {}).fs("build")
    assert project.rows("from history.load where series = 'town'") == []


def test_parts_that_never_overlap_give_a_total_without_values(project):
    configure(project, {"town": TOTALS["town"]})
    rows = [(f"feeder_{n // 48}", t, 10) for n, t in enumerate(TIMES[:96])]
    project.write("load.csv", "name,time,mw", rows)
    assert '"town" has no values' in project.fs("build").output
    assert project.rows("from readings where series = 'town'") == []
    project.fs("audit", "--samples", 2)


@pytest.mark.parametrize(
    ("total", "message"),
    [
        ({"a": {"of": ["feder_1"]}}, '"feder_1" is no series or total. Did you mean "feeder_1"'),
        ({"a": {"of": ["line_*"]}}, '[total.a]: "line_*" matches no series'),
        ({"a": {"of": ["b", "pv"]}, "b": {"of": ["a"]}}, "in a circle: a has b has a"),
        ({"pv": {"of": ["pv"]}}, "in a circle: pv has pv"),
        ({"a": {"of": ["feeder_*"]}, "b": {"of": ["a", "*"]}}, '"feeder_1" would count twice'),
        ({"a": {"of": {"*": 1, "feeder_*": 2}}}, 'two patterns give "feeder_1" different factors'),
    ],
)
def test_a_wrong_total_is_refused(project, total, message):
    assert message in steady(project, total).fs("build", exits=2).output


def test_parts_in_two_time_zones_are_refused(project):
    west = {"west": {"series": ["pv"], "timezone": "America/Denver"}}
    steady(project, {"a": {"of": ["*"]}}, region=west)
    assert 'its part "pv" in America/Denver' in project.fs("build", exits=2).output


def test_the_check_finds_where_a_meter_leaves_its_parts_but_not_its_losses(project):
    chance = random.Random(0)
    configure(project, {"town": TOTALS["town"]})
    rows = []
    for n, time in enumerate(TIMES):
        one, two = (chance.uniform(900, 1500) for _ in range(2))
        metered = 1.04 * (one + two) + chance.uniform(-9, 9)
        rows += [("feeder_1", time, one), ("feeder_2", time, two)]
        rows.append(("town", time, one + two - 400 if n == 100 else metered))
    project.write("load.csv", "name,time,mw", rows)
    project.store.build(at=TIMES[-1] + 2 * HOUR)
    [finding] = [found for found in project.store.check().findings if found.check == "total"]
    assert (finding.subject, finding.severity) == ("town", "warning")
    assert "on 1 day: 400 MW below on 2024-10-22" in finding.message
