"""A file as one table: columns by name, and the line that each row came from."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.sources.files.archives import open_sheets
from featurestore.sources.files.formats import SPILL, Opening, Sheet, unreadable
from featurestore.sources.files.headers import plain
from featurestore.sources.files.parts import split_by_name

ROW = "\0row"  # Rises through the file; `Table.place` turns it into words.

_PER_SHEET = 2**32


@dataclass(frozen=True)
class Table:
    """One or more sheets with the same columns, such as the daily files in a zip."""

    sheets: list[Sheet]
    separator: str | None = None  # Of the file, which hints at how it writes numbers.
    is_encoding_assumed: bool = False
    notes: tuple[str, ...] = ()
    part: pl.LazyFrame | None = None  # The rows to read, after their numbers, if not all.
    last_row: int | None = None  # The ROW that ends the whole table, if this is a part of it.

    @classmethod
    def open(cls, path: Path, opening: Opening) -> "Table":
        """Of an archive's tables, those that have the wanted columns."""
        sheets = open_sheets(path, opening)
        wanted = [plain(name) for name in opening.wanted]
        taken, notes = [], []
        for sheet in sheets:
            held = set(map(plain, sheet.headings))
            lacking = [name for name in opening.wanted if plain(name) not in held]
            if not lacking:
                taken.append(sheet)
            elif wanted[0] in held:  # It has the times, so it may be meant to count.
                notes.append(f'{sheet.label} is left out, since it has no column "{lacking[0]}".')
        return replace(cls.of(taken), notes=tuple(notes[:3])) if taken else cls.of(sheets)

    @classmethod
    def of(cls, sheets: list[Sheet]) -> "Table":
        return cls(sheets, sheets[0].separator, any(s.is_encoding_assumed for s in sheets))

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
        self, name: str, keys: list[str], numbers: list[str], most_rows: int
    ) -> list["Table"]:
        """These columns' rows, a few series at a time. `name` is the column that names the series."""
        sheet = self.sheets[0]
        found = {column: self._find(0, column) for column in (name, *keys, *numbers)}
        kind = sheet.cells.collect_schema()[found[name]]
        if self.sheets[1:] or kind.is_nested() or kind == pl.Binary:
            return [self]
        with self._reading(sheet):
            count = sheet.cells.select(pl.len()).collect().item()
            if count <= most_rows:
                return [self]
            if sheet.separator:
                coded = {found[column] for column in (name, *keys)}
                sheet = self._parsed(set(found.values()), coded)
            position = 1 + sheet.headings.index(found[name])
            rows = sheet.cells.with_row_index(ROW)
            parts = split_by_name(rows, position, most_rows, is_in_memory=bool(sheet.separator))
        whole = replace(self, sheets=[sheet], last_row=sheet.first_line + count - 1)
        return [replace(whole, part=part) for part in parts]

    def _parsed(self, kept: set[str], coded: set[str]) -> Sheet:
        """Some columns of a text file, parsed once for all its parts. That frees the text itself."""
        sheet, codes = self.sheets[0], pl.Categorical(pl.Categories.random())
        positions = {name: at for name, at in self._positions[0].items() if name in kept}
        columns = [
            pl.nth(at).cast(codes if name in coded else pl.String) for name, at in positions.items()
        ]
        cells = sheet.cells.select(*columns, pl.col(SPILL).cast(codes)).collect(engine="streaming")
        return replace(sheet, headings=list(positions), cells=cells.lazy())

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
        spill = pl.col(SPILL).cast(pl.String)
        spilled = spill.str.strip_chars() != "" if sheet.separator else pl.lit(False)
        row = pl.col(ROW).cast(pl.Int64) + (number * _PER_SHEET + sheet.first_line)
        with self._reading(sheet):
            kept = sheet.cells.with_row_index(ROW) if self.part is None else self.part
            cells = kept.select(row, *columns, spilled.alias(SPILL)).collect()
        if cells[SPILL].any():
            # A sentence below the table may have any number of commas.
            has_data = pl.exclude(ROW, SPILL).cast(pl.String).str.contains(r"^\s*-?\d")
            too_long = cells.filter(SPILL).filter(pl.any_horizontal(has_data))
            if too_long.height:
                raise self.refuse(
                    too_long[ROW][0],
                    "this line has more cells than the header. Put quotes around any number or "
                    f"name that holds a {sheet.separator!r}.",
                )
        return cells.drop(SPILL)

    @contextmanager
    def _reading(self, sheet: Sheet) -> Iterator[None]:
        """Words the errors that a sheet shows only once its cells are read."""
        try:
            yield
        except pl.exceptions.PolarsError as error:
            if not sheet.separator:
                raise unreadable(sheet.label, error) from None
            raise UserError(
                f'{sheet.label} has a quotation mark (") that is not closed, or one inside a cell '
                "that is not quoted. Remove it, or save the file again as CSV."
            ) from None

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
