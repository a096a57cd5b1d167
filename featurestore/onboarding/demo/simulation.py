"""Three years of invented weather, forecasts and load, the same for the same seed."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import holidays
import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ZONE = "America/New_York"
_FIRST, _END = datetime(2022, 1, 1, 5, tzinfo=UTC), datetime(2024, 12, 31, 15, tzinfo=UTC)
LAST_ISSUE = "2024-12-31 10:00"  # The simulation ends here, on the local clock.
_RUN_HOURS = np.arange(0, 63, 3)
_OFFSETS = {"simulated_harbour": 1.2, "simulated_airport": 0.0, "simulated_ridge": -3.5}


@dataclass(frozen=True)
class Area:
    """A simulated series: its weather station, its size and what drives its load."""

    station: str
    megawatts: float
    heating: float  # The share of load added per degree of cold.
    cooling: float
    business: float  # The share that follows working hours.


_AREAS = {
    "simulated_city": Area("simulated_harbour", 4200, 0.008, 0.030, 0.28),
    "simulated_suburbs": Area("simulated_airport", 1900, 0.014, 0.042, 0.08),
    "simulated_valley": Area("simulated_ridge", 650, 0.020, 0.022, 0.15),
}


def simulate(seed: int = 0) -> dict[str, pl.DataFrame]:
    """The tables `load`, `weather` and `weather_forecasts`."""
    random = np.random.default_rng(seed)
    hours = pl.datetime_range(_FIRST, _END + timedelta(days=3), "1h", closed="left", eager=True)
    local = hours.dt.convert_time_zone(_ZONE)
    shared = simulated_temperature(random, local)
    temperatures = {
        station: shared + offset + 0.8 * drift(random, len(hours), 12)
        for station, offset in _OFFSETS.items()
    }
    weather = pl.concat(
        pl.DataFrame({"station": station, "time": hours, "temp_c": values.round(1)}).filter(
            _reporting(random, len(hours), outages=25, longest=72), pl.col("time") < _END
        )
        for station, values in temperatures.items()
    )
    load = pl.concat(
        _published(
            random, name, local, simulated_load(random, area, local, temperatures[area.station])
        )
        for name, area in _AREAS.items()
    )
    runs = forecast_runs(random, hours, temperatures)
    return {
        "load": load.filter(pl.col("published_at").dt.convert_time_zone("UTC") <= _END),
        "weather": weather,
        "weather_forecasts": runs,
    }


def simulated_temperature(random: np.random.Generator, local: pl.Series) -> Floats:
    day, hour = local.dt.ordinal_day().to_numpy(), local.dt.hour().to_numpy()
    climate = 12.5 - 12 * np.cos(2 * np.pi * (day - 20) / 365.25)
    daily: Floats = climate + 4 * np.cos(2 * np.pi * (hour - 15) / 24)
    return daily + 4 * drift(random, len(local), 60)


def drift(random: np.random.Generator, count: int, memory: int) -> Floats:
    """Smooth noise with a spread of one, which forgets itself in about `memory` hours."""
    kernel = np.hanning(2 * memory + 1)
    noise = random.normal(size=count + 2 * memory)
    smooth: Floats = np.convolve(noise, kernel, "valid") / np.linalg.norm(kernel)
    return smooth


def _reporting(random: np.random.Generator, count: int, outages: int, longest: int) -> pl.Series:
    working = np.ones(count, dtype=bool)
    for start in random.integers(200, count - 500, outages):
        working[start : start + int(longest ** random.random())] = False
    return pl.Series(working)


def simulated_load(
    random: np.random.Generator, area: Area, local: pl.Series, temperature: Floats
) -> Floats:
    hour = local.dt.hour().to_numpy()
    days_off = list(holidays.country_holidays("US", years=range(_FIRST.year, _END.year + 2)))
    working = ((local.dt.weekday() < 6) & ~local.dt.date().is_in(days_off)).to_numpy()

    def around(peak: float | Floats, width: float) -> Floats:
        bump: Floats = np.exp(-(((hour - peak) / width) ** 2))
        return bump

    homes = 0.10 * around(np.where(working, 7.0, 9.5), 2) + 0.20 * around(19, 3.2)
    habits = 0.74 + homes + 0.12 * around(14, 6) + area.business * around(13, 5) * working
    # Buildings answer to the last several hours, not only to this one.
    felt = np.convolve(np.pad(temperature, (7, 0), "edge"), np.arange(8, 0, -1) / 36, "valid")
    cold, heat = np.logaddexp(0, 14 - felt), np.logaddexp(0, felt - 19)
    weather = 1 + area.heating * cold + area.cooling * heat * (1 + heat / 30)
    growth = 1 + 0.015 * np.arange(len(hour)) / 8766
    noise = 0.012 * drift(random, len(hour), 48) + 0.006 * drift(random, len(hour), 2)
    load: Floats = area.megawatts * habits * weather * growth * (1 + noise)
    return load


def _published(
    random: np.random.Generator, name: str, local: pl.Series, load: Floats
) -> pl.DataFrame:
    """One reading in thirty is first published a little off, and corrected three days later."""
    corrected = random.random(len(load)) < 1 / 30
    first = load * (1 + corrected * random.normal(0, 0.02, len(load)))
    time = pl.col("hour_starting")
    rows = pl.DataFrame(
        {
            "zone": name,
            "hour_starting": local,
            "first": first,
            "final": load,
            "corrected": corrected,
        }
    ).filter(
        _reporting(random, len(load), outages=12, longest=30),
        time.dt.convert_time_zone("UTC") < _END,
    )
    return pl.concat(
        part.select("zone", time, mw=pl.col(version).round(1), published_at=time + wait)
        for part, version, wait in (
            (rows, "first", pl.duration(hours=2)),
            (rows.filter("corrected"), "final", pl.duration(hours=72)),
        )
    )


def forecast_runs(
    random: np.random.Generator, hours: pl.Series, temperatures: dict[str, Floats]
) -> pl.DataFrame:
    """Runs at 06:00 UTC, whose errors grow with the lead time and are shared by the stations."""
    issues = np.flatnonzero((hours.dt.hour() == 6).to_numpy()[: -_RUN_HOURS[-1] - 1])
    targets = issues[:, None] + _RUN_HOURS
    error = random.normal(0, 0.3, targets.shape).cumsum(axis=1)
    return pl.concat(
        pl.DataFrame(
            {
                "station": station,
                "issued_at": hours.gather(issues.repeat(len(_RUN_HOURS))),
                "time": hours.gather(targets.ravel()),
                "temp_c": (values[targets] + error).round(1).ravel(),
            }
        )
        for station, values in temperatures.items()
    )
