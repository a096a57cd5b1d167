"""Results to stdout as sentences or JSON; notes to stderr."""

import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import Decimal

import click

DEGRADED = 3


def line_width(err: bool = False) -> int | None:
    """None in a pipe or a log, where a row or a message should stay one line."""
    if err:
        try:
            return os.get_terminal_size(sys.stderr.fileno()).columns or None
        except OSError:
            return None
    is_seen = sys.stdout.isatty() or "COLUMNS" in os.environ
    return shutil.get_terminal_size().columns if is_seen else None


def wrapped(line: str, width: int | None, indent: str = "") -> list[str]:
    """Breaks only at spaces, so that no number, name or path is cut."""
    if width is None or len(line) <= width:
        return [line]
    return textwrap.wrap(
        line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def say(text: str, err: bool = False) -> None:
    width = line_width(err)
    lines = (part for line in text.split("\n") for part in wrapped(line, width, "  "))
    click.echo("\n".join(lines), err=err)


def print_notes(notes: Iterable[str], kind: str = "Note") -> None:
    for note in notes:
        say(f"{kind}: {note}", err=True)


def print_json(result: object) -> None:
    click.echo(json.dumps(plain(result), indent=2, ensure_ascii=False))


def plain(value: object) -> object:
    """The value in JSON's own types."""
    match value:
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case float() | Decimal():
            return float(value) if math.isfinite(value) else None
        case datetime() if value.tzinfo:
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case date() | time():
            return value.isoformat()
        case None | str() | int():
            return value
    return str(value)
