"""What builds saw outranks what files say: edits, late runs, moves, blanks, placeholders and clocks."""

from datetime import UTC, datetime

import duckdb
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, HOUR, hours, load_source, utc, weather_source

from featurestore.pipeline import build
from featurestore.raw import placeholders
from featurestore.storage.database import open_store

SIX = hours("2024-01-01", 6)
YEAR = 365 * DAY
STATED = load_source(delay=None, available_at="stated")


def latest(project, at):
    return project.features("a", at)["load_latest"]


def loads(project):
    query = "select load from readings where quality = 'observed' order by valid_at"
    return [load for (load,) in project.rows(query)]


def write(project, values, file="load.csv"):
    return project.write(
        file, "time,mw", zip(hours("2024-01-01", len(values)), values, strict=True)
    )


@pytest.fixture
def build_with_clock(project, monkeypatch):
    """Builds while the computer's clock shows a time."""

    def run(shown):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return utc(shown) if isinstance(shown, str) else shown

        with monkeypatch.context() as patch:
            for module in (build, placeholders):
                patch.setattr(module, "datetime", Clock)
            return project.store.build()

    return run


@pytest.fixture
def edited(project):
    """The values were 100 when a build saw them, and became 150 under the same stated times."""
    project.configure(load={"a": STATED})
    for value, at in ((100, "2024-01-01T08:00"), (150, "2024-03-01")):
        project.write("load.csv", "time,mw,stated", [(t, value, t + 2 * HOUR) for t in SIX])
        project.store.build(at=at)
    return project


def test_an_edit_under_the_same_stated_time_is_known_from_its_build(edited):
    assert [latest(edited, at) for at in ("2024-01-01T08:00", "2024-03-01")] == [100, 150]


def test_the_audit_finds_a_value_that_is_dated_before_a_build_that_had_another(edited):
    assert edited.store.audit(samples=1).passed
    with duckdb.connect(edited.store.file) as db:
        db.execute("delete from history.load where build_id = 1")
        db.execute("update history.load set available_at = valid_at + interval 2 hour")
    [failure] = edited.store.audit(samples=1).failures
    assert "build 2 read it only at 2024-03-01T00:00Z (hours with such values: 6)" in failure


def with_runs(project, runs, **keys):
    """`runs` is {issued_at: temperature}, each for the first hours of 2024-01-20."""
    source = weather_source("runs.csv", issued_at="issued", **keys)
    write(project.configure(load={"a": load_source()}, weather_forecast={"w": source}), [1, 1])
    rows = [(utc(issued), t, temp) for issued, temp in runs.items() for t in hours("2024-01-20", 3)]
    project.write("runs.csv", "issued,time,temp", rows)
    return project


def temperatures(project, *moments):
    return [project.features("a", at, "2024-01-20T01:00")["temperature"] for at in moments]


def test_a_run_that_an_idle_build_lacked_is_known_from_the_build_that_saw_it(project):
    with_runs(project, {"2024-01-17T06:00": 1}).store.build(at="2024-01-17T14:00")
    assert not project.store.build(at="2024-01-18T14:00").changed
    with_runs(project, {"2024-01-17T06:00": 1, "2024-01-18T06:00": 2})
    assert project.store.build(at="2024-01-18T20:00").sources["weather_forecast.w"].late == 3
    assert temperatures(project, "2024-01-18T14:00", "2024-01-18T20:00") == [1, 2]

    assert project.store.audit(samples=1).passed
    with duckdb.connect(project.store.file) as db:
        db.execute("update history.weather set available_at = '2024-01-18 06:00Z' where value = 2")
    [failure] = project.store.audit(samples=1).failures
    assert failure.startswith('weather_forecast of "all"')


def test_a_late_or_edited_run_does_not_displace_a_newer_one(project):
    with_runs(project, {"2024-01-16T06:00": 1, "2024-01-18T06:00": 3}).store.build(
        at="2024-01-18T07:00"
    )
    with_runs(project, {"2024-01-16T06:00": 9, "2024-01-17T06:00": 2, "2024-01-18T06:00": 3})
    project.store.build(at="2024-01-19")
    assert temperatures(project, "2024-01-17T12:00", "2024-01-19") == [1, 3]


def test_an_old_archive_of_runs_in_pieces_is_not_late(project):
    with_runs(project, {"2024-01-17T06:00": 1}).store.build()
    with_runs(project, {"2024-01-17T06:00": 1, "2024-01-18T06:00": 2}).store.build()
    assert temperatures(project, "2024-01-18T06:00") == [2]


def test_a_run_is_not_used_once_it_is_older_than_max_age(project):
    with_runs(project, {"2024-01-16T06:00": 1, "2024-01-18T06:00": 2}, max_age="30h").store.build()
    moments = ["2024-01-17T11:59", "2024-01-17T12:00", "2024-01-18T06:00"]
    assert temperatures(project, *moments) == [1, None, 2]


