"""Guards a region's temperature, observed and forecast, and the age of its forecast runs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from msgspec import structs

from featurestore.features.definitions import (
    WEATHER_AGE,
    WEATHER_RUN_AGE,
    Definition,
    Lag,
    State,
    Window,
)
from featurestore.models.rows import Flags, Floats, Integers, Rows
from featurestore.project import HOUR
from featurestore.project.units import TemperatureUnit
from featurestore.stages.fallbacks import Fallback, flagged, target_weather
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.recomputing import KnownValues, Patch, Selection, last_known
from featurestore.stages.guard.screening import (
    bridged_steps,
    chunks,
    context_steps,
    doubtful_windows,
    filled,
    screen,
)
from featurestore.stages.guard.versions import NO_VERSION, Versions
from featurestore.stages.history import SeriesHistory
from featurestore.stages.norms import Norms

_HOUR_MICROSECONDS = HOUR * 1e6
_DAYS_BACK = 15
_EARLIER_VERSIONS = 12  # How many of a step's versions may give way, each to the one before it.
_USUAL_RUN_HOURS = 12  # For a fit that saw no runs. With the slack, a daily run is never old.
_RUN_SLACK_HOURS = 12
_USELESS_RUN_HOURS = 96  # A run that much older than usual forecasts no better than none.


@dataclass(frozen=True)
class Temperatures:
    """How some rows know the temperature: whether with forecasts, and each as of what time.

    In a what-if, a row's forecast temperatures are `warmer_by` some degrees.
    """

    with_forecasts: bool
    known_at: Integers
    warmer_by: Floats | float = 0.0


def guard_temperature(
    rows: Rows, history: SeriesHistory, norms: Norms, known: Temperatures
) -> Rows:
    """The rows with the series' own temperature, repaired and flagged where any is set aside."""
    limits, history = norms.temperature, replace(history, stations=norms.stations)
    if limits is None:
        return rows
    guard = _TemperatureGuard(rows, history, limits, known)
    is_doubtful = guard.doubtful_issues()
    # The store has only the region's mean, so with weights of its own every issue is computed again.
    for chunk in chunks(np.flatnonzero(is_doubtful | (norms.stations is not None)), guard.width):
        guard.patch_issues(chunk, is_doubtful[chunk])
    return flagged(guard.patch.applied(), {Fallback.SUSPECT_WEATHER: guard.is_suspect})


class _TemperatureGuard:
    """Each issue's window of temperatures runs from three weeks before it to beyond its targets."""

    def __init__(
        self, rows: Rows, history: SeriesHistory, limits: Limits, known: Temperatures
    ) -> None:
        self.history, self.limits, self.known = history, limits, known
        self.versions = history.temperature(known.with_forecasts)
        self.patch, self.is_suspect = Patch(rows), np.zeros(len(rows), bool)
        _, self.one_row, self.issue_of_row = np.unique(
            rows.table["issue"].to_numpy(), return_index=True, return_inverse=True
        )
        self.issued = rows.times("issued_at").view(np.int64)[self.one_row]
        self.times = known.known_at[self.one_row]
        self.ends = history.clock.step_at(self.issued) + history.steps_ahead
        steps_a_day = history.steps_a_day
        self.width = context_steps(steps_a_day) + _DAYS_BACK * steps_a_day + history.steps_ahead

    def doubtful_issues(self) -> Flags:
        key = (self.known.with_forecasts, self.limits, self.times.tobytes(), self.ends.tobytes())
        find = partial(
            doubtful_windows, self.versions, self.limits, self.times, self.ends, self.width
        )
        return self.history.of_region(key, find)

    def patch_issues(self, issues: Integers, is_doubtful: Flags) -> None:
        versions, history, rows = self.versions, self.history, self.patch.rows
        first = self.ends[issues] + 1 - self.width
        stored = versions.standing(first[:, None] + np.arange(self.width), self.times[issues, None])
        values, places = versions.values_at(stored), stored.copy()
        for n in np.flatnonzero(is_doubtful):
            values[n], places[n] = repaired(versions, stored[n], self.limits)
        is_changed = places != stored
        if history.stations is None:
            kept = is_changed.any(axis=1)
            issues, first, values, places = issues[kept], first[kept], values[kept], places[kept]
            is_changed = is_changed[kept]

        own = Selection.of(self.issue_of_row, issues)
        targets = history.clock.step_at(rows.times("target_at").view(np.int64)[own.places])
        is_forecast = versions.is_forecast[places] & (places != NO_VERSION)
        warmer_by = np.broadcast_to(self.known.warmer_by, len(rows))[self.one_row[issues], None]
        newest = self._patch_age(issues, own, values, first)
        windows = KnownValues(
            values + warmer_by * is_forecast, first, newest, rows.grid_seconds, history.clock
        )
        self.patch.recompute(_of_temperature(history.definitions), windows, own, targets)

        at_target = own.issues, (targets - first[own.issues]).clip(0, self.width - 1)
        run_ages = self.times[issues][own.issues] - versions.available[places[at_target]]
        run_ages = np.where(is_forecast[at_target], run_ages / _HOUR_MICROSECONDS, np.nan)
        self.patch.column(WEATHER_RUN_AGE.name)[own.places] = run_ages

        # What was set aside matters from a day before the issue until half a day after the target.
        since = self.width - 1 - history.steps_ahead - history.steps_a_day
        matters = is_changed[:, since:]
        earliest = np.where(matters.any(axis=1), first + since + matters.argmax(axis=1), np.inf)
        self.is_suspect[own.places] = earliest[own.issues] <= targets + history.steps_a_day // 2

    def _patch_age(
        self, issues: Integers, own: Selection, values: Floats, first: Integers
    ) -> Integers:
        """Where each issue's state ends: at its newest observation, or the last value before."""
        ages = self.patch.column(WEATHER_AGE.name)
        age = np.nan_to_num(ages[self.one_row[issues]]) * _HOUR_MICROSECONDS
        observed = self.history.clock.step_at(self.issued[issues] - age.round().astype(np.int64))
        newest: Integers = np.minimum(first + last_known(values, observed - first), observed)
        ages[own.places] += ((observed - newest) * self.patch.rows.grid_seconds / HOUR)[own.issues]
        return newest


