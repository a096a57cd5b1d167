"""Users' features: right under revisions, rebuilt when edited, and never in anyone's way."""

import json
import random
import re
import shutil
import subprocess
import sys
from datetime import timedelta

import oracle
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, FS, HOUR, ROOT, Project, hours, load_source, utc, weather_source

from featurestore import Store, UserError

IN_SQL = """-- lookback: 30h
select series, valid_at,
    max(load) over (w rows 30 preceding) as peak,
    count(*) over (w rows 30 preceding) as depth,
    count(*) filter (quality = 'interpolated') over (w rows 30 preceding) as guessed,
    series_name = 'a' as is_a
from readings
window w as (partition by series order by valid_at)
"""
IN_PYTHON = """import polars as pl
LOOKBACK = "5h"
def warmth(rows):
    product = pl.col("load").shift(2) * pl.col("temperature").shift(5)
    return rows.select("series", "valid_at", product=product.over("series"), now="temperature")
"""


def expected(load, weather, series, at):
    """The two files' definitions, run by plain loops on what was known."""
    observed = oracle.known(oracle.standing([load], series), at)
    head = max(observed, default=None)
    if head is None or at >= head + HOUR + 20 * HOUR:
        return dict.fromkeys(["peak", "depth", "guessed", "is_a", "product", "now"])
    usable = oracle.filled(observed)
    degrees = oracle.filled(oracle.known(oracle.standing([weather], "x"), at))
    recent = [t for n in range(31) if (t := head - n * HOUR) >= min(observed)]
    factors = usable.get(head - 2 * HOUR), degrees.get(head - 5 * HOUR)
    return {
        "peak": max(oracle.window(usable, head, 31)),
        "depth": len(recent),
        "guessed": sum(t in usable and t not in observed for t in recent),
        "is_a": float(series == "a"),
        "product": None if None in factors or len(recent) < 6 else factors[0] * factors[1],
        "now": degrees.get(head),
    }


