"""A database's rows give what the same rows give in a file."""

import logging
import re
import sys
import tomllib
import traceback
from datetime import date

import pytest
from polars.testing import assert_frame_equal
from sources.remote.checks import assert_nowhere, counts
from sources.remote.servers import PASSWORD, cutting_after, free_port
from support import DAY, Project, hours, load_source, utc

from featurestore import UserError
from featurestore.sources.remote.selects import query_for

SELECT = "select ts, zone, mw from telemetry where ts >= $since"
TABLE = "create table telemetry (ts timestamp, zone varchar(9), mw decimal(9, 3))"


def source(**keys):
    usual = {"database": "${DB}", "select": SELECT, "time": "ts", "series": "zone", "value": "mw"}
    return usual | {"delay": "1h"} | keys


def set_up(project, timezone="UTC", **keys):
    return project.configure(timezone, load={"a": source(**keys)})


def store(database, values):
    """Makes the table hold {(time, zone): mw}."""
    rows = ", ".join(f"('{at:%F %T}', '{zone}', {mw})" for (at, zone), mw in values.items())
    database.run(f"drop table if exists telemetry; {TABLE}; insert into telemetry values {rows}")


def days(first, count, zones="N"):
    return {(at, zone): 100 + at.hour / 8 for at in hours(first, 24 * count) for zone in zones}


def loads(project):
    return dict(project.rows("select valid_at, load from clean.load"))


LATE, REVISED = (utc("2024-01-02T05:00"), "N"), (utc("2024-01-02T09:00"), "S")
DELIVERIES = {
    "2024-01-04T01:00": {key: mw for key, mw in days("2024-01-01", 3, "NS").items() if key != LATE},
    "2024-01-05T01:00": days("2024-01-01", 4, "NS") | {REVISED: 104.5},
    "2024-01-06T01:00": days("2024-01-01", 4, "NS"),
}


@pytest.fixture(scope="module")
def from_a_file(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("file"))
    project.configure(load={"a": load_source(series="zone", delay="1h")})
    for at, values in DELIVERIES.items():
        project.write("load.csv", "time,zone,mw", [(*key, mw) for key, mw in values.items()])
        project.store.build(at=at)
    return project.derived()


def test_revisions_and_late_rows_are_as_in_a_file(project, database, from_a_file):
    tallies = []
    for at, values in DELIVERIES.items():
        store(database, values)
        tallies.append(tuple(counts(set_up(project).store.build(at=at)).values()))
    assert tallies == [(143, 0, 0), (49, 1, 1), (0, 1, 0)]
    for table, rows in project.derived().items():
        assert_frame_equal(rows, from_a_file[table])
    assert not project.store.build().changed


def test_a_build_reads_back_only_reread_and_a_full_one_reads_all(project, database):
    values, old, recent = days("2024-01-01", 10), utc("2024-01-07T23:00"), utc("2024-01-08")
    store(database, values)
    set_up(project, reread="2d").fs("build")
    store(database, values | {(old, "N"): 105, (recent, "N"): 104})
    assert counts(project.store.build())["revised"] == 1
    assert (loads(project)[old], loads(project)[recent]) == (values[old, "N"], 104)
    assert counts(project.store.build(full=True, dry_run=True))["revised"] == 1


@pytest.mark.parametrize(
    ("kind", "zone"), [("timestamptz", "Pacific/Auckland"), ("timestamp", "America/Los_Angeles")]
)
def test_no_row_is_missed_in_any_zone(project, postgresql, kind, zone):
    """The server's sessions are in a third zone."""
    postgresql.run(f"create table telemetry (ts {kind}, zone text, mw real)")
    set_up(project, zone, reread="0h")
    for first, last in [
        ("01-01 00:00", "01-02 02:00"),
        ("01-02 03:00", "01-02 14:00"),
        ("01-02 15:00", "01-03 00:00"),
    ]:
        postgresql.run(
            f"set timezone = '{zone}'; insert into telemetry select t, 'N', 0.1 from "
            f"generate_series(timestamptz '2024-{first}', '2024-{last}', '1 hour') as t"
        )
        project.fs("build")
    query = f"select count(*), min(valid_at at time zone '{zone}')::text, max(load) from clean.load"
    assert project.rows(query) == [(49, "2024-01-01 00:00:00", 0.1)]


