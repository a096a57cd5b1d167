"""The tables that say where each series is: its region, its calendar and its tasks' issue times."""

import polars as pl

from featurestore.datasets.schedule import issues
from featurestore.features.calendar import Place, calendar_rows
from featurestore.history.grid import Grid
from featurestore.pipeline.regions import Area
from featurestore.project import Project
from featurestore.sql import statement
from featurestore.storage.database import Connection, append, run


def write_series(db: Connection, project: Project, areas: list[Area]) -> None:
    placed = pl.DataFrame(
        [
            (name, area.name, area.place.name, area.place.zone, str(project.unit))
            for area in areas
            for name in area.series
        ],
        schema=dict.fromkeys(["series", "region", "calendar", "timezone", "unit"], pl.String),
        orient="row",
    )
    run(db, statement("pipeline/series"), placed=placed)


def calendars(project: Project, areas: list[Area], years: range) -> pl.DataFrame:
    places = sorted({area.place for area in areas}, key=lambda place: place.name)
    return pl.concat(calendar_rows(place, years, project) for place in places)


def write_calendars(db: Connection, project: Project, days: pl.DataFrame, years: range) -> None:
    columns = "* replace (calendar::varchar as calendar)"
    run(db, f"create or replace table features.calendar as select {columns} from days", days=days)
    db.execute("delete from meta.issues")
    for name in days["calendar"].unique(maintain_order=True):
        grid = Grid(project.interval.seconds, Place.named(name).zone)
        for task in project.task.values():
            times = issues(task, grid, years)
            append(
                db, "meta.issues", times.with_columns(task=pl.lit(task.key), calendar=pl.lit(name))
            )
