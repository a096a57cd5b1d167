"""Which inputs a row lacks, and which features a model can still use without them."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np
import polars as pl
from numpy.typing import NDArray

from featurestore.features.catalog import Feature, Lag, State, Timing, Window
from featurestore.models.base import Rows
from featurestore.project import DAY, HOUR

_WEEK = 7 * DAY
# Load this much older than usual is stale. Interpolation and late runs make a little slack normal.
SLACK_HOURS = 3

NO_WEATHER, STALE_LOAD, NO_LOAD = "no_weather", "stale_load", "no_load"
STALE_WEATHER, _WEATHER_SLACK_HOURS = "stale_weather", 24
# By 3 * load + weather, where each is 0 if it is as usual, 1 if stale and 2 if missing.
_LACKS = pl.Series(
    "fallback",
    [
        "+".join(filter(None, (load, weather)))
        for load in ("", STALE_LOAD, NO_LOAD)
        for weather in ("", STALE_WEATHER, NO_WEATHER)
    ],
)

WEATHER_AGE = Feature(
    "weather age",  # No feature of the catalog can have this name.
    "weather",
    Timing("(epoch(asked.issued_at) - epoch(weather_state.valid_at)) / 3600", False, "weather"),
    "h",
    "Time from the newest observed weather to the issue.",
)


@dataclass(frozen=True)
class Usual:
    """What the rows of a fit normally had."""

    load_age_hours: float
    has_target_weather: bool
    longest_lead_hours: float
    weather_age_hours: float = inf

    @staticmethod
    def of(rows: Rows) -> "Usual":
        key = target_weather(rows.features)
        age, lead, weather = rows.table.select(
            pl.col(rows.own("age_hours")).quantile(0.9, "higher"),
            pl.col("lead_hours").max(),
            pl.col(key).is_not_null().mean() > 0.5 if key else pl.lit(False),
        ).row(0)
        has_age = WEATHER_AGE.name in rows.table.columns
        weather_age = rows.table[WEATHER_AGE.name].quantile(0.5, "higher") if has_age else None
        ages = [inf if hours is None else hours for hours in (age, weather_age)]
        return Usual(ages[0], bool(weather), lead or 0.0, ages[1])

    def lacks(self, rows: Rows) -> pl.Series:
        """For each row, what it lacks, such as `stale_load+no_weather`; empty for nothing."""
        late = rows.column(rows.own("age_hours")) - self.load_age_hours
        slack = max(SLACK_HOURS, rows.interval_seconds / HOUR / 2)
        is_stale = (late > slack) | np.isnan(rows.column(rows.own("latest")))
        load = np.where(late <= _WEEK / HOUR, is_stale, 2)
        key = target_weather(rows.features)
        if self.has_target_weather and key:
            weather = 2 * np.isnan(rows.column(key))
        else:
            weather = 1 * (self._is_weather_stale(rows) & (not self.has_target_weather))
        lacks: pl.Series = _LACKS[3 * load + weather]
        return lacks

    def without_stale_weather(self, rows: Rows) -> Rows:
        """Beside a weather forecast, old observations need only be kept from passing for new."""
        if not (is_stale := self._is_weather_stale(rows)).any():
            return rows
        state = [f.name for f in rows.features if f.group == "weather" and f.kind == "state"]
        fresh = pl.when(pl.Series(~is_stale)).then(pl.col(state))
        return replace(rows, table=rows.table.with_columns(fresh))

    def _is_weather_stale(self, rows: Rows) -> NDArray[np.bool_]:
        if self.weather_age_hours == inf:
            return np.zeros(rows.table.height, bool)
        return rows.column(WEATHER_AGE.name) > self.weather_age_hours + _WEATHER_SLACK_HOURS

    def features_without(self, lacks: str, features: list[Feature]) -> list[Feature]:
        return [f for f in features if all(self._survives(f, lack) for lack in lacks.split("+"))]

    def _survives(self, feature: Feature, lack: str) -> bool:
        if feature.group == "custom":  # It describes the newest interval known.
            return lack not in (STALE_LOAD, NO_LOAD)
        if lack == STALE_WEATHER:
            return feature.group != "weather"
        if lack == NO_WEATHER and feature.group == "weather":
            match feature.definition:
                case Lag(span=span):
                    return span is not None and span.seconds > self.longest_lead_hours * HOUR + DAY
            return not isinstance(feature.definition, Window)
        if lack == STALE_LOAD and feature.group == "load":
            match feature.definition:
                case Lag(span=span):
                    return span is not None and span.seconds >= _WEEK
            return isinstance(feature.definition, State) and feature.name.endswith("_168h")
        return not (lack == NO_LOAD and feature.group == "load")


def target_weather(features: list[Feature]) -> str | None:
    """The feature whose absence means that the target's weather is unknown."""
    at_target = (
        f.name for f in features if isinstance(f.definition, Lag) and f.definition.span is None
    )
    return next(at_target, None)
