"""What the worker process does with a user's feature: runs it, or reads its plan."""

import inspect
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import duckdb
import polars as pl

from featurestore.compute.processes import end_with
from featurestore.errors import UserError
from featurestore.features.custom.concerns import Concern
from featurestore.features.custom.polars_steps import python_concerns
from featurestore.storage.database import Connection, as_frame, connect
from featurestore.storage.sandbox import user_query

_KEY = ["series", "valid_at"]


def start(parent: int) -> None:
    if os.name != "nt":  # There a launcher stands between the two.
        end_with(parent)  # A build that is killed must not leave an endless loop running.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What a feature prints must not get into a command's output.


def columns(file: str, text: str, readings: pl.DataFrame) -> pl.DataFrame:
    with _as_user_errors(file):
        result = _python(file, text, readings) if file.endswith(".py") else _sql(text, readings)
        return _aligned(result, readings)


def concerns(file: str, text: str, schema: pl.Schema) -> list[Concern]:
    with _as_user_errors(file):
        return python_concerns(_function(file, text), schema)


@cache
def _empty_database() -> Connection:
    db = connect()
    db.execute("set temp_directory = ''")
    return db


def _sql(text: str, readings: pl.DataFrame) -> pl.DataFrame:
    db = _empty_database()
    result = user_query(db, text, readings=readings)
    if len(db.extract_statements(text)) != 1:
        raise UserError("It must be one `SELECT ... FROM readings`.")
    return as_frame(result)


def _python(file: str, text: str, readings: pl.DataFrame) -> pl.DataFrame:
    result = _function(file, text)(readings.lazy())
    if not isinstance(result, pl.LazyFrame | pl.DataFrame):
        raise UserError(f"Its function returns {type(result).__name__}. Return a Polars frame.")
    return result.lazy().collect()


def _function(file: str, text: str) -> Callable[[pl.LazyFrame], object]:
    """Runs the file's text, and finds its function."""
    module = sys.modules[f"<{file}>"] = ModuleType(f"<{file}>")
    exec(compile(text, file, "exec"), vars(module))
    functions = {
        name: member
        for name, member in vars(module).items()
        if inspect.isfunction(member) and member.__module__ == module.__name__ and name[0] != "_"
    }
    for name in (file.removesuffix(".py"), "feature"):
        if name in functions:
            return functions[name]
    if len(functions) != 1:
        raise UserError("It needs one function, like `def feature(readings): ...`.")
    return next(iter(functions.values()))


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


@contextmanager
def _as_user_errors(file: str) -> Iterator[None]:
    """Whatever goes wrong in a feature, even `sys.exit`, is told with its line."""
    try:
        yield
    except UserError:
        raise
    except BaseException as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"Line {lines[-1]}: " if lines else ""
        cause = " ".join(str(error).split("\n\n")[0].split())[:500].rstrip(".")
        kind = "" if isinstance(error, duckdb.Error) else f"{type(error).__name__}: "
        raise UserError(f"{place}{kind}{cause}.") from None
    finally:
        sys.stdout.flush()
