"""Reads a problem's rows as models take them, through the same join as every training set."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cached_property

import polars as pl

from featurestore.datasets.joining import joined, series_batches
from featurestore.datasets.recent import recent_values
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.tasks import task_spine
from featurestore.features.catalog import catalog
from featurestore.features.definitions import WEATHER_AGE, WEATHER_RUN_AGE, Feature, Lag, RunAge
from featurestore.features.derived import with_inputs
from featurestore.features.join import Join
from featurestore.models.base import Needs
from featurestore.models.baselines import Persistence
from featurestore.models.rows import Rows, own_feature
from featurestore.sql import statement
from featurestore.stages.history import BEGINNING, History, SeriesHistory
from featurestore.stages.problem import Problem
from featurestore.storage.database import Connection, frame, value


class Reader:
    """One problem's rows and history, from one connection. `calendar` is a table with its targets."""

    def __init__(
        self, db: Connection, problem: Problem, calendar: str = "features.calendar"
    ) -> None:
        self.db, self.problem, self.calendar = db, problem, calendar
        self._history: History | None = None

    def newest_label(self, by: datetime) -> datetime:
        """The cut-off of a fit at that time: when its newest label became available."""
        target = self.problem.task.target
        query = statement("stages/newest_label", target=target)
        newest: datetime = value(self.db, query, by=by, series=self.problem.series) or by
        return newest

    def each_series(self) -> Iterator[tuple[str, Rows]]:
        """All the task's rows, a series at a time."""
        self.db.execute("set allocator_background_threads = true")  # Frees memory for the fits.
        for batch in self._batches:
            rows = self.read(frame(self.db, task_spine(self.problem.task, batch))).by_series()
            yield from ((name, rows.pop(name)) for name in batch if name in rows)

    def of_series(self, series: str) -> Rows:
        """All the task's rows of one series."""
        return self.read(frame(self.db, task_spine(self.problem.task, [series])))

    def read(self, spine: pl.DataFrame) -> Rows:
        """The rows of a spine, with the features known at their issue."""
        problem, target = self.problem, self.problem.task.target
        spine = spine.sort(ROW_KEY).with_columns(issue=pl.struct("series", "issued_at").rle_id())
        join = Join(problem.project.interval, problem.weather, self.calendar)
        table = joined(self.db, join, spine, self.columns)
        issues = spine.select("issue", "series", "issued_at").unique("issue")
        recent = recent_values(self.db, issues, target, self.recent_count)
        return Rows(table, problem.features, recent, problem.project.interval.seconds, target)

    def history(self, series: str) -> SeriesHistory:
        """A series' whole history. Finding one takes a scan of all, so its batch is read and kept."""
        if self._history is None or series not in self._history.series:
            batch = next((batch for batch in self._batches if series in batch), [series])
            self._history = self.history_of(batch)
        return self._history.of(series)

    def history_of(self, series: list[str], since: datetime = BEGINNING) -> History:
        problem, columns = self.problem, tuple(self.columns)
        return History(
            self.db, problem.project, series, problem.task, columns, self.calendar, since
        )

    def observed_weather(self, keys: pl.DataFrame, by: datetime) -> pl.DataFrame:
        """Those rows with their targets' weather features, from what had been observed by a time."""
        features = [
            f
            for f in with_inputs(self.problem.features)
            if f.group == "weather" and f.kind == "aligned"
        ]
        join = Join(self.problem.project.interval, "perfect", self.calendar, observed_by=by)
        return joined(self.db, join, keys, features)

    @property
    def recent_count(self) -> int:
        """The width of the rows' `recent`."""
        return max(needs.recent_values for needs in self._needs)

    @cached_property
    def _needs(self) -> list[Needs]:
        """The models' needs, those of persistence, which stands in for them, and the stages' own."""
        problem, target = self.problem, self.problem.task.target
        models = [*problem.models.values(), Persistence()]
        own = Needs(
            [own_feature(target, "age_hours"), "load_age_hours", "lead_hours", "minute_of_day"]
        )
        return [own, *(model.needs(target, problem.interval_seconds) for model in models)]

    @cached_property
    def columns(self) -> list[Feature]:
        """The problem's features, and those that its models and the stages need beside them."""
        features = with_inputs(self.problem.features)
        needed = {name for needs in self._needs for name in needs.features}
        columns = [f for f in catalog(self.problem.project) if f.name in needed or f in features]
        if any(feature.group == "weather" for feature in features):
            weather = (f.definition for f in features if f.group == "weather")
            measures = [one.measure for one in weather if isinstance(one, Lag)]
            run_age = RunAge(
                "temperature" if "temperature" in measures or not measures else measures[0]
            )
            columns += [WEATHER_AGE, replace(WEATHER_RUN_AGE, definition=run_age)]
        return columns

    @cached_property
    def _batches(self) -> list[list[str]]:
        return series_batches(self.db, self.problem.task)
