"""Connections to the warehouse's files, and frames in and out of them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb
from duckdb import DuckDBPyConnection as Connection

from featurestore.compute.resources import GB, Resources, resources, using
from featurestore.errors import UnreadableError, UserError
from featurestore.sql import literal, literals, quoted
from featurestore.storage.cancelling import connections
from featurestore.storage.damage import damage_behind
from featurestore.storage.formats import STORE, FileFormat

if TYPE_CHECKING:
    import polars as pl

__all__ = ["Connection"]

_MEMORY_SHARE = 0.4  # The rest is for frames and models.
# Strings, quoted names and comments match first, so that a colon in them is left alone.
_PLACEHOLDER = re.compile(r"""'[^']*'|"[^"]*"|--.*|(?<![:\w]):(?P<name>\w+)""")


def connect() -> Connection:
    """An empty database that keeps to the resources in force. Every connection is made here.

    Files are attached to it, since DuckDB shares a database that is opened by its path, and so
    would go on reading a file that a build has replaced.
    """
    given = resources()
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": given.threads})
    connections.add(db)
    if given.memory:
        limit_memory(db)
    db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
    # Where the planner guesses a spine to be tiny, it would compare every row with every state.
    db.execute("set asof_loop_join_threshold = 0")
    # By default DuckDB spills into the current folder, which a reader may not be able to write.
    # `tempfile.gettempdir` is no use here: it writes a file, and so fails on a full disk.
    temporary = Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp")
    spill_to(db, temporary / f"featurestore-{os.urandom(6).hex()}")
    return db


def limit_memory(db: Connection) -> None:
    """Unless told, DuckDB keeps all that it has read or written until the machine is full."""
    db.execute(f"set memory_limit = '{resources().budget * _MEMORY_SHARE:.0f}b'")


def spill_to(db: Connection, folder: Path) -> None:
    """DuckDB makes the folder only if it runs short of memory, and removes it afterwards."""
    db.execute(f"set temp_directory = {literal(folder)}")


def attach(db: Connection, path: Path, name: str, file_format: FileFormat) -> None:
    """Attaches a file for reading, if this release understands it."""
    try:
        db.execute(f"attach {literal(path)} as {name} (read_only)")
        version = value(db, f"select version from {name}.meta.format")
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        if "set lock" in cause:
            fix = "Close that program, or open the file read-only there: `duckdb -readonly FILE`."
        else:
            fix = "If it is damaged, restore it from a backup."
        raise UnreadableError(f"{path} cannot be opened as a warehouse: {cause}. {fix}") from None
    if version > file_format.version:
        raise UserError(
            f"{path} was written by a newer release (format {version}; this one reads up to "
            f"{file_format.version}). Upgrade featurestore to use it."
        )


@contextmanager
def within(given: Resources) -> Iterator[None]:
    """Work in the block keeps to these resources, and the database's failures become messages."""
    try:
        with using(given):
            yield
    except duckdb.OutOfMemoryException as error:
        raise UserError(
            f"This needs more than {given.budget / GB:.3g} GB of memory. Allow more, like "
            f'--memory "{2 * given.budget / GB:.0f}GB".'
        ) from error
    except Exception as error:
        if damage := damage_behind(error, given.folder):
            raise damage from error
        if isinstance(error, duckdb.IOException):
            raise UserError(
                f"The disk failed a query: {str(error).splitlines()[0]}. If it is full, free some "
                "room, or set TMPDIR to a folder that has some."
            ) from error
        raise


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


def newest_build(db: Connection) -> int:
    return int(value(db, "select max(build_id) from meta.builds"))


def run(db: Connection, statements: str, /, **inputs: object) -> None:
    """Runs statements. A frame among the inputs is a table; any other is the value of `:name`."""
    with _bound(db, statements, inputs) as (text, values):
        if not values:
            db.execute(text)
            return
        for one in db.extract_statements(text):  # DuckDB binds to one statement at a time.
            db.execute(one, {name: values[name] for name in one.named_parameters})


def fetch(db: Connection, query: str, /, **inputs: object) -> list[tuple[Any, ...]]:
    """A query's rows. Inputs are as for `run`."""
    with _bound(db, query, inputs) as (text, values):
        return db.execute(text, values).fetchall()


def value(db: Connection, query: str, /, **inputs: object) -> Any:
    """The first value of a query's first row, or None without one. Inputs are as for `run`."""
    rows = fetch(db, query, **inputs)
    return rows[0][0] if rows else None


def frame(db: Connection, query: str, /, **inputs: object) -> pl.DataFrame:
    """A query's result. Inputs are as for `run`."""
    with _bound(db, query, inputs) as (text, values):
        return as_frame(db.sql(text, params=values or None))


def as_frame(result: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    rows: pl.DataFrame = result.pl()
    return rows


def insert(db: Connection, table: str, *rows: Mapping[str, object]) -> None:
    """Inserts a few rows, each a mapping with the same column names. For many, use `append`."""
    if not rows:
        return
    names = list(rows[0])
    placeholders = f"({', '.join('?' for _ in names)})"
    db.execute(
        f"insert into {table} ({', '.join(map(quoted, names))}) "
        f"values {', '.join(placeholders for _ in rows)}",
        [row[name] for row in rows for name in names],
    )


def append(db: Connection, table: str, rows: pl.DataFrame, enums: Sequence[str] = ()) -> None:
    """Inserts a frame's rows, by column name.

    `enums` are columns with the same enum type in the frame and the table. They go in as codes,
    which is quicker than DuckDB's own conversion through text.
    """
    if rows.is_empty():
        return
    columns = {name: quoted(name) for name in rows.columns}
    for name in columns.keys() & enums:
        kind: Any = rows.schema[name]
        codes = rows[name].unique().to_physical()
        cases = (f"when {n} then {literal(kind.categories[n])}::{enum_type(kind)}" for n in codes)
        columns[name] = f"case {name} {' '.join(cases)} end as {name}"
        rows = rows.with_columns(rows[name].to_physical())
    selected = ", ".join(columns.values())
    run(db, f"insert into {table} by name select {selected} from new_rows", new_rows=rows.rechunk())


def enum_type(kind: pl.Enum) -> str:
    return f"enum({literals(kind.categories)})"


@contextmanager
def _bound(
    db: Connection, sql: str, inputs: dict[str, Any]
) -> Iterator[tuple[str, dict[str, object]]]:
    """The SQL with DuckDB's `$name` for each `:name`, and those values. Frames become tables."""
    tables = {name: rows for name, rows in inputs.items() if hasattr(rows, "to_arrow")}
    given = inputs.keys() - tables.keys()
    values = {}

    def placeholder(found: re.Match[str]) -> str:
        name = found["name"]
        if name not in given:
            return found[0]
        values[name] = inputs[name]
        return f"${name}"

    text = _PLACEHOLDER.sub(placeholder, sql) if given else sql
    for name, rows in tables.items():
        db.register(name, rows.to_arrow())
    yield text, values
    for name in tables:
        db.unregister(name)
