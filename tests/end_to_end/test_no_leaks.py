"""Nothing that became available after a moment may change what was issued up to it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, Project, utc

from featurestore.models import registry
from featurestore.onboarding.demo.simulation import simulate

TEST_FROM, TEST_TO = date(2022, 3, 10), date(2022, 3, 24)
FIRST_ISSUE = utc("2022-03-09T15:00")
MODELS = [*registry.MODELS, "ridge:pca=0.9", "random_forest:trees=3"]
STATIONS = {"station": "station", "time": "time", "temperature": "temp_c"}
# Each table's value, and when a row of it becomes available.
CLOCKS = {
    "load": ("mw", pl.col("published_at")),
    "weather": ("temp_c", pl.col("time") + timedelta(hours=1)),
    "weather_forecasts": ("temp_c", pl.col("issued_at") + timedelta(hours=4)),
}


@pytest.fixture(scope="module")
def tables():
    made = simulate(seed=1)
    made["load"] = made["load"].filter(zone="simulated_city")
    # The first weeks have no runs, so that fits swap in observed weather.
    made["weather_forecasts"] = made["weather_forecasts"].filter(
        pl.col("issued_at") > utc("2022-02-01")
    )
    in_utc = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    return {
        name: rows.with_columns(in_utc).filter(CLOCKS[name][1] < utc("2022-03-28"))
        for name, rows in made.items()
    }


def outcome(folder, tables, weather):
    project = Project(folder).configure(
        "America/New_York",
        holidays="US",
        load={
            "l": {"path": "load.parquet", "time": "hour_starting", "value": "mw"}
            | {"series": "zone", "available_at": "published_at"}
        },
        weather={"w": {"path": "weather.parquet", "delay": "1h", **STATIONS}},
        weather_forecast={
            "f": {"path": "weather_forecasts.parquet", "issued_at": "issued_at", "delay": "4h"}
            | STATIONS
        },
        task=DAY_AHEAD,
    )
    for name, rows in tables.items():
        rows.write_parquet(project.folder / f"{name}.parquet")
    project.store.build()
    training = project.store.train(
        models=MODELS, weather=weather, test_from=TEST_FROM, test_to=TEST_TO, save=False
    )
    return project.store.dataset(weather=weather).drop("actual"), training.predictions.drop(
        "actual"
    )


@pytest.fixture(scope="module", params=["past", "forecast"])
def honest(request, tables, tmp_path_factory):
    return request.param, outcome(tmp_path_factory.mktemp("honest"), tables, request.param)


@pytest.mark.parametrize("moment", [FIRST_ISSUE, utc("2022-03-17T14:00")])
def test_nonsense_after_a_moment_changes_nothing_issued_up_to_it(tmp_path, tables, honest, moment):
    weather, expected = honest
    random, spoiled = np.random.default_rng(0), {}
    for name, (column, available_at) in CLOCKS.items():
        # Mild enough not to be marked suspect, which would hide a leak.
        nonsense = pl.col(column) * pl.Series(random.uniform(-0.5, 1.9, tables[name].height))
        value = pl.when(available_at > moment).then(nonsense).otherwise(column)
        spoiled[name] = tables[name].with_columns(value.alias(column))

    found = outcome(tmp_path, spoiled, weather)
    by_then = pl.col("issued_at") <= moment
    for rows, honest_rows in zip(found, expected, strict=True):
        assert_frame_equal(rows.filter(by_then), honest_rows.filter(by_then), check_exact=True)
        assert not rows.filter(~by_then).equals(honest_rows.filter(~by_then))
    assert set(found[1].filter(by_then)["model"]) >= {"persistence", "ar", "lightgbm"}
