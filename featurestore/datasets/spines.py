"""Reads a spine: the series, issue times and targets that a user wants features for."""

import os
from pathlib import Path
from typing import Any

import polars as pl

from featurestore.errors import UserError
from featurestore.project.zones import Zone
from featurestore.sources.files.cells import tidy_names
from featurestore.sources.files.formats import Opening, Sheet
from featurestore.sources.files.headers import plain
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.times.clocks import single_instants
from featurestore.sources.times.stamps import Stamps

ISSUE_KEY = ["series", "issued_at"]
ROW_KEY = [*ISSUE_KEY, "target_at"]


def read_spine(given: Any, zone: Zone) -> pl.DataFrame:
    """A file's or frame's rows in order, with times in UTC. One without an offset is in `zone`."""
    if isinstance(given, str | os.PathLike):
        table = Table.open(Path(given), Opening(ISSUE_KEY))
    else:
        rows = _as_frame(given)
        table = Table([Sheet("The spine", rows.columns, rows.lazy())])
    spelled = {plain(heading): heading for heading in reversed(table.headings)}
    wanted = ROW_KEY if plain("target_at") in spelled else ISSUE_KEY
    keys = {key: spelled.get(plain(key), key) for key in wanted}
    cells = table.read(keys, coded=["series"])
    if table.sheets[0].is_typed:  # A frame or Parquet, whose columns have their types.
        spine = pl.concat([sheet.cells for sheet in table.sheets]).collect()
    else:
        text = table.read({heading: heading for heading in table.headings}).drop(ROW)
        filled = text.select(
            pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)
        ).to_series()
        spine, cells = pl.DataFrame([_typed(c) for c in text.filter(filled)]), cells.filter(filled)
    spine = spine.rename({heading: key for key, heading in keys.items()})
    for key in keys:
        column = cells[key]
        if key == "series":
            column = (
                spine[key] if spine[key].dtype.is_numeric() else tidy_names(column).cast(pl.String)
            )
        elif isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
            column = column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
        else:
            # Of a repeated hour the first is the safe reading: less was known then.
            column = single_instants(Stamps.read(table, cells, [key], None), zone, "first")
        if column.has_nulls():
            row = cells[ROW].filter(column.is_null())[0]
            raise table.refuse(row, f"{key} is blank. Fill it in, or remove the row.")
        spine = spine.with_columns(column.alias(key))
    return spine


def _as_frame(given: Any) -> pl.DataFrame:
    if isinstance(given, pl.LazyFrame):
        return given.collect()
    if hasattr(given, "reset_index") and any(given.index.names):  # Keys in a pandas index.
        given = given.reset_index(drop=set(given.index.names) <= set(given.columns))
    try:
        return pl.DataFrame(given)
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise UserError(
            f"The spine cannot be read as a table: {str(error).splitlines()[0]}. Give a file, or a "
            "Polars, pandas or Arrow frame whose columns each hold one type."
        ) from None


def _typed(text: pl.Series) -> pl.Series:
    """Numbers, where they would be written back as the same text."""
    for kind in (pl.Int64, pl.Float64):
        numbers = text.cast(kind, strict=False)
        if numbers.cast(pl.String).equals(text):
            return numbers
    return text
