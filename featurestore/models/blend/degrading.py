"""Makes observed weather as unsure as a forecast, for fits that will be run on forecasts.

A model that has only seen the true weather trusts a forecast for day ten as it would an
observation. So where observations stand in for forecasts, they are mixed with the weather of two
other days of the season. The mix keeps the weather's mean and variance, and its correlation with
the truth falls with the lead, as that of numerical weather prediction does.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from featurestore.features.definitions import Definition, Lag, Window
from featurestore.features.derived import with_derived
from featurestore.models.blend.timeline import DAY_MICROSECONDS
from featurestore.models.rows import WEATHER_OBSERVED, Floats, Integers, Rows
from featurestore.project import DAY

_SKILL_DAYS, _SKILL_SHAPE = 9.0, 1.4  # The correlation is 0.95 after one day, and 0.5 after seven.
_NEAREST_DAYS, _FARTHEST_DAYS = 4, 16  # Of the other days.


def as_if_forecast(rows: Rows, seed: int) -> Rows:
    """The rows, with the weather degraded in those that have `WEATHER_OBSERVED`."""
    flags = rows.table.get_column(WEATHER_OBSERVED, default=None)
    if flags is None or not flags.any():
        return rows
    observed = np.flatnonzero(flags.fill_null(False).to_numpy())
    first, second = _other_days(rows, observed, seed)
    lead_days, columns = rows.column("lead_hours")[observed] / 24, []
    for feature in rows.features:
        after_target = _days_after_target(feature.definition, rows.grid_seconds)
        if after_target is None:
            continue
        values = rows.column(feature.name).copy()
        true = values[observed]
        mixed = _mix(true, values[first], values[second], lead_days + after_target)
        if np.isfinite(mixed).any():
            possible = mixed.clip(np.nanmin(true), np.nanmax(true))
            values[observed] = np.where(np.isnan(mixed), true, possible)
            columns.append(pl.Series(feature.name, values, nan_to_null=True))
    return replace(rows, table=with_derived(rows.table.with_columns(columns), rows.features))


def _mix(true: Floats, first: Floats, second: Floats, lead_days: Floats) -> Floats:
    """The three weights sum to one, and so do their squares."""
    correlation = np.exp(-((lead_days.clip(0) / _SKILL_DAYS) ** _SKILL_SHAPE))
    rest = 1 - correlation
    spread = np.sqrt(rest * (1 + 3 * correlation))
    mixed: Floats = correlation * true + (rest + spread) / 2 * first + (rest - spread) / 2 * second
    return mixed


def _other_days(rows: Rows, observed: Integers, seed: int) -> tuple[Integers, Integers]:
    """For each observed row, two whose targets are whole days earlier and later.

    An issue's rows share those days, so a forecast's errors last as real ones do.
    """
    targets = rows.times("target_at").view(np.int64)[observed]
    times, places = np.unique(targets, return_index=True)
    issues, issue = np.unique(rows.times("issued_at")[observed], return_inverse=True)
    random = np.random.default_rng(seed)
    days = random.integers(_NEAREST_DAYS, _FARTHEST_DAYS, (2, len(issues)), endpoint=True)
    shifts = (days * [[1], [-1]] * random.choice([-1, 1], len(issues)))[:, issue] * DAY_MICROSECONDS
    # Past either end of the history, it starts again at the other.
    whole_days = max(int(np.ptp(times)) // DAY_MICROSECONDS, 1) * DAY_MICROSECONDS
    wanted = times[0] + (targets + shifts - times[0]) % whole_days
    first, second = observed[places[times.searchsorted(wanted).clip(max=len(times) - 1)]]
    return first, second


def _days_after_target(definition: Definition, grid_seconds: int) -> float | None:
    """The middle of the time that a feature of the weather tells of. None for other features."""
    match definition:
        case Lag(subject="weather", span=span):
            return -span.seconds / DAY if span else 0.0
        case Window(steps=steps, ahead=ahead):
            return (ahead - steps / 2) * grid_seconds / DAY
    return None
