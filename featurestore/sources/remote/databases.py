"""Reads the rows that a source's `select` gives."""

from datetime import date
from pathlib import Path

import polars as pl

from featurestore.compute.progress import track
from featurestore.errors import UserError
from featurestore.project import Project, Source
from featurestore.project.schema import as_list
from featurestore.sources.files.paths import database_in
from featurestore.sources.records import named_columns
from featurestore.sources.remote import drivers
from featurestore.sources.remote.columns import as_frame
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
        return pl.concat([as_frame(batch) for batch in batches], how="vertical_relaxed")
    except DownloadError as error:
        raise DownloadError(one_line(location.hidden(str(error)))) from None
    except (drivers.QueryError, pl.exceptions.PolarsError) as error:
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
