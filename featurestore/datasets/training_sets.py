"""Point-in-time training sets, for a task's schedule or for a spine of the user's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import polars as pl

from featurestore.compute.progress import track
from featurestore.datasets.calendar_table import calendars, write_calendar
from featurestore.datasets.horizons import check_horizon
from featurestore.datasets.joining import joined, series_batches
from featurestore.datasets.spines import ISSUE_KEY, ROW_KEY, read_spine
from featurestore.datasets.tasks import task_spine
from featurestore.errors import UserError, suggest, utc_text
from featurestore.features.calendar import Place
from featurestore.features.definitions import Feature
from featurestore.features.join import Join
from featurestore.project import Project, Target, Task, WeatherMode
from featurestore.sql import literal, statement
from featurestore.storage.database import Connection, frame

_LONGEST_SPINE_YEARS = 100


@dataclass(frozen=True)
class Days:
    """A range of days on each series' own clock, both ends included."""

    first: date | None
    last: date | None

    @staticmethod
    def of(project: Project, *ends: str | date | None) -> "Days":
        first, last = (project.timezone.day(end) if end else None for end in ends)
        if first and last and first > last:
            raise UserError(f"The first day, {first}, is after the last, {last}. Swap them.")
        return Days(first, last)

    @property
    def labels(self) -> dict[str, str]:
        return {k: str(day) for k, day in (("from", self.first), ("to", self.last)) if day}

    def select(self, rows: str, column: str) -> str:
        """SQL for those of the rows whose time in that column is within the days."""
        if not self.labels:
            return rows
        first, last = literal(self.first or "-infinity"), literal(self.last or "infinity")
        return statement("datasets/within_days", rows=rows, column=column, first=first, last=last)


def task_dataset(
    db: Connection,
    project: Project,
    task: Task,
    features: list[Feature],
    weather: WeatherMode,
    days: Days,
) -> Iterator[pl.DataFrame]:
    check_horizon(project, task)
    for batch in track(series_batches(db, task) or [[]], "Joining"):
        spine = frame(db, days.select(task_spine(task, batch), "target_at")).sort(ROW_KEY)
        rows = joined(db, Join(project.interval, weather), spine, features)
        yield rows.select(pl.exclude("actual"), "actual")


def spine_dataset(
    db: Connection,
    project: Project,
    given: object,
    features: list[Feature],
    weather: WeatherMode,
    days: Days,
    target: Target = "load",
) -> pl.DataFrame:
    """Every row of the spine once, in order, with its own columns and then the features."""
    spine = read_spine(given, project.timezone)
    has_targets = "target_at" in spine.columns
    if not has_targets and not (features := [f for f in features if f.kind == "state"]):
        raise UserError("These features describe a target. Give the spine a column target_at.")
    if taken := sorted({f.name for f in features} & set(spine.columns)):
        raise UserError(f'The spine\'s column "{taken[0]}" has the name of a feature. Rename it.')
    keys = spine.select(ROW_KEY if has_targets else ISSUE_KEY)
    keys = keys.cast({"series": pl.String}).with_row_index("_row")
    known = frame(db, "select series from meta.series")["series"]
    unknown = keys.filter(~pl.col("series").is_in(known.implode()))
    if unknown.height:
        row, name = unknown["_row", "series"].row(0)
        raise UserError(
            f'Spine, row {row + 1}: there is no series "{name}". {suggest(name, known)}'
        )
    if days.labels:
        within = days.select("from spine_rows", "target_at" if has_targets else "issued_at")
        keys = frame(db, f"{within} order by _row", spine_rows=keys)
        spine = spine[keys["_row"]]

    calendar = calendar_covering(db, project, keys["target_at"]) if has_targets else ""
    if has_targets:
        _check_on_grid(db, project, keys, calendar)
    found = joined(db, Join(project.interval, weather, calendar), keys, features).drop(keys.columns)
    if has_targets and "actual" not in spine.columns:
        labels = frame(db, statement("datasets/spine_with_actual", target=target), spine_rows=keys)
        found = found.with_columns(labels.sort("_row")["actual"])
    return spine.hstack(found)


def calendar_covering(db: Connection, project: Project, targets: pl.Series) -> str:
    """The stored calendar, or for targets outside its years a temporary one that has them too."""
    first, last = db.execute("select min(year), max(year) from features.calendar").fetchall()[0]
    days = pl.duration(days=1)
    earliest, latest = pl.select(
        a=(pl.lit(targets).min() - days).dt.year(), b=(pl.lit(targets).max() + days).dt.year()
    ).row(0)
    if targets.is_empty() or (first <= earliest and latest <= last):
        return "features.calendar"
    years = range(min(first, earliest), max(last, latest) + 1)
    if len(years) > _LONGEST_SPINE_YEARS:
        raise UserError(
            f"The targets and the stored values span {years.start} to {years.stop - 1}, more than "
            f"the limit of {_LONGEST_SPINE_YEARS} years. Look for a mistyped year."
        )
    names = db.execute("select distinct calendar from meta.series").fetchall()
    rows = calendars([Place.named(name) for (name,) in names], years, project)
    write_calendar(db, rows, temporary_name="wider_calendar")
    return "wider_calendar"


def _check_on_grid(db: Connection, project: Project, keys: pl.DataFrame, calendar: str) -> None:
    off_grid = frame(
        db,
        "select _row, target_at from spine_rows join meta.series as s using (series) "
        f"anti join {calendar} as c on c.calendar = s.calendar and c.valid_at = target_at "
        "order by _row limit 1",
        spine_rows=keys,
    )
    if off_grid.height:
        row, target_at = off_grid.row(0)
        raise UserError(
            f"Spine, row {row + 1}: target_at {utc_text(target_at)} is not the start of "
            f"one of the project's {project.interval} intervals. Round it down to one."
        )
