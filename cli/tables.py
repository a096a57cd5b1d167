"""Tables that fit the window, and never cut a value short."""

import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import zip_longest
from unicodedata import east_asian_width

import click

from featurestore.cli.output import line_width, plain, wrapped

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_GAP = "  "
_NARROWEST_PROSE = 20


@dataclass(frozen=True)
class _Column:
    cells: list[list[str]]  # The lines of each, with the heading first.
    is_number: bool

    @cached_property
    def width(self) -> int:
        return max(_width(line) for cell in self.cells for line in cell)

    def padded(self, line: str) -> str:
        gap = " " * (self.width - _width(line))
        return gap + line if self.is_number else line + gap


def print_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[object]],
    digits: int | None = None,
    keys: int = 1,
) -> None:
    """Numbers are right-aligned and, with `digits`, rounded to about that many.

    A table that is too wide has its prose wrapped, or else goes on below, where its first `keys`
    columns are repeated.
    """
    columns = [
        _Column(
            [[_CONTROL.sub(" ", c)] for c in (name, *(_cell(row[at], digits) for row in rows))],
            any(isinstance(row[at], int | float | Decimal) for row in rows),
        )
        for at, name in enumerate(headings)
    ]
    room = line_width()
    blocks = _blocks(_with_prose_wrapped(columns, room), room, keys) if room else [columns]
    click.echo("\n\n".join("\n".join(_lines(block)) for block in blocks))


def _with_prose_wrapped(columns: list[_Column], room: int) -> list[_Column]:
    prose = [c for c in columns if not c.is_number and any(" " in cell[0] for cell in c.cells[1:])]
    if not prose or _span(columns) <= room:
        return columns
    widest = max(prose, key=lambda column: column.width)
    left = room - _span(columns) + widest.width
    if left < _NARROWEST_PROSE:  # It will have a block of its own.
        left = max(room - columns[0].width - len(_GAP), _NARROWEST_PROSE)
    narrow = replace(widest, cells=[wrapped(cell[0], left) or [""] for cell in widest.cells])
    return [narrow if column is widest else column for column in columns]


def _blocks(columns: list[_Column], room: int, keys: int) -> list[list[_Column]]:
    blocks = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if _span([*blocks[-1], column]) > room:
            blocks.append(columns[:keys])
        blocks[-1].append(column)
    return blocks


def _lines(columns: list[_Column]) -> Iterator[str]:
    for number, cells in enumerate(zip(*(column.cells for column in columns), strict=True)):
        for line in zip_longest(*cells, fillvalue=""):
            yield _GAP.join(map(_Column.padded, columns, line)).rstrip()
        if number == 0:
            yield ("─" if "utf" in (sys.stdout.encoding or "").lower() else "-") * _span(columns)


def _span(columns: list[_Column]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide


def _cell(value: object, digits: int | None) -> str:
    if isinstance(value, float) and math.isfinite(value):
        if digits is None:
            return f"{value:.12g}"
        decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
        return f"{value:,.{min(max(decimals, 0), 6)}f}"
    if isinstance(value, int) and digits and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(plain(value))
