"""Recognises DuckDB's errors about a damaged file, and says which file it is and what to do."""

import re
from contextlib import suppress
from pathlib import Path

import duckdb

from featurestore.errors import UnreadableError

_DAMAGE = re.compile(r"Corrupt database file|Could not read (all|enough) bytes")
_BAD_BLOCK = re.compile(r"stored checksum (?P<checksum>\d+) in block at location (?P<place>\d+)")


def damage_behind(error: BaseException | None, folder: Path) -> UnreadableError | None:
    """The damage in `folder` that led to this error, whatever it has been turned into since."""
    while error and not (isinstance(error, duckdb.Error) and _DAMAGE.search(str(error))):
        error = error.__context__
    if error is None:
        return None
    cause = str(error).splitlines()[0]
    file = _damaged_file(cause, folder) or f"A database file in {folder}"
    return UnreadableError(
        f"{file} is damaged ({cause}). Check the disk, and restore it from a backup. Without one, "
        "move it away and start afresh: `fs build` makes a new store from the files that you "
        "still have, and `fs train` makes new results."
    )


def _damaged_file(cause: str, folder: Path) -> Path | None:
    """For a bad block DuckDB names no file, but gives the checksum with which that block begins."""
    block = _BAD_BLOCK.search(cause)
    for file in folder.glob("*.duckdb"):
        if file.name in cause:
            return file
        if block:
            with suppress(OSError), file.open("rb") as content:
                content.seek(int(block["place"]))
                if int.from_bytes(content.read(8), "little") == int(block["checksum"]):
                    return file
    return None