@pytest.mark.parametrize(
    ("name", "series"),
    [
        ("871234567890123456::numeric(18)", "871234567890123456"),
        ("87123456789012345678::numeric(20)", "87123456789012345678"),
        ("'0b9e5d3c-1111-4222-8333-123456789abc'::uuid", "0b9e5d3c-1111-4222-8333-123456789abc"),
    ],
)
def test_postgresqls_own_types_keep_their_values(project, postgresql, name, series):
    select = f"""
        select date '2024-01-01' as day, time '00:00' + n * interval '1 hour' as clock,
            {name} as zone, mw::numeric, '{{}}'::jsonb as unused
        from (values (0, '45.500'), (1, '46'), (2, 'NaN'), (3, null)) as given (n, mw);  -- last"""
    set_up(project, select=select, time=["day", "clock"]).fs("build")
    stored = project.rows("select series, valid_at, load from clean.load order by 2")
    assert stored == [(series, utc("2024-01-01"), 45.5), (series, utc("2024-01-01T01:00"), 46)]


def test_a_time_of_24_00_ends_its_day(project, postgresql):
    select = """select date '2024-01-01' as day, clock::time, mw
        from (values ('22:00', 1), ('23:00', 2), ('24:00', 3)) as given (clock, mw)"""
    set_up(project, select=select, series=None, time=["day", "clock"], stamps="end").fs("build")
    assert loads(project) == dict(zip(hours("2024-01-01T21:00", 3), [1, 2, 3], strict=True))


def test_a_sqlite_column_may_mix_numbers_and_text(project, sqlite):
    sqlite.run(
        "create table telemetry (ts, zone, mw); insert into telemetry values "
        "('2024-01-01T00:00Z', 7, 1), ('2024-01-01T01:00Z', 7, 1.5), ('2024-01-01T02:00Z', 7, '2'), "
        "('2024-01-01T03:00Z', 7, '')"
    )
    set_up(project, "Asia/Tokyo").fs("build")
    assert loads(project) == dict(zip(hours("2024-01-01", 3), [1, 1.5, 2], strict=True))


def test_a_repeated_hour_needs_an_order(project, postgresql):
    postgresql.run(
        "create table telemetry (id serial, ts timestamp, zone text, mw int); "
        "set timezone = 'Europe/Berlin'; insert into telemetry (ts, zone, mw) "
        "select t, 'N', extract(hour from t at time zone 'UTC') from "
        "generate_series(timestamptz '2024-10-26 22:00Z', '2024-10-27 03:00Z', '1 hour') as t;"
        "update telemetry set mw = mw where mw = 0"  # It moves to the table's end.
    )
    assert "order by ts, id" in set_up(project, "Europe/Berlin").fs("build", exits=2).stderr
    set_up(project, "Europe/Berlin", select=f"{SELECT} order by ts, id").fs("build")
    stored = project.rows("select hour(valid_at), value from raw.load")
    assert len(stored) == 6 and all(hour == value for hour, value in stored)


def test_every_kind_of_source_can_come_from_a_database(project, sqlite):
    """Forecasts reach two weeks ahead, and are selected by their time of issue."""
    store(sqlite, days("2024-01-01", 3))
    sqlite.run("create table runs (issued, ts, number)")
    of_runs = {"database": "${DB}", "select": "select * from runs where issued >= $since"}
    of_runs |= {"time": "ts", "reread": "1d"}
    issued = of_runs | {"issued_at": "issued", "delay": "0h"}
    project.configure(
        load={"a": source()},
        weather={
            "w": source(
                series=None, value=None, temperature="t", select="select ts, 7 as t from telemetry"
            )
        },
        weather_forecast={"f": issued | {"temperature": "number", "name": "w"}},
        load_forecast={"theirs": issued | {"value": "number", "name": "N"}},
        known_ahead={"price": of_runs | {"value": "number", "available_at": "issued"}},
    )
    for number in (1, 2):
        start = f"2024-01-0{number}"
        rows = (f"('{start} 00:00', '{at:%F %T}', {number})" for at in hours(start, 14 * 24))
        sqlite.run(f"insert into runs values {', '.join(rows)}")
        project.fs("build", "--at", f"{start}T01:00")
    for kind in ("weather_forecast", "load_forecast", "known_ahead"):
        stored = project.rows(f"select value, count(*) from raw.{kind} group by 1 order by 1")
        assert stored == [(1, 14 * 24), (2, 14 * 24)]
    assert project.rows("select distinct temperature from clean.weather") == [(7,)]


