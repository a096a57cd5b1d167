"""Prints `blend`'s MAPE in real extremes, which the guard must not throw away.

    FEATURESTORE_DATA=... python benchmarks/extremes.py

The hottest week is the seven test days with the highest mean temperature. Weather is `perfect`.
"""

import shutil
import tempfile
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from featurestore import Store

EXAMPLES = Path(__file__).parent.parent / "examples"
WEEK = timedelta(days=6)
# Each has its example, its test days, and the first day of its week; without one, the hottest.
EXTREMES = {
    "Sandy, PJM East": ("pjm", "2012-09-01", "2012-11-30", date(2012, 10, 29)),
    "Texas, February 2021": ("ercot", "2021-01-15", "2021-03-08", date(2021, 2, 14)),
    "Hottest week, PJM East": ("pjm", None, None, None),
    "Hottest week, France": ("france", None, None, None),
    "Hottest week, GEFCom2012": ("gefcom2012", None, None, None),
}


def hottest_week(store: Store, days: pl.Series) -> date:
    means = store.sql(
        "select local_date, avg(temperature) as mean from readings group by 1 order by 1"
    )
    tested = means.filter(pl.col("local_date").is_between(days.min(), days.max()))
    return tested["local_date"][tested["mean"].rolling_mean(7).arg_max()] - WEEK


def main(folder: Path) -> None:
    print(
        "| Week | From | MAPE % | The week after | Labelled % | Test |\n|---|---|--:|--:|--:|--:|"
    )
    for title, (example, first, last, start) in EXTREMES.items():
        (folder / example).mkdir(exist_ok=True)
        shutil.copy(EXAMPLES / example / "featurestore.toml", folder / example)
        store = Store(folder / example)
        store.build()
        task, zone = store.sql("select min(task), min(timezone) from meta.issues, meta.series").row(
            0
        )
        rows = store.train(
            task, models=["blend"], weather="perfect", test_from=first, test_to=last, save=False
        ).predictions.filter(model="blend")
        rows = rows.with_columns(
            day=pl.col("target_at").dt.convert_time_zone(zone).dt.date(),
            error=100 * (pl.col("forecast") / pl.col("actual") - 1).abs(),
        )
        start = start or hottest_week(store, rows["day"])
        week, after = (
            rows.filter(pl.col("day").is_between(day, day + WEEK))
            for day in (start, start + timedelta(days=7))
        )
        labelled = 100 * week["fallback"].is_not_null().mean()
        print(
            f"| {title} | {start} | {week['error'].mean():.2f} | {after['error'].mean():.2f} | "
            f"{labelled:.0f} | {rows['error'].mean():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
