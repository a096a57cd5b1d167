"""A project of simulated hourly feeders, the same for the same seed."""

import shutil
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
from timing import FS, Timing, timed

from featurestore.onboarding.demo import simulation

START = datetime(2022, 1, 1, 5, tzinfo=UTC)
YEAR = 8760
ZONE = "America/New_York"
_SERIES_PER_FILE = 1000
_SPARE_HOURS = 60 * 24  # Simulated beyond the first delivery, for later ones.

_PROJECT = f"""
timezone = "{ZONE}"
holidays = "US"

[task.day_ahead]
issue = "10:00"
horizon = "tomorrow"

[load.feeders]
path = "load/*.parquet"
time = "time"
series = "feeder"
value = "mw"
delay = "1h"
"""
_WEATHER = """
[weather.airport]
path = "weather.parquet"
time = "time"
temperature = "temp_c"
delay = "1h"

[weather_forecast.airport]
path = "runs.parquet"
time = "time"
issued_at = "issued_at"
temperature = "temp_c"
delay = "4h"
"""


@dataclass
class Fleet:
    folder: Path
    series: int
    seed: int
    hours: int = 0  # Delivered so far.
    simulated: int = 0

    @staticmethod
    def of(folder: Path, series: int, hours: int, seed: int, *, weather: bool = False) -> "Fleet":
        (folder / "load").mkdir(parents=True)
        (folder / "featurestore.toml").write_text(_PROJECT + _WEATHER * weather)
        fleet = Fleet(folder, series, seed, simulated=hours + _SPARE_HOURS)
        fleet.deliver(hours)
        return fleet

    @property
    def store(self) -> Path:
        return self.folder / "warehouse/store.duckdb"

    @property
    def now(self) -> datetime:
        """When the newest hour delivered is due."""
        return START + timedelta(hours=self.hours + 1)

    def deliver(self, hours: int) -> None:
        """Writes the next hours of load to new files, and brings the weather files up to date."""
        random, new = np.random.default_rng(self.seed), slice(self.hours, self.hours + hours)
        times = pl.select(
            pl.lit(START) + pl.duration(hours=pl.int_range(self.simulated))
        ).to_series()
        local = times.dt.convert_time_zone(ZONE)
        temperature = simulation.simulated_temperature(random, local)
        runs = simulation.forecast_runs(random, times, {"airport": temperature})
        for first in range(0, self.series, _SERIES_PER_FILE):
            pl.concat(
                pl.DataFrame({"time": times, "mw": _feeder(random, local, temperature)})[
                    new
                ].select(pl.lit(f"feeder_{number:05}").alias("feeder"), pl.all())
                for number in range(first, min(first + _SERIES_PER_FILE, self.series))
            ).write_parquet(self.folder / f"load/{new.start:05}-{first:05}.parquet")
        self.hours = new.stop
        observed = pl.DataFrame({"time": times, "temp_c": temperature.round(1)})[: self.hours]
        observed.write_parquet(self.folder / "weather.parquet")
        runs.filter(pl.col("issued_at") < self.now).write_parquet(self.folder / "runs.parquet")

    def fs(self, *words: object) -> Timing:
        return timed(FS, "-C", self.folder, *words)

    def build(self, *options: object) -> Timing:
        return self.fs("build", "--at", self.now, *options)

    def first_build(self, *options: object) -> Timing:
        shutil.rmtree(self.store.parent, ignore_errors=True)
        return self.build(*options)


def _feeder(random: np.random.Generator, local: pl.Series, temperature: np.ndarray) -> np.ndarray:
    """Each has its own size and mix of customers, and is noisier than a whole zone."""
    size, heating, cooling, business, noise = random.uniform(
        [2, 0.002, 0.01, 0.0, 0.01], [40, 0.03, 0.05, 0.5, 0.04]
    )
    area = simulation.Area("airport", size, heating, cooling, business)
    load = simulation.simulated_load(random, area, local, temperature)
    return (load * (1 + noise * simulation.drift(random, len(load), 2))).round(3)