def test_the_first_plan_for_a_series_is_late_if_builds_looked_for_it(project):
    plans = load_source("plans.csv", series="zone", delay=None, available_at="stated")
    project.configure(load={"a": load_source(), "b": load_source()}, known_ahead={"outage": plans})
    rows = [("b", utc("2024-01-20"), 5, utc("2024-01-02"))]
    write(project, [1, 1])
    project.write("plans.csv", "zone,time,mw,stated", rows)
    project.store.build(at="2024-01-05")
    project.write("plans.csv", "zone,time,mw,stated", [*rows, ("a", *rows[0][1:])])
    project.store.build(at="2024-01-06")
    query = "select series, available_at from history.load where quality = 'forecast' order by 1"
    assert project.rows(query) == [("a", utc("2024-01-06")), ("b", utc("2024-01-02"))]


def test_a_later_build_changes_the_past_only_by_values_that_no_build_had_looked_for(project):
    write(project.configure(load={"a": load_source()}), [1, 1])
    project.store.build(at="2024-01-01T02:58")
    write(project, [2, 1, 1])
    project.store.build(at="2024-01-01T04:00")
    with open_store(project.store.file) as db:
        moments = [utc("2024-01-01T02:59"), utc("2024-01-01T03:00")]
        assert [build.past_has_changed(db, 1, moment) for moment in moments] == [False, True]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("in/renamed.csv", [100, 100], [120, 120]),
        ("in/grown.csv", [100, 100, 7], [120, 120, 7]),
        ("in/2024/prelim.csv", [100, 101], [120, 101]),
    ],
)
def test_a_moved_file_delivers_only_what_is_new_in_it(project, name, values, expected):
    project.configure(load={"a": load_source("in/**/*.csv")})
    preliminary = write(project, [100, 100], "in/prelim.csv")
    project.store.build(at="2024-01-02")
    write(project, [120, 120], "in/final.csv")
    project.store.build(at="2024-01-10")
    preliminary.unlink()
    write(project, values, name)
    project.store.build(at="2024-01-11")
    assert loads(project) == expected
    write(project, [*values, 8], name)
    project.store.build(at="2024-01-12")
    assert loads(project) == [*expected, 8]


def test_a_file_that_once_had_only_a_header_is_not_the_origin_of_others(project):
    project.configure(load={"a": load_source("in/**/*.csv")})
    empty, full = write(project, [], "in/empty.csv"), write(project, [1, 2, 3], "in/old/load.csv")
    project.store.build(at="2024-01-02")
    empty.unlink()
    full.unlink()
    write(project, [1, None, 3], "in/new/load.csv")
    project.store.build(at="2024-01-03")
    assert loads(project) == [1, 3]


def test_rotated_files_deliver_nothing_but_going_back_to_old_content_is_a_revision(project):
    project.configure(load={"a": load_source("*.csv")})
    for files in ({"a": 1}, {"a": 2, "b": 1}, {"a": 3, "b": 2, "c": 1}):
        for name, value in files.items():
            write(project, [value, value], f"{name}.csv")
        project.store.build()
        assert loads(project) == [files["a"]] * 2
    (project.folder / "b.csv").unlink()
    for value in (4, 3):
        write(project, [value, value], "a.csv")
        project.store.build()
        assert loads(project) == [value] * 2


def test_a_blank_withdraws_its_value_from_the_build_that_saw_it(project):
    project.configure(load={"a": load_source()})
    for values, day in (([10, 0, 30, 99], 2), ([10, "", 30, ""], 3), ([10, 21, 30, ""], 4)):
        write(project, values)
        notes = project.store.build(at=f"2024-01-0{day}").notes
        assert any("2 values have turned blank" in note for note in notes) == (day == 3)
    rows = [project.features("a", f"2024-01-0{day}", SIX[2]) for day in (2, 3, 4)]
    assert [row["load_lag_1h"] for row in rows] == [0, 20, 21]
    assert [row["load_latest"] for row in rows] == [99, 30, 30]
    assert [row["load_mean_24h"] for row in rows] == pytest.approx([139 / 4, 20, 61 / 3])


