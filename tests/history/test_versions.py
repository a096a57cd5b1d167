"""When a value counts as known: stated times, revisions, late rows, priorities and restating."""

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, HOUR, hours, load_source, utc, weather_source

EIGHT = utc("2024-01-15T08:00")
STATED = load_source(delay=None, available_at="published")


def latest(project, at):
    return project.features("a", at)["load_latest"]


def value_at(project, valid_at, as_of):
    return project.features("a", as_of, valid_at + HOUR)["load_lag_1h"]


def test_a_revision_counts_from_when_it_was_published(project):
    rows = [(EIGHT, 120, utc("2024-01-17T09:00")), (EIGHT, 100, utc("2024-01-15T09:10"))]
    project.configure(load={"a": STATED}).write("load.csv", "time,mw,published", rows)
    project.fs("build")
    moments = ["2024-01-15T09:00", "2024-01-15T15:00", "2024-01-18T00:00"]
    assert [latest(project, at) for at in moments] == [None, 100, 120]
    with duckdb.connect(project.store.file, read_only=True) as plain:
        as_of = "select load_latest from features_as_of('{}:00Z')"
        assert [plain.execute(as_of.format(at)).fetchall()[0][0] for at in moments] == [
            None,
            100,
            120,
        ]
        assert plain.execute("select load_latest from features.current").fetchall() == [(120,)]
    assert project.rows("select load from clean.load") == [(120,)]


def test_a_stated_time_before_the_interval_ends_is_not_believed(project):
    project.configure(load={"a": STATED}).write(
        "load.csv", "time,mw,published", [(EIGHT, 1, EIGHT)]
    )
    project.fs("build")
    assert project.rows("select available_at from clean.load") == [(EIGHT + HOUR,)]


def test_a_changed_file_revises_from_the_build_that_saw_it(project):
    project.configure(load={"a": load_source()}).write("load.csv", "time,mw", [(EIGHT, 100)])
    project.fs("build", "--at", "2024-01-15T09:30")
    project.write("load.csv", "time,mw", [(EIGHT, 120), (EIGHT + HOUR, 7)])
    [counts] = project.store.build(at="2024-01-17T09:00").sources.values()
    assert (counts.new, counts.revised, counts.late) == (1, 1, 0)
    assert value_at(project, EIGHT, "2024-01-17T08:59") == 100
    assert value_at(project, EIGHT, "2024-01-17T09:00") == 120
    assert project.rows("select value from raw.load order by all") == [(7,), (100,), (120,)]


def test_a_late_row_is_unknown_until_it_arrives(project):
    day = [(t, 50) for t in hours("2024-01-15", 12) if not 2 <= t.hour <= 9]
    project.configure(load={"a": load_source()}).write("load.csv", "time,mw", day)
    project.fs("build", "--at", "2024-01-15T12:00")
    project.write("load.csv", "time,mw", [*day, (utc("2024-01-15T09:00"), 90)])
    assert project.store.build(at="2024-01-15T14:00").sources["load.a"].late == 1
    for _ in ("incremental", "full"):
        assert value_at(project, utc("2024-01-15T09:00"), "2024-01-15T13:00") is None
        assert value_at(project, utc("2024-01-15T09:00"), "2024-01-15T15:00") == 90
        project.fs("build", "--full")


def test_a_build_that_found_nothing_proves_a_row_late(project):
    project.configure(load={"a": load_source()}).write("load.csv", "time,mw", [(EIGHT, 1)])
    project.fs("build", "--at", "2024-01-15T09:30")
    before = project.store.file.stat()
    assert "Nothing new" in project.fs("build", "--at", "2024-01-15T10:30").stdout
    assert project.store.file.stat().st_mtime_ns == before.st_mtime_ns
    assert (
        "before the last build" in project.fs("build", "--at", "2024-01-15T10:00", exits=2).stderr
    )
    project.write("load.csv", "time,mw", [(t, 1) for t in hours("2024-01-15T08:00", 3)])
    project.fs("build", "--at", "2024-01-15T18:00")
    known = project.rows("select hour(available_at) from clean.load order by valid_at")
    assert known == [(9,), (18,), (11,)]


