# /// script
# requires-python = ">=3.11"
# dependencies = ["polars==2.2.*", "duckdb==2.0.*", "pyarrow"]
# ///
"""The state's windows in hand-written Polars, from a folder of Parquet files into a DuckDB table."""

import sys

import duckdb
import polars as pl

load = pl.col("mw")
windows = {
    f"load_{name}_{hours}h": statistic(hours, min_samples=1).over("feeder")
    for hours in (24, 168)
    for name, statistic in (("mean", load.rolling_mean), ("std", load.rolling_std))
}
# The files' names sort by time, so each feeder's rows are in order.
rows = pl.scan_parquet(sys.argv[1]).with_columns(**windows).collect().rechunk().to_arrow()
with duckdb.connect(sys.argv[2]) as db:
    db.execute("create table state as from rows")
