"""A bad reading is set aside and labelled, and the forecast stays near the truth."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, HOUR, utc

from featurestore.models.baselines import Latest
from featurestore.models.registry import MODELS
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.screening import screen

ISSUE = utc("2023-03-28T10:00")
TIME, MW, TEMP, ISSUED = pl.col("time"), pl.col("mw"), pl.col("temp"), pl.col("issued")
LOAD_FAULTS = {
    "zero": MW * 0,
    "halved": MW / 2,
    "doubled": MW * 2,
    "flipped": -MW,
    "in GW": MW / 1000,
    "stuck": MW.filter(TIME == ISSUE - 49 * HOUR).first(),
}


def before_issue(hours):
    return TIME.is_between(ISSUE - hours * HOUR, ISSUE, "left")


def error(rows, truth, scale=1):
    """The MAPE in percent. The noise alone is 0.8."""
    actual = scale * rows.join(truth["load"], left_on="target_at", right_on="time")["mw"]
    assert len(actual) == 24
    return 100 * (rows["forecast"] / actual - 1).abs().mean()


def labels(rows):
    return set(rows["fallback"])


def width(rows):
    assert (rows["q05"] < rows["q50"]).all() and (rows["q50"] < rows["q95"]).all()
    return (rows["q90"] - rows["q10"]).mean()


def test_clean_data_are_left_alone(guarded, truth):
    rows = guarded.forecast(ISSUE)
    assert labels(rows) == {None} and error(rows, truth) < 1.5
    assert guarded.rows("select distinct weather_run_age_hours from forecasts") == [(4,)]


@pytest.mark.parametrize(
    ("fault", "hours"), [("zero", 1), ("halved", 1), ("doubled", 6), ("flipped", 3)]
)
def test_a_short_fault_is_bridged_for_every_model_that_learns(guarded, truth, fault, hours):
    guarded.spoil("load", "mw", LOAD_FAULTS[fault], before_issue(hours))
    rows = guarded.forecast(ISSUE)
    assert labels(rows) == {"suspect_load"} and error(rows, truth) < 2
    assert "load that looks wrong" in guarded.fs("forecast", "--at", ISSUE, exits=3).stderr
    assert error(guarded.store.forecast(at=ISSUE, model="ar"), truth) < 8


@pytest.mark.parametrize("fault", ["zero", "halved", "in GW", "stuck"])
def test_a_long_fault_is_done_without_and_leaves_no_trace(guarded, truth, fault):
    guarded.spoil("load", "mw", LOAD_FAULTS[fault], before_issue(48))
    during = guarded.forecast(ISSUE)
    assert labels(during) == {"suspect_load+stale_load"} and error(during, truth) < 2.5
    after = guarded.forecast(ISSUE + 5 * DAY)  # Its target is a week after the fault.
    assert labels(after) == {None} and error(after, truth) < 1.8
    assert width(after) < 70  # The noise alone needs 26.


def test_a_feed_in_another_unit_is_never_believed_until_it_is_vouched_for(guarded, truth):
    guarded.spoil("load", "mw", MW * 1000, TIME >= ISSUE - 5 * DAY)
    rows = guarded.forecast(ISSUE)
    assert labels(rows) == {"suspect_load+stale_load"} and error(rows, truth) < 2.5
    rows = guarded.forecast(ISSUE + 25 * DAY)
    assert labels(rows) == {"suspect_load+no_load"} and error(rows, truth) < 4

    guarded.write(
        "events.csv",
        "series,start,end,action",
        [("town", "2023-03-23 10:00", "2023-03-27", "vouch")],
    )
    rows = guarded.set_up(events="events.csv").forecast(ISSUE + 26 * DAY)
    assert labels(rows) == {None} and error(rows, truth, scale=1000) < 4


def test_a_moderate_drop_is_followed_once_it_has_lasted_some_hours(guarded, truth):
    guarded.spoil("load", "mw", MW * 0.7, TIME >= ISSUE - 4 * HOUR)
    assert labels(guarded.forecast(ISSUE)) == {"suspect_load"}
    followed = guarded.forecast(ISSUE + DAY)
    assert labels(followed) == {"new_level"} and error(followed, truth, scale=0.7) < 3
    for model, most in {"blend": 3, "ar": 8}.items():  # It has left the guard's window by then.
        assert error(guarded.forecast(ISSUE + 25 * DAY, model), truth, scale=0.7) < most


def test_the_end_of_a_spike_too_small_to_notice_is_no_jump():
    load = (
        1000
        + 100 * np.sin(np.arange(600) * np.pi / 12)
        + np.random.default_rng(0).normal(0, 5, 600)
    )
    limits = Limits.of_load(load, 24)
    load[550] *= 1.1
    load[551:] *= 0.95  # With the spike's end, that is 14% in one step.
    verdict = screen(load, np.zeros(600, bool), limits)
    assert not verdict.changes and not verdict.is_set_aside.any()


def test_load_that_falls_back_to_its_usual_level_rescales_nothing(guarded, truth):
    """As when load is shed in a cold snap: it climbs for two days, and then drops at once."""
    climb = 1 + 0.4 * (TIME - (ISSUE - 3 * DAY)).dt.total_hours() / 48
    guarded.spoil("load", "mw", MW * climb, TIME.is_between(ISSUE - 3 * DAY, ISSUE - DAY))
    rows = guarded.forecast(ISSUE + 3 * DAY)
    assert labels(rows) == {None} and error(rows, truth) < 6


def test_a_lasting_halving_is_followed_on_the_third_day_or_at_once_if_vouched_for(guarded, truth):
    guarded.spoil("load", "mw", MW * 0.5, TIME >= ISSUE - 4 * HOUR)
    assert error(guarded.forecast(ISSUE + DAY), truth) < 2.5
    followed = guarded.forecast(ISSUE + 2 * DAY)
    assert labels(followed) == {"new_level"} and error(followed, truth, scale=0.5) < 3
    settled = guarded.forecast(ISSUE + 8 * DAY)
    assert labels(settled) == {None} and error(settled, truth, scale=0.5) < 3

    guarded.write(
        "events.csv",
        "series,start,end,action",
        [("town", "2023-03-28 06:00", "2023-03-28 07:00", "vouch")],
    )
    guarded.set_up(events="events.csv").deliver(ISSUE + 8 * DAY)
    at_once = guarded.store.forecast(at=ISSUE, model="blend")
    assert labels(at_once) == {None} and error(at_once, truth, scale=0.5) < 3


def test_a_reading_that_is_corrected_is_trusted_from_then_on(guarded, truth):
    guarded.spoil("load", "mw", MW / 2, before_issue(1))
    first = guarded.forecast(ISSUE)
    guarded.tables["load"] = truth["load"]
    assert labels(guarded.forecast(ISSUE + HOUR / 6)) == {None}
    assert_frame_equal(guarded.store.forecast(at=ISSUE, model="blend"), first, check_exact=True)


def test_load_that_is_some_hours_late_is_bridged_with_wider_bands(guarded, truth):
    on_time = guarded.forecast(ISSUE - DAY)
    guarded.spoil("load", "mw", None, before_issue(5))
    late = guarded.forecast(ISSUE)
    assert labels(late) == {"late_load"} and error(late, truth) < 2
    assert width(late) > 1.05 * width(on_time)


@pytest.mark.parametrize("change", [TEMP * 1.8 + 32, TEMP + 273.15], ids=["°F", "kelvin"])
def test_a_run_in_another_unit_gives_way_to_the_one_before(guarded, truth, change):
    guarded.spoil("runs", "temp", change, ISSUED == ISSUE - 4 * HOUR)
    rows = guarded.forecast(ISSUE)
    assert all("_weather" in label for label in labels(rows)) and error(rows, truth) < 1.5
    assert guarded.rows("select distinct weather_run_age_hours from forecasts") == [(28,)]


def test_one_wild_hour_and_observations_in_another_unit_change_little(guarded, truth):
    guarded.spoil("runs", "temp", TEMP + 30, TIME == ISSUE + 26 * HOUR)
    guarded.spoil("weather", "temp", TEMP * 1.8 + 32, TIME > ISSUE - 2 * DAY)
    rows = guarded.forecast(ISSUE)
    assert labels(rows) == {"suspect_weather"} and error(rows, truth) < 1.5


@pytest.mark.parametrize(
    ("change", "label", "most"),
    [(TEMP * 1.8 + 32, "suspect_weather", 1.5), (TEMP + 70, "suspect_weather+no_weather", 12)],
    ids=["°F", "no unit"],
)
def test_runs_with_none_to_give_way_to_are_converted_or_done_without(
    guarded, truth, change, label, most
):
    guarded.spoil("runs", "temp", change, ISSUED > ISSUE - 7 * DAY)
    rows = guarded.forecast(ISSUE)
    assert labels(rows) == {label} and error(rows, truth) < most


def test_a_cold_front_is_no_fault(guarded):
    for table in ("weather", "runs"):
        guarded.spoil(table, "temp", TEMP - 14, TIME > ISSUE + 10 * HOUR)
    assert labels(guarded.forecast(ISSUE)) == {None}


def test_an_old_run_is_labelled_and_a_very_old_one_is_done_without(guarded, truth):
    fresh = guarded.forecast(ISSUE - DAY)
    guarded.spoil("runs", "temp", None, ISSUED > ISSUE - DAY)
    old = guarded.forecast(ISSUE + DAY)
    assert labels(old) == {"old_weather"} and error(old, truth) < 1.5
    assert width(old) > 1.2 * width(fresh)
    dead = guarded.forecast(ISSUE + 6 * DAY)
    assert labels(dead) == {"no_weather"} and width(dead) > 2 * width(fresh)


def test_live_forecasts_equal_the_backtest_through_faults(guarded):
    guarded.spoil("load", "mw", MW / 2, TIME.is_between(ISSUE - 4 * DAY - 3 * HOUR, ISSUE - DAY))
    guarded.spoil("load", "mw", MW * 0, before_issue(2))
    guarded.spoil("runs", "temp", TEMP * 1.8 + 32, ISSUED == ISSUE + 20 * HOUR)
    issues = [ISSUE + days * DAY for days in (-3, -2, 0, 1, 3)]
    guarded.deliver(issues[-1] + 2 * DAY)
    live = pl.concat(guarded.store.forecast(at=at, model="blend") for at in issues)
    tested = guarded.store.train(models=["blend"], test_from=date(2023, 3, 21), save=False)
    expected = tested.predictions.filter(pl.col("issued_at").is_in(issues), model="blend").drop(
        "actual"
    )
    assert len(labels(live)) >= 4
    assert_frame_equal(live.select(expected.columns), expected, rel_tol=1e-9)


def test_a_fit_does_not_learn_from_faults_in_its_history(guarded, truth, tmp_path):
    town = type(guarded)(tmp_path / "spoiled", truth).set_up()
    for days, fault in {20: "zero", 35: "doubled", 50: "in GW"}.items():
        town.spoil(
            "load",
            "mw",
            LOAD_FAULTS[fault],
            TIME.is_between(ISSUE - days * DAY, ISSUE - (days - 1) * DAY),
        )
    town.deliver(ISSUE)
    town.store.train(models=["blend"])
    rows = town.forecast(ISSUE)
    assert labels(rows) == {None} and error(rows, truth) < 1.8 and width(rows) < 70


def test_a_days_energy_is_guarded_through_its_load(guarded, truth):
    task = {"day_ahead": {"issue": "00:00", "horizon": "24h", "resolution": "1d"}}
    midnight = utc("2023-04-20")
    guarded.set_up(task=task).deliver(midnight - DAY)
    guarded.store.train(models=["blend"])
    guarded.spoil("load", "mw", MW * 0, TIME.is_between(midnight - 15 * HOUR, midnight - 5 * HOUR))
    [row] = guarded.forecast(midnight).rows(named=True)
    actual = truth["load"].filter(TIME.dt.date() == midnight.date())["mw"].sum()
    assert row["fallback"] == "suspect_load"
    assert row["forecast"] == pytest.approx(actual, rel=0.03)


def test_an_unbelievable_forecast_gives_way_to_persistence(guarded, truth, monkeypatch):
    class Wild(Latest, frozen=True):
        learns = True

        def predict(self, state, rows):
            return {"forecast": np.where(np.arange(len(rows)) % 2, 1e6, 0.0)}

    monkeypatch.setitem(MODELS, "wild", Wild)
    rows = guarded.store.train(models=["wild"], save=False).predictions
    wild, repeated = (rows.filter(model=name) for name in ("wild", "persistence"))
    assert labels(wild) == {"out_of_range"}
    assert wild["forecast"].equals(repeated["forecast"])


def test_a_series_that_is_too_short_for_its_model_has_quantiles_that_cover(guarded, truth):
    new = truth["load"].filter(utc("2023-03-19") < TIME)
    new.write_parquet(guarded.folder / "new.parquet")
    sources = {
        name: {"path": f"{file}.parquet", "time": "time", "value": "mw", "delay": "0h"}
        for name, file in (("town", "load"), ("new", "new"))
    }
    guarded.set_up(load=sources, task=DAY_AHEAD).deliver(utc("2023-04-30"))
    tested = guarded.store.train(
        models=["blend"], test_from="2023-03-22", test_to="2023-04-29", save=False
    ).predictions
    rows = tested.filter(series="new", model="blend")
    assert labels(rows) == {"short_history"}
    assert 0.7 < rows["actual"].is_between(rows["q10"], rows["q90"]).mean() < 0.92


def test_an_outage_that_was_added_does_not_echo_into_later_days(guarded, truth):
    out = TIME.is_between(ISSUE - 30 * HOUR, ISSUE, "left")
    event = ("town", "2023-03-27 04:00", "2023-03-28 10:00", "add", -100, "2023-03-27 10:30")
    guarded.write("events.csv", "series,start,end,action,value,announced", [event])
    guarded.set_up(events="events.csv").spoil("load", "mw", MW - 100, out)
    knowing = guarded.forecast(ISSUE)
    assert labels(knowing) == {None} and error(knowing, truth) < 1.5
    repeated = guarded.store.forecast(at=ISSUE, model="persistence")["forecast"]
    last_day = truth["load"].filter(before_issue(24)).sort(TIME.dt.hour())["mw"]
    assert repeated.to_list() == pytest.approx(last_day.to_list())
    before_it_was_announced = guarded.store.forecast(at=ISSUE - DAY, model="ar")
    guarded.write("events.csv", "series,start,end,action,value,announced", [])
    guarded.deliver(ISSUE + HOUR / 6)
    unknowing = guarded.store.forecast(at=ISSUE + HOUR / 6, model="ar")
    assert (
        unknowing["forecast"].mean()
        < guarded.store.forecast(at=ISSUE, model="ar")["forecast"].mean() - 30
    )
    again = guarded.store.forecast(at=ISSUE - DAY + HOUR / 6, model="ar")
    assert again["forecast"].equals(before_it_was_announced["forecast"])