def test_an_empty_result_is_noted_and_settles_nothing(project, database):
    database.run(TABLE)
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    project.configure(load={"a": source(), "b": load_source()})
    assert "select gives no rows" in project.fs("build").stderr
    store(database, days("2024-01-01", 1))
    assert counts(project.store.build(dry_run=True))["new"] == 24


def test_a_table_that_is_emptied_loses_nothing(project, sqlite):
    store(sqlite, days("2024-01-01", 1))
    set_up(project).fs("build")
    sqlite.run("delete from telemetry")
    assert "select gives no rows with $since as 2023-12-25" in project.fs("build").stderr
    assert project.rows("select count(*) from clean.load") == [(24,)]


WRITES = [
    "delete from telemetry",
    "select 1; drop table telemetry",
    "select * into other from telemetry",
    "with gone as (delete from telemetry returning *) select * from gone",
    "with x as (select 1) delete from telemetry returning *",
]


def test_select_cannot_change_the_database(project, database):
    store(database, days("2024-01-01", 1))
    for select in WRITES:
        assert "[load.a]: select" in set_up(project, select=select).fs("build", exits=2).stderr
    assert counts(set_up(project).store.build(dry_run=True))["new"] == 24


def test_nor_can_a_function_that_it_calls(project, postgresql):
    store(postgresql, days("2024-01-01", 1))
    postgresql.run(
        "create function tidy() returns int language sql as 'delete from telemetry; select 1'"
    )
    set_up(project, select="select ts, zone, mw, tidy() from telemetry")
    assert "read-only transaction" in project.fs("build", exits=2).stderr
    assert postgresql.run("select count(*) from telemetry") == "24"


def test_sql_server_is_sent_nothing_but_a_query():
    """It has no read-only session, and needs no semicolon between statements."""
    with pytest.raises(UserError, match="only reads"):
        query_for("select 1 delete from telemetry", "mssql", date(2024, 1, 2), "[load.a]")
    select = "select [update] from t where kind <> 'delete;' and ts >= $since;"
    query = query_for(select, "mssql", date(2024, 1, 2), "[load.a]")
    assert query.strip() == "select [update] from t where kind <> 'delete;' and ts >= '20240102'"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"select": "select * from telemetri"}, "telemetri"),
        ({"value": "kw"}, 'the select of [load.a]: there is no column "kw"'),
    ],
)
def test_a_mistake_in_the_query_is_the_users(project, database, keys, message):
    store(database, days("2024-01-01", 1))
    assert message in set_up(project, **keys).fs("build", exits=2).stderr


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("now() as ts, 1 as mw, 2 as mw", 'two columns called "mw"'),
        ("now() as ts, interval '1h' as mw", '"mw" is an interval'),
        ("timestamptz 'infinity' as ts, 1 as mw", '"ts" holds an infinite time'),
    ],
)
def test_a_result_that_is_no_table_of_readings_is_explained(project, postgresql, columns, message):
    set_up(project, select=f"select {columns}", series=None)
    assert message in project.fs("build", exits=2).stderr


@pytest.fixture
def beside_a_file(project, postgresql):
    store(postgresql, days("2024-01-01", 60, "NSEW"))
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    return project.configure(load={"a": source(), "b": load_source()})


