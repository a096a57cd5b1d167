"""Reads `featurestore.toml`, and says where it is wrong."""

import re
import tomllib
from datetime import time
from pathlib import Path
from typing import Any, TypeGuard, TypeVar, get_args, get_origin

import msgspec

from featurestore.errors import UserError, suggest
from featurestore.project.durations import Schedule, Written
from featurestore.project.schema import Project, Section

PROJECT_FILE = "featurestore.toml"

Parsed = TypeVar("Parsed", bound=Section)


def read_project_text(folder: Path) -> str:
    path = folder / PROJECT_FILE
    try:
        return path.read_text(encoding="utf-8-sig")
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"There is no {PROJECT_FILE} in {folder}. Write one with `fs init FILE`, try "
            "`fs demo`, or point to a project with `fs -C DIR`."
        ) from None
    except (UnicodeDecodeError, OSError) as error:
        raise UserError(f"{path} cannot be read ({error}). Save it as UTF-8 text.") from None


def parse_project(text: str) -> Project:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f"{PROJECT_FILE} is not valid TOML: {error}. Put text in straight quotes, like "
            'delay = "1h", and write paths with forward slashes.'
        ) from None
    return _section(Project, table, text, [])


def _section(shape: type[Parsed], table: object, text: str, heading: list[str]) -> Parsed:
    """Checks one table after the tables inside it, so that an error can name its heading."""

    def refuse(problem: str, key: str | None = None) -> UserError:
        return UserError(f"{_place(text, heading, key)}: {problem.rstrip('.')}.".replace("?.", "?"))

    if not isinstance(table, dict):
        raise refuse(f"this must be a table with a name of its own, like [{heading[0]}.NAME]")
    fields = {field.name: field.type for field in msgspec.structs.fields(shape)}
    fields = {key: kind for key, kind in fields.items() if key not in ("custom", "held_back")}
    values: dict[str, Any] = {"key": heading[-1]} if fields.pop("key", None) else {}
    for key, value in table.items():
        if key not in fields:
            raise refuse(f'unknown key "{key}". {suggest(key, fields)}', key)
        inner = get_args(fields[key])[-1] if get_origin(fields[key]) is dict else None
        if _is_section(inner) and isinstance(value, dict):
            value = {name: _section(inner, v, text, [key, name]) for name, v in value.items()}
        elif _is_section(fields[key]):
            value = _section(fields[key], value, text, [key])
        values[key] = value
    try:
        return msgspec.convert(values, shape, dec_hook=_written)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        if missing := re.fullmatch(r"Object missing required field `(\w+)`", problem):
            raise refuse(f'{missing[1]} is missing. Add {missing[1]} = "..."') from None
        wrong = re.match(r"\w*", path)[0]  # type: ignore[index]
        if problem.startswith("Invalid enum value"):
            choices = re.findall(r"'([^']+)'", str(fields[wrong]))
            problem = f'"{values[wrong]}" is not allowed. {suggest(values[wrong], choices)}'
        problem = problem.replace("Invalid RFC3339 encoded date", 'write a day like "2024-01-15"')
        raise refuse(f"{wrong}: {problem}" if wrong else problem, wrong or None) from None


def _is_section(shape: object) -> TypeGuard[type[Section]]:
    return isinstance(shape, type) and issubclass(shape, Section)


def _written(shape: type, value: object) -> object:
    if isinstance(value, shape):
        return value
    if shape is Schedule and isinstance(value, list):
        value = ", ".join(map(str, value))
    if not issubclass(shape, Written) or not isinstance(value, str | int | time):
        raise TypeError("expected text in quotes")
    return shape(str(value))  # type: ignore[call-arg]


def _place(text: str, heading: list[str], key: str | None) -> str:
    """The file, the line of a key or else of its heading, and the heading."""
    wanted, current, found = ".".join(heading), "", None
    for number, line in enumerate(text.splitlines(), start=1):
        if opened := re.match(r"\s*\[([^\]]+)\]", line):
            current = re.sub(r"[\"']", "", opened[1]).strip()
            if current == wanted or (not heading and current.split(".")[0] == key):
                found = found or number
        elif key and current == wanted and re.match(rf"\s*[\"']?{re.escape(key)}[\"']?\s*=", line):
            found = number
    return PROJECT_FILE + (f", line {found}" if found else "") + (f", [{wanted}]" if wanted else "")
