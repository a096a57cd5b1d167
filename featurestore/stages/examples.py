"""A task's rows as models take them, read through the same join as every training set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl
from msgspec import structs

from featurestore.datasets.joining import joined, late_start, range_of, series_batches
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.tasks import task_spine
from featurestore.features.catalog import Feature, catalog
from featurestore.features.join import Join, load_version, state_table
from featurestore.history.versions import in_order, same_as
from featurestore.models.autoregression import AR_FEATURES
from featurestore.models.base import Floats, Model, Rows, own_feature
from featurestore.models.baselines import BASELINE_FEATURES
from featurestore.models.blend.model import BLEND_FEATURES
from featurestore.project import DAY, Project, Task, WeatherMode
from featurestore.sql import literal, literals, statement
from featurestore.stages.catching_up import values_needed
from featurestore.stages.fallbacks import WEATHER_AGE, target_weather
from featurestore.storage.database import Connection, frame, value


@dataclass(frozen=True)
class Examples:
    """The rows of one task in one weather mode, with all that its models need."""

    db: Connection
    project: Project
    task: Task
    weather: WeatherMode
    features: list[Feature]
    models: dict[str, Model]
    asked: Sequence[str] = ()  # The models that were named, if any; the others are baselines.

    @cached_property
    def zones(self) -> dict[str, str]:
        return dict(self.db.execute("select series, timezone from meta.series").fetchall())

    @property
    def series(self) -> list[str]:
        return sorted(self.task.chosen_series or self.zones)

    @property
    def unit(self) -> str:
        return self.project.unit.of_energy if self.task.resolution else str(self.project.unit)

    @property
    def interval_seconds(self) -> int:
        """The length of a target."""
        return DAY if self.task.resolution else self.project.interval.seconds

    def newest_label(self, by: datetime) -> datetime:
        """The cut-off of a fit at that time: when its newest label became available."""
        target = self.task.target
        query = (
            f"select max(available_at) from history.{target} where measure = '{target}' and quality = "
            f"'observed' and available_at <= {literal(by)} and series in ({literals(self.series)})"
        )
        newest: datetime = value(self.db, query) or by
        return newest

    def only(self, series: list[str]) -> "Examples":
        return replace(self, task=structs.replace(self.task, series=list(series)))

    def each_series(self) -> Iterator[tuple[str, Rows]]:
        """All the task's rows, a series at a time."""
        self.db.execute("set allocator_background_threads = true")  # Frees memory for the fits.
        for batch in self._batches:
            rows = self.read(task_spine(self.task, batch))
            yield from ((name, rows.pop(name)) for name in batch if name in rows)

    def read(
        self, spine: str, calendar: str = "features.calendar", **inputs: pl.DataFrame
    ) -> dict[str, Rows]:
        return self.read_together(spine, calendar, **inputs).by_series()

    def read_together(self, spine: str, calendar: str, **inputs: pl.DataFrame) -> Rows:
        """The rows of a spine, with the features known at their issue."""
        target = self.task.target
        always = {own_feature(target, name) for name in (*BASELINE_FEATURES, "age_hours")}
        always |= {*AR_FEATURES, *BLEND_FEATURES}
        columns = [f for f in catalog(self.project) if f.name in always or f in self.features]
        columns += [WEATHER_AGE] * any(f.group == "weather" for f in self.features)
        asked = frame(self.db, spine, **inputs).sort(ROW_KEY)
        asked = asked.with_columns(issue=pl.struct("series", "issued_at").rle_id())
        table = joined(self.db, Join(self.project.interval, self.weather, calendar), asked, columns)
        recent = self._recent(asked.select("issue", "series", "issued_at").unique("issue"))
        return Rows(table, self.features, recent, self.interval_seconds, target)

    def labels(self, series: str, cut_off: datetime) -> pl.DataFrame:
        """By `target_at`, the `label` known at the cut-off and the first actual."""
        versions = self._observed(series)
        first = versions.filter(~same_as(-1, "target_at")).select(
            "target_at", first_actual="value", first_actual_at="available_at"
        )
        known = versions.filter(pl.col("available_at") <= cut_off)
        newest = known.filter(~same_as(1, "target_at")).select("target_at", label="value")
        return first.join(newest, "target_at", "left")

    def _observed(self, series: str) -> pl.DataFrame:
        """Finding one series takes a scan of all, so the rest of its batch is read and held."""
        if series not in self._held:
            batch = next((batch for batch in self._batches if series in batch), [series])
            among = f"series in ({literals(batch)})"
            rows = frame(
                self.db, statement("stages/observed_versions", target=self.task.target, among=among)
            )
            parts = rows.partition_by("series", as_dict=True)
            self._held.clear()
            self._held.update({name: parts.get((name,), rows.clear()) for name in batch})
        return in_order(self._held[series], "target_at", "available_at")

    @cached_property
    def _held(self) -> dict[str, pl.DataFrame]:
        return {}

    @cached_property
    def _batches(self) -> list[list[str]]:
        return series_batches(self.db, self.task)

    def labelled(self, rows: Rows, cut_off: datetime) -> Rows:
        labels = self.labels(rows.table["series"][0], cut_off)
        found = rows.table[["target_at"]].join(labels, "target_at", "left", maintain_order="left")
        return replace(rows, table=rows.table.with_columns(found.drop("target_at")))

    def fit_rows(self, rows: Rows, cut_off: datetime) -> Rows:
        """Of a series' rows, what a fit as of the cut-off learns from."""
        return self.split(rows, cut_off, pl.lit(False))[0]

    def split(self, rows: Rows, cut_off: datetime, wanted: pl.Expr) -> tuple[Rows, Rows, int]:
        """The rows to fit on; those to predict, with the ones before them that a model may update
        itself on; and how many of the first were given observed weather."""
        rows, known = self.labelled(rows, cut_off), pl.col("label").is_not_null()
        issued_at = pl.col("issued_at")
        later = rows.where((~known & (issued_at <= issued_at.filter(wanted).max())) | wanted)
        fit_rows, swapped = self.with_observed_weather(rows.where(known), cut_off)
        return fit_rows, later, swapped

    def with_observed_weather(self, rows: Rows, cut_off: datetime) -> tuple[Rows, int]:
        """For fitting: rows that had no weather forecast take what was observed by the cut-off."""
        at_targets = [f for f in self.features if f.group == "weather" and f.kind == "aligned"]
        key = target_weather(self.features)
        if self.weather != "forecast" or key is None:
            return rows, 0
        lacking = rows.table.filter(pl.col(key).is_null()).select(ROW_KEY)
        if lacking.is_empty():
            return rows, 0
        join = Join(self.project.interval, "perfect", observed_by=cut_off)
        observed = joined(self.db, join, lacking, at_targets).drop_nulls(key)
        table = rows.table.update(observed, on=ROW_KEY, include_nulls=True, maintain_order="left")
        return replace(rows, table=table), observed.height

    def _recent(self, issues: pl.DataFrame) -> Floats:
        interval, target = self.interval_seconds, self.task.target
        count = max(
            max(model.recent_values(interval), values_needed(interval) * model.learns)
            for model in self.models.values()
        )
        recent = np.full((issues.height, count), np.nan)
        if count:
            joins: dict[str, str] = {}
            among = range_of(issues["series"])
            version = load_version(
                target,
                "asked.step - asked.back",
                "asked.issued_at",
                joins,
                f"history.{target}",
                among,
            )
            query = statement(
                "stages/recent_values",
                target=target,
                state=state_table(target, late_start(self.db, issues), among, onward=True),
                count=count,
                version=version,
                join=joins[version],
            )
            for part in issues.iter_slices(500_000 // count):
                found = frame(self.db, query, issues=part)
                recent[found["issue"].to_numpy(), found["back"].to_numpy()] = found["value"]
            for back in range(1, count):  # A value in a long gap repeats the one after it.
                np.copyto(recent[:, back], recent[:, back - 1], where=np.isnan(recent[:, back]))
        return recent
