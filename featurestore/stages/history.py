"""Reads the versions that labels are chosen from and that the guard screens, a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property, partial
from typing import Any, TypeVar

import duckdb
import polars as pl

from featurestore.features.definitions import Custom, Definition, Feature
from featurestore.history.versions import in_order
from featurestore.models.rows import Integers
from featurestore.project import DAY, HOUR, Project, Target, Task
from featurestore.sql import statement
from featurestore.stages.adjusting import added_by_step, without_added
from featurestore.stages.guard.clock import Clock
from featurestore.stages.guard.versions import Versions
from featurestore.stages.overrides import added_spans
from featurestore.stages.stations import Panel, StationWeights
from featurestore.storage.database import Connection, fetch, frame

Result = TypeVar("Result")
BEGINNING = datetime(1000, 1, 1, tzinfo=UTC)


@dataclass
class History:
    """The history of a batch of `series`, from a time on. Each part is read when first needed.

    `columns` are the features of the rows that it is to serve, and `task` is theirs, if any.
    """

    db: Connection
    project: Project
    series: list[str]
    task: Task | None = None
    columns: tuple[Feature, ...] = ()
    calendar: str = "features.calendar"
    since: datetime = BEGINNING

    def __post_init__(self) -> None:
        self._remembered: dict[object, Any] = {}

    def of(self, series: str) -> "SeriesHistory":
        return SeriesHistory(self, series, *self._places[series])

    def remembered(self, key: object, make: Callable[[], Result]) -> Result:
        """What `make` gives, made once for each key, since a batch's series share much."""
        if key not in self._remembered:
            self._remembered[key] = make()
        found: Result = self._remembered[key]
        return found

    def observed(self, measure: Target, series: str) -> Versions:
        versions, spans = self.remembered(measure, lambda: self._read_observed(measure))
        own: Versions = versions[spans.get(series, slice(0))]
        return own

    def temperature(self, region: str, with_forecasts: bool) -> Versions:
        def read() -> Versions:
            query = statement("stages/temperature_versions")
            rows = frame(self.db, query, region=region, since=self.since)
            rows = rows if with_forecasts else rows.filter(~pl.col("is_forecast"))
            return Versions.of(rows.sort("step", "available", "superseded"))

        return self.remembered(("temperature", region, with_forecasts), read)

    def panel(self, region: str, with_forecasts: bool) -> Panel | None:
        """The region's stations, if it has several and no weights."""

        def read() -> Panel | None:
            query = statement("stages/station_versions")
            try:
                rows = frame(
                    self.db, query, region=region, since=self.since, with_forecasts=with_forecasts
                )
            except duckdb.CatalogException:  # An earlier release's store, until its next build.
                return None
            stations = {own["station"][0]: Versions.of(own) for own in rows.partition_by("station")}
            return Panel.of(stations) if stations else None

        return self.remembered(("panel", region, with_forecasts), read)

    def clock(self, calendar: str) -> Clock:
        query, since = statement("stages/clock", calendar=self.calendar), self.since
        return self.remembered(
            ("clock", calendar), lambda: Clock.of(frame(self.db, query, name=calendar, since=since))
        )

    def schedule(self, calendar: str) -> Integers:
        """The task's issue times, in microseconds."""
        query = (
            "select epoch_us(issued_at) as issued from meta.issues "
            "where task = :task and calendar = :calendar and issued_at >= :since order by all"
        )
        values = {"task": self.task and self.task.key, "calendar": calendar, "since": self.since}
        return self.remembered(
            ("schedule", calendar), lambda: frame(self.db, query, **values)["issued"].to_numpy()
        )

    @cached_property
    def added(self) -> pl.DataFrame:
        """The `add` overrides, with times in microseconds."""
        return added_spans(self.db).cast({pl.selectors.datetime(): pl.Int64})

    @cached_property
    def definitions(self) -> dict[str, Definition]:
        return {feature.name: feature.definition for feature in self.columns}

    @cached_property
    def _places(self) -> dict[str, tuple[str, str]]:
        found = fetch(self.db, "select series, region, calendar from meta.series")
        return {series: (region, calendar) for series, region, calendar in found}

    def _read_observed(self, measure: Target) -> tuple[Versions, dict[str, slice]]:
        """All the batch's versions, and where each series' are among them."""
        vouched = frame(self.db, statement("stages/vouched_spans"))
        # A level that was vouched for stays believable, however long ago that was.
        since = min([self.since, *(time - timedelta(days=1) for time in vouched["starts_at"])])
        query, names = statement("stages/observed_versions", measure=measure), sorted(self.series)
        rows = frame(self.db, query, first=names[0], last=names[-1], since=since)
        rows = in_order(rows, "series", "step", "available")
        step = self.project.interval.seconds * 1_000_000
        is_vouched = pl.any_horizontal(
            pl.lit(False),
            *(
                pl.col("start").is_between(start - step, end, "none")
                & (pl.lit(True) if series is None else pl.col("series") == series)
                for series, _, start, end in vouched.rows()
            ),
        )
        rows = rows.with_columns(is_vouched=is_vouched)
        runs = rows["series"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        return Versions.of(rows), {
            name: slice(end - count, end) for count, name, end in runs.rows()
        }


@dataclass(frozen=True)
class SeriesHistory:
    """One series' part of a batch's history. With `stations`, its temperature is its own mix."""

    batch: History
    series: str
    region: str
    calendar: str
    stations: StationWeights | None = None

    @property
    def project(self) -> Project:
        return self.batch.project

    @property
    def steps_a_day(self) -> int:
        return DAY // self.project.interval.seconds

    @property
    def steps_ahead(self) -> int:
        """How far beyond an issue the task's features may read the weather."""
        horizon = self.batch.task.horizon.end if self.batch.task else 0
        return (horizon + 2 * DAY) // self.project.interval.seconds

    @property
    def definitions(self) -> dict[str, Definition]:
        return self.batch.definitions

    @property
    def clock(self) -> Clock:
        return self.batch.clock(self.calendar)

    @cached_property
    def load(self) -> Versions:
        return self._without_added("load")

    @cached_property
    def vouched(self) -> Versions:
        return self.load[self.load.is_vouched]

    def labels(self, target: Target) -> Versions:
        return self.load if target == "load" else self._without_added(target)

    def temperature(self, with_forecasts: bool) -> Versions:
        if self.stations and (panel := self.completed_panel(with_forecasts, self.stations.offsets)):
            return panel.mixed(self.stations.weights)
        return self.batch.temperature(self.region, with_forecasts)

    def completed_panel(self, with_forecasts: bool, offsets: dict[str, float]) -> Panel | None:
        panel = self.batch.panel(self.region, with_forecasts)
        key = ("completed", self.region, with_forecasts, *offsets.items())
        return panel and self.batch.remembered(key, partial(panel.completed, offsets))

    def of_region(self, key: tuple[object, ...], make: Callable[[], Result]) -> Result:
        """What `make` finds about the temperature, found once for all series that have the same."""
        return make() if self.stations else self.batch.remembered((self.region, *key), make)

    def _without_added(self, measure: Target) -> Versions:
        versions, spans = self.batch.observed(measure, self.series), self.batch.added
        if spans.height:
            spans = spans.filter(pl.col("series").fill_null(self.series) == self.series)
        if spans.is_empty() or not len(versions):
            return versions
        amounts = added_by_step(spans.drop("series"), self.clock.starts, self.clock.first)
        if measure == "energy":
            hours = 1 if self.project.unit.is_energy else self.project.interval.seconds / HOUR
            days = pl.Series(self.clock.day(amounts["step"].to_numpy()))
            amounts = amounts.with_columns(step=days, value=pl.col("value") * hours)
        return without_added(versions, amounts)

    def lookback_of(self, feature: Custom) -> int:
        """In seconds."""
        return next(own.lookback for own in self.project.custom if own.name == feature.table)
