"""Finds a meter's running total that has been read as load.

It takes the rows of `sql/checks/checked_values.sql`.
"""

from collections.abc import Iterator

import polars as pl

from featurestore.checks.quality.findings import Finding
from featurestore.history.versions import same_as
from featurestore.project import Project
from featurestore.sources.meters.running_totals import SURE_MOVES

_MOST_FALLS, _MOST_RESETS = 0.01, 0.2  # Of the moves. Some totals start again every day.
_NEAR_ZERO = 0.1  # Of the value before a reset.


def running_totals(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """Load falls about as often as it rises. A total only rises, until it starts again."""
    load, moves = pl.col("load"), pl.col("moves")
    before = pl.when(same_as(-1, "series")).then(load.shift())
    resets = (load < before) & load.is_between(0, _NEAR_ZERO * before)
    found = (
        values.filter(pl.col("quality") != "interpolated")
        .select("series", moves=load != before, falls=(load < before) & ~resets, resets=resets)
        .group_by("series", maintain_order=True)
        .sum()
        .filter(
            moves >= SURE_MOVES,
            pl.col("falls") <= _MOST_FALLS * moves,
            pl.col("resets") <= _MOST_RESETS * moves,
        )
    )
    for series, count, falls, restarts in found.rows():
        yield Finding(
            "running_total",
            "serious",
            series,
            f"The load rises in {count - falls - restarts:,} of its {count:,} changes, like a meter's "
            'running total. If it is one, give its source cumulative = true and a unit like "kWh".',
        )
