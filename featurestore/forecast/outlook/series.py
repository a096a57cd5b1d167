"""One series' outlook: a forecast for each weather scenario, with errors added to make its paths."""

from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl

from featurestore.features.definitions import Feature
from featurestore.forecast.outlook.fits import YEAR_DAYS, LevelledFit, days_back, held_out_errors
from featurestore.forecast.outlook.inputs import Inputs, is_a_year, steps_of
from featurestore.forecast.outlook.noise import error_paths, level_paths
from featurestore.forecast.outlook.request import Request
from featurestore.forecast.outlook.steps import Step
from featurestore.models.rows import Floats, Integers, Rows, Singles
from featurestore.project import DAY
from featurestore.sql import statement
from featurestore.stages.case import case_as_of
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.overrides import Overrides
from featurestore.stages.paths import PATHS
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

_DAYS_FITTED = 3 * YEAR_DAYS
_YEAR_MICROSECONDS = 365.2425 * DAY * 1e6


@dataclass(frozen=True)
class Spread:
    """For each of the `targets`, in microseconds: a forecast, its paths and any fallback's reasons."""

    targets: Integers
    forecast: Floats
    paths: Singles
    fallback: Integers

    def times(self, factors: Floats | float) -> "Spread":
        paths = self.paths * np.asarray(factors, np.float32).reshape(-1, 1)
        return replace(self, forecast=self.forecast * factors, paths=paths)

    def overridden(self, overrides: Overrides, targets: pl.DataFrame) -> tuple["Spread", list[str]]:
        """With the overrides of its (series, issued_at, target_at) applied; and their notes."""
        # Each is a linear function, which is known from what it makes of 0 and of 1.
        changed = overrides.applied(targets.with_columns(forecast=0.0, q50=1.0))
        shifts = changed["forecast"].to_numpy()
        scaled = self.times(changed["q50"].to_numpy() - shifts)
        paths = scaled.paths + shifts[:, None].astype(np.float32)
        notes = changed["override"].drop_nulls().unique(maintain_order=True).to_list()
        return replace(scaled, forecast=scaled.forecast + shifts, paths=paths), notes

    def plus(self, other: "Spread") -> "Spread":
        """At the targets that both have."""
        targets, own, its = np.intersect1d(self.targets, other.targets, return_indices=True)
        return Spread(
            targets,
            self.forecast[own] + other.forecast[its],
            self.paths[own] + other.paths[its],
            self.fallback[own] | other.fallback[its],
        )


@dataclass(frozen=True)
class Basis:
    """What an outlook rests on: its newest load, any weather, and any change of level."""

    newest_load: datetime
    weather_years: float | None
    step: Step | None


def series_outlook(
    reader: Reader, features: list[Feature], targets: pl.DataFrame, request: Request
) -> tuple[Spread, Basis] | None:
    """For one series' (series, issued_at, target_at). None where it has under a year of load."""
    series, [model] = targets["series"][0], reader.problem.models.values()
    query = statement("forecast/outlook_spine", target=reader.problem.task.target)
    spine = frame(reader.db, query, series=series, at=request.at, days=_DAYS_FITTED + YEAR_DAYS)
    if spine.is_empty():
        return None
    cut_off = Reader(reader.db, reader.problem.only([series])).newest_label(request.at)
    case = case_as_of(reader, series, reader.read(spine), cut_off, pl.lit(False))
    if not is_a_year(case.training()):
        return None
    inputs = Inputs.of(reader, case, features, targets, request)
    training, scenarios = inputs.training, inputs.scenarios
    is_borrowed = inputs.lacks_weather()

    errors = held_out_errors(model, case, training, cut_off)
    is_steady = case.norms.load and case.norms.load.scale == "ratio"
    if step := Step.find(training, errors) if is_steady else None:
        training = step.levelled(training)
        errors = held_out_errors(model, case, training, cut_off)
    fit = LevelledFit.of(model, case, training.where(days_back(training) < _DAYS_FITTED), cut_off)
    if fit is None:
        return None
    forecasts = [fit.forecast(rows).astype(np.float32) for rows in inputs.each(request.warmer_by)]
    spread = Spread(
        inputs.asked.times("target_at").view(np.int64),
        *_with_errors(inputs, errors, np.column_stack(forecasts), step),
        np.where(is_borrowed, Fallback.NO_WEATHER, 0),
    )
    growth = (1 + request.growth / 100) ** _years_ahead(training, inputs.asked)
    years = scenarios.years_observed if scenarios else None
    return spread.times(growth), Basis(training.table["target_at"][-1], years, step)


def _with_errors(
    inputs: Inputs, errors: Floats, forecasts: Singles, step: Step | None
) -> tuple[Floats, Singles]:
    """The mean over the scenarios, which the paths take in turn, and the paths."""
    history, training, asked = inputs.history, inputs.training, inputs.asked
    paths = forecasts[:, np.arange(PATHS) % forecasts.shape[1]]
    forecast, labels = paths.mean(axis=1, dtype=np.float64), training.column("label")
    is_held = ~np.isnan(errors)
    drift = errors[is_held].sum() / (np.abs(labels[is_held]).sum() or 1)
    stepped = float(np.log(step.factor)) if step else 0.0
    paths += np.abs(paths) * level_paths(_years_ahead(training, asked), drift, stepped)
    places, targets = (steps_of(history, rows) for rows in (training, asked))
    if training.target == "energy":
        places, targets = history.clock.day(places), history.clock.day(targets)
    paths += error_paths(errors, places, targets, DAY // training.interval_seconds)
    if labels.min() >= 0:
        return forecast.clip(0), paths.clip(0)
    return forecast, paths


def _years_ahead(training: Rows, asked: Rows) -> Floats:
    """From the middle of the last year of load, whose level the fit has."""
    last = training.times("target_at").view(np.int64)[-1]
    years: Floats = (asked.times("target_at").view(np.int64) - last) / _YEAR_MICROSECONDS + 0.5
    return years
