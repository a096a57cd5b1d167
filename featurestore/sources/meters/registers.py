"""Adds up a meter's registers, such as its day and night tariffs."""

import polars as pl

from featurestore.sources.duplicates import KEY
from featurestore.sources.files.tables import ROW


def add_registers(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each series and time, from one for each of its registers.

    Registers that take turns leave each other blank. But where a series usually has several at
    once, a time that lacks one would be too low, and its value is null.
    """
    is_load, value, count = pl.col("measure") == "load", pl.col("value"), pl.col("count")
    sums = rows.group_by(*KEY, "seconds", maintain_order=True).agg(
        pl.min(ROW),
        count=pl.len(),
        has_nulls=value.has_nulls(),
        total=value.sum().round(9),
        first=value.first(),
    )
    usual = count.quantile(0.5, "higher").over("name", "measure")
    is_whole = (count >= usual) & ~pl.col("has_nulls")
    return sums.with_columns(value=pl.when(~is_load).then("first").when(is_whole).then("total"))
