"""Finds a source's files. A build with nothing to do stops here, so it imports nothing heavy."""

import glob
import os
import re
from pathlib import Path

from featurestore.errors import UserError, suggest
from featurestore.project import Source
from featurestore.project.addresses import VARIABLE, is_address
from featurestore.project.schema import as_list

_SQLITE_MARK, _DUCKDB_MARK = b"SQLite format 3\0", b"DUCK"


def find_files(folder: Path, source: Source) -> list[Path]:
    """The files on this computer that a source's `path` names, sorted."""
    patterns = [one for one in as_list(source.path) if not is_remote(one)]
    return sorted({path for one in patterns for path in matching(folder, one, f"[{source.label}]")})


def is_remote(pattern: str) -> bool:
    """Whether it is an address, as written or through a variable that is set."""
    return is_address(VARIABLE.sub(lambda found: environment_value(found[1]), pattern))


def environment_value(name: str) -> str:
    """Without the line end that a secret read from a file often has."""
    return os.environ.get(name, "").rstrip("\r\n")


def expanded(written: str, owner: str) -> str:
    """With each `${NAME}` and a leading `~` filled in. `owner` says who asks, in errors."""

    def variable(match: re.Match[str]) -> str:
        value = environment_value(match[1])
        if not value:
            raise UserError(
                f'{owner}: "{written}" uses {match[0]}, which is not set. Set that environment '
                "variable."
            )
        # Whoever set it to ./data or ../data meant that from where they stood.
        from_here = match.start() == 0 and value.startswith(("./", "../"))
        return str(Path(value).resolve()) if from_here else value

    return os.path.expanduser(VARIABLE.sub(variable, written))  # noqa: PTH111


def database_in(path: Path) -> str | None:
    """Which database's file this is, "SQLite" or "DuckDB", by its first bytes."""
    with path.open("rb") as file:
        head = file.read(len(_SQLITE_MARK))
    if head == _SQLITE_MARK:
        return "SQLite"
    return "DuckDB" if head[8:12] == _DUCKDB_MARK and b"\0" in head[12:] else None


def matching(folder: Path, pattern: str, owner: str) -> list[Path]:
    """The files, at least one, that a path or glob names. `owner` says who asks, in errors."""
    written = expanded(pattern, owner)
    path = folder / written
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an impossible name
        _refuse_database(path, pattern, owner)
        return [path]
    # Only * and ? are wild: brackets are more often part of a name, as in "load [2024]".
    names = glob.glob(written.replace("[", "[[]"), root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel keeps a lock file, ~$NAME, beside a workbook that is open.
    files = [p for name in names if (p := folder / name).is_file() and not p.name.startswith("~$")]
    if files:
        _refuse_database(files[0], str(files[0]), owner)
        return files
    if names and path.is_dir():
        fix = f'That is a folder: name its files, like "{pattern.rstrip("/")}/*.csv".'
    elif beside := glob.glob("*", root_dir=path.parent):  # noqa: PTH207
        fix = f"Correct the path. {suggest(path.name, sorted(beside))}"
    else:
        fix = "Correct the path, which is relative to the project's folder."
    raise UserError(f'{owner}: no file matches "{path}". {fix}')


def _refuse_database(path: Path, written: str, owner: str) -> None:
    if os.access(path, os.R_OK) and (kind := database_in(path)):
        raise UserError(
            f'{owner}: {written} is a {kind} database. In place of path, write database = "{written}" '
            'and select = "select * from TABLE". `fs init` takes them as --database and --select.'
        )
