"""Runs a query on each kind of database, in a session that can only read.

A mistake in the query is a `QueryError`. Whatever else goes wrong is a `DownloadError`.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs

import duckdb
import polars as pl
import pyarrow as pa

from featurestore.sources.remote.locations import Location
from featurestore.sources.services.web import DownloadError
from featurestore.sql import literal
from featurestore.storage.database import connect
from featurestore.storage.sandbox import NotAQueryError, user_query

Batches = Iterator[pa.Table]
"""A result's rows in pieces. There is at least one, so that an empty result has its columns."""

# Left to itself, libpq waits minutes for a dead server, and hours for a dead connection.
_LIBPQ_DEFAULTS = {"connect_timeout": 30, "keepalives_idle": 60, "application_name": "featurestore"}
# The SQLSTATE classes of wrong SQL and of a write. A missing privilege, 42501, is not the query's.
_WRONG_QUERY = r"(0A|21|22|25|3F|42(?!501))"
_SQLITE_ROWS_AT_ONCE = 100_000


class QueryError(Exception):
    """The database understood the request, and will never accept this query."""


def postgresql(location: Location, query: str) -> Batches:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise location.needs_extra("postgresql") from None

    address, _, parameters = location.url.partition("://")[2].partition("?")
    unset = [f"{k}={v}" for k, v in _LIBPQ_DEFAULTS.items() if k not in parse_qs(parameters)]
    url = f"postgresql://{address}?{'&'.join(filter(None, [parameters, *unset]))}"
    try:
        with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.execute("begin read only")  # It is never committed.
            cursor.execute(query)
            reader = cursor.fetch_record_batch()
            yield reader.schema.empty_table()
            yield from (pa.Table.from_batches([batch]) for batch in reader)
    except (dbapi.Error, OSError, pa.ArrowException) as error:
        cause = re.split(r"\nLINE \d|\n+Query was", str(error))[0]
        cause = re.sub(r"(?s).*(?:ERROR|FATAL):|.*\[libpq\]", "", cause)
        # An error among the rows comes without its SQLSTATE.
        state = getattr(error, "sqlstate", None) or ""
        is_wrong = re.match(_WRONG_QUERY, state) or "read-only transaction" in cause
        raise (QueryError if is_wrong else DownloadError)(cause) from None


def mysql(location: Location, query: str) -> Batches:
    return _connectorx(location, "mysql", query, "set session transaction read only")


def mssql(location: Location, query: str) -> Batches:
    return _connectorx(location, "mssql", query, None)


def _connectorx(location: Location, scheme: str, query: str, first: str | None) -> Batches:
    try:
        import connectorx
    except ImportError:
        raise location.needs_extra(scheme) from None

    url = f"{scheme}://{location.url.partition('://')[2]}"
    try:
        rows = connectorx.read_sql(url, query, return_type="arrow", pre_execution_query=first)
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # It panics on a value that it cannot convert.
        cause = str(error)
        is_wrong = re.search(rf"ERROR \d+ \({_WRONG_QUERY}", cause) and "Access denied" not in cause
        raise (QueryError if is_wrong else DownloadError)(cause) from None
    yield rows


def sqlite(path: Path, query: str) -> Batches:
    """Through Python's own module, since a column may mix whole numbers, fractions and text."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            cursor = db.execute(query)
            names = [column[0] for column in cursor.description or []]
            yield pa.Table.from_arrays([pa.nulls(0)] * len(names), names)
            while rows := cursor.fetchmany(_SQLITE_ROWS_AT_ONCE):
                columns = (pl.Series(cells, strict=False) for cells in zip(*rows, strict=True))
                yield pa.Table.from_arrays([column.to_arrow() for column in columns], names)
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        is_wrong = name in ("SQLITE_ERROR", "SQLITE_READONLY")
        raise (QueryError if is_wrong else DownloadError)(str(error)) from None


def duckdb_file(path: Path, query: str) -> Batches:
    with connect() as db:
        try:
            db.execute(f"attach {literal(path)} as source (type duckdb, read_only); use source")
            rows = pa.table(user_query(db, query))
        except (duckdb.IOException, duckdb.SerializationException, OSError) as error:
            raise DownloadError(str(error)) from None
        except (duckdb.Error, pa.ArrowException, NotAQueryError) as error:
            raise QueryError(str(error).partition("\n\nLINE")[0]) from None
    yield rows
