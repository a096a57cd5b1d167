"""The commands as a user meets them: output, files, and clear refusals."""

import json
import os
import subprocess
import sys
from datetime import datetime

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from support import DAY_AHEAD, FS, HOUR, Project, hours, load_source, utc, weather_source

from featurestore import Store, UserError

TIMES = hours("2024-06-01", 30 * 24)
ODD_NAME = "=zone 'a\"; drop [b]"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Two series, of which one has net load; a short one; and weather."""
    project = Project(tmp_path_factory.mktemp("it's here"))
    project.configure(
        holidays="US",
        load={"all": load_source(series="zone", extra=["volts"])},
        weather={"w": weather_source()},
        task=DAY_AHEAD,
    )
    rows = [(ODD_NAME, t, 1000 + t.hour + t.day % 3, 230) for t in TIMES]
    rows += [("net", t, {12: -5, 15: 0}.get(t.hour, 20), 230) for t in TIMES]
    rows += [("short", t, 5, 230) for t in TIMES[-72:]]
    project.write("load.csv", "zone,time,mw,volts", rows)
    project.write("weather.csv", "time,temp", [(t, 20 + t.hour / 4) for t in TIMES])
    project.fs("build")
    return project


@pytest.fixture(scope="module")
def trained(built):
    path = built.folder / "predictions.parquet"
    return json.loads(built.fs("train", "--json", "--predictions", path).stdout), pl.read_parquet(
        path
    )


def test_train_scores_every_model_on_the_same_rows(built, trained):
    result, predictions = trained
    assert (result["task"], result["weather"], result["test_from"]) == (
        "day_ahead",
        "past",
        "2024-06-25",
    )
    assert predictions.columns[:6] == [
        "series",
        "model",
        "issued_at",
        "target_at",
        "forecast",
        "actual",
    ]
    assert predictions["forecast"].is_finite().all()
    assert len({(score["series"], score["rows"]) for score in result["scores"]}) == 3
    for score in result["scores"]:
        own = predictions.filter(series=score["series"], model=score["model"])
        error = own["forecast"] - own["actual"]
        expected = (own.height, error.abs().mean(), error.pow(2).mean() ** 0.5)
        assert (score["rows"], score["mae"], score["rmse"]) == pytest.approx(expected)
    saved = built.rows("select count(*) from scores join runs using (run_id) where run_id = 1")
    assert saved == [(len(result["scores"]),)]


def test_net_load_is_not_clipped_and_a_short_series_borrows_nothing(built, trained):
    _, predictions = trained
    net = predictions.filter(series="net")
    assert set(net.filter(model="persistence")["forecast"]) == {-5, 0, 20}
    assert net.filter(pl.col("model") != "latest", actual=-5)["forecast"].max() < 0
    assert set(predictions.filter(series="short")["forecast"]) == {5}
    assert built.features("short", "2024-06-30T10:00", "2024-07-01T00:00")["load_lag_168h"] is None


def test_train_prints_a_table_and_can_save_nothing(built):
    runs = built.rows("select count(*) from runs")
    printed = built.fs(
        "train", "--model", "ar:window=3", "--no-save", "--test-from", "2024-06-20"
    ).stdout
    assert "2024-06-20 to 2024-06-30, weather: past" in printed
    assert all(word in printed for word in ("RMSE MW", "ar:window=3", "persistence", ODD_NAME))
    assert built.rows("select count(*) from runs") == runs


def test_the_training_view_works_in_a_plain_client_and_equals_the_dataset(built):
    with duckdb.connect(built.store.file, read_only=True) as plain:
        plain.execute("set TimeZone = 'Asia/Tokyo'")
        rows = plain.sql("from training.day_ahead order by series, issued_at, target_at").pl()
    in_utc = rows.with_columns(pl.col("issued_at", "target_at").dt.convert_time_zone("UTC"))
    assert in_utc.equals(built.store.dataset())
    assert in_utc.select("series", "issued_at", "target_at").is_unique().all()


def test_every_table_and_column_has_a_comment(built, trained):
    objects = "select comment, database_name, internal from duckdb_{}()"
    everything = " union all ".join(objects.format(kind) for kind in ("tables", "views", "columns"))
    ours = "not internal and database_name in ('store', 'results')"
    [(count, commented)] = built.rows(
        f"select count(*), count(comment) from ({everything}) where {ours}"
    )
    assert count == commented > 200


def test_a_spine_file_keeps_its_rows_order_and_columns(built):
    spine = [
        ("007", "net", "2024-06-10 13:00", "2024-06-11T14:00+02:00"),
        ("x", ODD_NAME, "2024-05-01 00:00", "2024-06-01 00:00"),
        ("007", "net", "2024-06-10 13:00", "2024-06-11T14:00+02:00"),
        ("far", "net", "2024-06-10 13:00", "2031-07-04 12:00"),
    ]
    path, out = (
        built.write("spine.csv", "id,Series,issued_at,target_at", spine),
        built.folder / "out.parquet",
    )
    built.fs("dataset", "--spine", path, "-o", out)
    assert pl.read_parquet(out).select(
        "id", "load_latest", "load_lag_1d", "is_holiday", "actual"
    ).rows() == [
        ("007", -5, -5, False, -5),
        ("x", None, None, False, 1001),
        ("007", -5, -5, False, -5),
        ("far", -5, None, True, None),
    ]
    assert pl.read_parquet_metadata(out).items() >= {"weather": "past", "build": "1"}.items()


def test_a_spine_without_targets_gets_state_only(built):
    spine = pa.table({"series": ["net"], "issued_at": [datetime(2024, 6, 10, 16)]})
    rows = Store(built.store.file).dataset(spine=spine)
    assert rows["load_latest"].to_list() == [0]
    assert not {"load_lag_1d", "hour", "actual"} & set(rows.columns)
    assert built.store.dataset(spine=spine.slice(0, 0)).schema == rows.schema


@pytest.mark.parametrize(
    ("row", "says"),
    [
        (("nett", TIMES[5], TIMES[9]), 'Did you mean "net"?'),
        (
            ("net", TIMES[5], TIMES[9] + HOUR / 2),
            "not the start of one of the project's 1h intervals",
        ),
        (("net", "", TIMES[9]), "line 3: issued_at is blank"),
        (("net", "soon", TIMES[9]), "line 3"),
    ],
)
def test_a_bad_spine_is_refused(built, row, says):
    path = built.write("bad.csv", "series,issued_at,target_at", [("net", TIMES[0], TIMES[1]), row])
    assert (
        says in built.fs("dataset", "--spine", path, "-o", built.folder / "x.csv", exits=2).stderr
    )


def test_sql_prints_a_table_json_or_csv(built):
    query = "select series, max(valid_at) as last, max(load) as peak from readings group by 1 order by 1"
    first = {"series": ODD_NAME, "last": "2024-06-30T23:00:00Z", "peak": 1025}
    assert json.loads(built.fs("sql", query, "--json").stdout)[0] == first
    assert ODD_NAME in built.fs("sql", query).stdout
    lines = built.fs("sql", query, "--csv").stdout.splitlines()
    assert lines[1].startswith("\"'=zone")  # A spreadsheet shows it, and does not run it.
    assert lines[2] == "net,2024-06-30T23:00:00Z,20.0"


@pytest.mark.parametrize(
    "query",
    [
        "delete from raw.load",
        "drop table raw.load; select 1",
        "copy readings to '{}/out.csv'; select 1",
        "attach '{}/other.duckdb'; select 1",
        "from read_csv('{}/load.csv')",
        "selec 1",
        "",
    ],
)
def test_sql_only_reads_the_warehouse(built, query):
    before = built.rows("select count(*) from raw.load"), sorted(built.folder.rglob("*"))
    built.fs("sql", query.format(str(built.folder).replace("'", "''")), exits=2)
    assert (built.rows("select count(*) from raw.load"), sorted(built.folder.rglob("*"))) == before


@pytest.mark.parametrize(
    ("command", "says"),
    [
        (["train", "dayahead"], 'Did you mean "day_ahead"?'),
        (["train", "--model", "lightgmb"], 'Did you mean "lightgbm"?'),
        (["train", "--model", "ar:windw=3"], 'Did you mean "window"?'),
        (["train", "--model", "ar:window=0"], "like ar:window=30"),
        (["train", "--weather", "forecast"], "needs a [weather_forecast.NAME]"),
        (["train", "--test-from", "2024-06-04"], "too little history"),
        (["train", "--test-from", "2030-01-01"], "2024-06-01 to 2024-06-30"),
        (["train", "--test-from", "June"], "is not a time"),
        (["dataset", "-o", "rows.xls"], "must end in"),
        (["build", "--restate", "al"], "load.all"),
    ],
)
def test_a_wrong_option_is_explained(built, command, says):
    assert says in built.fs(*command, exits=2).stderr


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ("delay", "dealy", 'line 6, [load.a]: unknown key "dealy". Did you mean "delay"?'),
        ('delay = "0h"', "", "delay is missing"),
        ('"0h"', '"soon"', 'line 6, [load.a]: delay: "soon" is not a duration'),
        (
            '"UTC"',
            '"Europe/Berlim"',
            'line 1: timezone: "Europe/Berlim" is not a time zone. Did you mean',
        ),
        ('"UTC"', '"UTC"\nholidays = "DE-XX"', "not a known calendar"),
        ('"UTC"', '"UTC"\ninterval = "7min"', "divides an hour"),
        ('"UTC"', "UTC", "not valid TOML"),
        ("load.csv", "lode.csv", "lode.csv"),
        ('"mw"', '"MWatt"', "MWatt"),
        ('"mw"', '"mw"\nextra = { hour = "mw" }', 'named "hour"'),
        ('"0h"', '"0h"\n[region.r]\nseries = ["b"]', 'series "b" is in no load source'),
    ],
)
def test_a_wrong_project_file_changes_nothing(project, old, new, says):
    project.configure(load={"a": load_source()}).write(
        "load.csv", "time,mw", [(utc("2024-01-01"), 1)]
    )
    project.fs("build")
    before, path = project.store.file.read_bytes(), project.folder / "featurestore.toml"
    path.write_text(path.read_text().replace(old, new))
    message = project.fs("build", exits=2).stderr
    assert says in message
    assert message.endswith("The warehouse is unchanged.\n")
    assert project.store.file.read_bytes() == before


def test_commands_say_what_is_missing(project):
    assert "fs init" in project.fs("build", exits=2).stderr
    assert "fs build" in project.fs("sql", "select 1", exits=2).stderr
    with pytest.raises(UserError, match="can only be read"):
        Store(project.folder / "store.duckdb").build()


def test_a_missing_system_library_is_named(built, tmp_path):
    (tmp_path / "lightgbm.py").write_text(
        "raise OSError('libgomp.so.1: cannot open shared object')"
    )
    program = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {FS[-1]}"
    command = [sys.executable, "-c", program, "-C", built.folder, "train", "--model", "lightgbm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert "apt-get install libgomp1" in result.stderr


def test_short_commands_load_no_frame_library(built):
    program = (
        "import sys; from featurestore.cli.main import main\n"
        "for words in (['--help'], ['build'], ['sql', 'select 1']):\n"
        "    main(['-C', sys.argv[1], *words], standalone_mode=False)\n"
        "print(sorted({'polars', 'pandas', 'pyarrow', 'lightgbm'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, built.folder], text=True)
    assert printed.splitlines()[-1] == "[]"


def test_the_demo_builds_and_trains_but_spares_a_real_project(project):
    printed = project.fs("demo").stdout
    assert "Simulated data" in printed
    assert "Try next" in printed
    assert not project.store.check().is_serious
    assert "best model is" in (project.folder / "warehouse/report.html").read_text()
    assert project.store.forecast(at="2024-12-31 10:00")["fallback"].to_list() == [None] * 96
    errors = dict(project.rows("select model, avg(mape) from scores group by model"))
    assert errors["lightgbm"] < 0.6 * errors["persistence"]
    assert project.rows("select list(distinct quality order by quality) from clean.load") == [
        (["interpolated", "observed"],)
    ]

    project.configure(load={"a": load_source()})
    assert "left as it is" in project.fs("demo", exits=2).stderr
    assert "[load" in (project.folder / "featurestore.toml").read_text()


@pytest.mark.skipif("FEATURESTORE_OLD_DUCKDB" not in os.environ, reason="needs DuckDB 1.4's folder")
def test_a_duckdb_1_4_client_reads_every_table_and_view(built, trained):
    tables = "select table_catalog, table_schema, table_name from information_schema.tables"
    queries = [f"select count(*) from {c}.{s}.{t}" for c, s, t in built.rows(tables)]
    queries.append("select sum(load_latest) from features_as_of('2024-06-10')")
    queries.append("select round(sum(load_lag_7d + temperature_lag_2d)) from training.day_ahead")
    program = (
        "import duckdb, json; db = duckdb.connect('store.duckdb', read_only=True); "
        "db.execute(\"attach 'results.duckdb' (read_only)\"); "
        f"print(json.dumps([duckdb.__version__, [db.sql(q).fetchall()[0][0] for q in {queries}]]))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=built.store.file.parent,
        env=os.environ | {"PYTHONPATH": os.environ["FEATURESTORE_OLD_DUCKDB"]},
    )
    assert json.loads(printed) == ["1.4.5", [built.rows(query)[0][0] for query in queries]]


def test_a_variable_with_a_relative_folder_counts_from_the_current_one(project, monkeypatch):
    project.write("shell/data/load.csv", "time,mw", [(utc("2024-01-01"), 7)])
    project.configure(load={"a": load_source("${DATA}/load.csv")})
    monkeypatch.chdir(project.folder / "shell")
    monkeypatch.setenv("DATA", "./data")
    project.fs("build")
    assert project.rows("select load from clean.load") == [(7,)]


@pytest.mark.parametrize("name", ["鞮泽猩斉", "Zoë", "Київ"])
def test_a_name_in_utf_8_is_kept_however_odd_it_looks(project, name):
    project.configure(load={"a": load_source(series="zone")})
    project.write("load.csv", "zone,time,mw", [(z, utc("2024-01-01"), 7) for z in (name, "south")])
    project.fs("build")
    spine = project.write("spine.csv", "series,issued_at", [(f" {name} ", "2024-01-02"), ["  "]])
    assert project.store.dataset(spine=spine)["series", "load_latest"].rows() == [(name, 7)]
