"""A town with three stations, of which its load follows one, and daily weather runs."""

import shutil

import numpy as np
import polars as pl
import pytest
from fixtures.town import simulate
from support import DAY, DAY_AHEAD, HOUR, Project, load_source, utc, weather_source

TRAINED = utc("2023-03-20T10:00")
TIME = pl.col("time")


class Town(Project):
    """`tables` are the whole truth. Its files hold what has been published."""

    def __init__(self, folder, tables):
        super().__init__(folder)
        self.tables = dict(tables)

    def set_up(self, **changes):
        station = {"station": "station"}
        keys = {
            "load": {"town": load_source("load.parquet")},
            "weather": {"w": weather_source("weather.parquet", **station)},
            "weather_forecast": {
                "f": weather_source("runs.parquet", issued_at="issued", **station)
            },
            "task": DAY_AHEAD,
        }
        return self.configure(**keys | changes)

    def spoil(self, table, column, change, where):
        spoiled = pl.when(where).then(change).otherwise(column).alias(column)
        self.tables[table] = self.tables[table].with_columns(spoiled).drop_nulls(column)

    def deliver(self, at):
        published = {"load": at > TIME, "weather": at >= TIME, "runs": pl.col("issued") <= at}
        for name, rows in self.tables.items():
            rows.filter(published[name]).write_parquet(self.folder / f"{name}.parquet")
        self.store.build(at=at)

    def forecast(self, at, model="blend"):
        self.deliver(at)
        return self.store.forecast(at=at, model=model)


@pytest.fixture(scope="session")
def truth():
    """Runs are issued at 06:00 for six days, and are right to within half a degree."""
    rows = simulate(120)
    temperatures = {"own": rows["temp"]}
    temperatures |= {
        f"far{n}": 0.6 * rows["temp"] + 0.4 * simulate(120, seed=n)["temp"] + n for n in (1, 2)
    }
    weather = pl.concat(
        rows.select("time", station=pl.lit(name), temp=temp) for name, temp in temperatures.items()
    )
    issued = (TIME - 7 * HOUR).dt.truncate("1d") + 6 * HOUR
    runs = pl.concat(weather.with_columns(issued=issued - days * DAY) for days in range(6))
    noise = pl.Series(np.random.default_rng(0).normal(0, 0.2, runs.height))
    load = rows.select("time", mw=pl.col("mw") - 1.5 * pl.col("cloud"))
    return {"load": load, "weather": weather, "runs": runs.with_columns(pl.col("temp") + noise)}


@pytest.fixture(scope="session")
def trained_town(truth, tmp_path_factory):
    town = Town(tmp_path_factory.mktemp("guarded"), truth).set_up()
    town.deliver(TRAINED)
    town.store.train(models=["blend", "ar"])
    return town


@pytest.fixture
def guarded(trained_town, truth, tmp_path):
    """Trained at 10:00 on 20 March 2023, with `blend` and `ar`."""
    shutil.copytree(trained_town.folder, tmp_path / "town")
    return Town(tmp_path / "town", truth)