def repaired(versions: Versions, places: Integers, limits: Limits) -> tuple[Floats, Integers]:
    """One window's temperatures once screened, and the versions that gave them.

    A value that is set aside gives way to the version before it, such as the previous run's.
    Without one, a short gap is bridged. A long one is left, unless it was only in another unit.
    """
    delivered = versions.values_at(places)
    places, nothing_vouched = places.copy(), np.zeros(len(places), bool)
    for tries_left in reversed(range(_EARLIER_VERSIONS)):
        verdict = screen(versions.values_at(places), nothing_vouched, limits)
        bad = places[verdict.is_set_aside]
        has_earlier = (bad > 0) & (versions.step[bad - 1] == versions.step[bad]) & (tries_left > 0)
        places[verdict.is_set_aside] = np.where(has_earlier, bad - 1, NO_VERSION)
        if not has_earlier.any():
            break
    steps_a_day = limits.steps_a_day
    trusted = filled(verdict.scaled, steps_a_day, bridged_steps(steps_a_day), until=-1)
    return _with_converted(trusted, delivered, limits), places


def _with_converted(trusted: Floats, delivered: Floats, limits: Limits) -> Floats:
    """With the values that were set aside, if they pass every test once read as °F or as kelvin."""
    is_lost = np.isnan(trusted) & ~np.isnan(delivered)
    is_tested = is_lost | np.roll(is_lost, 1)  # The value after them must follow on too.
    strict = structs.replace(limits, jump=limits.jump / 2)
    for unit in map(TemperatureUnit, ("F", "K")) if is_lost.any() else []:
        converted = np.where(is_lost, (delivered - unit.zero) / unit.per_degree, trusted)
        if not strict.is_doubtful(converted)[is_tested].any():
            return converted
    return trusted


def guard_run_age(rows: Rows, usual_hours: float | None) -> Rows:
    """Flags the rows whose weather run is old, and takes it from those where it is too old to help."""
    key = target_weather(rows.features)
    if key is None:
        return rows
    usual, ages = usual_hours or _USUAL_RUN_HOURS, rows.column(WEATHER_RUN_AGE.name)
    if not (ages > usual + _RUN_SLACK_HOURS).any():
        return rows
    # A value that the next run repeats keeps its version, so an issue is as fresh as its newest.
    issue = rows.table["issue"].to_numpy() - rows.table["issue"][0]
    newest = np.full(issue[-1] + 1, np.nan)
    np.fmin.at(newest, issue, ages)
    ages = np.where(np.isnan(ages), np.nan, newest[issue])
    is_old, is_useless = ages > usual + _RUN_SLACK_HOURS, ages > usual + _USELESS_RUN_HOURS
    lead = np.maximum(rows.column("lead_hours"), 1)
    widening = np.where(is_old & ~is_useless, np.sqrt((lead + ages) / (lead + usual)), 1)
    rows = rows.with_columns(
        pl.when(pl.Series(~is_useless)).then(pl.col(key)),
        pl.Series(WEATHER_RUN_AGE.name, np.where(is_useless, np.nan, ages), nan_to_null=True),
    )
    return flagged(rows, {Fallback.OLD_WEATHER: is_old & ~is_useless}, widening)


def _of_temperature(definitions: dict[str, Definition]) -> dict[str, Definition]:
    return {
        name: definition
        for name, definition in definitions.items()
        if isinstance(definition, State | Lag | Window)
        and definition.measure == "temperature"
        and (isinstance(definition, Window) or definition.subject == "weather")
    }
