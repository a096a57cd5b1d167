"""Cuts a large table into parts that each have all the rows of some series."""

import io
import math
from collections import defaultdict

import polars as pl

from featurestore.sources.files.cells import bare_name, tidy_names

_MOST_PASSES = 4  # Over a file. Regrouping its rows costs about as much.
_PART = "\0part"


def split_by_name(
    rows: pl.LazyFrame, position: int, most_rows: int, is_in_memory: bool
) -> list[pl.LazyFrame]:
    """The first column numbers the rows from zero, and the one at `position` has their names."""
    name, row = pl.nth(position), pl.nth(0)
    written = rows.group_by(written=name).agg(pl.len(), first=row.min(), last=row.max()).collect()
    total = written["len"].cast(pl.Int64).sum()
    # Equal parts, so that none is too small to show how its dates and numbers are written.
    size = math.ceil(total / math.ceil(total / most_rows))
    names = (
        written.with_columns(name=tidy_names(written["written"]).cast(pl.String))
        .sort("name")
        .with_columns(part=(pl.col("len").cum_sum() - 1) // size)
        .with_columns(pl.max("part").over(bare_name(pl.col("name"))))
    )
    spans = names.group_by("part", maintain_order=True).agg(
        "written", start=pl.min("first"), length=pl.max("last") - pl.min("first") + 1
    )
    if not is_in_memory and spans["length"].cast(pl.Int64).sum() > _MOST_PASSES * total:
        return _regrouped(rows, name.replace_strict(names["written"], names["part"]), most_rows)
    return [
        rows.slice(start, length).filter(name.is_in(pl.lit(own).implode(), nulls_equal=True))
        for own, start, length in zip(*spans["written", "start", "length"], strict=True)
    ]


def _regrouped(rows: pl.LazyFrame, part: pl.Expr, most_rows: int) -> list[pl.LazyFrame]:
    """Where the series are mingled, as in a file sorted by time. The parts wait compressed."""
    pieces: dict[int, list[bytes]] = defaultdict(list)
    for start in range(0, rows.select(pl.len()).collect().item(), most_rows):
        chunk = rows.slice(start, most_rows).with_columns(part.alias(_PART)).collect()
        for (number,), own in chunk.partition_by(_PART, as_dict=True, include_key=False).items():
            own.write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
            pieces[number].append(buffer.getvalue())
    return [pl.scan_parquet(pieces[number]) for number in sorted(pieces)]
