"""The rows that a saved model needs to forecast now, exactly as a backtest would have had them."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from featurestore.datasets.joining import joined, range_of
from featurestore.datasets.training_sets import calendar_covering
from featurestore.features.catalog import catalog
from featurestore.features.join import Join
from featurestore.models.base import Rows, own_feature
from featurestore.project import HOUR
from featurestore.sql import literal, statement
from featurestore.stages.examples import Examples

_KEY = ["series", "target_at"]


@dataclass(frozen=True)
class Live:
    """A forecast made `at` a time by a fit as of `cut_off`, `warmer_by` some degrees."""

    examples: Examples
    cut_off: datetime
    at: datetime
    warmer_by: float

    def rows(self, targets: pl.DataFrame, usual_ages: dict[str, float]) -> dict[str, Rows]:
        """Each series' rows since the cut-off, and then the targets', which have `is_live`.

        `usual_ages` is how old the load was in each fit, for models that depend on that.
        """
        examples = self.examples
        calendar = calendar_covering(examples.db, examples.project, targets["target_at"])
        live = targets.select(*_KEY, "scheduled_at").join(
            self._load_times(targets, usual_ages), on="series"
        )
        spine = statement(
            "forecast/live_spine",
            target=examples.task.target,
            issues=statement("datasets/issue_steps", task=literal(examples.task.key)),
            among=range_of(targets["series"]),
            cut_off=literal(self.cut_off),
            known_at=literal(self.at),
        )
        rows = examples.read_together(spine, calendar, live=live)
        newest = None
        if self.warmer_by or (live["issued_at"] != self.at).any():
            join = Join(
                examples.project.interval, examples.weather, calendar, warmer_by=self.warmer_by
            )
            asked = live.select(*_KEY, issued_at=pl.lit(self.at), is_live=True)
            weather = [feature for feature in examples.features if feature.group == "weather"]
            newest = joined(examples.db, join, asked, weather).drop("issued_at")
        return self._as_scheduled(rows, newest).by_series()

    @property
    def _age(self) -> str:
        return own_feature(self.examples.task.target, "age_hours")

    def _load_times(self, targets: pl.DataFrame, usual_ages: dict[str, float]) -> pl.DataFrame:
        """(series, issued_at): as of when to read each one's load.

        That is now, unless the run is so late that the latest value is of another hour than the
        model learned from, and the usual one was there at the scheduled time.
        """
        scheduled = targets.select("series", "scheduled_at").unique()
        if not usual_ages or (scheduled["scheduled_at"] >= self.at).all():
            return scheduled.select("series", issued_at=pl.lit(self.at))
        project, age = self.examples.project, pl.col(self._age)
        asked = pl.concat(
            scheduled.with_columns(issued_at=time)
            for time in (pl.col("scheduled_at"), pl.lit(self.at))
        )
        features = [feature for feature in catalog(project) if feature.name == self._age]
        usual = pl.col("series").replace_strict(usual_ages, default=None, return_dtype=pl.Float64)
        older = (age - _hours_late() - pl.col("usual")) * HOUR / self.examples.interval_seconds
        is_now = pl.col("issued_at") == self.at
        keeps_schedule = (is_now & (older < -0.5)).any() & (~is_now & (older < 0.5)).any()
        return (
            joined(self.examples.db, Join(project.interval, "past"), asked, features)
            .with_columns(usual=usual)
            .group_by("series")
            .agg(
                issued_at=pl.when(keeps_schedule)
                .then(pl.min("issued_at"))
                .otherwise(pl.lit(self.at))
            )
        )

    def _as_scheduled(self, rows: Rows, newest: pl.DataFrame | None) -> Rows:
        """Times the live rows from their scheduled issue, as the model's own rows were."""
        table = rows.table
        if newest is not None:
            table = table.update(
                newest, on=[*_KEY, "is_live"], include_nulls=True, maintain_order="left"
            )
        late = _hours_late()
        table = table.with_columns(
            (pl.col("lead_hours") + late).round(6), (pl.col(self._age) - late).round(6)
        )
        return replace(rows, table=table)


def _hours_late() -> pl.Expr:
    return (pl.col("issued_at") - pl.col("scheduled_at")).dt.total_microseconds() / (HOUR * 1e6)
