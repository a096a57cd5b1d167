"""Finds the tables in a file, whichever way it is packed."""

import csv
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import polars as pl

from featurestore.errors import UserError
from featurestore.sources.files.formats import (
    Opening,
    Sheet,
    parquet_sheet,
    text_sheet,
    unreadable,
    workbook_sheet,
)
from featurestore.sources.limits import MOST_BYTES, MOST_MEMBERS
from featurestore.sources.meters.green_button import is_green_button, read_green_button
from featurestore.sources.meters.nem12 import is_nem12, read_nem12

_GZIP, _ZIP, _PARQUET, _XLS = b"\x1f\x8b", (b"PK\x03\x04", b"PK\x05\x06"), b"PAR1", b"\xd0\xcf\x11"
_BLOCK_BYTES = 16 * 1024**2
_NOT_TABLES = {".pdf", ".md", ".htm", ".html", ".xsl", ".xslt", ".json", ".doc", ".docx", ".png"}
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError, ValueError)


def open_sheets(path: Path, opening: Opening) -> list[Sheet]:
    try:
        _check_size(str(path), path.stat().st_size)
        return list(_unpack(str(path), path.read_bytes(), opening))
    except (*_DAMAGED, csv.Error, pl.exceptions.PolarsError) as error:
        raise unreadable(str(path), error) from None


def _unpack(label: str, data: bytes, opening: Opening, depth: int = 0) -> Iterator[Sheet]:
    """Goes by the first bytes, since downloads often have the wrong extension or none."""
    if not data.startswith((_GZIP, *_ZIP)):
        yield _sheet(label, data, opening)
    elif depth > 1:
        raise UserError(f"{label} is an archive within archives. Unpack it first.")
    elif data.startswith(_GZIP):
        yield from _unpack(label, _gunzip(label, data), opening, depth + 1)
    else:
        yield from _unzip(label, data, opening, depth)


def _sheet(label: str, data: bytes, opening: Opening) -> Sheet:
    if data.startswith(_PARQUET):
        return parquet_sheet(label, data, opening)
    if data.startswith(_XLS):
        return workbook_sheet(label, data, opening)
    if is_nem12(data):
        rows = read_nem12(label, data)
    elif is_green_button(data):
        rows = read_green_button(label, data)
    else:
        return text_sheet(label, data, opening)
    return Sheet(label, rows.columns, rows.lazy())


def _gunzip(label: str, data: bytes) -> bytes:
    unpacked = io.BytesIO()
    with gzip.open(io.BytesIO(data)) as stream:
        while block := stream.read(_BLOCK_BYTES):
            _check_size(label, unpacked.tell() + unpacked.write(block))
    return unpacked.getvalue()


def _unzip(label: str, data: bytes, opening: Opening, depth: int) -> Iterator[Sheet]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(label, sum(member.file_size for member in archive.infolist()))
        if {"[Content_Types].xml", "META-INF/manifest.xml"}.intersection(archive.namelist()):
            yield workbook_sheet(label, data, opening)
            return
        names = sorted(name for name in archive.namelist() if _is_table(archive, name))
        if not 0 < len(names) <= MOST_MEMBERS:
            raise UserError(
                f"{label} holds {len(names):,} tables, and an archive must hold 1 to "
                f"{MOST_MEMBERS:,}. Unpack it, and name the files to read."
            )
        for name in names:
            # One level only, or each member could unpack to the limit again.
            if (member := archive.read(name)).startswith(_GZIP):
                raise UserError(f"{label}/{name} is an archive within an archive. Unpack it first.")
            yield from _unpack(f"{label}/{name}", member, opening, depth + 1)


def _is_table(archive: zipfile.ZipFile, member: str) -> bool:
    path = PurePosixPath(member.lower())
    if member.endswith("/") or path.name.startswith((".", "readme", "license", "licence")):
        return False
    if path.suffix == ".xml":
        return is_green_button(archive.read(member))
    return path.suffix not in _NOT_TABLES


def _check_size(label: str, size: int) -> None:
    if size > MOST_BYTES:
        raise UserError(
            f"{label} holds more than {MOST_BYTES / 1024**3:g} GiB, the limit for one file, packed "
            'or unpacked. Split it, and name the parts with a pattern like "load/*.csv".'
        )
