"""The process that runs users' features, so that a crash or an endless loop cannot take a build down.

Each message is a line of JSON, and then the `size` bytes of an Arrow table.
"""

import inspect
import io
import json
import os
import sys
import traceback
from functools import cache
from types import ModuleType
from typing import IO, Any

import duckdb
import polars as pl

from featurestore.compute.processes import end_with
from featurestore.errors import UserError
from featurestore.storage.database import Connection, connect, frame

_KEY = ["series", "valid_at"]


def send(pipe: IO[bytes], note: dict[str, Any], rows: pl.DataFrame) -> None:
    content = io.BytesIO()
    rows.write_ipc(content)
    pipe.write(json.dumps(note | {"size": content.tell()}).encode() + b"\n")
    pipe.write(content.getbuffer())
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], pl.DataFrame]:
    note = json.loads(pipe.readline() or "null")
    if note is None or len(content := pipe.read(note["size"])) < note["size"]:
        raise EOFError
    return note, pl.read_ipc(content)


@cache
def _sandbox() -> Connection:
    """A database that has nothing in it, and no way to files or the network."""
    db = connect()
    db.execute("set temp_directory = ''; set enable_external_access = false")
    db.execute("set python_enable_replacements = false; set lock_configuration = true")
    return db


def _sql(text: str, readings: pl.DataFrame) -> pl.DataFrame:
    if [s.type for s in _sandbox().extract_statements(text)] != [duckdb.StatementType.SELECT]:
        raise UserError("It must be one `SELECT ... FROM readings`.")
    return frame(_sandbox(), text, readings=readings)


def _python(file: str, text: str, readings: pl.DataFrame) -> pl.DataFrame:
    module = sys.modules[f"<{file}>"] = ModuleType(f"<{file}>")
    exec(compile(text, file, "exec"), vars(module))
    functions = {
        name: member
        for name, member in vars(module).items()
        if inspect.isfunction(member) and member.__module__ == module.__name__ and name[0] != "_"
    }
    named = [name for name in (file.removesuffix(".py"), "feature") if name in functions]
    if not named and len(functions) != 1:
        raise UserError("It needs one function, like `def feature(readings): ...`.")
    result = functions[[*named, *functions][0]](readings.lazy())
    if not isinstance(result, pl.LazyFrame | pl.DataFrame):
        raise UserError(f"Its function returns {type(result).__name__}. Return a Polars frame.")
    return result.lazy().collect()


def _aligned(result: pl.DataFrame, readings: pl.DataFrame) -> pl.DataFrame:
    """The new columns as numbers, with a row for each of the readings."""
    keys = readings.select(_KEY)
    if any(result.schema.get(key) != keys.schema[key] for key in _KEY):
        raise UserError(
            "It must return `series` and `valid_at` as it got them, beside its columns."
        )
    names = [name for name in result.columns if name not in readings.columns]
    if not names:
        raise UserError("It adds no column. Name each one apart from those of `readings`.")
    for name, kind in result.select(names).schema.items():
        if not kind.is_numeric() and kind not in (pl.Boolean, pl.Null):
            raise UserError(f'Its column "{name}" holds {kind}. Return numbers or true and false.')
    result = result.select(*_KEY, pl.exclude(readings.columns).cast(pl.Float64))
    if not result.select(_KEY).equals(keys):
        result = keys.join(result, on=_KEY, how="left", maintain_order="left")
        if result.height > keys.height:
            raise UserError("It returns several rows for one `series` and `valid_at`. Return one.")
    return result.drop(_KEY).select(pl.when(pl.all().is_finite()).then(pl.all()))


def _explained(error: BaseException, file: str) -> str:
    if isinstance(error, UserError):
        return str(error)
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    place = f"Line {lines[-1]}: " if lines else ""
    cause = " ".join(str(error).split("\n\n")[0].split())[:500].rstrip(".")
    kind = "" if isinstance(error, duckdb.Error) else f"{type(error).__name__}: "
    return f"{place}{kind}{cause}."


def main() -> None:
    end_with(os.getppid())  # A build that is killed must not leave an endless loop running.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a feature prints must not pass for a reply.
    while requests.peek(1):
        note, readings = receive(requests)
        file, text = note["file"], note["text"]
        try:
            result = _python(file, text, readings) if file.endswith(".py") else _sql(text, readings)
            note, result = {}, _aligned(result, readings)
        except BaseException as error:
            note, result = {"error": _explained(error, file)}, pl.DataFrame()
        sys.stdout.flush()
        send(replies, note, result)


if __name__ == "__main__":
    main()
