"""Leaks are caught, their honest twins pass, and a store that is wrong is found out."""

import json
import shutil
from datetime import datetime
from zoneinfo import ZoneInfo

import duckdb
import pytest
from support import Project, hours, load_source, utc

from featurestore.features.bounds import Bounds
from featurestore.features.custom.trial import FeatureTrial

W = "partition by series order by valid_at"
DAY_TOTAL = """
select series, valid_at, total as {{0}} from readings
left join (select series, local_date + {} as local_date, sum(load) as total from readings group by all)
using (series, local_date)"""
SEEN = "if(quality = 'observed', load, null)"


def sql(expression):
    return f"select series, valid_at, {expression} as {{0}} from readings"


def frame(bounds):
    return f"over ({W} rows between {bounds})"


def z_score(over):
    return sql(f"(load - avg(load) {over}) / stddev(load) {over}")


def polars(expression):
    return f"def feature(rows): return rows.with_columns({{0}}={expression})"


BEFORE = f"last_value({SEEN} ignore nulls) {frame('24 preceding and current row')}"
AFTER = f"first_value({SEEN} ignore nulls) {frame('current row and 24 following')}"
TWINS = {
    "lead": (sql(f"lead(load) over ({W})"), sql(f"lag(load) over ({W})")),
    "far_lead": (sql(f"lead(load, 500) over ({W})"), sql(f"lag(load, 48) over ({W})")),
    "centred": (
        sql(f"avg(load) {frame('2 preceding and 2 following')}"),
        sql(f"avg(load) {frame('4 preceding and current row')}"),
    ),
    "unbounded": (
        sql(f"max(load) {frame('24 preceding and unbounded following')}"),
        sql(f"max(load) {frame('24 preceding and current row')}"),
    ),
    "whole_mean": (
        sql("load / avg(load) over (partition by series)"),
        sql(f"load / avg(load) {frame('47 preceding and current row')}"),
    ),
    "z_score": (
        z_score("over (partition by series)"),
        z_score(frame("47 preceding and current row")),
    ),
    "day_total": (DAY_TOTAL.format(0), DAY_TOTAL.format(1)),
    "fill": (
        polars('pl.col("load").backward_fill().over("series")'),
        polars('pl.col("load").forward_fill().over("series")'),
    ),
    "two_sided": (sql(f"({BEFORE} + {AFTER}) / 2"), sql(BEFORE)),
    "interpolate": (
        polars('pl.col("load").interpolate().over("series")'),
        polars('pl.col("load").rolling_std(24).over("series")'),
    ),
    "shift": (polars('pl.col("load").shift(-1)'), polars('pl.col("load").shift(1).over("series")')),
    "at_gap": (
        sql(f"(lead(load, 1, 0) over ({W}) is null)"),
        sql(f"(lag(load, 1, 0) over ({W}) is null)"),
    ),
    "on_holidays": (
        sql(f"if(is_holiday, lead(load) over ({W}), load)"),
        sql(f"if(is_holiday, lag(load) over ({W}), load)"),
    ),
}
OTHERS = {
    "too_far": ("lookback", sql(f"lag(load, 72) over ({W})")),
    "running": ("lookback", polars('pl.col("load").cum_sum().over("series")')),
    "unsplit": ("others", polars('pl.col("load").shift(1)')),
    "share": ("others", sql("load / sum(load) over (partition by valid_at)")),
    "by_key": ("others", sql("series = 'a'")),
    "dice": ("unstable", sql("random()")),
}


def write(project, name, text):
    if text.startswith("def"):
        project.feature(f"{name}.py", f'import polars as pl\nLOOKBACK = "2d"\n{text.format(name)}')
    else:
        project.feature(f"{name}.sql", f"-- lookback: 2d\n{text.format(name)}")


@pytest.fixture(scope="module")
def audited(new_project):
    project = new_project()
    for name, (leaky, honest) in TWINS.items():
        write(project, f"leaky_{name}", leaky)
        write(project, f"honest_{name}", honest)
    for name, (_, text) in OTHERS.items():
        write(project, name, text)
    project.fs("build", exits=3)
    result = json.loads(project.fs("audit", "--json", "--samples", 24, exits=1).stdout)
    assert result["failures"] == []
    published = {feature["name"] for feature in project.store.catalog()}
    return project, published, {found["column"]: found for found in result["findings"]}


