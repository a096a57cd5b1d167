"""The warehouse's statements, a job a file, and the quoting that keeps users' text text."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from string import Template

FOLDER = Path(__file__).parent


@cache
def _template(name: str) -> Template:
    return Template((FOLDER / f"{name}.sql").read_text(encoding="utf-8"))


def statement(name: str, /, **parts: object) -> str:
    """The file's SQL with each `$part` filled in. Parts are SQL: quote any text first.

    A `:name` in the file is a value, which is bound when the statement runs.
    """
    return _template(name).substitute(parts)


def literal(value: object) -> str:
    """A value as a string constant, which DuckDB casts to what it is compared with."""
    return "null" if value is None else "'" + str(value).replace("'", "''") + "'"


def literals(values: Iterable[object]) -> str:
    """The values as a list for `in (...)` or `values (...)`. Without any, it matches nothing."""
    return ", ".join(map(literal, values)) or "null"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
