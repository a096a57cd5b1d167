"""The cases of a live forecast: the rows that a backtest would have had, and the saved fits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cache, partial

import numpy as np
import polars as pl

from featurestore.datasets.joining import joined
from featurestore.datasets.training_sets import calendar_covering
from featurestore.features.catalog import catalog
from featurestore.features.definitions import WEATHER_RUN_AGE
from featurestore.features.derived import with_derived
from featurestore.features.join import Join
from featurestore.forecast.targets import nearest_targets
from featurestore.models.base import Fitted
from featurestore.models.rows import Floats, Rows, own_feature
from featurestore.project import DAY, HOUR, WeatherMode
from featurestore.runs.refitting import CurrentFits
from featurestore.sql import literal, statement
from featurestore.stages.case import Case, case_as_of, guard, split
from featurestore.stages.fallbacks import TrainingProfile
from featurestore.stages.forecasting import fit, forecast
from featurestore.stages.guard.load import window_steps
from featurestore.stages.guard.versions import microseconds
from featurestore.stages.guard.weather import Temperatures
from featurestore.stages.model_files import SavedFits, reading_model
from featurestore.stages.norms import Norms
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

_KEY = ["series", "target_at"]
_HOURS_LATE = (pl.col("issued_at") - pl.col("scheduled_at")).dt.total_microseconds() / (HOUR * 1e6)


@dataclass(frozen=True)
class Live:
    """A forecast made `at` a time, `warmer_by` some degrees, by fits as of `cut_off`.

    `trained_on` is the weather mode of their training rows. `day` is one that must be forecast.
    """

    fits: CurrentFits
    trained_on: WeatherMode
    cut_off: datetime
    at: datetime
    warmer_by: float
    day: date | None = None

    def forecasts(self, reader: Reader) -> pl.DataFrame:
        """The forecasts of the reader's series by its one model, with their targets' local times."""
        [model] = reader.problem.models.values()
        targets = nearest_targets(reader.problem, self.at, self.day)
        calendar = calendar_covering(reader.db, reader.problem.project, targets["target_at"])
        reader, run_ages = Reader(reader.db, reader.problem, calendar), []

        def cases(saved: SavedFits) -> Iterator[tuple[Case, Fitted | None]]:
            for case in self._cases(reader, targets, saved):
                run_ages.append(_run_ages(case.asked))
                yield case, saved.fitted(case.series) or fit(model, case)

        with reading_model(self.fits.file) as saved:
            found = forecast(model, cases(saved), reader.problem.paths)
        if found.is_empty():
            return found
        ages = pl.Series("weather_run_age_hours", np.concatenate(run_ages), nan_to_null=True)
        found = found.with_columns(ages).drop("issued_at").drop_nulls("forecast")
        return found.join(targets, on=_KEY, maintain_order="left")

    def _cases(self, reader: Reader, targets: pl.DataFrame, saved: SavedFits) -> Iterator[Case]:
        problem, cut_off = reader.problem, microseconds(self.cut_off)
        trainer = Reader(reader.db, replace(problem, weather=self.trained_on))
        known = {
            series: saved.norms(series)
            if series in saved.members
            else self._training_case(trainer, series).norms
            for series in self.fits.series.intersection(problem.series)
        }
        usual_ages = {series: norms.profile.load_age_hours for series, norms in known.items()}
        learns = any(model.learns for model in problem.models.values())
        rows = self._rows(reader, targets, usual_ages if learns else {})

        steps = window_steps(problem.project, reader.recent_count * problem.interval_seconds)
        earliest = min(self.cut_off, rows.table.select(pl.min("issued_at")).item())
        since = earliest - timedelta(seconds=steps * problem.project.interval.seconds + DAY)
        histories = reader.history_of(problem.series, since)
        for series, own in rows.by_series().items():
            # A series that the run never had is one with too short a history.
            norms, history = (
                known.get(series) or Norms(TrainingProfile.of(own)),
                histories.of(series),
            )
            is_asked = own.table["is_asked"].to_numpy()
            known_at = np.where(
                is_asked, microseconds(self.at), own.times("issued_at").view(np.int64)
            )
            weather = Temperatures(
                problem.weather == "forecast", known_at, self.warmer_by * is_asked
            )
            training = cache(partial(self._training_rows, trainer, series))
            yield split(series, norms, own, guard(own, history, norms, cut_off, weather), training)

    def _training_case(self, trainer: Reader, series: str) -> Case:
        return case_as_of(trainer, series, trainer.of_series(series), self.cut_off, pl.lit(False))

    def _training_rows(self, trainer: Reader, series: str) -> Rows:
        rows = self._training_case(trainer, series).training()
        return rows if series in self.fits.series else rows.where(pl.lit(False))

    def _rows(
        self, reader: Reader, targets: pl.DataFrame, usual_ages: dict[str, float | None]
    ) -> Rows:
        """The rows since the cut-off, and then the targets', which have `is_asked`.

        `usual_ages` is how old the load was in each series' fit, for models that depend on that.
        """
        db, problem = reader.db, reader.problem
        load_times = self._load_times(reader, targets, usual_ages)
        live = targets.select(*_KEY, "scheduled_at").join(load_times, on="series")
        issues = statement("datasets/issue_steps", task=literal(problem.task.key))
        query = statement("forecast/live_spine", target=problem.task.target, issues=issues)
        first, last = problem.series[0], problem.series[-1]
        spine = frame(
            db, query, live=live, first=first, last=last, cut_off=self.cut_off, at=self.at
        )
        rows = reader.read(spine)
        if self.warmer_by or (live["issued_at"] != self.at).any():
            join = Join(
                problem.project.interval, problem.weather, reader.calendar, warmer_by=self.warmer_by
            )
            asked = live.select(*_KEY, issued_at=pl.lit(self.at), is_asked=True)
            weather = [feature for feature in reader.columns if feature.group == "weather"]
            newest = joined(db, join, asked, weather).drop("issued_at")
            table = rows.table.update(
                newest, on=[*_KEY, "is_asked"], include_nulls=True, maintain_order="left"
            )
            rows = replace(rows, table=with_derived(table, rows.features))
        # The live rows are timed from their scheduled issue, as the model's own rows were.
        return rows.with_columns(
            (pl.col("lead_hours") + _HOURS_LATE).round(6),
            (pl.col(rows.own("age_hours")) - _HOURS_LATE).round(6),
        )

    def _load_times(
        self, reader: Reader, targets: pl.DataFrame, usual_ages: dict[str, float | None]
    ) -> pl.DataFrame:
        """(series, issued_at): as of when to read each one's load.

        That is now, unless the run is so late that the latest value is of another hour than the
        model learned from, and the usual one was there at the scheduled time.
        """
        problem, now = reader.problem, pl.lit(self.at)
        scheduled = targets.select("series", "scheduled_at").unique()
        if not usual_ages or (scheduled["scheduled_at"] >= self.at).all():
            return scheduled.select("series", issued_at=now)
        age = own_feature(problem.task.target, "age_hours")
        asked = pl.concat(
            scheduled.with_columns(issued_at=time) for time in (pl.col("scheduled_at"), now)
        )
        features = [feature for feature in catalog(problem.project) if feature.name == age]
        usual = pl.col("series").replace_strict(usual_ages, default=None, return_dtype=pl.Float64)
        steps_older = (
            (pl.col(age) - _HOURS_LATE - pl.col("usual")) * HOUR / problem.interval_seconds
        )
        is_now = pl.col("issued_at") == self.at
        is_newer_now = (is_now & (steps_older < -0.5)).any()
        was_there_then = (~is_now & (steps_older < 0.5)).any()
        return (
            joined(reader.db, Join(problem.project.interval, "past"), asked, features)
            .with_columns(usual=usual)
            .group_by("series")
            .agg(
                issued_at=pl.when(is_newer_now & was_there_then)
                .then(pl.min("issued_at"))
                .otherwise(now)
            )
        )


def _run_ages(rows: Rows) -> Floats:
    has_weather = WEATHER_RUN_AGE.name in rows.table.columns
    return rows.column(WEATHER_RUN_AGE.name) if has_weather else np.full(len(rows), np.nan)
