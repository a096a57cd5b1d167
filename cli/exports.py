"""Rows for other programs: CSV on stdout, and Parquet, CSV or JSON files."""

from __future__ import annotations

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Sequence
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
    """Parquet, CSV or JSON by the file's ending. `about` goes into Parquet, or a file beside it."""
    import polars as pl

    draft = path.with_name(f".{path.name}.{os.urandom(3).hex()}")
    stamps = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    as_text = (
        rows.with_columns(stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
        if path.suffix.lower() != ".parquet"
        else rows
    )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        match check_ending(path):
            case ".parquet":
                rows.write_parquet(draft, compression="snappy", metadata=about)
            case ".json":
                as_text.write_json(draft)
            case _:
                as_text.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$0")).write_csv(
                    draft
                )
        draft.replace(path)
        if about and check_ending(path) != ".parquet":
            path.with_name(f"{path.name}.about.json").write_text(json.dumps(about) + "\n")
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror or error}.") from None
    finally:
        draft.unlink(missing_ok=True)


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in (".parquet", ".csv", ".json"):
        raise UserError(f"{path} must end in .parquet, .csv or .json, which sets its format.")
    return path.suffix.lower()


def _as_text(cell: str) -> str:
    return re.sub(_FORMULA, r"'\g<0>", cell)
