# /// script
# requires-python = ">=3.11"
# dependencies = ["duckdb==2.0.*"]
# ///
"""The state's windows in hand-written DuckDB, from a folder of Parquet files into a table."""

import sys

import duckdb

with duckdb.connect(sys.argv[2]) as db:
    db.execute(f"""
        create table state as
        select *,
            avg(mw) over day as load_mean_24h, stddev(mw) over day as load_std_24h,
            avg(mw) over week as load_mean_168h, stddev(mw) over week as load_std_168h
        from '{sys.argv[1]}/*.parquet'
        window day as (partition by feeder order by time rows 23 preceding),
            week as (partition by feeder order by time rows 167 preceding)""")
