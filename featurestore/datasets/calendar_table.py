"""The calendar as a table: the one that a build stores, or a wider one for targets beyond it."""

from collections.abc import Iterable

import polars as pl

from featurestore.features.calendar import Place, calendar_rows
from featurestore.project import Project
from featurestore.storage.database import Connection, run


def calendars(places: Iterable[Place], years: range, project: Project) -> pl.DataFrame:
    """The rows of each distinct place's calendar, in the order of their names."""
    in_order = sorted(set(places), key=lambda place: place.name)
    return pl.concat(calendar_rows(place, years, project) for place in in_order)


def write_calendar(db: Connection, rows: pl.DataFrame, temporary_name: str | None = None) -> None:
    """Replaces `features.calendar`, or the temporary table of that name."""
    table = f"temp table {temporary_name}" if temporary_name else "table features.calendar"
    columns = "* replace (calendar::varchar as calendar)"
    run(db, f"create or replace {table} as select {columns} from days", days=rows)