def test_a_withdrawn_piece_takes_its_interval_and_its_day_with_it(project):
    daily = {"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}}
    project.configure(load={"a": load_source()}, task=daily)
    quarters = hours("2024-01-01", 96, HOUR / 4)
    for blanks, at in (((), "2024-01-02"), (quarters[83::4], "2024-01-03")):
        project.write("load.csv", "time,mw", [(t, "" if t in blanks else 1) for t in quarters])
        project.store.build(at=at)
    assert len(loads(project)) == 20
    assert project.rows("select value, superseded_at from history.energy") == [
        (24, utc("2024-01-03"))
    ]
    assert project.rows("select energy_latest from features.current") == [(None,)]


def test_a_blank_in_another_file_withdraws_nothing_and_says_so(project):
    write(project.configure(load={"a": load_source("*.csv")}), [1, 2, 3])
    project.store.build()
    write(project, [5, "", 6], "corrections.csv")
    [note] = project.store.build().notes
    assert "another file gave a value, which stays" in note
    assert loads(project) == [5, 2, 6]


def test_a_placeholder_is_never_stored_even_once_its_interval_has_ended(project, build_with_clock):
    project.configure(load={"a": load_source()})
    write(project, [5, 0, 0, 0, 0])
    assert "4 values are for times" in build_with_clock("2024-01-01T01:05").notes[0]
    write(project, [5, 6, 0, 0, 0])
    assert "1 values are unchanged" in build_with_clock("2024-01-01T03:05").notes[1]
    write(project, [5, 6, 0, 8, 0])
    build_with_clock("2024-01-01T09:00")
    assert project.rows("select value from raw.load order by valid_at") == [(5,), (6,), (8,)]


def test_a_zero_is_believed_once_the_file_has_moved_on_if_the_series_has_had_zeros(
    project, build_with_clock
):
    write(project.configure(load={"a": load_source()}), [0, 5, 0, 0, 0])
    build_with_clock("2024-01-01T02:05")
    write(project, [0, 5, 0, 8, 0])
    build_with_clock("2024-01-01T09:00")
    assert loads(project) == [0, 5, 0, 8]


def test_a_reading_of_the_running_interval_is_taken_when_that_has_ended(project, build_with_clock):
    write(project.configure(load={"a": load_source()}), [5, 6])
    build_with_clock("2024-01-01T01:05")
    assert loads(project) == [5]
    build_with_clock("2024-01-01T02:05")
    assert loads(project) == [5, 6]
    assert not build_with_clock("2024-01-01T02:10").changed


def test_a_replay_leaves_out_a_tail_of_zeros(project):
    write(project.configure(load={"a": load_source()}), [5, 0, 0])
    project.store.build(at="2024-01-01T01:05")
    assert loads(project) == [5]


@pytest.mark.parametrize(
    "wrong_builds", [[100], [110], [105, 110]], ids=["idle", "stored", "stuck"]
)
def test_builds_with_the_clock_ahead_hide_no_revision(project, build_with_clock, wrong_builds):
    write(project.configure(load={"a": load_source()}), [100, 100])
    project.store.build(at="2024-01-02")
    ahead = datetime.now(UTC) + YEAR
    for value in wrong_builds:
        write(project, [value, value])
        build_with_clock(ahead)
    for value in (wrong_builds[-1], 120):
        write(project, [value, value])
        project.store.build()
        assert project.rows("select load_latest from features.current") == [(value,)]
    assert latest(project, datetime.now(UTC) - HOUR) == 100
    incremental = project.derived()
    project.store.build(full=True)
    for table, rows in project.derived().items():
        assert_frame_equal(rows, incremental[table])


def test_a_build_with_the_clock_behind_backdates_nothing_for_good(project, build_with_clock):
    project.configure(load={"a": load_source()})
    for value, at in ((1, "2024-02-01"), (2, "2024-03-01"), (3, "2024-01-15"), (4, "2024-04-01")):
        write(project, [value, value])
        build_with_clock(at)
    moments = ["2024-02-15", "2024-03-15", "2024-04-01"]
    assert [latest(project, at) for at in moments] == [1, 2, 4]


def test_naming_the_decimal_mark_or_encoding_restates_only_what_reads_differently(project):
    def notes(**keys):
        return " ".join(
            project.configure(load={"a": load_source(**keys)}).store.build(force=True).notes
        )

    for last in ("2.125", "3.125"):
        (project.folder / "load.csv").write_text(f"time;mw\n{SIX[0]};1.500\n{SIX[1]};{last}\n")
        notes(decimal=".")
    assert "restated" not in notes(decimal=".", encoding="cp1252")
    assert not project.store.build().changed
    assert project.rows("select count(*) from history.load") == [(3,)]
    assert "restated" in notes(decimal=",", encoding="cp1252")
    assert loads(project) == [1500, 3125]


def test_other_stations_are_said_to_stand_in_only_where_a_region_has_some(project):
    project.configure(
        load={name: load_source() for name in "abc"},
        weather={"w": weather_source(station="station")},
        region={
            "one": {"series": ["a"], "stations": ["x"]},
            "two": {"series": ["b"], "stations": ["y"]},
        },
    )
    write(project, [1, 1])
    rows = [(name, t, 5) for name in "xy" for t in SIX if (name, t) != ("y", SIX[2])]
    project.write("weather.csv", "station,time,temp", rows)
    assert project.store.build().notes == [
        "Other stations stand in for the intervals that these lack: y (1) in region all."
    ]


def test_a_dry_run_counts_what_the_build_would(project):
    write(project.configure(load={"a": load_source()}), [1, 2])
    project.store.build(at="2024-01-01T03:30")
    write(project, [1, 5, 3, 4])
    dry = project.store.build(at="2024-01-02", dry_run=True)
    assert (dry.sources, dry.series_recomputed) == (project.store.build(at="2024-01-02").sources, 1)
    assert vars(dry.sources["load.a"]).items() >= {"new": 2, "revised": 1, "late": 1}.items()
