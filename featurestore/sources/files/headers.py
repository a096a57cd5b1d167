"""Finds the header among a table's first rows, and a column among its headings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, takewhile

ROWS_SEARCHED = 200

_DATA = re.compile(r"\d|[A-Za-z]{3,9}[,. -]+\d")
_TIME_WORD = re.compile(r"time|dat[eu]|day|hour|stamp|period|year|zeit|fecha", re.IGNORECASE)


def plain(heading: str) -> str:
    """A heading without the case, spacing and punctuation that change from file to file."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """The header's position, and how many of the wanted columns it has."""
    names = {plain(name) for name in wanted} - {""}
    best, most = 0, 0
    for position, row in enumerate(rows if names else []):
        if (found := len(names.intersection(map(plain, row)))) > most:
            best, most = position, found
        if most == len(names):
            break
    return (best if most else _above_the_data(rows)), most


def _above_the_data(rows: Sequence[Sequence[str]]) -> int:
    """Of the lines just above the longest stretch of data, the one most like a header."""
    filled = [position for position, row in enumerate(rows) if any(row)]
    dated = Counter(i for row in rows for i, cell in enumerate(row[:50]) if _DATA.match(cell))
    key = min((i for i in dated if 2 * dated[i] > max(dated.values())), default=0)

    def is_data(position: int) -> bool:
        return bool(_DATA.match("".join(rows[position][key : key + 1])))

    stretches = (list(run) for has_data, run in groupby(filled, is_data) if has_data)
    data = max(stretches, key=len, default=[len(rows)])
    above = [position for position in reversed(filled) if position < data[0]]
    adjoining = [at for back, at in enumerate(above) if at == above[0] - back]
    block = list(takewhile(lambda position: not is_data(position), adjoining))

    def likeness(position: int) -> tuple[int, bool, bool]:
        row = rows[position]
        words = {cell for cell in row if re.search(r"[^\W\d]", cell)}
        return len(words), any(map(_TIME_WORD.search, words)), any(row[key : key + 1])

    return max(block, key=likeness, default=filled[0] if filled else 0)


def name_columns(header: Sequence[str]) -> list[str]:
    """A distinct name for each column: blank headings and repeated ones get their position."""
    counts = Counter(header)
    return [
        cell if cell and counts[cell] == 1 else f"{cell or 'column'} {position}"
        for position, cell in enumerate(header, start=1)
    ]
