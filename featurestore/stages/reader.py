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
from featurestore.features.definitions import WEATHER_AGE, Feature
from featurestore.features.join import Join
from featurestore.history.versions import in_order, same_as
from featurestore.models.base import Needs
from featurestore.models.baselines import Persistence
from featurestore.models.rows import Rows, own_feature
from featurestore.project import DAY
from featurestore.sql import statement
from featurestore.stages.fallbacks import target_weather
from featurestore.stages.problem import Problem
from featurestore.storage.database import Connection, frame, value


class Reader:
    """One problem's rows and labels, from one connection."""

    def __init__(self, db: Connection, problem: Problem) -> None:
        self.db, self.problem = db, problem
        self._label_versions: dict[str, pl.DataFrame] = {}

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

    def read(self, spine: pl.DataFrame, calendar: str = "features.calendar") -> Rows:
        """The rows of a spine, with the features known at their issue."""
        problem, target = self.problem, self.problem.task.target
        spine = spine.sort(ROW_KEY).with_columns(issue=pl.struct("series", "issued_at").rle_id())
        join = Join(problem.project.interval, problem.weather, calendar)
        table = joined(self.db, join, spine, self.columns)
        issues = spine.select("issue", "series", "issued_at").unique("issue")
        count = max(needs.recent_values for needs in self._needs)
        recent = recent_values(self.db, issues, target, count)
        return Rows(table, problem.features, recent, problem.project.interval.seconds, target)

    def labels(self, series: str, cut_off: datetime) -> pl.DataFrame:
        """By `target_at`, the `label` known at the cut-off, and the first actual with its time."""
        versions = self._observed(series)
        first = versions.filter(~same_as(-1, "target_at")).select(
            "target_at", first_actual="value", first_actual_at="available_at"
        )
        has_ended = (pl.col("superseded_at") <= cut_off).fill_null(False)
        standing = versions.filter(pl.col("available_at") <= cut_off, ~has_ended)
        return first.join(standing.select("target_at", label="value"), "target_at", "left")

    def labelled(self, series: str, rows: Rows, cut_off: datetime) -> Rows:
        labels = self.labels(series, cut_off)
        found = rows.table[["target_at"]].join(labels, "target_at", "left", maintain_order="left")
        return rows.with_columns(*found.drop("target_at"))

    def with_observed_weather(self, rows: Rows, cut_off: datetime) -> tuple[Rows, int]:
        """For fitting: rows that had no weather forecast take what was observed by the cut-off.

        Also gives how many rows did.
        """
        problem, key = self.problem, target_weather(self.problem.features)
        if problem.weather != "forecast" or key is None:
            return rows, 0
        lacking = rows.table.filter(pl.col(key).is_null()).select(ROW_KEY)
        if lacking.is_empty():
            return rows, 0
        at_targets = [f for f in problem.features if f.group == "weather" and f.kind == "aligned"]
        join = Join(problem.project.interval, "perfect", observed_by=cut_off)
        observed = joined(self.db, join, lacking, at_targets).drop_nulls(key)
        table = rows.table.update(observed, on=ROW_KEY, include_nulls=True, maintain_order="left")
        return replace(rows, table=table), observed.height

    @cached_property
    def _needs(self) -> list[Needs]:
        """The models' needs, those of persistence, which stands in for them, and the stages' own."""
        problem, target = self.problem, self.problem.task.target
        models = [*problem.models.values(), Persistence()]
        own = Needs(
            [own_feature(target, "age_hours"), "lead_hours", "minute_of_day"],
            (DAY // problem.interval_seconds + 1) * any(m.learns for m in models),
        )
        return [own, *(model.needs(target, problem.interval_seconds) for model in models)]

    @cached_property
    def columns(self) -> list[Feature]:
        """The problem's features, and those that its models and the stages need beside them."""
        features = self.problem.features
        needed = {name for needs in self._needs for name in needs.features}
        columns = [f for f in catalog(self.problem.project) if f.name in needed or f in features]
        if any(feature.group == "weather" for feature in features):
            columns.append(WEATHER_AGE)
        return columns

    @cached_property
    def _batches(self) -> list[list[str]]:
        return series_batches(self.db, self.problem.task)

    def _observed(self, series: str) -> pl.DataFrame:
        """Finding one series takes a scan of all, so the rest of its batch is read and kept."""
        if series not in self._label_versions:
            batch = next((batch for batch in self._batches if series in batch), [series])
            query = statement("stages/observed_versions", target=self.problem.task.target)
            rows = frame(self.db, query, series=batch)
            parts = rows.partition_by("series", as_dict=True)
            self._label_versions = {name: parts.get((name,), rows.clear()) for name in batch}
        return in_order(self._label_versions[series], "target_at", "available_at")
