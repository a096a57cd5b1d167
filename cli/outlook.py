from __future__ import annotations

from typing import TYPE_CHECKING

from featurestore.cli import output, tables

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 1000


def print_periods(periods: pl.DataFrame) -> None:
    """The rows of `--by`, with the 10-90% bands alone."""
    import polars as pl

    shown = periods.head(_ROWS_SHOWN).select(
        "series",
        "period",
        pl.col("^energy(_q[19]0)?$", "^peak(_q[19]0)?$"),
        pl.col("peak_at").dt.to_string("%m-%d %H:%M").alias("peak at, UTC"),
        pl.col("^(p_)?above$", "^actual_.*$"),
        pl.when(pl.min("covered") < 1).then("covered"),
        "fallback",
    )
    shown = shown.select(column for column in shown if column.count())
    tables.print_table(shown.columns, shown.rows(), digits=4, keys=2)
    if periods.height > _ROWS_SHOWN:
        output.print_notes([f"These are the first {_ROWS_SHOWN:,} rows. -o FILE gives all."])