def test_old_history_in_pieces_and_new_series_are_not_late(project):
    project.configure(load={"a": load_source("*.csv", series="zone")})
    project.write("1.csv", "zone,time,mw", [("a", EIGHT, 1)])
    project.fs("build", "--at", "2024-02-01")
    rows = [("a", EIGHT - DAY, 1), ("a", EIGHT + DAY, 1), ("b", utc("2024-01-31"), 1)]
    project.write("2.csv", "zone,time,mw", rows)
    project.fs("build", "--at", "2024-02-02")
    assert project.rows("select distinct epoch(available_at - valid_at) from clean.load") == [
        (3600,)
    ]


def test_on_equal_keys_the_later_file_wins_and_a_later_build_revises(project):
    project.configure(load={"a": STATED | {"path": "*.csv"}})
    for name, value in (("m.csv", 100), ("n.csv", 105)):
        project.write(name, "time,mw,published", [(EIGHT, value, EIGHT + HOUR)])
    project.fs("build")
    assert latest(project, EIGHT + HOUR) == 105
    project.write("a.csv", "time,mw,published", [(EIGHT, 110, EIGHT + HOUR)])
    project.fs("build")
    assert latest(project, EIGHT + HOUR) == 105
    assert project.rows("select load from readings") == [(110,)]


def test_unsorted_rows_and_rows_that_leave_withdraw_nothing(project):
    project.configure(load={"a": load_source()})
    project.write("load.csv", "time,mw", [(EIGHT + 4 * HOUR, 30), (EIGHT, 10)])
    project.fs("build")
    assert latest(project, "2024-01-15T10:00") == 10
    project.write("load.csv", "time,mw", [(EIGHT + 5 * HOUR, 40)])
    project.fs("build")
    observed = "select load from clean.load where quality = 'observed' order by valid_at"
    assert project.rows(observed) == [(10,), (30,), (40,)]


def test_the_higher_priority_wins_once_it_is_available(project):
    project.configure(
        load={
            "telemetry": load_source("t.csv", name="a"),
            "settled": load_source("s.csv", name="a", delay="2d", priority=2, unit="kW"),
        }
    )
    project.write("t.csv", "time,mw", [(EIGHT, 100)])
    project.write("s.csv", "time,mw", [(EIGHT, 98_000)])
    project.fs("build", "--at", "2024-01-18")
    project.write("t.csv", "time,mw", [(EIGHT, 101)])
    project.fs("build", "--at", "2024-01-19")
    assert [latest(project, f"2024-01-{day}") for day in (16, 18, 20)] == [100, 98, 98]


def test_state_expires_after_max_age(project):
    project.configure(
        load={"a": load_source(max_age="5h")}, weather={"w": weather_source(max_age="3h")}
    )
    project.write("load.csv", "time,mw", [(EIGHT, 1)])
    project.write("weather.csv", "time,temp", [(utc("2024-01-15T06:00"), 5.0)])
    project.fs("build")
    rows = [project.features("a", f"2024-01-15T{at}") for at in ("08:59", "13:59", "15:00")]
    assert [row["temperature_latest"] for row in rows] == [5.0, None, None]
    assert [row["load_mean_24h"] for row in rows] == [None, 1, None]
    assert project.rows("select load_latest, temperature_latest from features.current") == [
        (None, None)
    ]


@pytest.fixture
def revised(project):
    """Three days of load, of which one value was revised by build 2."""
    rows = [(t.replace(tzinfo=None), 100 + t.hour) for t in hours("2024-01-15", 72)]
    project.configure(load={"a": load_source()}, task=DAY_AHEAD).write("load.csv", "time,mw", rows)
    project.fs("build", "--at", "2024-01-18")
    project.first = project.store.dataset()
    project.write("load.csv", "time,mw", [(rows[0][0], 90), *rows[1:]])
    project.fs("build", "--at", "2024-01-19")
    return project


