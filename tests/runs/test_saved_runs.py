"""Scores, refits, saved runs and their explanations."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, Project, hours, load_source, utc

from featurestore.models.registry import MODELS


def test_every_score_equals_its_definition(town):
    _, training = town
    rows = training.predictions.filter(model="blend")
    forecast, actual = (rows[name].to_numpy().reshape(-1, 24) for name in ("forecast", "actual"))
    misses = {n / 100: (rows["actual"] - rows[f"q{n:02}"]).to_numpy() for n in (5, 10, 50, 90, 95)}
    expected = {
        "bias": (forecast - actual).mean(),
        "wape": 100 * np.abs(forecast - actual).sum() / actual.sum(),
        "peak_mae": np.abs(forecast.max(axis=1) - actual.max(axis=1)).mean(),
        "peak_hour_mae": np.abs(forecast.argmax(axis=1) - actual.argmax(axis=1)).mean(),
        "pinball": np.mean([np.maximum(q * m, (q - 1) * m) for q, m in misses.items()]),
        "coverage": 100 * np.mean((misses[0.1] >= 0) & (misses[0.9] <= 0)),
    }
    scores = training.scores.select("model", *expected).rows_by_key(
        "model", named=True, unique=True
    )
    assert scores["blend"] == pytest.approx(expected)
    assert scores["lightgbm"]["pinball"] is scores["lightgbm"]["coverage"] is None


@pytest.mark.parametrize(
    ("actuals", "expected"),
    [
        ([100, 0, 50], (10, 20, 15, 1, 10)),
        ([100, 1e-16, 50], (10, 20, 15, 1, 10)),
        ([100, -1e-16, 50], (10, 20, 15, 1, 10)),
        ([100, 0, -50], (10, 20, None, 1, 10)),
        ([0, 0, 0], (10, None, None, 3, 10)),
    ],
)
def test_scores_with_zero_and_negative_load(project, actuals, expected):
    task = {"t": {"issue": "00:00", "horizon": "3h"}}
    project.configure(load={"a": load_source()}, task=task)
    values = [a + 10 for a in actuals] + [1] * 21 + actuals
    project.write("load.csv", "time,mw", zip(hours("2024-01-01", 27), values, strict=True))
    project.store.build()
    scores = project.store.train(models=["persistence"], test_from="2024-01-02").scores
    found = scores.filter(model="persistence")["mae", "wape", "mape", "mape_left_out", "bias"]
    assert found.row(0) == pytest.approx(expected)


def test_tables_show_wape_for_a_series_that_goes_below_zero(project):
    project.configure(load={"a": load_source(series="name")}, task=DAY_AHEAD)
    times = hours("2024-01-01", 24 * 12)
    rows = [
        (n, t, level + t.hour + t.day) for n, level in (("up", 50), ("net", -20)) for t in times
    ]
    project.write("load.csv", "name,time,mw", rows)
    project.fs("build")
    for command in (["train", "--model", "last_week"], ["runs"], ["runs", "compare", 1]):
        shown = project.fs(*command).stdout
        assert "WAPE %" in shown and "MAPE %" not in shown
    assert project.store.runs()["mape"].null_count() == 3


@pytest.mark.parametrize(("horizon", "has_peaks"), [("48h", True), ("6h", False), ("1h", False)])
def test_a_days_peak_is_scored_as_it_was_forecast_before_the_day(project, horizon, has_peaks):
    task = {"t": {"issue": "every 1h", "horizon": horizon}}
    project.configure(load={"a": load_source()}, task=task)
    shape = [100 + 10 * min(hour, 24 - hour) for hour in range(24)]  # 220 at noon, 110 at 23:00.
    project.write("load.csv", "time,mw", [(t, shape[t.hour]) for t in hours("2024-01-01", 240)])
    project.store.build()
    scores = project.store.train(models=["latest"], save=False).scores.filter(model="latest")
    assert scores["peak_mae"].item() == (110 if has_peaks else None)


def test_a_refit_equals_backtests_that_start_on_its_days(town):
    def predictions(first, last, **options):
        training = town[0].store.train(test_from=first, test_to=last, save=False, **options)
        return training.predictions

    pieces = [predictions("2023-03-01", "2023-03-10"), predictions("2023-03-11", "2023-03-15")]
    assert_frame_equal(
        predictions("2023-03-01", "2023-03-15", refit="10d"),
        pl.concat(pieces),
        check_exact=True,
        check_row_order=False,
    )
    assert "whole number of days" in town[0].fs("train", "--refit", "36h", exits=2).output


def test_a_saved_fit_gives_the_backtests_forecast_weeks_later(towns, tmp_path):
    simulate, build = towns
    rows, start, later = simulate(90), utc("2023-03-01T10:00"), utc("2023-03-25T10:00")
    project = build(tmp_path, rows.filter(pl.col("time") < start))
    project.store.train()
    rows.write_parquet(tmp_path / "town.parquet")
    project.store.build()
    tested = project.store.train(test_from="2023-03-02", save=False).predictions

    for model in MODELS:
        found = project.store.forecast(at=later, model=model)
        expected = tested.filter(issued_at=later, model=model).drop("actual")
        expected = expected.select(name for name in expected.columns if name in found.columns)
        assert found.height == 24
        assert_frame_equal(found.select(expected.columns), expected, check_exact=True)


def test_a_damaged_model_and_a_lost_feature_are_refused(town, tmp_path):
    shutil.copytree(town[0].folder, tmp_path / "copy")
    project, at = Project(tmp_path / "copy"), ("--at", "2023-10-29 10:00")
    (file,) = project.folder.glob("warehouse/models/*/*lightgbm.zip")
    file.write_bytes(file.read_bytes()[:-100])
    assert "is damaged" in project.fs("explain", "--model", "lightgbm", *at, exits=2).output
    settings = project.folder / "featurestore.toml"
    settings.write_text(settings.read_text().replace('["cloud"]', '{ sky = "cloud" }'))
    project.fs("build")
    assert "does not have" in project.fs("explain", exits=2).output


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["--run", 9], "no saved run 9"),
        (["--model", "blnd"], 'Did you mean "blend"'),
        (["--series", "twn"], 'Did you mean "town"'),
        (["--at", "2023-01-01"], "Choose a later --at"),
    ],
)
def test_explain_says_what_is_wrong(town, options, says):
    assert says in town[0].fs("explain", *options, exits=2).output


def test_importance_finds_what_drives_the_load(town):
    found = json.loads(town[0].fs("explain", "--json").stdout)
    rise = {row["feature"]: row["mae_increase"] for row in found["importance"]}
    assert found["model"] == "blend"
    assert min(rise["all weather"], rise["all calendar"]) > 40
    assert min(rise["temperature"], rise["cloud"], rise["weekday"]) > 3
    assert rise["year"] == 0
    repeated = town[0].store.explain(model="last_week").table.filter(pl.col("percent") != 0)
    assert set(repeated["feature"]) == {"load_lag_7d", "all load"}


@pytest.mark.parametrize("model", ["blend", "lightgbm"])
def test_a_forecasts_parts_add_up_and_match_the_rules(town, towns, model):
    project, training = town
    effect = 15 * (15 - pl.col("temp")).clip(0) + 1.5 * pl.col("cloud")
    days = towns[0](300).group_by_dynamic("time", every="1d").agg(effect=effect.mean())
    days = days.with_columns(pl.col("effect") - pl.mean("effect")).tail(50)
    saturday, weather = days.filter(pl.col("time").dt.weekday() == 6).sort("effect").row(0)
    at = saturday - DAY * 14 / 24
    parts = project.store.explain(model=model, at=at).table
    tested = training.predictions.filter(model=model, issued_at=at)
    assert parts["forecast"].to_list() == pytest.approx(tested["forecast"].to_list(), rel=1e-12)
    total = parts["usual", "calendar", "weather", "load"].sum_horizontal()
    assert total.to_list() == pytest.approx(parts["forecast"].to_list())

    assert parts["weather"].mean() == pytest.approx(weather, rel=0.35)
    assert parts["calendar"].mean() == pytest.approx(
        -100 * 5 / 7, abs=25 if model == "blend" else 45
    )
    assert (
        f"{saturday:%F}T23:00+00:00" in project.fs("explain", "--model", model, "--at", at).stdout
    )
