"""What an earlier release stored opens whole."""

import duckdb
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, hours, load_source, utc, weather_source

KINDS = ["load", "weather", "weather_forecast", "known_ahead", "load_forecast"]


def raw(project):
    return {kind: project.store.sql(f"from raw.{kind} order by all") for kind in KINDS}


@pytest.fixture
def format_1(project):
    """Two builds with every kind of source, and then a table for each kind, as format 1 had."""
    times, told = hours("2024-01-01", 96), {"time": "time", "issued_at": "told"}
    project.configure(
        load={"a": load_source()},
        weather={"w": weather_source()},
        weather_forecast={"w": weather_source("ahead.csv", temperature="mw", **told)},
        load_forecast={"theirs": load_source("ahead.csv", name="a", **told)},
        known_ahead={"plan": load_source("ahead.csv", delay=None, available_at="told")},
        task=DAY_AHEAD,
    )
    project.write("weather.csv", "time,temp", [(t, t.hour) for t in times])
    project.write("ahead.csv", "time,mw,told", [(t, t.day, utc("2024-01-01") - DAY) for t in times])
    for day, added in ((5, 0), (6, 1)):
        project.write("load.csv", "time,mw", [(t, 100 + added * t.hour) for t in times])
        project.fs("build", "--at", f"2024-01-0{day}")
    held = raw(project), project.store.dataset(), project.store.dataset(build=1)
    with duckdb.connect(project.store.file) as db:
        for kind in KINDS:
            db.execute(
                f"create table raw.copy as from raw.{kind}; drop view raw.{kind}; "
                f"alter table raw.copy rename to {kind}"
            )
        db.execute("drop table raw.delivered; update meta.format set version = 1")
        db.execute(
            "update meta.builds set recipe = 'old'; update meta.recipes set fingerprint = 'old'"
        )
    return held


def test_format_1_is_read_as_it_is_and_whole_after_a_build(project, format_1):
    values, newest, first = format_1
    assert all(rows.height for rows in values.values())
    for version in (1, 2):
        assert project.rows("from meta.format") == [(version,)]
        for kind, rows in raw(project).items():
            assert_frame_equal(rows, values[kind], check_exact=True)
        assert_frame_equal(project.store.dataset(), newest, check_exact=True)
        assert_frame_equal(project.store.dataset(build=1), first, check_exact=True)
        project.fs("audit", "--samples", 4)
        project.fs("build")
    assert project.rows("from duckdb_views() where schema_name = 'raw' and comment is null") == []
