"""Rows for other programs: CSV on stdout, and Parquet, CSV or JSON files."""

from __future__ import annotations

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.cli.output import plain
from featurestore.errors import UserError

if TYPE_CHECKING:
    import polars as pl

# Text that a spreadsheet would run. A sign before a plain number or word is harmless.
_FORMULA = r"^(=|@|[+\-].*[(!|])"


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    writer.writerows([_as_text(c) if isinstance(c, str) else plain(c) for c in row] for row in rows)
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

    draft = path.with_name(f".{path.name}.{os.urandom(3).hex()}")
    stamps = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _spooled(parts, path.parent) as rows:
            as_text = rows.with_columns(stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
            match check_ending(path):
                case ".parquet":
                    rows.sink_parquet(draft, compression="snappy", metadata=about)
                case ".json":
                    as_text.collect().write_json(draft)
                case _:
                    safe = as_text.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$0"))
                    safe.sink_csv(draft)
            written = rows.select(pl.len()).collect().item(), rows.collect_schema().names()
        draft.replace(path)
        if about and check_ending(path) != ".parquet":
            path.with_name(f"{path.name}.about.json").write_text(json.dumps(about) + "\n")
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)
    return written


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


def _as_text(cell: str) -> str:
    return re.sub(_FORMULA, r"'\g<0>", cell)
