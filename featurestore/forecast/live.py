"""The cases of a live forecast: the rows that a backtest would have had, and the saved fits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache, partial

import polars as pl

from featurestore.datasets.joining import joined
from featurestore.datasets.training_sets import calendar_covering
from featurestore.features.catalog import catalog
from featurestore.features.join import Join
from featurestore.forecast.targets import nearest_targets
from featurestore.models.base import Fitted
from featurestore.models.rows import Rows, own_feature
from featurestore.project import HOUR, WeatherMode
from featurestore.runs.refitting import CurrentFits
from featurestore.sql import literal, statement
from featurestore.stages.case import Case, case_as_of, checked
from featurestore.stages.fallbacks import TrainingProfile
from featurestore.stages.model_files import SavedFits, reading_model
from featurestore.stages.path import fit, forecast
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

_KEY = ["series", "target_at"]
_HOURS_LATE = (pl.col("issued_at") - pl.col("scheduled_at")).dt.total_microseconds() / (HOUR * 1e6)


@dataclass(frozen=True)
class Live:
    """A forecast made `at` a time, `warmer_by` some degrees, by fits as of `cut_off`.

    `trained_on` is the weather mode of their training rows.
    """

    fits: CurrentFits
    trained_on: WeatherMode
    cut_off: datetime
    at: datetime
    warmer_by: float

    def forecasts(self, reader: Reader) -> pl.DataFrame:
        """The forecasts of the reader's series by its one model, with their targets' local times."""
        [model] = reader.problem.models.values()
        targets = nearest_targets(reader.problem, self.at)
        with reading_model(self.fits.file) as saved:
            found = forecast(model, self._cases(reader, targets, saved))
        if found.is_empty():
            return found
        found = found.drop("issued_at").drop_nulls("forecast")
        return found.join(targets, on=_KEY, maintain_order="left")

    def _cases(
        self, reader: Reader, targets: pl.DataFrame, saved: SavedFits
    ) -> Iterator[tuple[Case, Fitted | None]]:
        [model] = reader.problem.models.values()
        trainer = Reader(reader.db, replace(reader.problem, weather=self.trained_on))
        profiles = {
            series: saved.profile(series)
            if series in saved.members
            else self._training_case(trainer, series).profile
            for series in self.fits.series.intersection(reader.problem.series)
        }
        usual_ages = {series: profile.load_age_hours for series, profile in profiles.items()}
        rows = self._rows(reader, targets, usual_ages if model.learns else {})
        for series, own in rows.by_series().items():
            is_live = own.table["is_live"].to_numpy()
            # A series that the run never had is one with too short a history.
            profile = profiles.get(series) or TrainingProfile.of(own)
            training = cache(partial(self._training_rows, trainer, series, own))
            c = checked(profile, own, True)
            case = Case(
                series,
                profile,
                training,
                c.where(~is_live),
                c.where(is_live),
                checked(profile, own.where(is_live), False),
            )
            fitted = saved.fitted(series)
            yield case, fitted or fit(model, case)

    def _training_case(self, trainer: Reader, series: str) -> Case:
        return case_as_of(trainer, series, trainer.of_series(series), self.cut_off, pl.lit(False))

    def _training_rows(self, trainer: Reader, series: str, rows: Rows) -> Rows:
        if series not in self.fits.series:
            return rows.where(pl.lit(False))
        return self._training_case(trainer, series).training()

    def _rows(
        self, reader: Reader, targets: pl.DataFrame, usual_ages: dict[str, float | None]
    ) -> Rows:
        """The rows since the cut-off, and then the targets', which have `is_live`.

        `usual_ages` is how old the load was in each series' fit, for models that depend on that.
        """
        db, problem = reader.db, reader.problem
        calendar = calendar_covering(db, problem.project, targets["target_at"])
        load_times = self._load_times(reader, targets, usual_ages)
        live = targets.select(*_KEY, "scheduled_at").join(load_times, on="series")
        issues = statement("datasets/issue_steps", task=literal(problem.task.key))
        query = statement("forecast/live_spine", target=problem.task.target, issues=issues)
        first, last = problem.series[0], problem.series[-1]
        spine = frame(
            db, query, live=live, first=first, last=last, cut_off=self.cut_off, at=self.at
        )
        rows = reader.read(spine, calendar)
        if self.warmer_by or (live["issued_at"] != self.at).any():
            join = Join(
                problem.project.interval, problem.weather, calendar, warmer_by=self.warmer_by
            )
            asked = live.select(*_KEY, issued_at=pl.lit(self.at), is_live=True)
            weather = [feature for feature in reader.columns if feature.group == "weather"]
            newest = joined(db, join, asked, weather).drop("issued_at")
            table = rows.table.update(
                newest, on=[*_KEY, "is_live"], include_nulls=True, maintain_order="left"
            )
            rows = replace(rows, table=table)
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
