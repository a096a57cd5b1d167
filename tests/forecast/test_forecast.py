"""Live forecasts equal backtests, and come whatever broke overnight."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, HOUR, utc

from featurestore.storage.publishing import sole_writer

TRAINED = utc("2023-11-02T14:00")
MINUTE = timedelta(minutes=1)


def ten_o_clock(day):
    """That many days after training. The clocks go back on the third."""
    return TRAINED + day * DAY + (day >= 3) * HOUR


def test_forecasts_equal_the_backtest_for_every_model_day_after_day(utility):
    models = [model for (model,) in utility.rows("select model from models")]
    live = []
    for day in (0, 1, 2, 3, 9):
        for missed in range(4, 9) if day == 9 else [day]:
            utility.deliver(ten_o_clock(missed))
        utility.deliver(ten_o_clock(day))
        live += [utility.store.forecast(at=ten_o_clock(day), model=model) for model in models]
    assert [rows.height for rows in live[:: len(models)]] == [24, 24, 25, 24, 24]
    assert live[2 * len(models)]["hour_ending"].to_list() == list(range(1, 26))

    utility.deliver(ten_o_clock(11))
    backtest = utility.store.train(test_from=date(2023, 11, 3), save=False).predictions
    columns = [c for c in backtest.columns if c != "actual"]
    issued = pl.concat(live, how="diagonal").select(columns).sort(columns[:4])
    expected = backtest.filter(pl.col("issued_at").is_in(issued["issued_at"].implode()))
    assert len(models) >= 7
    assert_frame_equal(issued, expected.select(columns).sort(columns[:4]), rel_tol=1e-6)


def test_a_month_of_mishaps_still_has_a_full_forecast_every_day(utility):
    start, issued_at = pl.col("hour_starting"), pl.col("issued_at")
    outage = start.is_between(ten_o_clock(8) + 6 * HOUR, ten_o_clock(10) + 6 * HOUR)
    utility.tables["load"] = utility.tables["load"].filter(~outage)
    runs = utility.tables["weather_forecasts"]
    utility.tables["weather_forecasts"] = runs.filter(issued_at.dt.date() != date(2023, 11, 20))
    labels = {}
    for day in range(30):
        if day == 23:
            revised = pl.when(start == ten_o_clock(21)).then(1.1).otherwise(1.0) * pl.col("mw")
            utility.tables["load"] = utility.tables["load"].with_columns(mw=revised)
        report = utility.deliver(ten_o_clock(day))
        assert report.sources["load.meters"].revised == (day == 23)
        is_mishap = day in (9, 10, 18)
        result = utility.fs("forecast", "--at", ten_o_clock(day), "--json", exits=3 * is_mishap)
        rows = json.loads(result.stdout)["forecasts"]
        assert len(rows) == 24 + (day == 2)
        assert all(2000 < row["forecast"] < 8000 for row in rows)
        assert all(row["q05"] <= row["q50"] <= row["q95"] for row in rows)
        labels[day] = [row["fallback"] for row in rows]
    assert labels[9] == labels[10] == ["stale_load"] * 24
    # The run of the day before reaches 18:00 UTC, the fourteenth hour of the local day.
    assert labels[18] == ["old_weather"] * 14 + ["no_weather"] * 10

    card = json.loads(utility.fs("score", "--json").stdout)
    ours, persistence, last_week = card["scores"]
    assert ours["rows"] == persistence["rows"] == last_week["rows"] > 600
    assert ours["mae"] < min(persistence["mae"], last_week["mae"])
    [(expected,)] = utility.rows(
        "select avg(abs(forecast - load)) from forecasts join clean.load "
        "on target_at = valid_at and quality = 'observed'"
    )
    assert ours["mae"] == pytest.approx(expected)
    parts = pl.DataFrame(card["breakdowns"]).filter(model=ours["model"])
    assert set(parts.group_by("by").agg(pl.sum("rows"))["rows"]) == {ours["rows"]}
    assert parts.filter(by="holiday", value=1)["rows"].item() == 16 + 24  # Up to the outage.
    assert parts.filter(by="lead_hours")["value"].to_list() == list(range(14, 39))
    assert "MAE by daily peak" in utility.fs("score", "--by", "peak", "--from", "2023-11-20").stdout


def test_a_run_that_is_early_or_late_forecasts_the_same_day(utility):
    utility.deliver(ten_o_clock(1) + 6 * HOUR)
    on_time = utility.store.forecast(at=ten_o_clock(1))
    assert utility.store.forecast(at=ten_o_clock(1) - MINUTE, model="ar")["fallback"].count() == 0
    for late in (-4 * MINUTE, 7 * MINUTE, 5 * HOUR):
        rows = utility.store.forecast(at=ten_o_clock(1) + late)
        assert rows["target_at"].equals(on_time["target_at"])
        assert rows["fallback"].count() == 0
        assert set(rows["issued_at"]) == {ten_o_clock(1) + late}
        assert (rows["forecast"] / on_time["forecast"] - 1).abs().max() < 0.02
    stored = (
        "select count(distinct forecast_id), count(*), count(distinct scheduled_at) from forecasts"
    )
    assert utility.rows(stored) == [(5, 120, 1)]


def test_a_past_forecast_cannot_see_what_came_after_it(utility):
    utility.deliver(ten_o_clock(1))
    then = utility.store.forecast(at=ten_o_clock(1))
    load = utility.tables["load"]
    utility.tables["load"] = load.with_columns(mw=pl.col("mw") * 1.3)
    utility.deliver(ten_o_clock(12))
    assert_frame_equal(utility.store.forecast(at=ten_o_clock(1)), then, check_exact=True)


def test_a_replay_gives_what_was_issued_though_a_value_fell_due_after_the_build(utility):
    utility.deliver(ten_o_clock(1) - 2 * MINUTE)  # The newest hour is due on the hour.
    issued = utility.store.forecast(at=ten_o_clock(1))
    utility.deliver(ten_o_clock(2))
    assert_frame_equal(utility.store.forecast(at=ten_o_clock(1)), issued, check_exact=True)
    assert utility.rows("select distinct build_id from forecasts") == [(2,)]


def test_a_run_scored_with_perfect_weather_never_forecasts_with_it(utility):
    utility.fs("train", "--weather", "perfect", "--model", "lightgbm")
    utility.tables["weather_forecasts"] = utility.tables["weather_forecasts"].clear()
    utility.deliver(ten_o_clock(9))
    result = utility.fs("forecast", "--at", ten_o_clock(4), "--run", 2, exits=3)
    assert "24 rows, 2023-11-07 00:00 EST to 2023-11-07 23:00 EST, have no" in result.stderr
    assert "scored with perfect weather" in result.stderr


def test_a_what_if_shifts_the_forecast_weather_and_is_not_stored(utility):
    usual = utility.store.forecast(at=TRAINED)["forecast"]
    runs = utility.tables["weather_forecasts"]
    what_if = utility.store.forecast(at=TRAINED, shift_temperature=-6)["forecast"]
    assert what_if.mean() > usual.mean() * 1.02
    assert utility.rows("select count(*) from forecasts") == [(24,)]
    recent = pl.col("issued_at") > TRAINED - DAY
    utility.tables["weather_forecasts"] = runs.with_columns(pl.col("temp_c") - 6 * recent)
    utility.deliver(TRAINED)
    assert utility.store.forecast(at=TRAINED + 2 * MINUTE)["forecast"].to_list() == pytest.approx(
        what_if.to_list()
    )
    refusal = utility.fs("forecast", "--model", "ar", "--shift-temperature", 3, exits=2)
    assert "would change nothing" in refusal.stderr


def test_new_series_do_not_stop_the_others(utility):
    load, start = utility.tables["load"], pl.col("hour_starting")
    new = load.filter(start > TRAINED - 2 * DAY).with_columns(zone=pl.lit("new"), mw=5.0)
    unborn = load.filter(start > TRAINED).with_columns(zone=pl.lit("unborn"))
    utility.tables["load"] = pl.concat([load, new, unborn])
    utility.deliver(ten_o_clock(1))
    path = utility.folder / "out.csv"
    assert (
        "unborn: no load was known"
        in utility.fs("forecast", "--at", TRAINED, "-o", path, exits=3).stderr
    )
    rows = pl.read_csv(path)
    assert rows.columns[:5] == ["series", "model", "issued_at", "target_at", "forecast"]
    assert rows.filter(series="city")["fallback"].to_list() == [None] * 24
    assert set(rows.filter(series="new").select("forecast", "fallback").rows()) == {
        (5, "short_history")
    }
    assert rows.row(0, named=True)["local_time"] == "2023-11-03T00:00-04:00"


def test_it_works_during_a_build_and_years_after_the_last(utility):
    with sole_writer(utility.store.file):
        rows = utility.store.forecast()
    assert set(rows["fallback"]) == {"no_load+no_weather"}
    assert rows["forecast"].is_between(2000, 8000).all()


def test_a_drift_in_error_draws_a_warning(utility):
    assert "No stored forecast" in utility.fs("score", exits=2).stderr
    wobble = 1 + 0.3 * (pl.col("hour_starting") > TRAINED) * (pl.int_range(pl.len()) * 1.7).sin()
    utility.tables["load"] = utility.tables["load"].with_columns(mw=pl.col("mw") * wobble)
    utility.deliver(ten_o_clock(9))
    for day in range(8):
        utility.store.forecast(at=ten_o_clock(day))
    utility.store.forecast(at=ten_o_clock(7))  # A rerun is scored once.
    card = utility.store.score()
    assert set(card.scores["rows"]) == {8 * 24 + 1}
    assert ["error has drifted" in warning for warning in card.warnings] == [True]


def test_a_vendors_forecast_is_scored_as_it_stood_on_the_same_rows(utility):
    day = pl.col("hour_starting").dt.convert_time_zone("America/New_York").dt.truncate("1d")
    issues = [(100, "-15h"), (0, "-2h")]  # The second is exact, but comes after our issue.
    utility.tables["vendor"] = pl.concat(
        utility.tables["load"]
        .filter(day.dt.day() != 30)
        .with_columns(pl.col("mw") + error, issued=day.dt.offset_by(before))
        for error, before in issues
    )
    vendor = {"path": "vendor.parquet", "time": "hour_starting", "value": "mw", "series": "zone"}
    utility.set_up(load_forecast={"vendor": vendor | {"issued_at": "issued", "delay": "0h"}})
    utility.deliver(TRAINED)
    training = utility.store.train(models=["ar"], test_from="2023-10-25", test_to="2023-10-31")
    assert set(training.scores["rows"]) == {6 * 24}
    assert training.scores.filter(model="vendor")["mae"].item() == pytest.approx(100)
    assert training.best_model == "ar"

    utility.store.forecast(at=TRAINED)
    utility.deliver(ten_o_clock(2))
    scores = utility.store.score().scores
    assert scores["model"].to_list() == ["ar", "persistence", "last_week", "vendor"]
    assert scores.filter(model="vendor").select("rows", "bias").row(0) == pytest.approx((24, 100))


def test_a_vendor_with_few_rows_does_not_shrink_the_backtest(utility):
    few = utility.tables["load"].filter(pl.col("hour_starting").dt.ordinal_day() == 300)
    utility.tables["vendor"] = few.with_columns(issued=utc("2023-10-01"))
    vendor = {"path": "vendor.parquet", "time": "hour_starting", "value": "mw", "series": "zone"}
    utility.set_up(load_forecast={"vendor": vendor | {"issued_at": "issued", "delay": "0h"}})
    utility.deliver(TRAINED)
    training = utility.store.train(models=["ar"], test_from="2023-10-25", test_to="2023-10-31")
    assert set(training.scores["rows"]) == {7 * 24} and "vendor" not in training.scores["model"]
    assert any("under half" in note for note in training.notes)


def test_a_rerun_with_hindsight_does_not_replace_the_forecast_that_is_scored(utility):
    for minutes, model in ((0, "latest"), (20, "ar"), (11 * 60, "blend")):
        utility.store.forecast(at=TRAINED + timedelta(minutes=minutes), model=model, issue=True)
    utility.deliver(ten_o_clock(2))
    assert utility.store.score().scores["model"][0] == "ar"


def test_an_experiment_with_perfect_weather_does_not_take_over(utility):
    utility.store.train(models=["lightgbm"], weather="perfect")
    assert json.loads(utility.fs("forecast", "--at", TRAINED, "--json").stdout)["run_id"] == 1


def test_a_silent_weather_feed_is_labelled_and_done_without(utility):
    utility.store.train(models=["blend"], weather="past")
    utility.tables["weather"] = utility.tables["weather"].filter(pl.col("time") < TRAINED)
    utility.deliver(ten_o_clock(5))
    assert utility.store.forecast(at=TRAINED)["fallback"].null_count() == 24
    found = utility.store.forecast(at=ten_o_clock(5))
    assert set(found["fallback"]) == {"stale_weather"}
    actual = found.join(utility.tables["load"], left_on="target_at", right_on="hour_starting")
    assert (actual["forecast"] / actual["mw"] - 1).abs().mean() < 0.06


def test_old_observations_do_not_pass_for_new_beside_a_weather_forecast(utility):
    utility.tables["weather"] = utility.tables["weather"].filter(pl.col("time") < TRAINED)
    utility.deliver(ten_o_clock(5))
    by_default = utility.store.forecast(at=ten_o_clock(5), model="lightgbm")
    station = {"path": "weather.parquet", "delay": "1h", "time": "time", "temperature": "temp_c"}
    utility.set_up(weather={"w": station | {"station": "station", "max_age": "12h"}})
    utility.deliver(ten_o_clock(5))
    assert_frame_equal(by_default, utility.store.forecast(at=ten_o_clock(5), model="lightgbm"))
    assert by_default["fallback"].null_count() == 24
