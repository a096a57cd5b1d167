# /// script
# requires-python = ">=3.11"
# dependencies = ["duckdb==2.0.*"]
# ///
"""A spine's state by a hand-written ASOF JOIN on the warehouse, in whatever order is quickest."""

import sys

import duckdb

store, spine, result = sys.argv[1:]
with duckdb.connect(store, read_only=True) as db:
    db.execute(f"""
        copy (
            select spine.*, state.* exclude (series, valid_at, available_at, step),
                (epoch(issued_at) - epoch(valid_at)) / 3600 - 1 as load_age_hours
            from '{spine}' as spine
            asof left join features.load as state
                on state.series = spine.series and state.available_at <= spine.issued_at
        ) to '{result}'""")
