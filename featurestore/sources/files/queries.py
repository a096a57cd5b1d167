"""Reshapes a table with a source's `query`."""

from dataclasses import replace

import duckdb
import polars as pl

from featurestore.errors import UserError
from featurestore.project import Source
from featurestore.sources.files.formats import Sheet
from featurestore.sources.files.numbers import read_numbers
from featurestore.sources.files.tables import ROW, Table
from featurestore.storage.database import as_frame, connect
from featurestore.storage.sandbox import NotAQueryError, user_query


def run_query(table: Table, query: str, source: Source) -> Table:
    """The result of the source's SELECT, which sees the table as `file`, and nothing else."""
    if table.sheets[0].is_typed:
        cells = pl.concat([sheet.cells for sheet in table.sheets], how="diagonal_relaxed")
    else:
        text = table.read({f"column {i}": name for i, name in enumerate(table.headings)}).drop(ROW)
        text = text.filter(pl.any_horizontal(pl.all().is_not_null()))
        typed = (_typed(column, source.decimal, table.separator) for column in text)
        cells = pl.LazyFrame(dict(zip(table.headings, typed, strict=True)))
    try:
        with connect() as db:
            db.execute("reset memory_limit")  # A file that is read whole is outside the budget.
            result = as_frame(user_query(db, query, file=cells.collect()))
    except NotAQueryError:
        raise UserError(
            f'[{source.label}]: query must be a SELECT, like "SELECT * FROM file".'
        ) from None
    except (duckdb.Error, pl.exceptions.PolarsError) as error:
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise UserError(
            f"[{source.label}]: query fails on {table.label}: {cause.rstrip('.')}. Correct it: the "
            f"table is called file, and has the columns {', '.join(table.headings[:30])}."
        ) from None
    return replace(
        table, sheets=[Sheet(f"{table.label} after its query", result.columns, result.lazy())]
    )


def _typed(column: pl.Series, decimal: str | None, separator: str | None) -> pl.Series:
    """Numbers, if the column holds only those and markers. A code like 007 stays text."""
    text = column.str.strip_chars()
    if text.str.contains(r"^0\d").any():
        return text
    try:
        numbers = read_numbers(text, decimal, separator, lambda _, why: UserError(why))
    except UserError:
        return text
    if numbers.is_null().all():
        return text if text.str.contains("[A-Za-z]").any() else numbers
    return numbers.cast(pl.Int64) if (numbers == numbers.round()).all() else numbers
