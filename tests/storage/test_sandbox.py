"""No SQL that a user gives can change a file, wherever it is run."""

import pytest
from support import DAY_AHEAD, hours, load_source

from featurestore import Store, UserError

WRITES = [
    "use memory; detach store; attach '{store}' as s; use s; delete from raw.delivered; select 1",
    "delete from raw.delivered",
    "with gone as (delete from raw.delivered returning *) from gone",
    "explain analyze delete from raw.delivered",
    "attach '{path}' as other; select 1",
    "export database '{path}'; select 1",
    "copy (select 1) to '{path}' (format csv); select 1",
    "explain analyze copy (select 1) to '{path}' (format csv, use_tmp_file false)",
    "with done as (copy (select 1) to '{path}' (format csv, use_tmp_file false)) from done",
    "from query('with done as (co' || 'py (select 1) to ''{path}'' (format csv)) from done')",
    "copy (pivot (select 1 as a, 2 as b) on a using sum(b)) to '{path}' (format csv)",
    "pragma enable_profiling; pragma profiling_output = '{path}'; select 1",
    "set log_query_path = '{path}'; select 1",
    "call enable_logging(storage = 'file', storage_path = '{path}'); select 1",
    "from enable_logging(storage = 'file', storage_path = '{path}'); select 1",
    "from enable_profiling(save_location = '{path}'); select 1",
    "explain analyze attach '{path}' as other",
    "explain analyze export database '{path}'",
    "explain analyze install '{path}'",
    "explain analyze set log_query_path = '{path}'; select 1",
    "explain analyze create persistent secret s (type http, bearer_token 'x')",
    "",
]


@pytest.fixture
def built(project, monkeypatch):
    for variable in ("TMPDIR", "HOME"):
        monkeypatch.setenv(variable, str(project.folder))
    monkeypatch.chdir(project.folder)
    project.configure(load={"a": load_source()}, task=DAY_AHEAD)
    project.write("load.csv", "time,mw", [(t, 100 + t.hour) for t in hours("2024-01-01", 48)])
    project.fs("build")
    return project


def contents(project):
    found = (path for path in project.folder.rglob("*") if path.suffix != ".lock")
    return {path: path.is_file() and path.read_bytes() for path in found}


@pytest.mark.parametrize("ending", ["", ".wal", ".new"])
def test_a_query_of_the_warehouse_changes_no_file(built, ending):
    """DuckDB allows an attached file and its log even without external access."""
    before, store = contents(built), built.store.file
    for text in WRITES:
        with pytest.raises(UserError):
            Store(store, memory="1GB").sql(text.format(store=store, path=f"{store}{ending}"))
        assert contents(built) == before, text
    assert "read-only" in built.fs("sql", WRITES[0].format(store=store), exits=2).stderr


def test_nor_does_a_sources_query(built):
    for text in WRITES[4:-1]:
        query = text.format(path=built.folder / "load.csv")
        built.configure(load={"a": load_source(query=query)}, task=DAY_AHEAD)
        before = contents(built)
        assert "query" in built.fs("build", exits=2).stderr
        assert contents(built) == before, text


def test_nor_does_a_feature(built):
    load = built.folder / "load.csv"
    before = load.read_bytes()
    for number, text in enumerate(WRITES[4:-1]):
        built.feature(f"own_{number}.sql", f"-- lookback: 1h\n{text.format(path=load)}")
    built.fs("build", exits=3)
    assert load.read_bytes() == before


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("pivot (select series, load from readings) on series using max(load)", 123),
        ("select 1; select min(load) from readings; -- the last one counts", 100),
        ("describe select load from readings", "load"),
        ("summarize select load from readings", "load"),
        ("explain from readings", "physical_plan"),
        ("select count(*) from runs", 0),
    ],
)
def test_queries_of_every_kind_still_run(built, query, first):
    assert built.rows(query)[0][0] == first


def test_a_query_reads_no_other_file_and_no_python_variable(built):
    for query in ("from 'load.csv'", "from read_text('featurestore.toml')", "from text"):
        built.fs("sql", query, exits=2)
