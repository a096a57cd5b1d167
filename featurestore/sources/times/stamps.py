"""A table's time columns, with each distinct stamp parsed once."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from featurestore.errors import UserError
from featurestore.sources.files.cells import as_text, distinct
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.limits import FIRST_YEAR, LAST_YEAR
from featurestore.sources.times.spellings import take_apart

UNREADABLE = (
    'is not a time. Write it like "2024-01-15 08:00", or describe it with time_format, like '
    '"%d/%m/%Y %H:%M".'
)
# The heading of a column that flags daylight saving, or the repeated hour.
DST_HEADING = r"(?i)dst|daylight|summer|sommer|verano|repeat|\bfold\b"


@dataclass(frozen=True)
class Stamps:
    """The time of each row, as written and taken apart."""

    table: Table
    parts: pl.DataFrame  # For each distinct stamp: its `text`, and `spellings.PARTS`.
    positions: pl.Series  # For each row: its stamp's position in `parts`, or null.
    rows: pl.Series  # For each row: its ROW.

    @classmethod
    def read(
        cls, table: Table, cells: pl.DataFrame, columns: Sequence[str], time_format: str | None
    ) -> "Stamps":
        """Several columns, such as a date and an hour, are read as one with spaces between."""
        column = cells[columns[0]].alias("stamp")  # Polars takes some names for patterns.
        if len(columns) > 1:
            pieces = pl.DataFrame({str(i): _piece(cells[name]) for i, name in enumerate(columns)})
            joined = pl.concat_str(
                pl.all().str.replace(r"^(\d+)\.0$", "${1}"), separator=" ", ignore_nulls=True
            )
            column = pieces.select(joined).to_series()
        texts, positions = distinct(column)
        stamps = cls(table, texts.to_frame("text"), positions, cells[ROW])
        parts = take_apart(texts, time_format, stamps.refuse)
        if parts["number"].is_not_null().any():  # Then a date alone has lost its number.
            whole = pl.col("timed") | pl.col("number").is_not_null()
            parts = parts.with_columns(pl.when(whole).then("local").alias("local"))
        return replace(stamps, parts=parts.with_columns(text=texts))

    def each(self, value: pl.Expr) -> pl.Series:
        """A value of the stamps' parts, for each row."""
        return self.parts.select(value).to_series().gather(self.positions)

    def keep(self, rows: pl.Series) -> "Stamps":
        return replace(self, positions=self.positions.filter(rows), rows=self.rows.filter(rows))

    def through_whole_days(self) -> "Stamps":
        """Makes each date without a time stand for that day's end."""
        day = pl.duration(days=(~pl.col("timed")).cast(pl.Int64))
        return replace(self, parts=self.parts.with_columns(pl.col("local") + day))

    def refuse(self, position: int, problem: str) -> UserError:
        """An error at the first row that has this stamp."""
        rows = self.rows.filter(self.positions == position)
        if rows.is_empty():  # It is only in rows that `where` left out.
            return UserError(f"{self.table.label}: {problem}")
        return self.table.refuse(rows[0], problem)

    def forbid(self, wrong: pl.Expr, problem: str, among: pl.Series | None = None) -> None:
        """Refuses the first row, of all or `among` some, whose stamp is `wrong`."""
        if not self.parts.select(wrong.any()).item():
            return
        found = self.each(wrong) if among is None else self.each(wrong) & among
        if found.any():
            raise UserError(self.describe(found.arg_true()[0], problem))

    def describe(self, index: int, remark: str) -> str:
        """A sentence about the stamp of the row at this index, after its place."""
        text = self.parts["text"][self.positions[index]]
        return f'{self.table.place(self.rows[index])}: "{text[:60]}" {remark}'

    def check_years(self) -> None:
        self.forbid(
            ~pl.col("local").dt.year().is_between(FIRST_YEAR, LAST_YEAR),
            f"is outside the years {FIRST_YEAR} to {LAST_YEAR}. Correct it, or remove the row.",
        )

    @property
    def dates_only(self) -> bool:
        read = self.parts.filter(pl.col("local").is_not_null())
        midnight = (pl.col("local").dt.time() == pl.time(0)) & pl.col("number").is_null()
        return bool(read.select(midnight.all()).item())


def _piece(column: pl.Series) -> pl.Series:
    """One of several time columns. A flag of 0 or 1 is spelled out, or it would pass for a minute."""
    text = as_text(column.alias("piece")).str.strip_chars()
    return text.replace({"0": "N", "1": "Y"}) if re.search(DST_HEADING, column.name) else text
