"""The blend, on load whose rules and noise are known."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, HOUR, utc, weather_source
from threadpoolctl import threadpool_limits

from featurestore import Store
from featurestore.models.blend.conformal import uncrossed

QUANTILES = ["q05", "q10", "q50", "q90", "q95"]
NOISE_MAE = 10 * np.sqrt(2 / np.pi)
MW = pl.col("mw")


def blend(project, model="blend", weather="perfect", **options):
    training = project.store.train(models=[model], weather=weather, save=False, **options)
    maes = dict(training.scores.select("model", "mae").rows())
    return training.predictions.filter(model=model), maes


def test_it_comes_near_the_noise_and_its_bands_cover_what_they_say(town):
    _, training = town
    scores = training.scores.filter(model="blend").row(0, named=True)
    assert training.best_model == "blend"
    assert NOISE_MAE < scores["mae"] < 1.5 * NOISE_MAE
    rows = training.predictions.filter(model="blend")
    assert (np.diff(rows[QUANTILES].to_numpy()) >= 0).all()
    for name in QUANTILES:
        assert (rows["actual"] < rows[name]).mean() == pytest.approx(int(name[1:]) / 100, abs=0.045)


def test_crossed_quantiles_are_put_in_order():
    assert uncrossed(np.array([105.0, 100, 120])).tolist() == [100, 105, 120]


def test_other_quantiles_can_be_asked_for(town):
    rows, _ = blend(town[0], "blend:quantiles=75/25")
    assert rows.columns[6:-1] == ["q25", "q75"]
    assert rows["actual"].is_between(rows["q25"], rows["q75"]).mean() == pytest.approx(
        0.5, abs=0.06
    )
    refusal = town[0].fs("train", "--model", "blend:quantiles=0.1", exits=2)
    assert "quantiles" in refusal.output


def test_it_follows_a_wind_farm_on_a_short_history(towns, tmp_path):
    simulate, build = towns
    output = 1500 * ((pl.col("cloud") - 30) / 40).clip(0, 1) ** 2  # The extra stands for the wind.
    _, maes = blend(build(tmp_path, simulate(50).with_columns(MW - output)))
    assert maes["blend"] < 0.2 * min(maes["last_week"], maes["persistence"])


def test_it_keeps_up_with_a_baseline_that_is_exact(towns, tmp_path):
    simulate, build = towns
    week = np.random.default_rng(0).uniform(900, 1100, 168)
    _, maes = blend(build(tmp_path, simulate(42).with_columns(mw=np.tile(week, 6))))
    assert maes["last_week"] == 0
    assert maes["blend"] < 0.03 * maes["persistence"]


def test_it_corrects_anothers_forecast(towns, tmp_path):
    simulate, build = towns
    events = (
        np.random.default_rng(1).normal(0, 100, 60).repeat(24)
    )  # Only the other knows of these.
    rows = simulate(60).with_columns(MW + events)
    day = pl.col("time").dt.truncate("1d")
    in_time = rows.select("time", issued=day - 15 * HOUR, mw=1.05 * MW)
    in_time.write_parquet(tmp_path / "op.parquet")
    source = {"path": "op.parquet", "name": "town", "time": "time", "value": "mw"}
    source |= {"issued_at": "issued", "delay": "0h", "input": True}
    project = build(tmp_path, rows, load_forecast={"op": source})
    training = project.store.train(models=["blend", "lightgbm"], weather="perfect", save=False)
    maes = dict(training.scores.select("model", "mae").rows())
    bias = 0.05 * rows["mw"].mean()
    assert maes["blend"] < 0.25 * bias and maes["lightgbm"] < 0.5 * bias


def test_fitted_on_observations_it_trusts_a_far_forecast_only_in_part(towns, tmp_path):
    simulate, build = towns
    rows, issue, effects = simulate(100), utc("2023-04-01"), []
    ahead = rows.filter(pl.col("time") >= issue).select("time", "temp", issued_at=issue - HOUR)
    runs = {"f": weather_source("../run.parquet", issued_at="issued_at")}
    for degrees in (0, -3):
        ahead.with_columns(pl.col("temp") + degrees).write_parquet(tmp_path / "run.parquet")
        task = {"t": {"issue": "00:00", "horizon": "10d"}}
        project = build(tmp_path / str(degrees), rows, task, extra=(), weather_forecast=runs)
        found, _ = blend(project, weather="forecast", test_from="2023-04-10")
        effects.append(found.filter(issued_at=issue)["forecast"].mean())
    # Three degrees are 45 MW of heating, and the skill on the tenth day is about a third.
    assert 0.1 * 45 < effects[1] - effects[0] < 0.5 * 45


def test_it_uses_extras(town, towns, tmp_path):
    simulate, build = towns
    _, without = blend(build(tmp_path, simulate(300), extra=()))
    assert town[1].scores.filter(model="blend")["mae"].item() < 0.6 * without["blend"]


def test_the_result_is_the_same_on_any_number_of_threads(town):
    project, training = town
    with threadpool_limits(1):
        again = Store(project.folder, threads=1).train(weather="perfect", save=False)
    assert_frame_equal(again.predictions, training.predictions, check_exact=True)


def test_it_follows_a_level_shift_and_widens_its_bands_with_the_noise(towns, tmp_path):
    simulate, build = towns
    rows, shift = simulate(300), utc("2023-07-01")
    noise = pl.Series(np.random.default_rng(1).normal(0, 25, rows.height))
    changed = pl.when(pl.col("time") >= shift).then(0.7 * MW + noise).otherwise(MW)
    found, _ = blend(build(tmp_path, rows.with_columns(mw=changed)), test_from="2023-06-01")
    before, after = (
        found.filter(when)
        .select(
            bias=(pl.col("forecast") - pl.col("actual")).mean(),
            width=(pl.col("q90") - pl.col("q10")).mean(),
            covered=pl.col("actual").is_between("q10", "q90").mean(),
        )
        .row(0, named=True)
        for when in (pl.col("target_at") < shift, pl.col("target_at") > shift + 40 * DAY)
    )
    assert abs(after["bias"]) < 8  # The shift is 350.
    assert after["width"] > 2 * before["width"]
    assert after["covered"] == pytest.approx(0.8, abs=0.08)


def test_net_load_around_zero_is_forecast_as_well(towns, tmp_path):
    simulate, build = towns
    found, maes = blend(build(tmp_path, simulate(200).with_columns(MW - 1150)))
    assert found["forecast"].min() < -200 < 200 < found["forecast"].max()
    assert maes["blend"] < 0.25 * maes["last_week"]


@pytest.mark.parametrize("value", [0.0, 7.5])
def test_a_flat_series_is_forecast_flat(towns, tmp_path, value):
    simulate, build = towns
    found, _ = blend(build(tmp_path, simulate(30).with_columns(mw=value)))
    assert found["forecast", *QUANTILES].to_numpy() == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("days", "minutes", "task"),
    [
        (18, 60, {"issue": "10:00", "horizon": "tomorrow"}),
        (50, 15, {"issue": "10:00", "horizon": "tomorrow"}),
        (50, 60, {"issue": "every 6h", "horizon": "36h"}),
        (200, 1440, {"issue": "00:00", "horizon": "7d"}),
    ],
)
def test_one_set_of_defaults_serves_other_histories_and_horizons(
    towns, tmp_path, days, minutes, task
):
    simulate, build = towns
    project = build(tmp_path, simulate(days, minutes), {"t": task}, interval=f"{minutes}min")
    found, maes = blend(project)
    assert found["fallback"].null_count() == found.height
    assert maes["blend"] < 0.6 * min(maes["last_week"], maes["persistence"])


def test_after_an_outage_rows_come_from_a_fit_without_recent_load(towns, tmp_path):
    simulate, build = towns
    out = pl.col("time").is_between(utc("2023-04-20"), utc("2023-04-23"), "left")
    found, _ = blend(build(tmp_path, simulate(120).with_columns(mw=pl.when(~out).then(MW))))
    stale = found.filter(fallback="stale_load")
    assert stale["target_at"].dt.day().unique().to_list() == [23]
    assert (stale["forecast"] - stale["actual"]).abs().mean() < 3 * NOISE_MAE
    assert stale["q10"].null_count() == 0


def test_it_learns_how_far_to_trust_a_weather_forecast(towns, tmp_path):
    simulate, build = towns
    rows, maes = simulate(200), {}
    useless = simulate(200, seed=9)["temp"]
    for name, temp in {"biased": pl.col("temp") * 0.8 + 6, "useless": useless}.items():
        issued_at = pl.col("time").dt.truncate("1d") - 20 * HOUR
        rows.select("time", issued_at=issued_at, temp=temp).write_parquet(
            tmp_path / f"{name}.parquet"
        )
        runs = {"f": weather_source(f"../{name}.parquet", issued_at="issued_at")}
        project = build(tmp_path / name, rows, extra=(), weather_forecast=runs)
        maes[name] = blend(project, weather="forecast")[1]["blend"]
    assert maes["biased"] < 1.15 * blend(project, weather="perfect")[1]["blend"]
    assert maes["useless"] < 1.15 * blend(project, weather="past")[1]["blend"]


def test_one_wrong_reading_moves_a_forecast_no_further_for_being_larger(towns, tmp_path):
    simulate, build = towns
    drift = np.random.default_rng(2).normal(0, 12, 120 * 24).cumsum()  # So the newest hour counts.
    rows, issue, forecasts = simulate(120).with_columns(MW + drift), utc("2023-04-25 10:00"), []
    for error in (0, 200, 400):
        wrong = MW + error * (pl.col("time") == issue - HOUR)
        found, _ = blend(build(tmp_path / str(error), rows.with_columns(wrong)))
        forecasts.append(found.filter(issued_at=issue)["forecast"].mean())
    clean, wrong, twice_as_wrong = forecasts
    assert abs(twice_as_wrong - wrong) < 0.5 * abs(wrong - clean) < 30
