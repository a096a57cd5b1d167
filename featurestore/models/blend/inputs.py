"""The blend's design matrices: the store's features as numbers near one, with none missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from featurestore.features.definitions import Calendar, Definition, Lag, State, Window
from featurestore.models.blend.encoding import (
    DEGREES_PER_UNIT,
    KNOT_QUANTILES,
    Encoding,
    utc_offsets,
)
from featurestore.models.rows import Floats, Rows, Singles
from featurestore.project import DAY, HOUR

_HOURS_BACK = (1, 2, 4, 8, 12, 16, 24)
# One penalty serves all inputs, so an input's size decides how freely it is used. A flag is 1.
_LOAD_SIZE, _INTERCEPT_SIZE, _EXTRA_SIZE = 5.0, 3.0, 0.3
_COARSE_KNOT_QUANTILES = (0.35, 0.65)
# Days of the year: Christmas Eve, the days around it, those up to New Year, and the first week.
_YEAR_END = ((358, 358), (357, 359), (360, 364), (365, 366), (2, 3), (4, 9))
_LOG_ABOVE = -0.5  # Below this change from the level, the log goes on as a straight line.
_CHUNK_ROWS = 6_000

Columns = list[np.ndarray]


def _fourier_terms(count: int, period: float, harmonics: int) -> Singles:
    turn = np.arange(count) * (2 * np.pi / period)
    waves = [wave(turn * n) for n in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
    return np.array(waves, np.float32)


_SEASONS = _fourier_terms(367, 365.25, 4)  # By day of the year.
_CLOCK = _fourier_terms(1440, 1440, 3)  # By minute of the day.


def steps_back(interval_seconds: int) -> list[int]:
    """Which of the last known values are inputs, beside the latest."""
    if interval_seconds >= DAY:
        return list(range(1, 8))
    return sorted({1, 2, *(hours * HOUR // interval_seconds for hours in _HOURS_BACK)} - {0})


@dataclass(frozen=True)
class Inputs:
    """Some rows, encoded as a fit decided."""

    rows: Rows
    encoding: Encoding

    def relative(self, values: Floats, measure: str | None = None) -> Floats:
        """Load against the last known week's mean: their difference, or the log of their ratio.

        The log goes on as a straight line towards zero and below.
        """
        level, size = self._levels[measure or self.rows.target]
        change = (values - level) / size
        if self.encoding.is_additive:
            return change
        below = np.minimum(change - _LOG_ABOVE, 0)
        result: Floats = np.log1p(change - below) + below / (1 + _LOG_ABOVE)
        return result

    def absolute(self, relative: Floats) -> Floats:
        """The inverse of `relative`."""
        level, size = self._levels[self.rows.target]
        if self.encoding.is_additive:
            return level + size * relative
        below = np.minimum(relative - np.log1p(_LOG_ABOVE), 0)
        change = np.expm1(np.minimum(relative - below, 5)) + below * (1 + _LOG_ABOVE)
        result: Floats = level + size * change
        return result

    @cached_property
    def anchors(self) -> Floats:
        """The known loads to forecast the change from: a row each for the week's mean,
        the latest value, the latest day's, and each forecast by others."""
        latest, last_day = (
            self.relative(self.rows.column(name)) if name in self.encoding.loads else self._zeros
            for name in map(self.rows.own, ("latest", "last_day"))
        )
        last_day = _filled(last_day, 0.0)
        theirs = (self.relative(self.rows.column(name)) for name in self.encoding.forecasts)
        known = (_filled(values, last_day) for values in (latest, last_day, *theirs))
        return np.array([self._zeros, *known])

    @property
    def ready_forecasts(self) -> list[str]:
        """The loads that are forecasts as they stand: those of the baselines, and others' own."""
        repeated = map(self.rows.own, ("latest", "last_day", "lag_7d", "lag_14d"))
        names = dict.fromkeys([*repeated, *self.encoding.forecasts])
        return [name for name in names if name in self.encoding.loads]

    @cached_property
    def curves(self) -> dict[str, list[Floats]]:
        curves = self.encoding.curves
        return {name: curve.columns(self.rows.column(name)) for name, curve in curves.items()}

    @property
    def _extra_curves(self) -> list[list[Floats]]:
        return [self.curves[name] for name in self.encoding.extras]

    @property
    def clock(self) -> list[Singles]:
        return list(_CLOCK[:, self.column("minute_of_day").astype(np.intp)])

    def matrices(self, anchor: Floats) -> tuple[Singles, Singles]:
        """The ridge's matrix and the network's, made a chunk at a time to save memory."""
        matrices: list[Singles] = []
        for start in range(0, max(len(anchor), 1), _CHUNK_ROWS):
            rows, chunk = slice(start, start + _CHUNK_ROWS), self
            if len(anchor) > _CHUNK_ROWS:
                chunk = replace(self, rows=self.rows[rows])
            shared = list(chunk._shared_columns(anchor[rows]))
            both = [*shared, *chunk._ridge_columns()], [*shared, *chunk._network_columns()]
            matrices = matrices or [np.empty((len(anchor), len(own)), np.float32) for own in both]
            for matrix, columns in zip(matrices, both, strict=True):
                matrix[rows] = np.array(columns, np.float32).T
        return matrices[0], matrices[1]

    def conditions(self) -> Singles:
        """What makes a forecast more or less certain: season, kind of day, heat and cold."""
        main = [self._temperatures[name] for name in self.encoding.main_temperatures]
        days = [self.column(name) for name in ("is_holiday", "is_bridge_day", "is_weekend")]
        hinges = [np.maximum(sign * values, 0) for values in main for sign in (1, -1)]
        intercept = self._zeros + _INTERCEPT_SIZE
        return _single(np.column_stack([intercept, *self._seasons[:4], *days, *hinges]))

    def _shared_columns(self, anchor: Floats) -> Iterator[Singles]:
        for values in (*(load - anchor for load in self.loads.values()), anchor):
            yield _single(_LOAD_SIZE * values)
        yield from (*self._temperatures.values(), *self._others.values(), *self._days)

    def _ridge_columns(self) -> Iterator[np.ndarray]:
        """The splines and interactions that a linear model has to be given."""
        day_off, (sine, cosine) = self.is_day_off, self._seasons[:2]
        yield from (self._zeros + _INTERCEPT_SIZE, day_off * sine, day_off * cosine)
        for name, values in self._temperatures.items():
            is_main, definition = (
                name in self.encoding.main_temperatures,
                self._definitions.get(name),
            )
            for quantile in KNOT_QUANTILES if is_main else _COARSE_KNOT_QUANTILES:
                knot = self.encoding.knots[quantile]
                yield np.maximum(values - knot if knot > 0 else knot - values, 0)
            if is_main or (isinstance(definition, State) and definition.statistic == "mean"):
                yield from (values * sine / 2, values * cosine / 2)
            if is_main:
                yield from (values * day_off / 2, np.abs(values) * day_off / 2)
        # The last known load means another thing around the weekend, and by season.
        around_weekend = [self.column("weekday") == day for day in (1, 2, 6, 7)]
        for load in self.anchors[1:3]:
            yield from (3 * load * factor for factor in (*around_weekend, cosine))
        temperature = self._temperatures.get("temperature", self._zeros)
        for name, values in self._others.items():
            match self._definitions.get(name):
                case Window() | Lag(span=None):
                    yield from (values * temperature, values * cosine)
        for _, *hinges in self._extra_curves:
            yield from (_EXTRA_SIZE * hinge for hinge in hinges)
        minutes = self.rows.interval_seconds // 60
        if minutes < 60:
            minute_of_hour = self.column("minute_of_day") % 60
            yield from (minute_of_hour == minute for minute in range(0, 60, minutes))
        yield from self._seasons

    def _network_columns(self) -> Columns:
        """The time of day and lead, which the ridge has as its groups, and the temperature's course."""
        clock = self.clock
        if self.rows.interval_seconds < DAY:
            clock += list(self.column("hour") == np.arange(24)[:, None])
        day = self._temperatures.get("temperature_mean_24h", self._zeros)
        course = [
            3 * (self._temperatures[name] - day) for name in self.encoding.course_temperatures
        ]
        lead = np.log1p(self.column("lead_hours").clip(0)) / 3
        extras = [0.7 * standardised for standardised, *_ in self._extra_curves]
        return [*self._seasons[:4], *clock, *course, lead, *extras]

    @cached_property
    def _definitions(self) -> dict[str, Definition]:
        return {feature.name: feature.definition for feature in self.rows.features}

    @cached_property
    def _levels(self) -> dict[str, tuple[Floats, Floats]]:
        """Each measure's level, and a size that stays well above zero when the level does not."""
        levels = {}
        for measure, (mean, mean_size) in self.encoding.levels.items():
            level = self.column(_level_feature(measure), mean)
            size = self._zeros + mean_size if self.encoding.is_additive else level
            levels[measure] = level, size.clip(mean_size / 20)
        return levels

    @property
    def size(self) -> Floats:
        return self._levels[self.rows.target][1]

    @cached_property
    def loads(self) -> dict[str, Floats]:
        """All but the week's mean, which they are relative to. One that is unknown is the last day's."""
        rows, levels = self.rows, [_level_feature(measure) for measure in self.encoding.levels]
        found = {
            name: self.relative(self.rows.column(name), measure)
            for name, measure in self.encoding.loads.items()
            if name not in levels
        }
        if rows.own("latest") in found:
            issue = rows.table["issue"].to_numpy()
            for back in steps_back(rows.interval_seconds):
                found[f"{back} back"] = self.relative(rows.recent[issue, back])
        return {name: _filled(values, self.anchors[2]) for name, values in found.items()}

    @cached_property
    def _temperatures(self) -> dict[str, Singles]:
        """In tens of degrees from the usual."""
        degrees = self.encoding.imputer.temperatures(self.rows)
        return {name: _single(values / DEGREES_PER_UNIT) for name, values in degrees.items()}

    @cached_property
    def _others(self) -> dict[str, Singles]:
        return {
            name: _single(_EXTRA_SIZE * ((self.column(name, mean) - mean) / spread).clip(-5, 5))
            for name, (mean, spread) in self.encoding.others.items()
        }

    @cached_property
    def _seasons(self) -> list[Singles]:
        return list(_SEASONS[:, self.column("day_of_year").astype(np.intp)])

    @cached_property
    def is_day_off(self) -> Floats:
        return np.maximum(self.column("is_holiday"), self.column("is_weekend"))

    @cached_property
    def _days(self) -> list[Singles]:
        """Flags for the kind of day, and for the kinds that the lags fell on."""
        rows, weekday, day = self.rows, self.column("weekday"), self.column("day_of_year")
        holiday, midweek = self.column("is_holiday"), 1 - self.column("is_weekend")
        working = 1 - self.is_day_off
        lagged = [
            rows.column(name)
            for name, definition in self._definitions.items()
            if isinstance(definition, Calendar) and definition.span
        ]
        year_end: Columns = [(first <= day) & (day <= last) for first, last in _YEAR_END]
        names = rows.holiday_names()
        present = set(names.drop_nulls())
        named = [
            names.eq_missing(name).to_numpy() if name in present else self._zeros
            for name in self.encoding.holidays
        ]
        flags: Columns = [
            *(weekday == n for n in range(1, 8)),
            *(holiday, self.column("is_bridge_day"), *lagged, *year_end),
            *(flag * midweek for flag in (holiday, *named)),
            *(flag * working for flag in (*lagged, year_end[2])),
            utc_offsets(rows) == self.encoding.utc_offset,
        ]
        return [_single(flag) for flag in flags]

    @cached_property
    def _zeros(self) -> Floats:
        return np.zeros(len(self.rows))

    def column(self, name: str, default: float = 0.0) -> Floats:
        """A feature, or the default where it is unknown or not among those to use."""
        if not self.rows.has(name):
            return self._zeros + default
        return _filled(self.rows.column(name), default)


def _level_feature(measure: str) -> str:
    return f"{measure}_mean_168h"


def _filled(values: Floats, stand_in: Floats | float) -> Floats:
    is_known = np.isfinite(values)
    return values if is_known.all() else np.where(is_known, values, stand_in)


def _single(values: np.ndarray) -> Singles:
    return values.astype(np.float32)
