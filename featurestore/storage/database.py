"""Connections to the warehouse's files, and frames in and out of them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from featurestore.compute.resources import GB, Resources, resources, using
from featurestore.errors import UserError
from featurestore.sql import literal, literals, quoted
from featurestore.storage.formats import STORE, FileFormat

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Connection"]

_MEMORY_SHARE = 0.4  # The rest is for frames and models.


def connect() -> Connection:
    """A database of its own, since DuckDB shares one opened by path, and so keeps a replaced file."""
    given = resources()
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": given.threads})
    if given.memory:
        from tempfile import gettempdir

        limit_memory(db, Path(gettempdir()) / f"featurestore-{os.urandom(6).hex()}")
    db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    # Where the planner guesses a spine to be tiny, it would compare every row with every state.
    db.execute("set asof_loop_join_threshold = 0")
    return db


def limit_memory(db: Connection, spill: Path) -> None:
    """Unless told, DuckDB keeps all that it has read or written until the machine is full."""
    db.execute(f"set memory_limit = '{resources().budget * _MEMORY_SHARE:.0f}b'")
    db.execute(f"set temp_directory = {literal(spill)}")


def attach(db: Connection, path: Path, name: str, file_format: FileFormat) -> None:
    """Attaches a file for reading, if this release understands it."""
    try:
        db.execute(f"attach {literal(path)} as {name} (read_only)")
        version = value(db, f"select version from {name}.meta.format")
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        if "lock" in cause:
            fix = "Close that program, or open the file read-only there: `duckdb -readonly FILE`."
        else:
            fix = "If it is damaged, restore it from a backup."
        raise UserError(f"{path} cannot be opened as a warehouse: {cause}. {fix}") from None
    if version > file_format.version:
        raise UserError(
            f"{path} was written by a newer release (format {version}; this one reads up to "
            f"{file_format.version}). Upgrade featurestore to use it."
        )


@contextmanager
def within(given: Resources) -> Iterator[None]:
    """Work in the block keeps to these resources."""
    try:
        with using(given):
            yield
    except duckdb.OutOfMemoryException as error:
        raise UserError(
            f"This needs more than {given.budget / GB:.3g} GB of memory. Allow more, like "
            f'--memory "{2 * given.budget / GB:.0f}GB".'
        ) from error


def open_store(path: Path) -> Connection:
    """The store as it is now. The connection keeps that state through later builds."""
    if not path.exists():
        raise UserError(f"There is no warehouse at {path} yet. Make it with `fs build`.")
    db = connect()
    attach(db, path, "store", STORE)
    db.execute("use store")
    return db


def store_path(db: Connection) -> Path:
    return Path(value(db, "select path from duckdb_databases() where database_name = 'store'"))


def value(db: Connection, query: str) -> Any:
    """The first value of a query's first row, or None without one."""
    rows = db.execute(query).fetchall()
    return rows[0][0] if rows else None


def newest_build(db: Connection) -> int:
    return int(value(db, "select max(build_id) from meta.builds"))


def frame(db: Connection, query: str, **inputs: pl.DataFrame) -> pl.DataFrame:
    """A query's result, with each input frame visible to it as a table."""
    with _visible(db, inputs):
        return as_frame(db.sql(query))


def as_frame(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    rows: pl.DataFrame = result.pl()
    return rows


def run(db: Connection, statements: str, **inputs: pl.DataFrame) -> None:
    with _visible(db, inputs):
        db.execute(statements)


def append(db: Connection, table: str, rows: pl.DataFrame, enums: Sequence[str] = ()) -> None:
    """`enums` are columns that have the same enum type in both. DuckDB would convert them as text."""
    if rows.is_empty():
        return
    columns = {name: quoted(name) for name in rows.columns}
    for name in columns.keys() & enums:
        kind: Any = rows.schema[name]
        codes = rows[name].unique().to_physical()
        cases = (f"when {n} then {literal(kind.categories[n])}::{enum_type(kind)}" for n in codes)
        columns[name] = f"case {name} {' '.join(cases)} end as {name}"
        rows = rows.with_columns(rows[name].to_physical())
    insert = f"insert into {table} by name select {', '.join(columns.values())} from new_rows"
    run(db, insert, new_rows=rows.rechunk())


def enum_type(kind: pl.Enum) -> str:
    return f"enum({literals(kind.categories)})"


@contextmanager
def _visible(db: Connection, inputs: dict[str, pl.DataFrame]) -> Iterator[None]:
    for name, rows in inputs.items():
        db.register(name, rows.to_arrow())
    yield
    for name in inputs:
        db.unregister(name)
