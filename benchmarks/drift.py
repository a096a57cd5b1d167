"""Replays the drift alarm on `blend`'s day-ahead backtests: the table of docs/quality.md.

    FEATURESTORE_DATA=... python benchmarks/drift.py [--earlier] [--cache FOLDER]

The charts' constants were chosen on the `--earlier` years. Each year is held to the MAE of the year
before, as a run is to its backtest. A false alarm is any start of a serious finding on the forecasts
as they were. Then the forecasts are made 10% too high or too low, from every third day on.
"""

import argparse
import shutil
import tempfile
from datetime import date
from pathlib import Path

import polars as pl

from featurestore import Store
from featurestore.forecast.drift import DAYS, alarms, daily_errors

EXAMPLES = Path(__file__).parent.parent / "examples"
DAY = pl.col("local_date")
# The backtest's first day, the zone, the earlier years, and the start of the example's test period.
REPLAYS = {
    "pjm": ("2010-01-01", "America/New_York", [2011, 2012, 2013, 2014], date(2015, 4, 11)),
    "france": ("2017-01-01", "Europe/Paris", [2018, 2019, 2021], date(2022, 1, 1)),
}
SERIOUS = pl.any_horizontal("high", "low", "error")


def forecasts(example: str, weather: str, cache: Path) -> pl.DataFrame:
    first, zone, *_ = REPLAYS[example]
    file = cache / f"{example}-{weather}.parquet"
    if not file.exists():
        (cache / example).mkdir(parents=True, exist_ok=True)
        shutil.copy(EXAMPLES / example / "featurestore.toml", cache / example)
        store = Store(cache / example)
        store.build()
        training = store.train(
            models=["blend"], weather=weather, test_from=first, refit="1096d", save=False
        )
        training.predictions.filter(model="blend").write_parquet(file)
    rows = pl.read_parquet(file).with_columns(
        local_date=pl.col("target_at").dt.convert_time_zone(zone).dt.date()
    )
    error = (pl.col("forecast") - pl.col("actual")).abs()
    before = rows.group_by(year=DAY.dt.year() + 1).agg(backtest_mae=error.mean())
    return rows.with_columns(year=DAY.dt.year()).join(before, on="year")


def false_alarms(days: pl.DataFrame, mornings: pl.Series) -> pl.DataFrame:
    """The alarms on each morning, whose four weeks are a series of their own."""
    windows = (
        mornings.to_frame("morning")
        .join(pl.DataFrame({"back": range(DAYS)}), how="cross")
        .select(series="morning", local_date=pl.col("morning") - pl.duration(days="back"))
    )
    return alarms(windows.join(days.drop("series"), on="local_date")).sort("series")


def days_to_find(biased: pl.DataFrame, starts: pl.Series) -> pl.Series:
    """For each start, after how many biased days the alarm sounds, with the charts at zero."""
    lengths = pl.DataFrame({"length": range(1, DAYS + 1)})
    cases = starts.to_frame("start").join(lengths, how="cross").with_row_index("series")
    windows = cases.with_columns(n=pl.int_ranges("length")).explode("n")
    windows = windows.select("series", local_date=pl.col("start") + pl.duration(days="n"))
    found = alarms(windows.join(biased.drop("series"), on="local_date")).join(cases, on="series")
    first = pl.col("length").filter(SERIOUS).min().fill_null(DAYS + 1)
    return found.group_by("start").agg(first)["length"]


def main(is_earlier: bool, cache: Path) -> None:
    headings = ["Data", "Weather", "Years", "False alarms a year", "Coverage warnings a year"]
    headings += ["Days to find 10%, median", "Found in 7 days", "In 14"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for example, (_, _, earlier, test_from) in REPLAYS.items():
        for weather in ("past", "perfect"):
            rows = forecasts(example, weather, cache)
            days = daily_errors(rows)
            is_replayed = DAY.dt.year().is_in(earlier) if is_earlier else test_from <= DAY
            mornings = days.filter(is_replayed)["local_date"].sort()
            years, raised = len(mornings) / 365.25, false_alarms(days, mornings)
            onsets = [
                raised.select((on & ~on.shift(fill_value=False)).sum()).item() / years
                for on in (SERIOUS, pl.col("coverage"))
            ]
            starts = mornings[:-DAYS].gather_every(3)
            waits = pl.concat(
                days_to_find(daily_errors(rows.with_columns(pl.col("forecast") * factor)), starts)
                for factor in (1.1, 0.9)
            )
            cells = [example, f"`{weather}`", f"{years:.1f}", *(f"{n:.2f}" for n in onsets)]
            cells += [f"{waits.median():.0f}", *(f"{(waits <= n).mean():.0%}" for n in (7, 14))]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", action="store_true")
    parser.add_argument("--cache", type=Path, help="keeps the backtests for another time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.earlier, arguments.cache or Path(scratch))
