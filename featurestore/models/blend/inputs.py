"""Turns the store's features into the blend's inputs: numbers near one, with none missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from featurestore.features.catalog import Calendar, Feature, Lag, LastDay, State, Timing, Window
from featurestore.models.base import Floats, Rows
from featurestore.models.blend.network import Singles
from featurestore.project import DAY, HOUR

_HOURS_BACK = (1, 2, 4, 8, 12, 16, 24)
_LOAD_WEIGHT, _EXTRA_WEIGHT = 5.0, 0.3  # Against a flag, or ten degrees.
_FINE_KNOTS, _COARSE_KNOTS = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95), (0.35, 0.65)
_MAIN_TEMPERATURES = ("temperature", "temperature_mean_24h", "temperature_day_mean")
_YEAR_END = ((358, 358), (357, 359), (360, 364), (365, 366), (2, 3), (4, 9))
_LOG_ABOVE, _NEAR_ZERO = -0.5, 0.25
_SLAB = 6_000

Columns = list[NDArray[Any]]


def _waves(count: int, period: float, harmonics: int) -> Singles:
    turn = np.arange(count) * (2 * np.pi / period)
    waves = [wave(turn * n) for n in range(1, harmonics + 1) for wave in (np.sin, np.cos)]
    return np.array(waves, np.float32)


_SEASONS, _CLOCK = _waves(367, 365.25, 4), _waves(1440, 1440, 3)  # By day of the year, and minute.


def steps_back(interval_seconds: int) -> list[int]:
    """Which of the last known values are inputs, beside the latest."""
    if interval_seconds >= DAY:
        return list(range(1, 8))
    return sorted({1, 2, *(hours * HOUR // interval_seconds for hours in _HOURS_BACK)} - {0})


class Layout(Struct, frozen=True):
    """What a fit's rows decided about the inputs."""

    loads: dict[str, str]  # Each with the measure whose level it is relative to.
    usual: dict[str, tuple[float, float]]  # A measure's mean and mean size.
    is_additive: bool  # Load that comes near zero does not move in proportion to its level.
    temperatures: list[str]
    usual_temperature: float
    knots: dict[float, float]
    others: dict[str, tuple[float, float]]  # Mean and standard deviation.
    holidays: list[str]
    utc_offset: int

    @staticmethod
    def of(rows: Rows) -> "Layout":
        table, label = rows.table, rows.column("label")
        present = [f for f in rows.features if table[f.name].count() > 0.02 * table.height]
        kinds = {f.name: _kind(f, rows) for f in present}
        loads = {name: kind for name, kind in kinds.items() if kind in ("load", rows.target)}
        usual: dict[str, tuple[float, float]] = {rows.target: _mean_and_size(label)}
        for name, measure in loads.items():
            usual.setdefault(measure, _mean_and_size(rows.column(name)))
        temperatures = [name for name, kind in kinds.items() if kind == "temperature"]
        seen = max(map(rows.column, temperatures), key=np.nanstd, default=np.zeros(1))
        middle = float(np.nanmean(seen))
        knots = np.nanquantile(seen - middle, _FINE_KNOTS) / 10
        others = {name: rows.column(name) for name, kind in kinds.items() if kind == "other"}
        named = table["holiday_name"] if rows.has("holiday_name") else pl.Series(dtype=pl.String)
        return Layout(
            loads,
            usual,
            bool(np.quantile(label, 0.01) < _NEAR_ZERO * usual[rows.target][1]),
            temperatures,
            middle,
            dict(zip(_FINE_KNOTS, knots.tolist(), strict=True)),
            {n: (float(np.nanmean(v)), float(np.nanstd(v)) or 1.0) for n, v in others.items()},
            named.drop_nulls().unique().sort().to_list(),
            int(_utc_offsets(rows).min()),
        )


def _kind(feature: Feature, rows: Rows) -> str | None:
    """The measure that a feature is a level of, `other`, or None where others stand for it."""
    match feature.definition:
        case Calendar() | Timing() | State(statistic="std"):
            return None
        case LastDay():
            return "load"
        case Lag(transform=transform) | Window(transform=transform) if transform != "{}":
            return None if rows.has("temperature") else "other"
        case Lag(measure="temperature", span=span) if str(span) in ("24h", "14d"):
            return None
        case State(measure=measure) | Lag(measure=measure) | Window(measure=measure):
            return measure if measure in ("load", rows.target, "temperature") else "other"
    return "other"


