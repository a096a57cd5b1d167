"""Runs SQL that a user wrote, so that it can read its tables and can touch no file."""

from __future__ import annotations

from typing import TYPE_CHECKING

import duckdb

from featurestore.errors import UserError
from featurestore.storage.database import Connection, value

if TYPE_CHECKING:
    import polars as pl

# A PIVOT is a MULTI: a temporary type for its columns, and then the query.
_QUERIES = {duckdb.StatementType.SELECT, duckdb.StatementType.MULTI, duckdb.StatementType.EXPLAIN}

# The kind of a statement proves little: a SELECT can hold a COPY, and EXPLAIN ANALYZE runs what it
# explains. Without external access, DuckDB still lets both write to the attached files, their logs
# and the spill folder. So the file system goes too; files that are open already stay readable.
_CONFINE = """
    set temp_directory = '';
    set enable_external_access = false;
    set disabled_filesystems = 'LocalFileSystem';
    set python_enable_replacements = false;
    set lock_configuration = true
"""


class NotAQueryError(UserError):
    """The text is empty, or has a statement that is not a query."""


def user_query(db: Connection, text: str, /, **tables: pl.DataFrame) -> duckdb.DuckDBPyRelation:
    """The text's result, not yet computed. It sees `tables`, and what is attached to `db`.

    From here on `db` can open no file, not even to spill, and change no setting. DuckDB's errors
    are the caller's to word.
    """
    if not value(db, "select current_setting('lock_configuration')"):
        db.execute(_CONFINE)
    for name, rows in tables.items():
        db.register(name, rows.to_arrow())
    kinds = {statement.type for statement in db.extract_statements(text)}
    result = db.sql(text) if kinds and kinds <= _QUERIES else None
    if result is None:
        raise NotAQueryError("It must be a query, like `SELECT ... FROM ...`.")
    return result
