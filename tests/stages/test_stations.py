"""Each series learns its own mix of its region's stations."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY, utc

from featurestore.backtest.requests import requested
from featurestore.features.definitions import WEATHER_AGE, WEATHER_RUN_AGE
from featurestore.stages.case import case_as_of

ISSUE = utc("2023-03-28T10:00")
STATION, TIME = pl.col("station"), pl.col("time")


def maes(project, **options):
    scores = project.store.train(models=["blend", "lightgbm"], save=False, **options).scores
    return dict(scores.select("model", "mae").rows())


def with_weights(town, **weights):
    return town.set_up(region={"r": {"series": ["town"], "stations": weights}})


def case_of(town, weather):
    with town.store._opened() as (db, project):
        reader, _ = requested(db, project, project.task["day_ahead"], {"weather": weather})
        return case_as_of(reader, "town", reader.of_series("town"), ISSUE - 8 * DAY, pl.lit(True))


def test_it_finds_the_station_that_the_load_follows_and_given_weights_stay(guarded):
    guarded.deliver(utc("2023-04-30"))
    assert case_of(guarded, "forecast").norms.stations.weights["own"] > 0.8
    learned = maes(guarded)
    with_weights(guarded, own=1, far1=1, far2=1).deliver(utc("2023-04-30"))
    assert case_of(guarded, "forecast").norms.stations is None
    equal = maes(guarded)
    assert (
        learned["blend"] < 0.8 * equal["blend"] and learned["lightgbm"] < 0.95 * equal["lightgbm"]
    )


@pytest.mark.parametrize("weather", ["past", "forecast", "perfect"])
def test_its_features_are_those_that_the_store_gives_for_the_same_weights(guarded, weather):
    guarded.deliver(ISSUE)
    learned = case_of(guarded, weather)
    with_weights(guarded, **learned.norms.stations.weights).deliver(ISSUE)
    given = case_of(guarded, weather).asked
    names = [
        f.name for f in (*given.features, WEATHER_AGE, WEATHER_RUN_AGE) if f.group == "weather"
    ]
    assert_frame_equal(learned.asked.table[names], given.table[names], abs_tol=1e-5)


@pytest.mark.parametrize("fault", [None, pl.col("temp") * 1.8 + 32], ids=["silent", "in °F"])
def test_the_others_stand_in_for_a_station_that_fails(guarded, truth, fault):
    for table in ("weather", "runs"):
        guarded.spoil(table, "temp", fault, (STATION == "own") & (TIME > ISSUE - 3 * DAY))
    rows = guarded.forecast(ISSUE).join(truth["load"], left_on="target_at", right_on="time")
    assert rows["fallback"].null_count() == 24
    assert (rows["forecast"] / rows["mw"] - 1).abs().mean() < 0.04