def test_delay_and_unit_change_without_losing_versions(revised):
    revised.configure(load={"a": load_source(delay="3h", unit="GW")}, task=DAY_AHEAD)
    assert revised.store.build().sources["load.a"].files_read == 0
    versions = "select available_at, value from history.load where step = 473688 order by 1"
    assert revised.rows(versions) == [
        (utc("2024-01-15T04:00"), 100_000),
        (utc("2024-01-19"), 90_000),
    ]


def test_an_earlier_build_comes_back_under_its_own_project_file(revised):
    task = {"day_ahead": {"issue": "06:00", "horizon": "12h"}}
    revised.configure("Asia/Tokyo", unit="kW", load={"a": load_source(delay="2h")}, task=task)
    revised.fs("build", "--force")
    revised.fs("dataset", "--build", 1, "-o", revised.folder / "first.parquet")
    assert_frame_equal(pl.read_parquet(revised.folder / "first.parquet"), revised.first)
    assert not revised.store.dataset().equals(revised.first)
    assert "builds 1 to 3" in revised.fs("dataset", "--build", 9, "-o", "x.csv", exits=2).stderr


def test_restating_is_refused_where_it_would_hide_revisions(revised):
    before = revised.store.file.read_bytes()
    revised.configure(load={"a": load_source(stamps="end")})
    assert "earlier versions of 1 revised" in revised.fs("build", exits=2).stderr
    assert revised.store.file.read_bytes() == before
    revised.fs("build", "--force")
    assert revised.rows("select min(valid_at), count(*) from history.load") == [
        (utc("2024-01-14T23:00"), 72)
    ]
    assert revised.rows("select count(*) from raw.load") == [(72 + 1 + 72,)]


def test_restating_is_refused_where_the_files_have_dropped_rows(project):
    project.configure(load={"a": load_source()})
    project.write("load.csv", "time,mw", [(EIGHT, 1), (EIGHT + HOUR, 2)])
    project.fs("build")
    project.write("load.csv", "time,mw", [(EIGHT + HOUR, 3)])
    assert "1 values that have left" in project.fs("build", "--restate", "a", exits=2).stderr
    project.write("load.csv", "time,mw", [(EIGHT, 5), (EIGHT + HOUR, 6)])
    project.fs("build", "--restate", "a")
    assert [latest(project, EIGHT + n * HOUR) for n in (1, 2)] == [5, 6]


def test_a_source_that_returns_brings_its_versions_back(revised):
    before = revised.derived()
    revised.write("other.csv", "time,mw", [(EIGHT, 1)])
    revised.configure(load={"b": load_source("other.csv")})
    assert "[load.a] has left" in revised.fs("build").stderr
    assert revised.rows("select distinct series from features.load") == [("b",)]
    revised.configure(load={"a": load_source()}, task=DAY_AHEAD).fs("build")
    for table, rows in revised.derived().items():
        assert_frame_equal(rows, before[table])


def test_a_build_reads_and_recomputes_only_what_changed(project):
    project.configure(load={name: load_source(f"{name}*.csv") for name in "ab"})
    for name in ("a1", "a2", "b1"):
        project.write(f"{name}.csv", "time,mw", [(EIGHT + int(name[1]) * DAY, 1)])
    project.fs("build")
    project.write("a1.csv", "time,mw", [(EIGHT + DAY, 1)])  # Written again, but the same.
    project.write("a2.csv", "time,mw", [(EIGHT + 2 * DAY, 2)])
    before = project.store.file.read_bytes()
    assert "would recompute 1 series" in project.fs("build", "--dry-run").stdout
    assert project.store.file.read_bytes() == before
    report = project.store.build()
    assert [source.files_read for source in report.sources.values()] == [1, 0]

    sources = {"a": load_source("a*.csv"), "b": load_source("b*.csv", delay="2h")}
    assert project.configure(load=sources).store.build().series_recomputed == 1
    assert project.configure(load=sources, task=DAY_AHEAD).store.build().series_recomputed == 0
    assert project.rows("select count(*) from training.day_ahead") == [(3,)]


