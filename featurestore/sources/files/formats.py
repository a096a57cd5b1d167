"""Turns a file into sheets of cells, whichever way it is packed and separated."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.sources.files.headers import ROWS_SEARCHED, find_header, name_columns
from featurestore.sources.limits import MOST_BYTES, MOST_CELLS, MOST_COLUMNS, MOST_MEMBERS

SPILL = "\0spill"  # What a line of text holds beyond the header's last column.

_SEPARATORS = "\t;|,"  # The comma is last because it is also a decimal mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_HEAD_BYTES = 1024**2
_NOT_TABLES = {".pdf", ".md", ".html", ".xml", ".json", ".doc", ".docx", ".png"}
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)


@dataclass(frozen=True)
class Sheet:
    """One table: a text file, a member of an archive, a worksheet or a Parquet file."""

    label: str
    headings: list[str]
    cells: pl.LazyFrame
    first_line: int = 1
    separator: str | None = None
    preamble: str = ""  # The lines of text above the header.


@dataclass(frozen=True)
class Opening:
    """What helps to open a file: the columns to look for, and the keys of those names."""

    wanted: Sequence[str] = ()
    sheet: str | int | None = None
    encoding: str | None = None


def open_sheets(path: Path, opening: Opening) -> list[Sheet]:
    try:
        _check_size(str(path), path.stat().st_size)
        return list(_unpack(str(path), path.read_bytes(), opening))
    except (*_DAMAGED, csv.Error, pl.exceptions.PolarsError) as error:
        raise unreadable(str(path), error) from None


def unreadable(label: str, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0][:200]
    return UserError(
        f"{label} cannot be read ({cause}). If it is damaged or cut short, download or save it "
        "again as CSV, xlsx or Parquet."
    )


def _unpack(label: str, data: bytes, opening: Opening, depth: int = 0) -> Iterator[Sheet]:
    """Goes by the first bytes, since downloads often have the wrong extension or none."""
    if data.startswith(b"PAR1"):
        yield _parquet(label, data, opening)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        yield _workbook(label, data, opening)
    elif not data.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
        yield _text(label, data, opening)
    elif depth > 1:
        raise UserError(f"{label} is an archive within archives. Unpack it first.")
    elif data.startswith(b"\x1f\x8b"):
        yield from _unpack(label, _gunzip(label, io.BytesIO(data)), opening, depth + 1)
    else:
        yield from _archive(label, data, opening, depth)


def _gunzip(label: str, packed: IO[bytes]) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(packed) as stream:
        while block := stream.read(16 * _HEAD_BYTES):
            _check_size(label, unpacked.tell() + unpacked.write(block))
    return unpacked.getvalue()


def _archive(label: str, data: bytes, opening: Opening, depth: int) -> Iterator[Sheet]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(label, sum(member.file_size for member in archive.infolist()))
        if {"[Content_Types].xml", "META-INF/manifest.xml"}.intersection(archive.namelist()):
            yield _workbook(label, data, opening)
            return
        names = sorted(filter(_is_table, archive.namelist()))
        if not 0 < len(names) <= MOST_MEMBERS:
            raise UserError(
                f"{label} holds {len(names):,} tables, and an archive must hold 1 to "
                f"{MOST_MEMBERS:,}. Unpack it, and name the files to read."
            )
        for name in names:
            # One level only, or each member could unpack to the limit again.
            if (member := archive.read(name)).startswith(b"\x1f\x8b"):
                raise UserError(f"{label}/{name} is an archive within an archive. Unpack it first.")
            yield from _unpack(f"{label}/{name}", member, opening, depth + 1)


def _is_table(member: str) -> bool:
    path = PurePosixPath(member.lower())
    beside = path.name.startswith((".", "readme", "license", "licence"))
    return not (member.endswith("/") or beside or path.suffix in _NOT_TABLES)


def _parquet(label: str, data: bytes, opening: Opening) -> Sheet:
    cells = pl.scan_parquet(data)
    headings = _checked(label, cells.collect_schema().names())
    count = cells.select(pl.len()).collect().item() * len(opening.wanted or headings)
    if count > MOST_CELLS:
        raise UserError(f"{label} has over {MOST_CELLS:,} cells, the limit. Split it by year.")
    return Sheet(label, headings, cells)


def _workbook(label: str, data: bytes, opening: Opening) -> Sheet:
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
                sheet = Sheet(f'{label}, sheet "{name}"', headings, cells, position + 2)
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


def _text(label: str, data: bytes, opening: Opening) -> Sheet:
    if opening.encoding or not data.isascii():
        data = _as_utf8(label, data, opening.encoding)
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
    return Sheet(label, headings, cells, skipped + 1, separator, "\n".join(lines[: skipped - 1]))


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


def _as_utf8(label: str, data: bytes, encoding: str | None) -> bytes:
    from charset_normalizer import from_bytes

    fitting = from_bytes(data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=10)
    # Text that is valid UTF-8 is that, however unusual its words look.
    text = next((fit for fit in fitting if fit.encoding == "utf_8"), fitting.best())
    if text is None:
        raise UserError(
            f"{label} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as "
            'UTF-8 CSV, or name its encoding, like encoding = "shift_jis".'
        )
    return str(text).removeprefix("\ufeff").encode()


def _empty(label: str) -> UserError:
    return UserError(f"{label} is empty. Export or download it again, or remove it.")


def _check_size(label: str, size: int) -> None:
    if size > MOST_BYTES:
        raise UserError(
            f"{label} holds more than {MOST_BYTES / 1024**3:g} GiB, the limit for one file, packed "
            'or unpacked. Split it, and name the parts with a pattern like "load/*.csv".'
        )


def _checked(label: str, headings: list[str]) -> list[str]:
    if len(headings) > MOST_COLUMNS:
        raise UserError(
            f"{label} has {len(headings):,} columns, and the limit is {MOST_COLUMNS:,}. Split it, "
            "or write a row for each series and time."
        )
    return headings
