"""Reads the rows that a `select` gives, with the types that a Parquet file of them would have."""

from datetime import date
from pathlib import Path

import polars as pl
import pyarrow as pa

from featurestore.compute.progress import track
from featurestore.errors import UserError
from featurestore.project import Project, Source
from featurestore.project.schema import as_list
from featurestore.sources.files.paths import database_in
from featurestore.sources.records import named_columns
from featurestore.sources.remote import drivers
from featurestore.sources.remote.locations import Location
from featurestore.sources.remote.selects import is_ordered, query_for
from featurestore.sources.services.web import DownloadError, one_line

_SERVERS = {"postgresql": drivers.postgresql, "mysql": drivers.mysql, "mssql": drivers.mssql}
_FILE_SCHEMES = ("", "sqlite", "duckdb")
_ALIASES = {"postgres": "postgresql", "mariadb": "mysql"}


def read_rows(location: Location, select: str, since: date, folder: Path) -> pl.DataFrame:
    """All of the result, or a DownloadError. A database file's path is relative to `folder`."""
    try:
        batches = track(_batches(location, select, since, folder), f"Reading {location.owner}")
        rows = pl.concat([_as_frame(batch) for batch in batches], how="vertical_relaxed")
    except DownloadError as error:
        raise DownloadError(one_line(location.hidden(str(error)))) from None
    except drivers.QueryError as error:
        cause = one_line(location.hidden(str(error)))
        raise UserError(f"{location.owner}: select fails: {cause}. Correct it.") from None
    return rows.select(_plain_numbers(column) for column in rows)


def check_repeated_hour(
    rows: pl.DataFrame, location: Location, source: Source, project: Project
) -> None:
    """Only the rows' order tells the two passes of a repeated hour apart, and a server has none."""
    time, zone = as_list(source.time), project.zone_of(source)
    if location.scheme in _FILE_SCHEMES or is_ordered(source.select or "") or len(time) > 1:
        return
    headings = {heading.lower(): heading for heading in rows.columns}
    named = [name.lower() for name in (*time, *named_columns(source)[1:]) if name]
    keys = [headings[name] for name in named if name in headings]
    if len(keys) < len(named) or rows.schema[keys[0]] != pl.Datetime("us"):
        return
    stamps = rows[keys[0]].unique().drop_nulls()
    earliest, latest = (
        stamps.dt.replace_time_zone(zone.text, ambiguous=which, non_existent="null")
        for which in pl.Series(["earliest", "latest"])
    )
    repeated = rows.filter(
        rows[keys[0]].is_in(stamps.filter(earliest != latest).implode())
    ).unique()
    twice = repeated.filter(repeated.select(keys).is_duplicated())
    if not twice.is_empty():
        raise UserError(
            f"{location.owner}: {twice[keys[0]].min()!s} came twice in {zone}, and a database gives "
            "its rows in no fixed order. End select with an `order by` that puts the earlier row "
            f'first, like "order by {keys[0]}, id", or select a time that has its offset.'
        )


def _batches(location: Location, select: str, since: date, folder: Path) -> drivers.Batches:
    dialect = _ALIASES.get(location.scheme, location.scheme)
    query = query_for(select, dialect, since, location.owner)
    if dialect in _SERVERS:
        return _SERVERS[dialect](location, query)
    if dialect not in _FILE_SCHEMES:
        raise UserError(
            f"{location.owner}: database must begin with postgresql://, mysql://, mssql:// or "
            "sqlite://, or be the path of a SQLite or DuckDB file."
        )
    written = location.text.split("://")[-1]
    # SQLAlchemy's sqlite:///load.db is a relative path, and ConnectorX's an absolute one.
    paths = (
        [folder / written, folder / written.removeprefix("/")] if dialect else [folder / written]
    )
    try:
        path = next(filter(Path.exists, paths), paths[0])
        kind = database_in(path)
    except OSError as error:  # Its own text has the path, which may be a mistyped URL.
        raise DownloadError(f"its file cannot be opened ({error.strerror})") from None
    if kind is None:
        raise DownloadError("its file is neither a SQLite nor a DuckDB database")
    return (drivers.sqlite if kind == "SQLite" else drivers.duckdb_file)(path, query)


def _as_frame(batch: pa.Table) -> pl.DataFrame:
    names = batch.column_names
    if twice := [name for name in names if names.count(name) > 1]:
        raise drivers.QueryError(f'it has two columns called "{twice[0]}"')
    return pl.DataFrame([_as_column(name, batch[name]) for name in names])


def _as_column(name: str, cells: pa.ChunkedArray) -> pl.Series:
    kind = cells.type
    if kind == pa.uuid():
        return pl.Series(name, [cell and str(cell) for cell in cells.to_pylist()], pl.String)
    if pa.types.is_interval(kind) or pa.types.is_duration(kind):
        raise drivers.QueryError(f'"{name}" is an interval. Add it to a time, or leave it out')
    if not isinstance(kind, pa.BaseExtensionType):
        return pl.Series(name, cells)
    stored = pl.Series(name, cells.cast(kind.storage_type))
    if getattr(kind, "type_name", "") != "numeric":
        return stored
    # PostgreSQL's numeric comes as text. Whole ones may be meters' numbers, so keep every digit.
    whole = stored.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == stored.null_count() else stored.cast(pl.Float64)


def _plain_numbers(column: pl.Series) -> pl.Series:
    """Numbers as a text export would have them: 0.1 for a 4-byte 0.1, and 17 for a decimal 17.00."""
    if column.dtype == pl.Float32:
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype == pl.Decimal:
        whole = column.cast(pl.Int64, strict=False)
        return whole if whole.cast(column.dtype).equals(column) else column.cast(pl.Float64)
    return column