@pytest.mark.parametrize("seed", range(2))
def test_they_equal_the_oracle_and_a_full_build_under_revisions_and_late_rows(project, seed):
    chance, wait = random.Random(seed), [4, 1][seed]
    project.configure(
        "America/New_York",
        load={"m": load_source(series="name", available_at="stated", delay="1h", max_age="20h")},
        weather={"w": weather_source(station="name", delay=f"{wait}h")},
    )
    project.feature("peaks.sql", IN_SQL)
    # One that collects its rows cannot be inspected, and is computed a moment at a time.
    project.feature("warmth.py", IN_PYTHON.replace("rows.", ["rows.", "rows.collect()."][seed]))
    load, weather = oracle.Record(2 * HOUR), oracle.Record(wait * HOUR)
    loads, degrees, withheld = {}, {}, []
    now = frontier = start = utc("2024-03-03")

    def put(name, valid_at, stated_at=None):
        (degrees if name == "x" else loads)[name, valid_at, stated_at] = chance.randint(20, 40)

    for _ in range(4):
        times = hours(frontier.isoformat(), chance.randint(60, 120))
        frontier = times[-1] + HOUR
        for key in chance.sample(withheld, len(withheld) // 4):
            put(*key)
        for key in chance.sample(list(loads | degrees), min(len(loads), 25)):
            put(*key)
        for name in "abx":
            silent = 3 * (times[0] == start)  # So that a series' first values come late.
            for valid_at in times:
                silent = silent or chance.choice([0] * 80 + [1, 2, 6, 7, 30])
                if silent:
                    withheld.append((name, valid_at))
                    silent -= 1
                else:
                    put(name, valid_at)
                if name != "x" and chance.random() < 0.06:
                    put(name, valid_at, valid_at + timedelta(minutes=chance.randint(130, 3000)))
        now = max(now, frontier) + timedelta(minutes=chance.randint(1, 400))
        project.write("load.csv", "name,time,stated,mw", [(*k, v) for k, v in loads.items()])
        project.write("weather.csv", "name,time,stated,temp", [(*k, v) for k, v in degrees.items()])
        load.build(now, {"load": loads})
        weather.build(now, {"weather": degrees})
        assert project.store.build(at=now).failures == []

    moments = {at for record in (load, weather) for _, _, at, _ in record.versions}
    moments = sorted({at + n * timedelta(seconds=1) for at in moments for n in (-1, 0)})
    spine = [(name, at) for at in [*moments, now + 2 * DAY] for name in "ab"]
    rows = project.store.dataset(spine=pl.DataFrame(spine, ["series", "issued_at"], orient="row"))
    for asked, row in zip(spine, rows.to_dicts(), strict=True):
        wanted = expected(load, weather, *asked)
        assert {name: row[name] for name in wanted} == pytest.approx(wanted), asked

    tables = [f"from features.{name} order by all" for name in ("peaks", "warmth")]
    incremental = [project.store.sql(table) for table in tables]
    project.store.build(full=True, at=now)
    for table, before in zip(tables, incremental, strict=True):
        assert_frame_equal(before, project.store.sql(table))


def times(factor, language="sql"):
    if language == "sql":
        return f"-- lookback: 0h\nselect series, valid_at, {factor} * load as scaled from readings"
    return (
        'import polars as pl\nLOOKBACK = "0h"\n'
        f'def f(rows): return rows.with_columns(scaled={factor} * pl.col("load"))'
    )


def count_to(project, last, **keys):
    """The load is 1, 2, 3 and so on, up to `last`."""
    project.configure(load={"a": load_source()}, **{"task": DAY_AHEAD} | keys)
    project.write(
        "load.csv", "time,mw", zip(hours("2024-01-01", last), range(1, 999), strict=False)
    )


def scaled(project, last):
    return project.store.get("a", at=utc("2024-01-01") + last * HOUR)["scaled"]


@pytest.mark.parametrize("language", ["sql", "py"])
def test_an_edit_rebuilds_and_a_bad_one_leaves_the_last_good_version_running(project, language):
    count_to(project, 50)
    project.feature(f"own.{language}", times(2, language))
    project.fs("build", "--at", "2024-01-03 02:00")
    assert not project.store.build(at="2024-01-03 02:00").changed
    path = project.feature(f"own.{language}", times(3, language))
    project.fs("build", "--at", "2024-01-03 02:00")
    assert scaled(project, 50) == 150

    project.feature(f"own.{language}", times("nonsense", language))
    count_to(project, 60)
    assert "nonsense" in project.fs("build", exits=3).stderr
    assert scaled(project, 60) == 180
    idle = project.fs("build", exits=3)
    assert "Nothing new" in idle.stdout
    assert f"features/own.{language} is held back" in idle.stderr

    path.unlink()
    project.fs("build")
    assert "scaled" not in project.store.get("a")
    assert project.rows("from duckdb_tables() where table_name = 'own'") == []


def test_one_that_fails_on_new_data_turns_null_and_the_forecast_goes_on(project):
    task = {"day_ahead": DAY_AHEAD["day_ahead"] | {"features": ["load", "calendar", "scaled"]}}
    count_to(project, 24 * 30, task=task)
    project.feature("own.sql", times("if(load = 725, error('too big'), 2)"))
    project.fs("build", "--at", "2024-01-31")
    project.fs("train", "--model", "lightgbm:trees=5")
    count_to(project, 24 * 30 + 10, task=task)
    project.feature("own.sql", times("if(load = 725, error('too big'), 2)") + "\n-- A remark.")
    assert "null until it is fixed" in project.fs("build", exits=3).stderr
    assert [scaled(project, n) for n in (720, 721, 730)] == [1440, None, None]
    issued = project.store.forecast(model="lightgbm:trees=5", at="2024-01-31 10:00")
    assert issued["forecast"].count() == 24

    project.feature("own.sql", times(2))
    project.fs("build")
    assert scaled(project, 730) == 1460
    with pytest.raises(UserError, match="scaled"):  # The saved run learned from another text.
        project.store.forecast(model="lightgbm:trees=5", at="2024-01-31 10:00")


PY = 'import os, sys, polars as pl\nLOOKBACK = "1h"\ndef f(rows):\n    '
SELECT = "-- lookback: 1h\nselect series, valid_at, "
MISTAKES = {
    "bare.sql": ("select 1", "-- lookback: 7d"),
    "vague.sql": ("-- lookback: a while\nselect 1", "not a duration"),
    "long.sql": ("-- lookback: 401d\nselect 1", "limit of 400d"),
    "empty.sql": ("", "empty"),
    "Bad Name.sql": (times(1), "Rename the file"),
    "load.sql": (times(1), "Rename the file"),
    "typo.sql": (SELECT + "laod as x from readings", "laod"),
    "writes.sql": ("-- lookback: 1h\ncreate table t as from readings", "must be a query"),
    "two.sql": (times(1) + "; select 1", "one `SELECT"),
    "reads.sql": (SELECT + "(select count(*) from 'load.csv') as x from readings", "disabled"),
    "peeks.sql": (SELECT + "value as x from history.load", "history"),
    "text.sql": (SELECT + "'x' as x from readings", "Return numbers"),
    "taken.sql": (SELECT + "load as load_latest from readings", "is taken"),
    "unnamed.sql": (SELECT + "load + 1 from readings", "lower-case letters"),
    "nothing.sql": (SELECT + "load from readings", "adds no column"),
    "twice.sql": (SELECT + "range as x from readings, range(2)", "several rows"),
    "keyless.sql": ("-- lookback: 1h\nselect load as x from readings", "`series` and `valid_at`"),
    "syntax.py": ("def f(:", "Line 1"),
    "raises.py": (PY + "return 1 / 0", "Line 4: ZeroDivisionError"),
    "returns.py": (PY + "print('{}')", "returns NoneType"),
    "exits.py": (PY + "sys.exit(0)", "SystemExit"),
    "crashes.py": (PY + "os._exit(9)", "exit code 9"),
}


def test_each_mistake_is_explained_and_all_else_is_published(project):
    count_to(project, 50, task={"t": DAY_AHEAD["day_ahead"] | {"features": ["load", "x"]}})
    for name, (text, _) in MISTAKES.items():
        project.feature(name, text)
    project.feature("works.sql", times(2))
    failures = project.store.build().failures
    for name, (_, told) in MISTAKES.items():
        [failure] = [f for f in failures if f.startswith(f"features/{name} is held back")]
        assert told in failure
    assert scaled(project, 50) == 100
    assert project.store.dataset()["load_latest"].max() == 34


def test_neither_prints_nor_files_in_the_working_folder_disturb_a_build(project):
    count_to(project, 50)
    project.feature("own.py", times(2, "py") + "\nprint('hello')")
    for module in ("random", "loky", "polars"):
        (project.folder / f"{module}.py").write_text("open('imported', 'w')")
    command = [FS[0], "-P", *FS[1:], "build", "--json"]
    ended = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, check=True)
    assert json.loads(ended.stdout)["changed"]
    assert "hello" in ended.stderr
    assert not (project.folder / "imported").exists()


