"""Times storing a forecast of many series, as a year of such forecasts adds up.

Run with `uv run python benchmarks/record.py [SERIES] [DAYS]`. The defaults are 1,000 and 365.
"""

import shutil
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from featurestore.storage.results import RESULTS, Results

FIRST_ISSUE = datetime(2025, 1, 1, 10, tzinfo=UTC)
WEEK = 7


def forecast(series: int, day: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A day-ahead forecast's rows and days, with random numbers, which do not compress."""
    issued_at, random = FIRST_ISSUE + timedelta(days=day), np.random.default_rng(day)
    names = pl.DataFrame({"series": [f"feeder_{number:04}" for number in range(series)]})
    targets = pl.DataFrame({"target_at": [issued_at + timedelta(hours=14 + n) for n in range(24)]})
    numbers = ["forecast", "q05", "q10", "q50", "q90", "q95"]
    about = {"task": "day_ahead", "model": "blend", "role": "issued", "unit": "MW", "run_id": 1}
    rows = names.join(targets, how="cross").with_columns(
        *(pl.Series(name, random.uniform(1, 100, series * 24)) for name in numbers),
        *(pl.lit(fact).alias(name) for name, fact in about.items()),
        issued_at=pl.lit(issued_at),
        scheduled_at=pl.lit(issued_at),
        local_date=pl.col("target_at").dt.date(),
    )
    days = rows.group_by("series", period="local_date").agg(
        energy=pl.sum("forecast"), peak=pl.max("forecast")
    )
    return rows.with_columns(model_forecast="forecast"), days


def seconds_to_store(results: Results, series: int, day: int) -> float:
    rows, days = forecast(series, day)
    started = time.perf_counter()
    results.add_forecast(rows, days)
    return time.perf_counter() - started


def main(series: int = 1000, days: int = 365) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = Results(Path(folder) / RESULTS.file_name)
        seconds = [seconds_to_store(results, series, day) for day in range(days)]
        print(f"| Storing a forecast of {series:,} series | Median s | Longest s |\n|---|--:|--:|")
        for name, week in (
            ("In the first week", seconds[:WEEK]),
            (f"After {days} days", seconds[-WEEK:]),
        ):
            print(f"| {name} | {statistics.median(week):.2f} | {max(week):.2f} |")
        shutil.rmtree(f"{results.path}.standby", ignore_errors=True)
        print(f"| Then, without the standby | {seconds_to_store(results, series, days):.2f} | |")
        print(f"\n{RESULTS.file_name} has {results.path.stat().st_size / 1e6:,.0f} MB.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
