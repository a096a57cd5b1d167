"""The tables that say where each series is: its region, stations, totals and issue times."""

import polars as pl

from featurestore.datasets.schedule import issues
from featurestore.features.calendar import Place
from featurestore.features.totals import Totals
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


def write_totals(db: Connection, totals: Totals) -> None:
    rows = [(total, *part) for total, parts in totals.parts.items() for part in parts.items()]
    db.execute("delete from meta.totals")
    append(db, "meta.totals", pl.DataFrame(rows, ["total", "part", "factor"], orient="row"))


def write_stations(db: Connection, areas: list[Area]) -> None:
    unweighted = pl.DataFrame(
        [(area.name, name, area.place.zone) for area in areas for name in area.unweighted],
        schema=dict.fromkeys(["region", "station", "timezone"], pl.String),
        orient="row",
    )
    run(db, statement("pipeline/stations"), unweighted=unweighted)


def write_issues(db: Connection, project: Project, places: set[Place], years: range) -> None:
    db.execute("delete from meta.issues")
    for place in sorted(places, key=lambda place: place.name):
        grid = Grid(project.interval.seconds, place.zone)
        for task in project.task.values():
            labels = {"task": pl.lit(task.key), "calendar": pl.lit(place.name)}
            append(db, "meta.issues", issues(task, grid, years).with_columns(**labels))
