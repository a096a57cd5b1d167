"""Sample paths, through what they answer: a period's energy and peak, and a peak's odds."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, Project, hours, load_source, utc

from featurestore import UserError
from featurestore.stages.paths import PATHS, bands_of, sample_paths

ZONE = "America/New_York"
TEST = {"models": ["blend"], "test_from": "2023-09-01"}


def two_meters(days):
    """One meter's errors last all day, and the other's are new each hour. Each has a size of 30."""
    random, times = np.random.default_rng(0), pl.Series(hours("2023-01-02 05:00", days * 24))
    local = times.dt.convert_time_zone(ZONE)
    shape = 1000 + 200 * np.exp(-(((local.dt.hour().to_numpy() - 18) / 3) ** 2))
    lasting = random.normal(0, 30, 400)[local.dt.ordinal_day().to_numpy()]
    noise = random.normal(0, 1, (2, len(times)))
    return pl.DataFrame(
        {"time": times, "lasting": shape + lasting + 3 * noise[0], "brief": shape + 30 * noise[1]}
    )


def built(project, rows, task=DAY_AHEAD, **keys):
    rows.write_parquet(project.folder / "load.parquet")
    load = {name: load_source("load.parquet", value=name) for name in rows.columns[1:]}
    project.configure(ZONE, load=load, task=task, **keys).store.build()
    return project


@pytest.fixture(scope="module")
def meters(tmp_path_factory):

    project = built(Project(tmp_path_factory.mktemp("meters")), two_meters(364))
    return project, project.store.train(**TEST, by="day", above=1230, save=False)


def test_a_days_energy_is_as_uncertain_as_its_errors_last(meters):
    days = meters[1].periods.filter(model="blend", covered=1)
    width = dict(
        days.group_by("series").agg((pl.col("energy_q90") - pl.col("energy_q10")).mean()).rows()
    )
    band = 2 * 1.2816 * 30
    assert width["lasting"] == pytest.approx(24 * band, rel=0.3)
    assert width["brief"] == pytest.approx(24**0.5 * band, rel=0.4)
    for name in ("energy", "peak"):
        inside = pl.col(f"actual_{name}").is_between(f"{name}_q10", f"{name}_q90")
        assert 0.7 < days.select(inside.mean()).item() < 0.9
    assert days["p_above"].mean() == pytest.approx((days["actual_peak"] > 1230).mean(), abs=0.08)
    peak_hours = days.filter(series="lasting")["peak_at"].dt.convert_time_zone(ZONE).dt.hour()
    assert peak_hours.mode().to_list() == [18]


def test_periods_hold_the_sums_of_their_hours_on_the_local_clock(meters):
    training = meters[1]
    day = pl.col("target_at").dt.convert_time_zone(ZONE).dt.date().alias("period")
    expected = training.predictions.group_by("series", "model", day).agg(
        pl.len(),
        energy=pl.sum("forecast"),
        actual_energy=pl.sum("actual"),
        actual_peak=pl.max("actual"),
    )
    assert set(expected.filter(period=date(2023, 11, 5))["len"]) == {25}
    expected = expected.drop("len")
    assert_frame_equal(training.periods.select(expected.columns), expected, check_row_order=False)
    assert set(training.periods["covered"]) == {1}
    baseline = training.periods.filter(model="persistence")
    assert baseline["energy_q10"].count() == baseline["p_above"].count() == 0


def test_a_live_forecast_has_the_paths_of_its_backtest(project):
    rows = two_meters(130).drop("brief")
    built(project, rows.filter(pl.col("time") < utc("2023-04-19 14:00"))).store.train(
        models=["blend"]
    )
    built(project, rows)
    asked = {"by": "day", "above": "record"}
    tested = project.store.train(models=["blend"], test_from="2023-04-20", save=False, **asked)
    for day, eve in ((20, 19), (29, 28)):
        live = project.store.forecast(at=f"2023-04-{eve} 10:00", **asked)
        then = tested.periods.filter(model="blend", period=date(2023, 4, day))
        assert_frame_equal(live, then.select(live.columns), rel_tol=1e-4)
        known = rows.filter(
            pl.col("time").is_between(utc("2023-04-01 04:00"), utc(f"2023-04-{eve} 13:00"))
        )
        assert live["above"].item() == known["lasting"].max()

    first = tested.periods.filter(model="blend", period=date(2023, 5, 1))
    assert first.select("above", "p_above").row(0) == (None, 1.0)
    month = project.fs("forecast", "--at", "2023-04-28 10:00", "--by", "month", "--json")
    assert '"covered": 0.033333' in month.stdout and "Only a part" in month.stderr

    # With no load for ten days, the rows are fallbacks, and less sure.
    late = project.store.forecast(at="2023-05-22 10:00", by="day").row(0, named=True)
    assert "no_load" in late["fallback"]
    assert late["energy_q10"] < late["energy"] - 300 < late["energy"] + 300 < late["energy_q90"]


@pytest.mark.parametrize(
    ("interval", "unit", "energy"), [("30min", "MW", 230), ("30min", "MWh", 460), ("6h", "MW", 230)]
)
def test_a_short_day_has_23_hours_of_energy(project, interval, unit, energy):
    times = pl.datetime_range(utc("2023-02-20 05:00"), utc("2023-03-15"), "30m", eager=True)
    built(project, pl.DataFrame({"time": times, "flat": 10.0}), interval=interval, unit=unit)
    found = project.store.train(models=["last_week"], test_from="2023-03-11", by="day", save=False)
    short = found.periods.filter(model="last_week", period=date(2023, 3, 12))
    assert short.select("energy", "peak", "covered").row(0) == pytest.approx((energy, 10, 1))


def test_issues_that_overlap_each_have_their_own_periods(project):
    task = {"week": {"issue": "00:00", "horizon": "3d"}}
    built(project, two_meters(30).drop("brief"), task)
    found = project.store.train(models=["last_week"], test_from="2023-01-25", by="day", save=False)
    day = found.periods.filter(model="last_week", period=date(2023, 1, 28))
    assert day["covered"].to_list() == [1, 1, 1] and day["issued_at"].n_unique() == 3


def test_paths_give_back_their_rows_quantiles():
    levels = {"q10": 0.1, "q50": 0.5, "q90": 0.9}
    ranks = np.random.default_rng(0).permuted(
        np.tile(np.arange(PATHS, dtype=np.uint8), (2, 1)), axis=1
    )
    rows = pl.DataFrame(
        {
            "forecast": [10.0, -5],
            "q10": [8.0, -9],
            "q50": [10.0, -5],
            "q90": [15.0, -4],
            "ranks": ranks,
        }
    )
    again = rows.with_columns(bands_of(sample_paths(rows), levels))
    assert_frame_equal(again, rows, abs_tol=0.02)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": "week"}, "not a period"),
        ({"above": "nan"}, "not a load"),
        ({"above": 5, "models": ["ar"]}, "needs quantiles"),
    ],
)
def test_mistakes(meters, asked, message):
    with pytest.raises(UserError, match=message):
        meters[0].store.train(**asked, save=False)


def test_a_horizon_of_a_year_is_sent_to_the_outlook(project):
    built(project, two_meters(3), {"year": {"issue": "10:00", "horizon": "365d"}})
    assert "fs outlook" in project.fs("train", exits=2).output
    assert "fs outlook" in project.fs("dataset", "-o", project.folder / "x.csv", exits=2).output