def test_a_build_cannot_be_in_the_future(project):
    project.configure(load={"a": load_source()}).write("load.csv", "time,mw", [(EIGHT, 1)])
    assert "in the future" in project.fs("build", "--at", "2200-01-01", exits=2).stderr


def test_state_after_a_long_silence_does_not_depend_on_how_it_was_built(project):
    project.configure(load={"a": load_source(delay="60d")})
    rows = [(t, n % 50 + 100) for n, t in enumerate(hours("2023-01-01", 100 * 24))]
    for count, at in ((99 * 24, "2023-04-10"), (100 * 24, "2023-04-11")):
        project.write("load.csv", "time,mw", rows[:count])
        project.fs("build", "--at", at)
    incremental = project.derived()["features.load"]
    project.fs("build", "--full")
    assert_frame_equal(incremental, project.derived()["features.load"], check_exact=True)


def test_someone_elses_forecast_is_kept_by_issue_and_is_no_load(project):
    vendor = load_source("vendor.csv", name="a", issued_at="issued", delay="10min", unit="kW")
    project.configure(load={"a": load_source()}, load_forecast={"vendor": vendor})
    project.write("load.csv", "time,mw", [(EIGHT, 1)])
    halves = hours("2024-03-16", 4, HOUR / 2)
    runs = [(EIGHT + n * HOUR, t, 1000 * (n + m)) for n in (0, 5) for m, t in enumerate(halves)]
    for count in (4, 8):
        project.write("vendor.csv", "issued,time,mw", runs[:count])
        project.fs("build")
    versions = project.rows(
        "select hour(valid_at), strftime(available_at, '%H:%M'), value from history.load "
        "where measure = 'load_forecast.vendor' order by all"
    )
    assert versions == [(0, "08:10", 0.5), (0, "13:10", 5.5), (1, "08:10", 2.5), (1, "13:10", 7.5)]
    assert project.rows("select load from readings") == [(1,)]
    assert project.rows("select load_latest from features.load") == [(1,)]
    project.configure(load={"b": load_source()}, load_forecast={"vendor": vendor})
    assert 'forecasts "a", which is in no load source' in project.fs("build", exits=2).stderr


def test_a_file_of_scattered_corrections_revises_single_hours(project):
    times = hours("2024-01-01", 1000)
    project.configure(load={"a": load_source("*.csv")}).write(
        "a.csv", "time,mw", [(t, 10) for t in times]
    )
    project.fs("build")
    corrected = [times[n * n] for n in range(2, 30)]
    project.write("b.csv", "time,mw", [(t, 11) for t in corrected])
    assert project.store.build().sources["load.a"].revised == len(corrected)
    assert project.rows("select valid_at from clean.load where load = 11 order by 1") == [
        (t,) for t in corrected
    ]


def test_renaming_a_source_cannot_hide_its_history(project):
    times = hours("2024-01-01", 48)
    project.configure(load={"a": load_source()})
    project.write("load.csv", "time,mw", [(t, 100) for t in times])
    project.fs("build", "--at", "2024-01-03")
    project.configure(load={"b": load_source(name="a")})
    project.fs("build", "--at", "2024-01-03")  # Its file has all that the old one had.
    project.write("load.csv", "time,mw", [(t, 120 if t == times[-1] else 100) for t in times[24:]])
    project.fs("build", "--at", "2024-01-10")

    project.configure(load={"c": load_source(name="a")})
    said = project.fs("build", exits=2).stderr
    assert "hide 24 values" in said and "versions of 1 revised" in said
    assert project.features("a", "2024-01-05")["load_latest"] == 100
    project.fs("build", "--force")
    assert project.rows("select count(*) from clean.load") == [(24,)]
