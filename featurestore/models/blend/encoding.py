"""Which features the blend takes, and the centres, scales and knots that it encodes them with."""

from typing import Literal

import numpy as np
from msgspec import Struct

from featurestore.features.definitions import (
    Age,
    Ahead,
    Calendar,
    Degrees,
    Derived,
    External,
    Feature,
    Lag,
    LastDay,
    Lead,
    State,
    Sun,
    Window,
)
from featurestore.models.blend.imputing import Imputer
from featurestore.models.rows import Floats, Rows, nears_zero
from featurestore.project import DAY, HOUR, Duration

KNOT_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_CURVE_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
DEGREES_PER_UNIT = 10
_FEWEST_PRESENT = 0.02  # A feature that is known on fewer of the rows is left out.
_REDUNDANT_TEMPERATURE_LAGS = (Duration("24h"), Duration("14d"))

Kind = Literal["load", "energy", "temperature", "other", "unused"]


class Curve(Struct, frozen=True):
    """A linear spline of a feature, which is standardised first."""

    mean: float
    spread: float
    knots: list[float]

    @staticmethod
    def fit(values: Floats) -> "Curve":
        mean, spread = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
        knots = np.unique(np.nanquantile(values, _CURVE_QUANTILES))
        inner = knots[(np.nanmin(values) < knots) & (knots < np.nanmax(values))]
        return Curve(mean, spread, ((inner - mean) / spread).tolist())

    def columns(self, values: Floats) -> list[Floats]:
        """The standardised values, and a hinge from each knot away from the mean."""
        standard = np.nan_to_num((values - self.mean) / self.spread).clip(-5, 5)
        hinges = (standard - knot if knot > 0 else knot - standard for knot in self.knots)
        return [standard, *(hinge.clip(0) for hinge in hinges)]


class Encoding(Struct, frozen=True):
    """What a fit's rows decided about the inputs."""

    loads: dict[str, str]  # Each load feature, with the measure whose level it is relative to.
    levels: dict[str, tuple[float, float]]  # Each such measure's mean and mean size.
    is_additive: bool  # Load that comes near zero does not move in proportion to its level.
    temperatures: list[str]
    main_temperatures: list[str]  # The target's own, and the means of the day up to or from it.
    course_temperatures: list[str]  # Set against the day's mean, they tell how the day is going.
    imputer: Imputer
    knots: dict[float, float]  # Of the temperature's linear splines, by their quantile.
    others: dict[str, tuple[float, float]]  # Each other feature's mean and standard deviation.
    curves: dict[str, "Curve"]  # For what is known of the target: its weather, and plans.
    forecasts: list[str]  # Others' forecasts of the target.
    holidays: list[str]
    utc_offset: int

    @property
    def extras(self) -> list[str]:
        """The features with a curve that are not temperatures."""
        return [name for name in self.curves if name in self.others]

    @staticmethod
    def fit(rows: Rows) -> "Encoding":
        label = rows.column("label")
        kinds = {
            feature.name: _kind(feature, rows)
            for feature in rows.features
            if rows.table[feature.name].count() > _FEWEST_PRESENT * len(rows)
        }
        loads = {name: str(kind) for name, kind in kinds.items() if kind in ("load", "energy")}
        levels: dict[str, tuple[float, float]] = {rows.target: _mean_and_size(label)}
        for name, measure in loads.items():
            levels.setdefault(measure, _mean_and_size(rows.column(name)))
        temperatures = [name for name, kind in kinds.items() if kind == "temperature"]
        widest = max(map(rows.column, temperatures), key=np.nanstd, default=np.zeros(1))
        mean_temperature = float(np.nanmean(widest))
        knots = np.nanquantile(widest - mean_temperature, KNOT_QUANTILES) / DEGREES_PER_UNIT
        others = {name: rows.column(name) for name, kind in kinds.items() if kind == "other"}
        curves = {
            feature.name: Curve.fit(rows.column(feature.name))
            for feature in rows.features
            if kinds.get(feature.name) in ("temperature", "other") and _has_curve(feature, rows)
        }
        return Encoding(
            loads=loads,
            levels=levels,
            is_additive=nears_zero(label),
            temperatures=temperatures,
            main_temperatures=[name for name in temperatures if name in curves],
            course_temperatures=[
                feature.name
                for feature in rows.features
                if feature.name in temperatures and _tells_course(feature, rows)
            ],
            imputer=Imputer.fit(rows, temperatures, mean_temperature),
            knots=dict(zip(KNOT_QUANTILES, knots.tolist(), strict=True)),
            others={
                name: (float(np.nanmean(values)), float(np.nanstd(values)) or 1.0)
                for name, values in others.items()
            },
            curves=curves,
            forecasts=[name for name in rows.external_forecasts if name in loads],
            holidays=rows.holiday_names().drop_nulls().unique().sort().to_list(),
            utc_offset=int(utc_offsets(rows).min()),
        )


def _kind(feature: Feature, rows: Rows) -> Kind:
    """How a feature is encoded. It is `unused` where the blend makes its own inputs of the kind."""
    match feature.definition:
        case External(like=Lag(subject="energy")):
            return "energy"
        case External():
            return "load"
        case Calendar() | Lead() | Age() | State(statistic="std"):
            return "unused"
        case Lag(degrees=Degrees()) | Window(degrees=Degrees()):
            return "unused" if rows.has("temperature") else "other"
        case Lag(measure="temperature", span=span) if span in _REDUNDANT_TEMPERATURE_LAGS:
            return "unused"
        case LastDay() | State(measure="load") | Lag(measure="load"):
            return "load"
        case State(subject="energy") | Lag(subject="energy"):
            return "energy"
        case State(measure=measure) | Lag(measure=measure) | Window(measure=measure):
            return "temperature" if measure == "temperature" else "other"
    return "other"


def _has_curve(feature: Feature, rows: Rows) -> bool:
    """Whether a feature tells of the target itself, or is the mean temperature of its day."""
    match feature.definition:
        case Lag(span=None) | Ahead() | Sun() | Derived():
            return True
        case Window(measure=measure, statistic="mean", steps=steps, ahead=ahead):
            is_a_day = steps * rows.grid_seconds == DAY
            return is_a_day and (ahead == steps - 1 or (ahead == 0 and measure == "temperature"))
    return False


def _tells_course(feature: Feature, rows: Rows) -> bool:
    match feature.definition:
        case Lag(span=None) | Window(statistic="min" | "max", ahead=0):
            return True
        case Window(steps=steps, ahead=ahead):
            return (ahead, steps * rows.grid_seconds) in ((0, 6 * HOUR), (steps, 12 * HOUR))
    return False


def utc_offsets(rows: Rows) -> Floats:
    """Minutes from local time to UTC. In summer time the sun keeps to another hour of the clock."""
    minutes = rows.times("target_at").view(np.int64) // 60_000_000
    offsets: Floats = (minutes - rows.column("minute_of_day")) % 1440
    return offsets


def _mean_and_size(values: Floats) -> tuple[float, float]:
    return float(np.nanmean(values)), float(np.nanmean(np.abs(values))) or 1.0
