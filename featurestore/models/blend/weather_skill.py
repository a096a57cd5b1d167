"""How far to trust a weather forecast, for a fit that learned from the weather observed.

Such a fit would take a forecast for day ten as it takes an observation. So forecasts are damped
towards the climatology, by the skill that numerical weather prediction has at their lead. And the
fit's replay is run on weather that has been made as unsure as that, so that the weights and the
bands start from errors like those to come.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from msgspec import Struct

from featurestore.features.definitions import Lag, Window
from featurestore.features.derived import with_derived
from featurestore.models.blend.timeline import DAY_MICROSECONDS
from featurestore.models.rows import WEATHER_OBSERVED, Flags, Floats, Integers, Rows
from featurestore.project import DAY

_SKILL_DAYS, _SKILL_SHAPE = 9.0, 1.7  # Skill is 0.98 after one day, and a half after seven.
_FEWEST_OBSERVED = 0.1  # With a smaller share of such rows, the fit itself learns what to trust.
_SEASON_PENALTY = 0.02  # Keeps a part of a year from being stretched into a whole one.
_NEAREST_DAYS, _FARTHEST_DAYS = 4, 16  # Of the other days whose weather is mixed in.


class Climatology(Struct, frozen=True):
    """Each weather feature's regression on yearly and daily harmonics. Empty, it damps nothing."""

    slopes: dict[str, list[float]]

    @staticmethod
    def fit(rows: Rows) -> "Climatology":
        if _is_observed(rows).mean() < _FEWEST_OBSERVED:
            return Climatology({})
        rows = rows[np.unique(rows.times("target_at"), return_index=True)[1]]
        harmonics, slopes = _harmonics(rows), {}
        penalties = np.repeat([1e-6, _SEASON_PENALTY, _SEASON_PENALTY], harmonics.shape[1] // 3)
        for name, _ in _skills(rows):
            values = rows.column(name)
            if (is_known := np.isfinite(values)).any():
                known = harmonics[is_known]
                gram = known.T @ known + len(known) * np.diag(penalties)
                slopes[name] = np.linalg.solve(gram, known.T @ values[is_known]).tolist()
        return Climatology(slopes)

    def damped(self, rows: Rows) -> Rows:
        """The rows with each forecast drawn towards the normal. Observations stay as they are."""
        if not self.slopes:
            return rows
        harmonics, is_forecast, columns = _harmonics(rows), ~_is_observed(rows), {}
        for name, skill in _skills(rows):
            if name in self.slopes:
                values, normal = rows.column(name), (harmonics * self.slopes[name]).sum(axis=1)
                columns[name] = values + is_forecast * (1 - skill) * (normal - values)
        return _with_weather(rows, columns)


def as_if_forecast(rows: Rows, seed: int) -> Rows:
    """The rows with a made-up forecast in place of observed weather.

    It is a mix with the weather of two other days of the season. The three weights sum to one, and
    so do their squares, so it has the weather's mean and variance, and the skill as its correlation.
    """
    observed = np.flatnonzero(_is_observed(rows))
    if not len(observed):
        return rows
    (first, second), columns = _other_days(rows, observed, seed), {}
    for name, skills in _skills(rows):
        values, skill = rows.column(name).copy(), skills[observed]
        rest, spread = (1 - skill) / 2, np.sqrt((1 - skill) * (1 + 3 * skill)) / 2
        mixed = skill * values[observed]
        mixed += (rest + spread) * values[first] + (rest - spread) * values[second]
        values[observed] = np.where(np.isnan(mixed), values[observed], mixed)
        columns[name] = values
    return _with_weather(replace(rows, table=rows.table.drop(WEATHER_OBSERVED)), columns)


def _skills(rows: Rows) -> Iterator[tuple[str, Floats]]:
    """Each feature that can hold a forecast, with a forecast's anomaly correlation in each row."""
    for feature in rows.features:
        match feature.definition:
            case Lag(subject="weather", span=span):
                seconds_later = -span.seconds if span else 0.0
            case Window(steps=steps, ahead=ahead):
                seconds_later = (ahead - steps / 2) * rows.grid_seconds
            case _:
                continue
        lead_days = (rows.column("lead_hours") / 24 + seconds_later / DAY).clip(0)
        yield feature.name, np.exp(-((lead_days / _SKILL_DAYS) ** _SKILL_SHAPE))


def _other_days(rows: Rows, observed: Integers, seed: int) -> Integers:
    """For each observed row, two whose targets are some whole days earlier and later.

    An issue's rows share those days, so that its errors last as real ones do.
    """
    targets = rows.times("target_at").view(np.int64)[observed]
    times, places = np.unique(targets, return_index=True)
    issues, issue = np.unique(rows.times("issued_at")[observed], return_inverse=True)
    random = np.random.default_rng(seed)
    days = random.integers(_NEAREST_DAYS, _FARTHEST_DAYS, (2, len(issues)), endpoint=True)
    shifts = (days * [[1], [-1]] * random.choice([-1, 1], len(issues)))[:, issue] * DAY_MICROSECONDS
    is_outside = (targets + shifts < times[0]) | (targets + shifts > times[-1])
    wanted = targets + np.where(is_outside, -shifts, shifts)
    others: Integers = observed[places[times.searchsorted(wanted).clip(max=len(times) - 1)]]
    return others


def _harmonics(rows: Rows) -> Floats:
    """The day's first three harmonics, by themselves and times the year's first."""
    year = rows.times("target_at").view(np.int64) * (2 * np.pi / 365.25 / DAY_MICROSECONDS)
    day = rows.column("minute_of_day") * (2 * np.pi / 1440)
    daily = [np.ones(len(rows)), *(wave(n * day) for n in (1, 2, 3) for wave in (np.sin, np.cos))]
    return np.column_stack([a * b for a in (1, np.sin(year), np.cos(year)) for b in daily])


def _is_observed(rows: Rows) -> Flags:
    has_flag = WEATHER_OBSERVED in rows.table.columns
    return rows.column(WEATHER_OBSERVED) == 1 if has_flag else np.zeros(len(rows), bool)


def _with_weather(rows: Rows, columns: dict[str, Floats]) -> Rows:
    weather = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
    return replace(rows, table=with_derived(rows.table.with_columns(weather), rows.features))
