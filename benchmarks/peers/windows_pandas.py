# /// script
# requires-python = ">=3.11"
# dependencies = ["pandas==3.*", "duckdb==2.0.*", "pyarrow"]
# ///
"""The state's windows with pandas, from a folder of Parquet files into a DuckDB table."""

import sys

import duckdb
import pandas as pd

rows = pd.read_parquet(sys.argv[1]).sort_values(["feeder", "time"], ignore_index=True)
load = rows.groupby("feeder", sort=False)["mw"]
for hours in (24, 168):
    window = load.rolling(hours, min_periods=1)
    rows[f"load_mean_{hours}h"] = window.mean().to_numpy()
    rows[f"load_std_{hours}h"] = window.std().to_numpy()
with duckdb.connect(sys.argv[2]) as db:
    db.execute("create table state as from rows")
