"""Reads Parquet, a workbook or separated text as a sheet of cells under a header."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.sources.files.headers import ROWS_SEARCHED, find_header, name_columns
from featurestore.sources.limits import MOST_CELLS, MOST_COLUMNS

SPILL = "\0spill"  # What a line of text holds beyond the header's last column.

_SEPARATORS = "\t;|,"  # The comma is last because it is also a decimal mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_HEAD_BYTES = 1024**2


@dataclass(frozen=True)
class Sheet:
    """One table: a text file, a member of an archive, a worksheet or a Parquet file."""

    label: str
    headings: list[str]
    cells: pl.LazyFrame
    first_line: int = 1
    separator: str | None = None
    preamble: str = ""  # The lines of text above the header.
    is_typed: bool = True  # Its columns have types of their own, and are not all text.
    is_encoding_assumed: bool = False  # It is not Unicode, and no encoding was named.


@dataclass(frozen=True)
class Opening:
    """What helps to open a file: the columns to look for, and the keys of those names."""

    wanted: Sequence[str] = ()
    sheet: str | int | None = None
    encoding: str | None = None


def unreadable(label: str, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0][:200]
    return UserError(
        f"{label} cannot be read ({cause}). If it is damaged or cut short, download or save it "
        "again as CSV, xlsx or Parquet."
    )


def parquet_sheet(label: str, data: bytes, opening: Opening) -> Sheet:
    cells = pl.scan_parquet(data)
    headings = _checked(label, cells.collect_schema().names())
    count = cells.select(pl.len()).collect().item() * len(opening.wanted or headings)
    if count > MOST_CELLS:
        raise UserError(f"{label} has over {MOST_CELLS:,} cells, the limit. Split it by year.")
    return Sheet(label, headings, cells)


def workbook_sheet(label: str, data: bytes, opening: Opening) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        found = []
        for name in _chosen_sheets(label, book.sheet_names, opening.sheet):
            grid = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            top = [[(c or "").strip() for c in row] for row in grid.head(ROWS_SEARCHED).rows()]
            if top:
                position, matches = find_header(top, opening.wanted)
                headings = _checked(label, name_columns(top[position]))
                grid.columns = headings
                cells = grid.lazy().slice(position + 1)
                sheet = Sheet(
                    f'{label}, sheet "{name}"',
                    headings,
                    cells,
                    first_line=position + 2,
                    preamble="\n".join(" ".join(row) for row in top[:position]),
                    is_typed=False,
                )
                found.append((matches, grid.height, name, sheet))
    except fastexcel.FastExcelError as error:
        raise unreadable(label, error) from None
    if not found:
        raise _empty(label)
    matches, _, _, best = max(found, key=lambda entry: entry[:2])
    if len(rivals := [name for count, _, name, _ in found if count == matches > 0]) > 1:
        raise UserError(
            f"{label} has these columns on several sheets: {', '.join(rivals)}. Choose one with "
            f'sheet = "{rivals[0]}", and give each of the others a source with the same `name`.'
        )
    return best


def _chosen_sheets(label: str, names: list[str], sheet: str | int | None) -> list[str]:
    if sheet is None:
        return names
    named = [name for name in names if name.strip().lower() == str(sheet).strip().lower()]
    numbered = [name for number, name in enumerate(names, start=1) if str(number) == str(sheet)]
    if not named + numbered:
        raise UserError(f'{label} has no sheet "{sheet}". {suggest(str(sheet), names)}')
    return (named + numbered)[:1]


def text_sheet(label: str, data: bytes, opening: Opening) -> Sheet:
    encoding = "ascii"
    if opening.encoding or not data.isascii():
        data, encoding = _as_utf8(label, data, opening.encoding)
    head = data[:_HEAD_BYTES].decode(errors="ignore")
    if not head.strip():
        raise _empty(label)
    if head.lstrip()[0] in "<{" or head.lstrip().startswith(("[{", "%PDF")):
        raise UserError(
            f'{label} is not a table: it starts with "{head.strip()[:30]}". If a download failed, '
            "fetch it again; else save it as CSV, xlsx or Parquet."
        )
    line_end = "\n" if "\n" in head else "\r"
    lines = head.split(line_end, ROWS_SEARCHED)[:ROWS_SEARCHED]
    layouts = (_layout(lines, mark, opening.wanted) for mark in _SEPARATORS if mark in head)
    _, separator, header, skipped = max(
        layouts, key=lambda layout: layout[0], default=((), ",", [lines[0].strip()], 1)
    )
    headings = _checked(label, name_columns(header))
    if f'{separator} "' in head:  # Polars takes a quotation mark after a space for text.
        data = re.sub(f'([{separator}]) +"(?!")'.encode(), rb'\1"', data)
    cells = pl.scan_csv(
        data,
        has_header=False,
        separator=separator,
        eol_char=line_end,
        skip_lines=skipped,
        schema=dict.fromkeys([*headings, SPILL], pl.String),
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    return Sheet(
        label,
        headings,
        cells,
        first_line=skipped + 1,
        separator=separator,
        preamble="\n".join(lines[: skipped - 1]),
        is_typed=False,
        is_encoding_assumed=encoding == "cp1252" and not opening.encoding,
    )


def _layout(
    lines: list[str], separator: str, wanted: Sequence[str]
) -> tuple[tuple[int, bool], str, list[str], int]:
    """How well a separator fits, then the separator, the header and the header's last line."""
    unbroken = (line.replace("\r", "") + "\n" for line in lines)
    reader = csv.reader(unbroken, delimiter=separator, skipinitialspace=True)
    rows, ends = [], []
    try:
        for row in reader:
            rows.append([" ".join(cell.split()) for cell in row])
            ends.append(reader.line_num)
    except csv.Error:  # With the wrong separator, a whole line can be one oversized cell.
        return (-1, False), separator, [], 0
    position, matches = find_header(rows, wanted)
    header = rows[position]
    widths = Counter(len(row) for row in rows[position + 1 :] if any(row))
    splits = len(header) > 1 and (not widths or widths.most_common(1)[0][0] > 1)
    return (matches, splits), separator, header, ends[position]


def _as_utf8(label: str, data: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text, and the encoding that it was in."""
    from charset_normalizer import from_bytes

    named = [str(encoding)] if data.isascii() else [str(encoding), "utf_8"]
    fitting = from_bytes(data, cp_isolation=named if encoding else _ENCODINGS, threshold=10)
    # Valid UTF-8 is that, however unusual its words, and whatever the source's other files are in.
    text = next((fit for fit in fitting if fit.encoding == "utf_8"), fitting.best())
    if text is None:
        raise UserError(
            f"{label} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            'UTF-8 CSV, or name its encoding, like encoding = "shift_jis".'
        )
    return str(text).removeprefix("\ufeff").encode(), text.encoding


def _empty(label: str) -> UserError:
    return UserError(f"{label} is empty. Export or download it again, or remove it.")


def _checked(label: str, headings: list[str]) -> list[str]:
    if len(headings) > MOST_COLUMNS:
        raise UserError(
            f"{label} has {len(headings):,} columns, and the limit is {MOST_COLUMNS:,}. Split it, "
            "or write a row for each series and time."
        )
    return headings