def test_a_dropped_connection_stores_none_of_its_rows(beside_a_file, postgresql, monkeypatch):
    with cutting_after(50_000, postgresql.url) as url:
        monkeypatch.setenv("DB", url)
        assert "${DB} was not read" in beside_a_file.fs("build", exits=3).stderr
    assert beside_a_file.rows("select distinct series from clean.load") == [("b",)]
    monkeypatch.setenv("DB", postgresql.url)
    assert counts(beside_a_file.store.build())["new"] == 60 * 24 * 4


@pytest.mark.parametrize(
    ("was", "now", "cause"),
    [
        (PASSWORD, "hunter2-wrong", "password authentication failed"),
        (PASSWORD, "hunter2@hunter2/hunter2%zz#", "password authentication failed"),
        (r":\d+/", ":{closed}/", "Connection refused"),
        ("$", "?bad hunter2-Xq", "${DB} was not read"),
        ("^.*", "host=127.0.0.1 password=hunter2", "its file cannot be opened"),
    ],
)
def test_a_database_out_of_reach_is_a_failed_download(
    beside_a_file, postgresql, monkeypatch, caplog, was, now, cause
):
    monkeypatch.setenv("DB", re.sub(was, now.format(closed=free_port()), postgresql.url))
    with caplog.at_level(logging.DEBUG):
        output = beside_a_file.fs("build", exits=3).output
    assert cause in output and "The next build tries again" in output
    assert beside_a_file.rows("select distinct series from clean.load") == [("b",)]
    assert_nowhere("hunter2", beside_a_file, output, caplog.text)


def test_a_first_build_names_the_source_that_it_lacks(project, sqlite):
    region = {"r": {"series": ["N"]}}
    project.configure(load={"a": source()}, region=region)
    assert "${DB} was not read" in project.fs("build", exits=3).stderr
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    project.configure(load={"a": source(), "b": load_source()}, region=region)
    assert "${DB} was not read" in project.fs("build", exits=2).stderr


def test_a_running_total_loses_nothing_where_a_reading_begins(project, sqlite):
    """Each build's rows begin in the middle of the meter's history."""
    totals = {(at, "N"): 1000 + 2 * n for n, at in enumerate(hours("2024-01-01", 5 * 24 + 1))}
    set_up(project, cumulative=True, unit="MWh", reread="1d")
    for count in (49, 60, 121):
        store(sqlite, dict(list(totals.items())[:count]))
        project.fs("build")
    assert loads(project) == dict.fromkeys(hours("2024-01-01", 5 * 24), 2)


def test_the_password_reaches_the_database_and_nothing_else(project, postgresql, monkeypatch):
    password = "12/hunter2 %41@:#?"
    store(postgresql, days("2024-01-01", 1))
    postgresql.run(
        f"drop role if exists odd; create role odd login password '{password}' in role pg_read_all_data"
    )
    monkeypatch.setenv("SECRET", password)
    url = postgresql.url.replace(f"desk:{PASSWORD}", "odd:${SECRET}").replace("://", "+psycopg://")
    output = set_up(project, database=url).fs("build", "--json").output
    assert len(loads(project)) == 24
    with pytest.raises(UserError) as raised:
        set_up(project, database=url, select="select * from absent").store.build()
    assert_nowhere("hunter2", project, output, *traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"database": "postgresql://me:hunter2@127.0.0.1/db"}, "holds a password"),
        ({"database": "postgresql://me@site:hunter2@127.0.0.1/db"}, "holds a password"),
        ({"database": "postgresql://me:hunter2${REST}@127.0.0.1/db"}, "holds a password"),
        ({"database": "postgresql://me@127.0.0.1/db?password=hunter2"}, "holds a password"),
        ({"database": "Server=127.0.0.1;Pwd=hunter2"}, "holds a password"),
        ({"database": "${UNSET_URL}"}, "${UNSET_URL}, which is not set"),
        ({"database": "oracle://127.0.0.1/db"}, "must begin with postgresql://"),
        ({"select": None}, "select is missing"),
        ({"path": "load.csv"}, "path and database"),
        ({"select": "select * from t", "reread": "2d"}, "reread needs $since"),
        ({"database": None, "path": "load.csv"}, "To reshape a file, use query"),
    ],
)
def test_wrong_keys_are_refused(project, keys, message):
    stderr = set_up(project, **keys).fs("build", exits=2).stderr
    assert message in stderr and "[load.a]" in stderr and "hunter2" not in stderr


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "connectorx", None)
    stderr = set_up(project, database="mssql://127.0.0.1/db").fs("build", exits=2).stderr
    assert "featurestore[mssql]" in stderr


