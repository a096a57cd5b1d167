"""Tables that fit the window, and never cut a value short. rich lays them out."""

import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

import click

from featurestore.cli.output import line_width, plain

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_GAP = 2
_NARROWEST_PROSE = 20


@dataclass
class _Column:
    heading: str
    cells: list[str]
    is_number: bool
    width: int
    wraps: bool = False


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
    from rich.cells import cell_len

    columns = []
    for at, name in enumerate(headings):
        texts = [
            _CONTROL.sub(" ", _text(value, digits)) for value in (name, *(r[at] for r in rows))
        ]
        is_number = any(isinstance(row[at], int | float | Decimal) for row in rows)
        columns.append(_Column(texts[0], texts[1:], is_number, max(1, *map(cell_len, texts))))
    room = line_width() or sys.maxsize
    prose = [column for column in columns if any(" " in cell for cell in column.cells)]
    if prose and _span(columns) > room:
        widest = max(prose, key=lambda column: column.width)
        left = room - _span(columns) + widest.width
        if left < _NARROWEST_PROSE:  # It will have a block of its own.
            left = max(room - columns[0].width - _GAP, _NARROWEST_PROSE)
        words = " ".join([widest.heading, *widest.cells]).split(" ")
        widest.width, widest.wraps = min(widest.width, max(left, *map(cell_len, words))), True
    click.echo("\n\n".join(map(_drawn, _blocks(columns, room, keys))))


def _blocks(columns: list[_Column], room: int, keys: int) -> list[list[_Column]]:
    blocks = [columns[: keys + 1]]
    for column in columns[keys + 1 :]:
        if _span([*blocks[-1], column]) > room:
            blocks.append(columns[:keys])
        blocks[-1].append(column)
    return blocks


def _drawn(columns: list[_Column]) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, _GAP, 0, 0), pad_edge=False, show_header=False)
    for column in columns:
        table.add_column(justify="right" if column.is_number else "left", width=column.width)
    table.add_row(*(Text(column.heading) for column in columns))
    if any(column.wraps for column in columns):
        for row in zip(*(column.cells for column in columns), strict=True):
            table.add_row(*map(Text, row))
    elif columns[0].cells:  # rich is three times as quick with a whole column as one cell.
        table.add_row(*(Text("\n".join(column.cells)) for column in columns))
    drawn = Console(width=_span(columns) + _GAP).render_lines(table, pad=False)
    heading, *lines = ("".join(part.text for part in line).rstrip() for line in drawn)
    rule = "─" if "utf" in (sys.stdout.encoding or "").lower() else "-"
    return "\n".join([heading, rule * _span(columns), *lines])


def _span(columns: list[_Column]) -> int:
    return sum(column.width + _GAP for column in columns) - _GAP


def _text(value: object, digits: int | None) -> str:
    if isinstance(value, float) and math.isfinite(value):
        if digits is None:
            return f"{value:.12g}"
        decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
        return f"{value:,.{min(max(decimals, 0), 6)}f}"
    if isinstance(value, int) and digits and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(plain(value))
