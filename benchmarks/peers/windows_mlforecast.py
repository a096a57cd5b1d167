# /// script
# requires-python = ">=3.11"
# dependencies = ["mlforecast==1.1.*", "polars==2.2.*", "duckdb==2.0.*", "pyarrow"]
# ///
"""The state's windows with mlforecast on Polars, from a folder of Parquet files into a DuckDB table."""

import sys

import duckdb
import polars as pl
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean, RollingStd

windows = {
    f"load_{name}_{hours}h": statistic(hours, min_samples=1)
    for hours in (24, 168)
    for name, statistic in (("mean", RollingMean), ("std", RollingStd))
}
forecaster = MLForecast([], "1h", lag_transforms={1: list(windows.values())}, num_threads=2)
found = forecaster.preprocess(pl.read_parquet(sys.argv[1]), "feeder", "time", "mw", dropna=False)
# Its windows end an hour before their row.
found = found.with_columns(pl.col("time") - pl.duration(hours=1))
rows = found.rename(dict(zip(found.columns[3:], windows, strict=True))).rechunk().to_arrow()
with duckdb.connect(sys.argv[2]) as db:
    db.execute("create table state as from rows")
