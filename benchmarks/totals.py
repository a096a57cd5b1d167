"""Prints the figures of docs/totals.md.

FEATURESTORE_DATA=... python benchmarks/totals.py accuracy [YEAR]
python benchmarks/totals.py time [SERIES]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl
from fleet import Fleet

from featurestore import Store

EXAMPLE = Path(__file__).parent.parent / "examples/gefcom2012-zones/featurestore.toml"
TOTAL = '\n[total.system]\nof = ["*"]\n'
REPEATS = 3


def accuracy(folder: Path, year: int = 2007) -> None:
    """Bottom-up leaves the zones' forecasts as they are, so their error is also that without a total."""
    text = EXAMPLE.read_text()
    (folder / "featurestore.toml").write_text(text if "[total." in text else text + TOTAL)
    store = Store(folder)
    store.build()
    days = {"test_from": f"{year}-01-01", "test_to": f"{year}-12-31"}
    training = store.train(models=["blend"], save=False, **days)
    scores = training.scores.filter(model="blend")
    zones, total = scores.filter(kind="series"), scores.filter(kind="total").row(0, named=True)
    rows = training.scan_predictions().filter(model="blend").collect()
    columns = ["forecast", "q10", "q90"]
    summed = (
        rows.filter(pl.col("series") != total["series"]).group_by("target_at").agg(pl.sum(*columns))
    )
    both = rows.filter(series=total["series"]).join(summed, on="target_at", suffix="_summed")
    in_summed = both["actual"].is_between(both["q10_summed"], both["q90_summed"])
    gap = (both["forecast"] - both["forecast_summed"]).abs().max()
    print(f"GEFCom2012's {zones.height} zones in {year}, blend")
    print(f"MAPE of the total: {total['mape']:.2f}")
    print(f"Mean MAPE of the zones: {zones['mape'].mean():.2f}")
    print(f"10-90% coverage of the total: {total['coverage']:.1f}")
    print(f"10-90% coverage of the zones' bands, summed: {100 * in_summed.mean():.1f}")
    print(f"Largest gap between the total and its parts: {gap:.1e} {training.unit}")


def time(folder: Path, series: int = 1000) -> None:
    """One saved run forecasts a fleet, without a total of it and then with one."""
    fleet = Fleet.of(folder, series, hours=120 * 24 + 9, seed=0, weather=True)
    fleet.build()
    fleet.fs("train", "--model", "blend")
    project, seconds = folder / "featurestore.toml", []
    for addition in ("", TOTAL):
        project.write_text(project.read_text() + addition)
        fleet.build()
        forecast = ["forecast", "--model", "blend", "--at", fleet.now, "--no-store"]
        seconds.append(min(fleet.fs(*forecast).wall for _ in range(REPEATS)))
    alone, with_total = seconds
    print(f"A forecast of {series:,} series: {alone:.2f} s")
    print(f"With their total: {with_total:.2f} s, {100 * (with_total / alone - 1):+.0f}%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"accuracy": accuracy, "time": time}[sys.argv[1]](Path(scratch), *map(int, sys.argv[2:]))