def test_an_endless_loop_is_ended(project, monkeypatch):
    monkeypatch.setenv("FEATURESTORE_FEATURE_SECONDS", "1")
    count_to(project, 50)
    project.feature("spins.py", PY + "while True: pass")
    assert "limit of 1 s" in project.fs("build", exits=3).stderr
    assert project.store.get("a")["load_latest"] == 50


def test_earlier_builds_need_no_folder_and_stored_python_is_never_run(tmp_path):
    project, trace = Project(tmp_path / "project"), tmp_path / "ran"
    count_to(project, 50)
    python = times(5, "py").replace("scaled", "other") + f"\nopen({str(trace)!r}, 'w').close()"
    project.feature("other.py", python)
    for factor in (2, 3):
        project.feature("own.sql", times(factor))
        project.fs("build")
    first = project.store.dataset(build=1)
    assert (first["scaled"].max(), first["other"].max()) == (68, 170)

    trace.unlink()
    theirs = Store(shutil.copy(project.store.file, tmp_path / "store.duckdb"))
    assert (theirs.get("a")["other"], theirs.dataset()["scaled"].max()) == (250, 102)
    assert theirs.describe("other")["definition"] == python
    assert "never run" in theirs.audit(samples=1).notes[0]
    assert theirs.dataset(build=1, features=["own"])["scaled"].max() == 68
    with pytest.raises(UserError, match="never run"):
        theirs.dataset(build=1)
    shutil.rmtree(project.folder / "features")
    project.feature("other.py", "broken")
    assert "null until it is fixed" in project.fs("build", exits=3).stderr
    assert not trace.exists()


def test_an_idle_build_and_get_import_no_frame_library(shared):
    code = (
        f"import sys, featurestore; store = featurestore.Store({str(shared.folder)!r}); "
        "assert not store.build(dry_run=True).changed; store.get('a'); store.catalog(); "
        "print({'polars', 'numpy', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_lags_and_degree_day_bases_need_no_code(shared):
    target = utc("2024-03-01 12:00")
    row = shared.features("a", target + DAY, target)
    [(earlier,), (now,)] = shared.rows(
        "select (load, temperature) from readings where series = 'a' and valid_at in "
        f"('{target - 5 * DAY}', '{target}') order by valid_at"
    )
    assert row["load_lag_5d"] == next(iter(earlier.values()))
    temperature = list(now.values())[1]
    assert row["hdd_15_5"] == pytest.approx(max(15.5 - temperature, 0))
    assert row["cdd_15_5"] == pytest.approx(max(temperature - 15.5, 0))


def test_the_manuals_examples_are_published(filled):
    page = (ROOT / "docs/features.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"is `features/(\S+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        filled.feature(name, text)
    filled.fs("build")
    row = filled.store.get("b", "2024-03-01")
    assert row["swing_24h"] > abs(row["ramp_1h"]) > 0 < row["load_per_hdd"]
