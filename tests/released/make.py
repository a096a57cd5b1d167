"""Packs a small project and the warehouse that a release makes of it, for the tests to open.

Run it with that release's Python: `python tests/released/make.py tests/released/NAME.tar.xz`.
The data are simulated. The folder `expected` has what the release itself read back.
"""

import sys
import tarfile
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from featurestore import Store

PROJECT = """\
timezone = "UTC"
interval = "6h"
holidays = "US"

[load.town]
path = "load.csv"
time = "time"
value = "mw"
delay = "1h"

[weather.airport]
path = "weather.csv"
time = "time"
temperature = "temp"
delay = "1h"

[weather_forecast.airport]
path = "runs.csv"
time = "time"
temperature = "temp"
issued_at = "issued"
delay = "1h"

[load_forecast.vendor]
path = "runs.csv"
time = "time"
value = "mw"
name = "town"
issued_at = "issued"
delay = "1h"

[known_ahead.price]
path = "runs.csv"
time = "time"
value = "price"
available_at = "issued"

[task.day_ahead]
issue = "10:00"
horizon = "tomorrow"
"""
RAMP = """\
-- lookback: 6h
select series, valid_at, load - lag(load) over (partition by series order by valid_at) as ramp
from readings
"""
START, DAYS = datetime(2024, 1, 1, tzinfo=UTC), 60
RAW = ["load", "weather", "weather_forecast", "known_ahead", "load_forecast"]
RESULTS = ["runs", "scores", "models", "promotions", "forecasts"]


def simulate():
    """What happened, and a daily run that forecasts it."""
    random, day = np.random.default_rng(0), np.arange(4 * DAYS) / 4
    temp = 4 - 3 * np.cos(2 * np.pi * day) + np.interp(day, range(DAYS), random.normal(0, 4, DAYS))
    mw = 900 - 120 * np.cos(2 * np.pi * day) - 80 * (day % 7 >= 5) - 12 * temp
    times = [START + timedelta(days=days) for days in day]
    real = pl.DataFrame({"time": times, "temp": temp, "mw": mw + random.normal(0, 8, len(day))})
    runs = pl.concat(
        real.slice(4 * n + 1, 8).with_columns(issued=START + timedelta(days=n, hours=6))
        for n in range(DAYS)
    )
    noise = random.normal(size=(3, runs.height))
    return real, runs.with_columns(
        pl.col("temp") + noise[0], pl.col("mw") + 20 * noise[1], price=50 + 5 * pl.Series(noise[2])
    )


def deliver(store, day):
    """The files at 10:00 on that day. Load is revised upwards when it is two days old."""
    (real, runs), at = simulate(), START + timedelta(days=day, hours=10)
    time = pl.col("time")
    revised = pl.col("mw") + 3 * (time < at - timedelta(days=2))
    files = {
        "load": real.filter(time <= at - timedelta(hours=7)).select("time", revised),
        "weather": real.filter(time < at).select("time", "temp"),
        "runs": runs.filter(pl.col("issued") < at),
    }
    for name, rows in files.items():
        path = store.folder / f"{name}.csv"
        rows.write_csv(path, float_precision=1, datetime_format="%Y-%m-%dT%H:%MZ")
    store.build(at=at)
    return at


def make(folder):
    (folder / "features").mkdir()
    (folder / "features" / "ramp.sql").write_text(RAMP)
    (folder / "featurestore.toml").write_text(PROJECT)
    store = Store(folder)
    deliver(store, 44)
    deliver(store, 45)
    store.train(models=["blend", "lightgbm:trees=20"])
    store.promote(1, "blend")
    for day in (46, 47, 55):
        at = deliver(store, day)
        store.forecast(at=at, model="lightgbm:trees=20")
        store.forecast(at=at)

    tables = [*(f"raw.{kind}" for kind in RAW), "meta.builds", "meta.deliveries", *RESULTS]
    expected = {table: store.sql(f"from {table} order by all") for table in tables}
    expected |= {"dataset": store.dataset(), "first_dataset": store.dataset(build=1)}
    (folder / "expected").mkdir()
    for name, rows in expected.items():
        rows.write_parquet(folder / "expected" / f"{name}.parquet", compression="uncompressed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:xz") as archive:
        make(Path(scratch))
        archive.add(scratch, ".")