@dataclass(frozen=True)
class Inputs:
    rows: Rows
    layout: Layout

    def relative(self, values: Floats, measure: str | None = None) -> Floats:
        """Load against the last known week's mean: their difference, or the log of their ratio.

        The log goes on as a straight line towards zero and below.
        """
        level, size = self._levels[measure or self.rows.target]
        change = (values - level) / size
        if self.layout.is_additive:
            return change
        below = np.minimum(change - _LOG_ABOVE, 0)
        result: Floats = np.log1p(change - below) + below / (1 + _LOG_ABOVE)
        return result

    def absolute(self, relative: Floats) -> Floats:
        level, size = self._levels[self.rows.target]
        if self.layout.is_additive:
            return level + size * relative
        below = np.minimum(relative - np.log1p(_LOG_ABOVE), 0)
        change = np.expm1(np.minimum(relative - below, 5)) + below * (1 + _LOG_ABOVE)
        result: Floats = level + size * change
        return result

    @cached_property
    def anchors(self) -> Floats:
        """A row each for the week's mean, the latest value and the latest day's."""
        latest, last_day = (
            self.relative(self.rows.column(name)) if name in self.layout.loads else self._zeros
            for name in map(self.rows.own, ("latest", "last_day"))
        )
        last_day = _filled(last_day, 0.0)
        return np.array([self._zeros, _filled(latest, last_day), last_day])

    def for_experts(self, anchor: Floats) -> tuple[Singles, Singles]:
        """The ridge's and the network's. Made a slab at a time, so that only they take up memory."""
        matrices: list[Singles] = []
        for start in range(0, len(anchor), _SLAB):
            rows, part = slice(start, start + _SLAB), self
            if len(anchor) > _SLAB:
                part = Inputs(replace(self.rows, table=self.rows.table[rows]), self.layout)
            shared = list(part._shared(anchor[rows]))
            both = [*shared, *part._bends(), *part._seasons], [*shared, *part._network_columns()]
            matrices = matrices or [np.empty((len(anchor), len(own)), np.float32) for own in both]
            for matrix, columns in zip(matrices, both, strict=True):
                matrix[rows] = np.array(columns, np.float32).T
        return matrices[0], matrices[1]

    def _network_columns(self) -> Columns:
        clock = list(_CLOCK[:, self._column("minute_of_day").astype(np.intp)])
        if self.rows.interval_seconds < DAY:
            clock += list(self._column("hour") == np.arange(24)[:, None])
        day = self._temperatures.get("temperature_mean_24h", self._zeros)
        course = [3 * (v - day) for n, v in self._temperatures.items() if _is_near_target(n)]
        lead = np.log1p(self._column("lead_hours").clip(0)) / 3
        return [*self._seasons[:4], *clock, *course, lead]

    def for_spread(self) -> Singles:
        """What makes a forecast more or less certain."""
        main = [v for name, v in self._temperatures.items() if name in _MAIN_TEMPERATURES]
        days = [self._column(n) for n in ("is_holiday", "is_bridge_day", "is_weekend")]
        bends = [np.maximum(sign * v, 0) for v in main for sign in (1, -1)]
        return _single(np.column_stack([self._zeros + 3, *self._seasons[:4], *days, *bends]))

    def _shared(self, anchor: Floats) -> Iterator[Singles]:
        for values in (*(load - anchor for load in self._loads.values()), anchor):
            yield _single(_LOAD_WEIGHT * values)
        yield from (*self._temperatures.values(), *self._others.values(), *self._days)

    def _bends(self) -> Iterator[Floats | Singles]:
        """The curves and products that a linear model has to be given."""
        off, (sine, cosine) = self._is_day_off, self._seasons[:2]
        yield from (self._zeros + 3, off * sine, off * cosine)
        for name, values in self._temperatures.items():
            is_main = name in _MAIN_TEMPERATURES
            for share in _FINE_KNOTS if is_main else _COARSE_KNOTS:
                knot = self.layout.knots[share]
                yield np.maximum(values - knot if knot > 0 else knot - values, 0)
            if is_main or "observed" in name:
                yield from (values * sine / 2, values * cosine / 2)
            if is_main:
                yield from (values * off / 2, np.abs(values) * off / 2)
        weekday, now = self._column("weekday"), self._temperatures.get("temperature", self._zeros)
        for load in self.anchors[1:]:
            yield from (3 * load * by for by in (*(weekday == n for n in (1, 2, 6, 7)), cosine))
        for feature in self.rows.features:
            if feature.name in self._others and _is_at_target(feature):
                yield from (self._others[feature.name] * by for by in (now, cosine))
        minutes = self.rows.interval_seconds // 60
        if minutes < 60:
            yield from (self._column("minute_of_day") % 60 == n for n in range(0, 60, minutes))

    @cached_property
    def _levels(self) -> dict[str, tuple[Floats, Floats]]:
        """Each measure's level, and a size that stays well above zero when the level does not."""
        levels = {}
        for measure, (usual_level, usual_size) in self.layout.usual.items():
            level = self._column(f"{measure}_mean_168h", usual_level)
            size = self._zeros + usual_size if self.layout.is_additive else level
            levels[measure] = level, size.clip(usual_size / 20)
        return levels

    @cached_property
    def _loads(self) -> dict[str, Floats]:
        rows = self.rows
        found = {n: self.relative(rows.column(n), of) for n, of in self.layout.loads.items()}
        stand_in = self.anchors[-1]
        if rows.own("latest") in found:
            issue = rows.table["issue"].to_numpy()
            for back in steps_back(rows.interval_seconds):
                found[f"{back} back"] = self.relative(rows.recent[issue, back])
        return {name: _filled(v, stand_in) for name, v in found.items() if "mean_168h" not in name}

    @cached_property
    def _temperatures(self) -> dict[str, Singles]:
        """In tens of degrees from the usual. One that is unknown is taken as the last day's mean."""
        usual = self.layout.usual_temperature
        stand_in = self._column("temperature_observed_mean_24h", usual)
        return {
            name: _single((_filled(self.rows.column(name), stand_in) - usual) / 10)
            for name in self.layout.temperatures
        }

    @cached_property
    def _others(self) -> dict[str, Singles]:
        return {
            name: _single(_EXTRA_WEIGHT * ((self._column(name, mean) - mean) / spread).clip(-5, 5))
            for name, (mean, spread) in self.layout.others.items()
        }

    @cached_property
    def _seasons(self) -> list[Singles]:
        return list(_SEASONS[:, self._column("day_of_year").astype(np.intp)])

    @cached_property
    def _is_day_off(self) -> Floats:
        return np.maximum(self._column("is_holiday"), self._column("is_weekend"))

    @cached_property
    def _days(self) -> list[Singles]:
        """Flags for the kind of day, and for the kinds that the lags fell on."""
        rows, weekday, day = self.rows, self._column("weekday"), self._column("day_of_year")
        holiday, midweek = self._column("is_holiday"), 1 - self._column("is_weekend")
        working = 1 - self._is_day_off
        lagged = [rows.column(f.name) for f in rows.features if f.name.startswith("is_holiday_lag")]
        year_end: Columns = [(first <= day) & (day <= last) for first, last in _YEAR_END]
        names = rows.table["holiday_name"] if self.layout.holidays else pl.Series()
        present = set(names.drop_nulls())
        named = [
            names.eq_missing(n).to_numpy() if n in present else self._zeros
            for n in self.layout.holidays
        ]
        flags: Columns = [
            *(weekday == n for n in range(1, 8)),
            *(holiday, self._column("is_bridge_day"), *lagged, *year_end),
            *(flag * midweek for flag in (holiday, *named)),
            *(flag * working for flag in (*lagged, year_end[2])),
            _utc_offsets(rows) == self.layout.utc_offset,
        ]
        return [_single(flag) for flag in flags]

    @cached_property
    def _zeros(self) -> Floats:
        return np.zeros(self.rows.table.height)

    def _column(self, name: str, default: float = 0.0) -> Floats:
        """A feature, or the default where it is unknown or not among those to use."""
        if not self.rows.has(name):
            return self._zeros + default
        return _filled(self.rows.column(name), default)


def _is_near_target(name: str) -> bool:
    return name == "temperature" or name.endswith(("_6h", "min_24h", "max_24h", "next_12h"))


def _is_at_target(feature: Feature) -> bool:
    at = feature.definition
    return isinstance(at, Window) or (isinstance(at, Lag) and at.span is None)


def _utc_offsets(rows: Rows) -> Floats:
    """It tells summer time from winter time, when the sun keeps to another hour of the clock."""
    minutes = rows.times("target_at").view(np.int64) // 60_000_000
    offsets: Floats = (minutes - rows.column("minute_of_day")) % 1440
    return offsets


def _mean_and_size(values: Floats) -> tuple[float, float]:
    return float(np.nanmean(values)), float(np.nanmean(np.abs(values))) or 1.0


def _filled(values: Floats, stand_in: Floats | float) -> Floats:
    is_known = np.isfinite(values)
    return values if is_known.all() else np.where(is_known, values, stand_in)


def _single(values: NDArray[Any]) -> Singles:
    return values.astype(np.float32)
