"""A file as one table: columns by name, and the line that each row came from."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.sources.files.formats import SPILL, Opening, Sheet, open_sheets, unreadable
from featurestore.sources.files.headers import plain
from featurestore.sources.files.parts import split_by_name

ROW = "\0row"  # Rises through the file; `Table.place` turns it into words.

_PER_SHEET = 2**32


@dataclass(frozen=True)
class Table:
    sheets: list[Sheet]
    separator: str | None = None  # Of the file, which hints at how it writes numbers.
    part: pl.LazyFrame | None = None  # The rows to read, after their numbers, if not all.

    @classmethod
    def open(cls, path: Path, opening: Opening) -> "Table":
        return cls.of(open_sheets(path, opening))

    @classmethod
    def of(cls, sheets: list[Sheet]) -> "Table":
        return cls(sheets, sheets[0].separator)

    @property
    def label(self) -> str:
        return self.sheets[0].label

    @property
    def headings(self) -> list[str]:
        return self.sheets[0].headings

    def place(self, row: int) -> str:
        sheet = self.sheets[row // _PER_SHEET]
        return f"{sheet.label}, {'line' if sheet.separator else 'row'} {row % _PER_SHEET}"

    def refuse(self, row: int, problem: str) -> UserError:
        return UserError(f"{self.place(row)}: {problem}")

    def expand(self, names: Sequence[str]) -> list[str]:
        """The names, with each `FIRST..LAST` replaced by the headings from one to the other."""
        expanded = []
        for name in names:
            first, dots, last = name.partition("..")
            if dots and name not in self.headings:
                ends = sorted(self.headings.index(self._find(0, end)) for end in (first, last))
                expanded += self.headings[ends[0] : ends[1] + 1]
            else:
                expanded.append(name)
        return list(dict.fromkeys(expanded))

    def parts(
        self, name: str, times: list[str], numbers: list[str], most_rows: int
    ) -> list["Table"]:
        """The rows, a few series at a time, where their times and numbers are typed as such.

        How to read text, or what a row without a time is, may take the whole file to tell.
        """
        sheet, schema = self.sheets[0], self.sheets[0].cells.collect_schema()
        heading, *others = (self._find(0, column) for column in (name, *times, *numbers))
        is_typed = [
            *(schema[other] == pl.Datetime for other in others[: len(times)]),
            *(schema[other].is_numeric() for other in others[len(times) :]),
            not schema[heading].is_nested() and schema[heading] != pl.Binary,
        ]
        if self.sheets[1:] or not all(is_typed):
            return [self]
        position, time = (self._positions[0][column] for column in (heading, others[0]))
        try:
            totals = sheet.cells.select(pl.len(), pl.nth(time).null_count().alias(ROW))
            count, untimed = totals.collect().row(0)
            if count <= most_rows or untimed:
                return [self]
            parts = split_by_name(sheet.cells.with_row_index(ROW), 1 + position, most_rows)
        except pl.exceptions.PolarsError as error:
            raise unreadable(sheet.label, error) from None
        return [replace(self, part=part) for part in parts]

    def read(self, columns: Mapping[str, str], coded: Sequence[str] = ()) -> pl.DataFrame:
        """ROW, and under each key of `columns` the column that its value names.

        Text in the `coded` ones is dictionary-encoded on the way in, which saves most of the time
        and memory that names and stamps cost.
        """
        codes = {key: pl.Categorical(pl.Categories.random()) for key in coded}
        frames = []
        for number, sheet in enumerate(self.sheets):
            schema = sheet.cells.collect_schema()
            picked = []
            for key, name in columns.items():
                heading = self._find(number, name)
                if schema[heading].is_nested() or schema[heading] == pl.Binary:
                    raise UserError(
                        f'{sheet.label}: column "{heading}" holds {schema[heading]}, not single '
                        "values. Name another, or unpack it with `query`."
                    )
                cell = pl.nth(1 + self._positions[number][heading]).alias(key)
                is_text = schema[heading] in (pl.String, pl.Categorical, pl.Enum, pl.Null)
                picked.append(
                    cell.cast(pl.String).cast(codes.get(key, pl.String)) if is_text else cell
                )
            frames.append(self._collect(number, picked))
        return pl.concat(frames, how="vertical_relaxed")

    def _collect(self, number: int, columns: list[pl.Expr]) -> pl.DataFrame:
        sheet = self.sheets[number]
        spilled = pl.col(SPILL).str.strip_chars() != "" if sheet.separator else pl.lit(False)
        row = pl.col(ROW).cast(pl.Int64) + (number * _PER_SHEET + sheet.first_line)
        try:
            kept = sheet.cells.with_row_index(ROW) if self.part is None else self.part
            cells = kept.select(row, *columns, spilled.alias(SPILL)).collect()
        except pl.exceptions.PolarsError as error:
            if not sheet.separator:
                raise unreadable(sheet.label, error) from None
            raise UserError(
                f'{sheet.label} has a quotation mark (") that is not closed, or one inside a cell '
                "that is not quoted. Remove it, or save the file again as CSV."
            ) from None
        if cells[SPILL].any():
            # A sentence below the table may have any number of commas.
            has_data = pl.exclude(ROW, SPILL).cast(pl.String).str.contains(r"^\s*-?\d")
            for row in cells.filter(SPILL).filter(pl.any_horizontal(has_data))[ROW].head(1):
                raise self.refuse(
                    row,
                    f"this line has more cells than the header's {len(sheet.headings)}. Put "
                    f"quotes around any number or name that holds a {sheet.separator!r}.",
                )
        return cells.drop(SPILL)

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        return [{name: i for i, name in enumerate(sheet.headings)} for sheet in self.sheets]

    @cached_property
    def _spellings(self) -> list[dict[str, list[str]]]:
        spellings: list[dict[str, list[str]]] = [defaultdict(list) for _ in self.sheets]
        for known, sheet in zip(spellings, self.sheets, strict=True):
            for heading in sheet.headings:
                known[plain(heading)].append(heading)
        return spellings

    def _find(self, number: int, name: str) -> str:
        if name in self._positions[number]:
            return name
        if len(alike := self._spellings[number][plain(name)]) == 1:
            return alike[0]
        sheet = self.sheets[number]
        header = f", line {sheet.first_line - 1}" if sheet.separator else ""
        raise UserError(
            f'{sheet.label}{header}: there is no column "{name}". {suggest(name, sheet.headings)}'
        )
