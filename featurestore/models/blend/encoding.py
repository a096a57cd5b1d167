"""Which features the blend takes, and the centres, scales and knots that it encodes them with."""

from typing import Literal

import numpy as np
from msgspec import Struct

from featurestore.features.definitions import (
    Age,
    Calendar,
    Degrees,
    Feature,
    Lag,
    LastDay,
    Lead,
    State,
    Window,
)
from featurestore.models.rows import Floats, Rows
from featurestore.project import Duration

KNOT_QUANTILES = (0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
DEGREES_PER_UNIT = 10
_NEAR_ZERO = 0.25  # Of the mean size.
_FEWEST_PRESENT = 0.02  # A feature that is known on fewer of the rows is left out.
_REDUNDANT_TEMPERATURE_LAGS = (Duration("24h"), Duration("14d"))

Kind = Literal["load", "energy", "temperature", "other", "unused"]


class Encoding(Struct, frozen=True):
    """What a fit's rows decided about the inputs."""

    loads: dict[str, str]  # Each load feature, with the measure whose level it is relative to.
    levels: dict[str, tuple[float, float]]  # Each such measure's mean and mean size.
    is_additive: bool  # Load that comes near zero does not move in proportion to its level.
    temperatures: list[str]
    mean_temperature: float
    knots: dict[float, float]  # Of the temperature's linear splines, by their quantile.
    others: dict[str, tuple[float, float]]  # Each other feature's mean and standard deviation.
    holidays: list[str]
    utc_offset: int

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
        return Encoding(
            loads=loads,
            levels=levels,
            is_additive=bool(np.quantile(label, 0.01) < _NEAR_ZERO * levels[rows.target][1]),
            temperatures=temperatures,
            mean_temperature=mean_temperature,
            knots=dict(zip(KNOT_QUANTILES, knots.tolist(), strict=True)),
            others={
                name: (float(np.nanmean(values)), float(np.nanstd(values)) or 1.0)
                for name, values in others.items()
            },
            holidays=rows.holiday_names().drop_nulls().unique().sort().to_list(),
            utc_offset=int(utc_offsets(rows).min()),
        )


def _kind(feature: Feature, rows: Rows) -> Kind:
    """How a feature is encoded. It is `unused` where the blend makes its own inputs of the kind."""
    match feature.definition:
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


def utc_offsets(rows: Rows) -> Floats:
    """Minutes from local time to UTC. In summer time the sun keeps to another hour of the clock."""
    minutes = rows.times("target_at").view(np.int64) // 60_000_000
    offsets: Floats = (minutes - rows.column("minute_of_day")) % 1440
    return offsets


def _mean_and_size(values: Floats) -> tuple[float, float]:
    return float(np.nanmean(values)), float(np.nanmean(np.abs(values))) or 1.0