@pytest.mark.parametrize(("kind", "name"), [("sqlite", "grid.sqlite"), ("duck", "grid.duckdb")])
def test_a_database_given_as_a_path_is_told_the_key(project, request, kind, name):
    store(request.getfixturevalue(kind), days("2024-01-01", 1))
    project.configure(load={"a": load_source(name)})
    assert f'database = "{name}"' in project.fs("build", exits=2).stderr
    assert counts(set_up(project, database=name).store.build())["new"] == 24


def test_offline_and_dry_runs_change_nothing(project, sqlite, monkeypatch):
    store(sqlite, days("2024-01-01", 1))
    assert counts(set_up(project).store.build(dry_run=True))["new"] == 24
    assert sorted(path.name for path in project.folder.iterdir()) == [
        "featurestore.toml",
        "grid.sqlite",
    ]
    project.fs("build")
    store(sqlite, days("2024-01-01", 2))
    assert counts(project.store.build(dry_run=True))["new"] == 24
    monkeypatch.delenv("DB")
    project.fs("build", "--offline", "--full")
    assert "--offline" in project.fs("build", "--offline", "--restate", "a", exits=2).stderr
    assert len(loads(project)) == 24


def test_restating_needs_the_database_and_all_of_its_history(project, sqlite):
    values, first = days("2024-01-01", 20), utc("2024-01-01")
    store(sqlite, values)
    set_up(project).fs("build")
    (project.folder / "grid.sqlite").unlink()
    assert "was not read" in project.fs("build", "--restate", "a", "--force", exits=2).stderr
    store(sqlite, days("2024-01-02", 19))
    assert "24 values" in project.fs("build", "--restate", "a", exits=2).stderr
    store(sqlite, values | {(first, "N"): 104})
    project.fs("build", "--restate", "a")
    stored = project.rows("select load, available_at from clean.load order by valid_at limit 1")
    assert stored == [(104, first + DAY / 12)]


def test_a_file_is_not_replaced_by_a_database_that_cannot_be_read(project, sqlite):
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    project.configure(load={"N": load_source(), "b": load_source()}).fs("build")
    project.configure(load={"a": source(), "b": load_source()})
    assert "was not read" in project.fs("build", exits=2).stderr
    assert project.rows("select count(*) from clean.load where series = 'N'") == [(1,)]


def test_a_changed_select_is_read_whole(project, sqlite):
    store(sqlite, days("2024-01-01", 20, "NS"))
    set_up(project, select=f"{SELECT} and zone = 'N'").fs("build")
    assert counts(set_up(project).store.build()) == {"new": 20 * 24, "revised": 0, "late": 0}


def test_init_drafts_a_database_source(project, postgresql):
    store(postgresql, days("2024-01-01", 3, "NS"))
    options = [
        "--database",
        "${DB}",
        "--select",
        SELECT,
        "--timezone",
        "UTC",
        "--delay",
        "1h",
        "--stamps",
        "start",
    ]
    text = project.fs("init", *options).stdout
    [(name, drafted)] = tomllib.loads(text)["load"].items()
    assert name == "telemetry" and source().items() <= drafted.items() and "path" not in drafted
    output = project.fs("build").output
    assert project.rows("select count(*) from clean.load") == [(144,)]
    assert_nowhere(PASSWORD, project, text, output)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Name some files"),
        (["--select", SELECT], "go together"),
        (["--select", SELECT, "--database", "mysql://me:hunter2@127.0.0.1/db"], "single quotes"),
        (["--select", SELECT, "--database", "absent.duckdb"], "absent.duckdb cannot be read"),
    ],
)
def test_init_explains_what_it_lacks(project, options, message):
    stderr = project.fs("init", *options, exits=2).stderr
    assert message in stderr and "hunter2" not in stderr
