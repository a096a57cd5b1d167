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
_MOST_DAYS_FROM_1970 = 3_000_000  # Past the year 9999, where the databases' "infinity" lies.


def read_rows(location: Location, select: str, since: date, folder: Path) -> pl.DataFrame:
    """All of the result, or a DownloadError. A database file's path is relative to `folder`."""
    try:
        batches = track(_batches(location, select, since, folder), f"Reading {location.owner}")
        return pl.concat([_as_frame(batch) for batch in batches], how="vertical_relaxed")
    except DownloadError as error:
        raise DownloadError(one_line(location.hidden(str(error)))) from None
    except drivers.QueryError as error:
        cause = one_line(location.hidden(str(error)))
        raise UserError(f"{location.owner}: select fails: {cause}. Correct it.") from None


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
    earliest = stamps.dt.replace_time_zone(zone.text, ambiguous="earliest", non_existent="null")
    latest = stamps.dt.replace_time_zone(zone.text, ambiguous="latest", non_existent="null")
    in_repeated_hour = rows[keys[0]].is_in(stamps.filter(earliest != latest).implode())
    repeated = rows.filter(in_repeated_hour).unique()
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
        raise drivers.QueryError(
            f'"{name}" is an interval, which must be added to a time or left out'
        )
    if isinstance(kind, pa.BaseExtensionType):
        stored = pl.Series(name, cells.cast(kind.storage_type))
        return _from_digits(stored) if getattr(kind, "type_name", "") == "numeric" else stored
    column = pl.Series(name, cells)
    if column.dtype == pl.Decimal:
        return _from_digits(column.cast(pl.String).str.replace(r"\.0*$", ""))
    if column.dtype == pl.Float32:  # As the database prints it: 0.1, and not 0.10000000149.
        return column.cast(pl.String).cast(pl.Float64)
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.to_frame().select(first=pl.first().min(), last=pl.first().max()).cast(pl.Date)
        if any(abs(day or 0) > _MOST_DAYS_FROM_1970 for day in days.cast(pl.Int32).row(0)):
            raise drivers.QueryError(f'"{name}" holds an infinite time')
    return column


def _from_digits(decimals: pl.Series) -> pl.Series:
    """Decimals as numbers. Whole ones may be meters' ids, so they keep every digit."""
    if decimals.str.contains(".", literal=True).any():
        return decimals.cast(pl.Float64)
    whole = decimals.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == decimals.null_count() else decimals
