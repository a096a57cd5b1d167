"""One series' outlook: a forecast for each weather scenario, with errors added to make its paths."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from featurestore.features.definitions import Feature
from featurestore.forecast.outlook.fits import YEAR_DAYS, LevelledFit, days_back, held_out_errors
from featurestore.forecast.outlook.inputs import Inputs, is_a_year, steps_of
from featurestore.forecast.outlook.noise import error_paths, level_paths
from featurestore.forecast.outlook.request import Request
from featurestore.models.rows import Floats, Integers, Rows, Singles
from featurestore.project import DAY
from featurestore.sql import statement
from featurestore.stages.case import case_as_of
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.paths import PATHS
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

_DAYS_FITTED = 3 * YEAR_DAYS
_RECENT_DAYS = 28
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
class SeriesOutlook:
    """`weather_years` is None without weather.

    `recent_change` is the share by which the last weeks' load has left its level, or else zero.
    """

    spread: Spread
    weather_years: float | None
    recent_change: float


def series_outlook(
    reader: Reader, features: list[Feature], targets: pl.DataFrame, request: Request
) -> SeriesOutlook | None:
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

    fit = LevelledFit.of(model, case, training.where(days_back(training) < _DAYS_FITTED), cut_off)
    if fit is None:
        return None
    forecasts = [fit.forecast(rows).astype(np.float32) for rows in inputs.each(request.warmer_by)]
    errors = held_out_errors(model, case, training, cut_off)
    spread = Spread(
        inputs.asked.times("target_at").view(np.int64),
        *_with_errors(inputs, errors, np.column_stack(forecasts)),
        np.where(is_borrowed, Fallback.NO_WEATHER, 0),
    )
    return SeriesOutlook(
        spread.times((1 + request.growth / 100) ** _years_ahead(training, inputs.asked)),
        scenarios.years_observed if scenarios else None,
        _recent_change(training, errors),
    )


def _with_errors(inputs: Inputs, errors: Floats, forecasts: Singles) -> tuple[Floats, Singles]:
    """The mean over the scenarios, which the paths take in turn, and the paths."""
    history, training, asked = inputs.history, inputs.training, inputs.asked
    paths = forecasts[:, np.arange(PATHS) % forecasts.shape[1]]
    forecast, labels = paths.mean(axis=1, dtype=np.float64), training.column("label")
    is_held = ~np.isnan(errors)
    drift = errors[is_held].sum() / (np.abs(labels[is_held]).sum() or 1)
    paths += np.abs(paths) * level_paths(_years_ahead(training, asked), drift)
    places, targets = (steps_of(history, rows) for rows in (training, asked))
    if training.target == "energy":
        places, targets = history.clock.day(places), history.clock.day(targets)
    paths += error_paths(errors, places, targets, DAY // training.interval_seconds)
    if labels.min() >= 0:
        return forecast.clip(0), paths.clip(0)
    return forecast, paths


def _recent_change(training: Rows, errors: Floats) -> float:
    """The last weeks' error against the year's, if it stands out from the earlier weeks'."""
    weeks = pl.DataFrame(
        {"weeks": days_back(training) // _RECENT_DAYS, "error": errors}, nan_to_null=True
    )
    means = weeks.drop_nulls().group_by("weeks").mean().sort("weeks")["error"].to_numpy()
    if len(means) < 2:
        return 0.0
    changes = np.abs(means - np.median(means))
    is_new = np.median(changes[:3]) > 3 * np.median(changes) or changes[0] > 1.5 * changes[1:].max()
    size = np.abs(training.column("label")).mean() or 1
    return float(means[0] - means.mean()) / size if is_new else 0.0


def _years_ahead(training: Rows, asked: Rows) -> Floats:
    """From the middle of the last year of load, whose level the fit has."""
    last = training.times("target_at").view(np.int64)[-1]
    years: Floats = (asked.times("target_at").view(np.int64) - last) / _YEAR_MICROSECONDS + 0.5
    return years
