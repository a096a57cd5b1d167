"""Rows for other programs: CSV on stdout, and Parquet, CSV or JSON files."""

from __future__ import annotations

import csv
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.cli.output import plain
from featurestore.errors import UserError
from featurestore.storage.outputs import whole_file

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet takes text that starts so for a formula, unless all of it is a number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"  # noqa: RUF001
_NUMBER = r"^[+\-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+\-]?[0-9]+)?$"


class _UnixLines:
    """Standard output for `csv`, which quotes a carriage return only if its own lines end in one."""

    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(_UnixLines())
    writer.writerow(map(_escaped, columns))
    for row in rows:
        writer.writerow([_escaped(c) if isinstance(c, str) else c for c in map(plain, row)])
    sys.stdout.flush()  # A closed pipe must show now, and not as Python ends.


def write_frame(rows: pl.DataFrame, path: Path, about: dict[str, str] | None = None) -> None:
    write_parts([rows], path, about)


def write_parts(
    parts: Iterable[pl.DataFrame], path: Path, about: dict[str, str] | None
) -> tuple[int, list[str]]:
    """Parquet, CSV or JSON by the file's ending. `about` goes into Parquet, or a file beside it.

    Only one part is in memory at a time. Returns the number of rows, and the columns.
    """
    import polars as pl

    ending = check_ending(path)
    with whole_file(path) as draft:
        try:
            with _spooled(parts, draft.parent) as rows:
                _write(rows, draft, ending, about)
                written = rows.select(pl.len()).collect().item(), rows.collect_schema().names()
        except pl.exceptions.ComputeError as error:  # How Polars reports some failures to write.
            if "os error" not in str(error):
                raise
            raise OSError(str(error).splitlines()[0].rpartition(": ")[2]) from error
        if about and ending != ".parquet":
            with whole_file(path.with_name(f"{path.name}.about.json")) as note:
                note.write_text(json.dumps(about) + "\n")
    return written


def _write(rows: pl.LazyFrame, file: Path, ending: str, about: dict[str, str] | None) -> None:
    import polars as pl

    if ending == ".parquet":
        rows.sink_parquet(file, compression="snappy", metadata=about)
        return
    stamps = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    rows = rows.with_columns(stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    if ending == ".json":
        rows.collect().write_json(file)
        return
    text = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)
    escaped = (
        pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'$0"))
    )
    rows.with_columns(escaped).rename(_escaped).sink_csv(file)


@contextmanager
def _spooled(parts: Iterable[pl.DataFrame], parent: Path) -> Iterator[pl.LazyFrame]:
    """All the parts as one table. Those before the last wait on disk."""
    import polars as pl

    with ExitStack() as stack:
        found, folder = list[pl.LazyFrame](), None
        for number, part in enumerate(parts):
            if found:
                from featurestore.compute.scratch import scratch

                folder = folder or stack.enter_context(scratch(parent))
                found[-1].sink_ipc(file := folder / f"{number}.arrow", compression="lz4")
                found[-1] = pl.scan_ipc(file, glob=False)
            found.append(part.lazy())
        yield pl.concat(found)


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in (".parquet", ".csv", ".json"):
        raise UserError(f"{path} must end in .parquet, .csv or .json, which sets its format.")
    return path.suffix.lower()


def _escaped(text: str) -> str:
    is_formula = re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text)
    return f"'{text}" if is_formula else text
