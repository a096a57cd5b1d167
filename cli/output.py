"""Results to stdout as tables, JSON or files; progress and notes to stderr."""

from __future__ import annotations

import csv
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING
from unicodedata import east_asian_width

import click

from featurestore.compute.progress import listener
from featurestore.errors import UserError

if TYPE_CHECKING:
    import polars as pl

    from featurestore.store import Store

DEGRADED = 3
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
weather_option = click.option(
    "--weather",
    type=click.Choice(["past", "forecast", "perfect"], case_sensitive=False),
    help="The targets' weather: observations known at the issue, then forecast runs too, or "
    "what was later observed.",
)


def project_store() -> Store:
    from featurestore.store import Store

    context = click.get_current_context()
    return Store(context.obj, **context.meta.get("resources", {}))


def print_notes(notes: Iterable[str], kind: str = "Note") -> None:
    for note in notes:
        click.echo(f"{kind}: {note}", err=True)


def print_json(result: object) -> None:
    click.echo(json.dumps(_plain(result), indent=2, ensure_ascii=False))


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    writer.writerows(
        [_as_text(c) if isinstance(c, str) else _plain(c) for c in row] for row in rows
    )


def print_table(
    columns: Sequence[str], rows: Sequence[Sequence[object]], digits: int | None = None
) -> None:
    """Numbers are right-aligned and, with `digits`, rounded to about that many."""
    padded = []
    for index, name in enumerate(columns):
        is_number = any(isinstance(row[index], int | float | Decimal) for row in rows)
        cells = [_CONTROL.sub(" ", c) for c in (name, *(_cell(r[index], digits) for r in rows))]
        width = max(map(_width, cells))
        gaps = ((cell, " " * (width - _width(cell))) for cell in cells)
        padded.append([gap + cell if is_number else cell + gap for cell, gap in gaps])
    # A wide table runs past the window's edge, since squeezing it would cut numbers short.
    heading, *lines = map("  ".join, zip(*padded, strict=True))
    rule = ("─" if "utf" in (sys.stdout.encoding or "").lower() else "-") * _width(heading)
    click.echo("\n".join(line.rstrip() for line in (heading, rule, *lines)))


def _width(text: str) -> int:
    wide = 0 if text.isascii() else sum(east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide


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


@contextmanager
def showing_progress() -> Iterator[None]:
    """Draws a bar for the library's long loops, in a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task("Working", total=None)
        token = listener.set(
            lambda label, done, total: bars.update(
                bar, description=label, completed=done, total=total
            )
        )
        try:
            yield
        finally:
            listener.reset(token)


# Text that a spreadsheet would run. A sign before a plain number or word is harmless.
_FORMULA = r"^(=|@|[+\-].*[(!|])"


def _as_text(cell: str) -> str:
    return re.sub(_FORMULA, r"'\g<0>", cell)


def _plain(value: object) -> object:
    """The value in JSON's own types."""
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case None | str() | int():
            return value
    return str(value)


def _cell(value: object, digits: int | None) -> str:
    if isinstance(value, float) and math.isfinite(value):
        if digits is None:
            return f"{value:.12g}"
        decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
        return f"{value:,.{min(max(decimals, 0), 6)}f}"
    if isinstance(value, int) and digits and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(_plain(value))