@pytest.mark.parametrize("name", TWINS)
def test_a_leak_is_caught_and_its_honest_twin_passes(audited, name):
    _, published, findings = audited
    assert findings[f"leaky_{name}"]["cause"] == "future"
    assert f"leaky_{name}" not in published
    assert f"honest_{name}" in published
    assert f"honest_{name}" not in findings


@pytest.mark.parametrize("name", OTHERS)
def test_other_flaws_are_told_apart(audited, name):
    _, published, findings = audited
    assert findings[name]["cause"] == OTHERS[name][0]
    assert name not in published


def test_a_finding_names_the_column_the_moment_and_both_values(audited):
    project, _, findings = audited
    found = findings["leaky_lead"]
    [(next_load,)] = project.rows(
        f"select load from readings where series = '{found['series']}' "
        f"and valid_at = '{found['at']}'::timestamptz + interval 1 hour"
    )
    assert (found["found"], found["expected"]) == (next_load, None)
    for part in ("leaky_lead", found["at"][:16], f"{next_load:g}", "null"):
        assert part in found["message"]


def test_a_leak_at_gaps_is_caught_before_there_is_any_gap(project):
    project.configure(load={"a": load_source()})
    project.write("load.csv", "time,mw", [(t, n) for n, t in enumerate(hours("2024-01-01", 200))])
    write(project, "filled", TWINS["fill"][0])
    assert "gaps made for the trial" in project.fs("build", exits=3).stderr


def test_an_honest_store_passes_at_every_hour_weekday_gap_and_clock_change(shared):
    result = json.loads(shared.fs("audit", "--json").stdout)
    zone = ZoneInfo("America/New_York")
    times = [datetime.fromisoformat(case["issued_at"]).astimezone(zone) for case in result["cases"]]
    assert {time.hour for time in times} == set(range(24))
    assert {time.weekday() for time in times} == set(range(7))
    assert {case["reason"] for case in result["cases"]} == {
        "ordinary",
        "gap",
        "clock change",
        "rare value",
    }
    assert (result["passed"], result["assumed"]) == (True, 100)


@pytest.mark.parametrize(
    ("table", "change", "column"),
    [
        ("features.load", "available_at = available_at - interval 1 hour", "load_latest"),
        ("history.weather", "available_at = valid_at - interval 2 day", "temperature"),
        ("features.ramp", "available_at = valid_at", "ramp"),
        ("history.load", "available_at = valid_at - interval 1 hour", "load_lag_1h"),
    ],
)
def test_a_store_that_knows_values_too_early_is_found_out(shared, tmp_path, table, change, column):
    shutil.copytree(shared.folder, tmp_path, dirs_exist_ok=True)
    project = Project(tmp_path)
    with duckdb.connect(project.store.file) as db:
        db.execute(f"update {table} set {change}")
    [found] = [f for f in project.store.audit(samples=4).findings if f.column == column]
    row = project.features(found.series, found.at, found.target_at)
    honest = shared.features(found.series, found.at, found.target_at)
    assert (found.found, found.expected) == pytest.approx((row[column], honest[column]))
    assert found.at > utc("2024-02-01")


def test_scan_bounds_that_lose_history_are_found_out(shared, monkeypatch):
    right = Bounds.near_targets
    monkeypatch.setattr(Bounds, "near_targets", lambda self, seconds=0: right(self))
    assert "load_lag_14d" in {found.column for found in shared.store.audit(samples=1).findings}


def test_a_leak_that_a_build_found_fails_the_audit_whatever_it_samples(new_project, monkeypatch):
    project = new_project()
    write(project, "early", TWINS["lead"][0])
    project.fs("build", exits=3)
    monkeypatch.setattr(
        FeatureTrial, "run", lambda *_, **__: ()
    )  # As if its sample had missed the rows.
    [failure] = project.store.audit(samples=1).failures
    assert "leaks the future" in failure


@pytest.mark.parametrize(
    "ahead",
    [
        f"lead(load) over ({W})",
        f"max(load) {frame('current row and 3 following')}",
        "lag(load) over (partition by series order by valid_at desc)",
    ],
)
def test_a_sql_window_that_reaches_forward_is_refused_even_where_no_row_shows_it(
    new_project, ahead
):
    project = new_project()
    write(project, "rare", sql(f"if(year(valid_at) = 2099, {ahead}, load)"))
    assert "reads later rows" in project.fs("build", exits=3).stderr
