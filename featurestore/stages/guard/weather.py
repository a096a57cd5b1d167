"""Guards a region's temperature, observed and forecast, and the age of its forecast runs."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from featurestore.features.definitions import (
    WEATHER_AGE,
    WEATHER_RUN_AGE,
    Definition,
    Lag,
    State,
    Window,
)
from featurestore.models.rows import Floats, Integers, Rows
from featurestore.project import HOUR
from featurestore.stages.fallbacks import Fallback, flagged, target_weather
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.paths import Patch, Paths, Selection, last_known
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
    rows: Rows, history: SeriesHistory, limits: Limits, known: Temperatures
) -> Rows:
    """The rows, repaired and flagged where a temperature that they were made from is set aside."""
    clock, steps_a_day = history.clock, history.steps_a_day
    versions = history.temperature(known.with_forecasts)
    _, one_row, issue_of_row = np.unique(rows.table["issue"].to_numpy(), True, True)
    issued, times = rows.times("issued_at").view(np.int64)[one_row], known.known_at[one_row]
    now, ahead = clock.step_at(issued), history.steps_ahead
    width = context_steps(steps_a_day) + _DAYS_BACK * steps_a_day + ahead
    doubtful = history.remembered(doubtful_windows, versions, limits, times, now + ahead, width)
    if not doubtful.any():
        return rows

    patch, is_suspect = Patch(rows), np.zeros(len(rows), bool)
    warmer_by = np.broadcast_to(known.warmer_by, len(rows))[one_row]
    targets = clock.step_at(rows.times("target_at").view(np.int64))
    for chunk in chunks(np.flatnonzero(doubtful), width):
        first = now[chunk] + ahead + 1 - width
        windows = versions.standing(first[:, None] + np.arange(width), times[chunk, None])
        repairs = [repaired(versions, places, limits) for places in windows]
        values, places = (np.array(part) for part in zip(*repairs, strict=True))
        is_changed = places != windows
        kept = is_changed.any(axis=1)
        own = Selection.of(issue_of_row, chunk[kept])
        values, places, first, is_changed = (
            values[kept],
            places[kept],
            first[kept],
            is_changed[kept],
        )
        is_forecast = versions.is_forecast[places] & (places != NO_VERSION)

        # State ends at the newest observation, or before it if nothing stands in for that.
        ages, step_hours = patch.column(WEATHER_AGE.name), rows.grid_seconds / HOUR
        observed_at = (
            issued[issue_of_row[own.places]] - np.nan_to_num(ages[own.places]) * HOUR * 1e6
        )
        stored = first.copy()
        stored[own.issues] = clock.step_at(observed_at.round().astype(np.int64))
        newest = first + last_known(values, stored - first)
        ages[own.places] += ((stored - newest) * step_hours)[own.issues]
        paths = Paths(
            values + warmer_by[chunk[kept], None] * is_forecast,
            first,
            newest,
            rows.grid_seconds,
            clock,
        )
        patch.recompute(_of_temperature(history.definitions), paths, own, targets[own.places])

        run_ages = (times[chunk[kept], None] - versions.available[places]) / (HOUR * 1e6)
        runs = Paths(np.where(is_forecast, run_ages, np.nan), first, newest, rows.grid_seconds)
        patch.column(WEATHER_RUN_AGE.name)[own.places] = runs.at(own.issues, targets[own.places])
        # What was set aside matters from a day before the issue until half a day after the target.
        since = width - 1 - ahead - steps_a_day
        matters = is_changed[:, since:]
        earliest = np.where(matters.any(axis=1), first + since + matters.argmax(axis=1), np.inf)
        is_suspect[own.places] = earliest[own.issues] <= targets[own.places] + steps_a_day // 2
    return flagged(patch.applied(), {Fallback.SUSPECT_WEATHER: is_suspect})


def repaired(versions: Versions, places: Integers, limits: Limits) -> tuple[Floats, Integers]:
    """One window's temperatures once screened, and the versions that gave them.

    A value that is set aside gives way to the version before it, such as the previous run's.
    Without one, a short gap is bridged and a long one is left.
    """
    places, nothing_vouched = places.copy(), np.zeros(len(places), bool)
    for tries_left in reversed(range(_EARLIER_VERSIONS)):
        verdict = screen(versions.values_at(places), nothing_vouched, limits)
        bad = places[verdict.is_set_aside]
        has_earlier = (bad > 0) & (versions.step[bad - 1] == versions.step[bad]) & (tries_left > 0)
        places[verdict.is_set_aside] = np.where(has_earlier, bad - 1, NO_VERSION)
        if not has_earlier.any():
            break
    steps_a_day = limits.steps_a_day
    return filled(verdict.scaled, steps_a_day, bridged_steps(steps_a_day), until=-1), places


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
