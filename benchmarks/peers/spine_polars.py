# /// script
# requires-python = ">=3.11"
# dependencies = ["polars==2.2.*"]
# ///
"""A spine's state by a hand-written `join_asof` on a Parquet export of the state table."""

import sys

import polars as pl

state, spine, result = sys.argv[1:]
age = (pl.col("issued_at") - pl.col("valid_at")).dt.total_seconds() / 3600 - 1
(
    pl.scan_parquet(spine)
    .sort("issued_at")
    .join_asof(
        pl.scan_parquet(state),  # Exported in order.
        left_on="issued_at",
        right_on="available_at",
        by="series",
        check_sortedness=False,
    )
    .with_columns(load_age_hours=age)
    .drop("valid_at", "available_at", "step")
    .sink_parquet(result)
)
