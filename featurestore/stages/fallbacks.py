"""Which inputs a row is missing, and which features a model can still use without them."""

from dataclasses import replace
from enum import IntFlag, auto

import numpy as np
import polars as pl
from msgspec import Struct

from featurestore.features.definitions import WEATHER_AGE, Feature, Lag, State, Window
from featurestore.models.rows import Flags, Integers, Rows
from featurestore.project import DAY, HOUR

# Load this much older than usual is stale. Interpolation and late runs make a little slack normal.
SLACK_HOURS = 3
_WEATHER_SLACK_HOURS = 24
_WEEK = 7 * DAY


class Fallback(IntFlag):
    """Why a row is not an ordinary forecast. Rows hold any mix of these in their column `fallback`."""

    STALE_LOAD = auto()
    NO_LOAD = auto()
    STALE_WEATHER = auto()
    NO_WEATHER = auto()
    SHORT_HISTORY = auto()
    PERSISTENCE = auto()

    @property
    def label(self) -> str | None:
        """As users see it, such as `stale_load+no_weather`."""
        return "+".join(str(reason.name).lower() for reason in self) or None


NONE = Fallback(0)
# Without these, a model that uses features is fitted again on the features that are left.
MISSING_INPUTS = (
    Fallback.STALE_LOAD | Fallback.NO_LOAD | Fallback.STALE_WEATHER | Fallback.NO_WEATHER
)


class TrainingProfile(Struct, frozen=True):
    """What the rows of a fit normally had. An age is None where they had no such input."""

    load_age_hours: float | None
    weather_age_hours: float | None
    has_target_weather: bool
    longest_lead_hours: float

    @staticmethod
    def of(rows: Rows) -> "TrainingProfile":
        table, key = rows.table, target_weather(rows.features)
        weather_ages = table.get_column(WEATHER_AGE.name, default=pl.Series(dtype=pl.Float64))
        return TrainingProfile(
            load_age_hours=table[rows.own("age_hours")].quantile(0.9, "higher"),
            weather_age_hours=weather_ages.quantile(0.5, "higher"),
            has_target_weather=key is not None and 2 * table[key].count() > len(rows),
            longest_lead_hours=float(rows.column("lead_hours").max(initial=0)),
        )

    def missing_inputs(self, rows: Rows) -> dict[Fallback, Flags]:
        """Which rows are missing each input that the fit had."""
        age = rows.column(rows.own("age_hours"))
        late = age - (np.inf if self.load_age_hours is None else self.load_age_hours)
        slack = max(SLACK_HOURS, rows.interval_seconds / HOUR / 2)
        has_load = late <= _WEEK / HOUR
        is_stale = (late > slack) | np.isnan(rows.column(rows.own("latest")))
        missing = {Fallback.STALE_LOAD: has_load & is_stale, Fallback.NO_LOAD: ~has_load}
        if not self.has_target_weather:
            missing[Fallback.STALE_WEATHER] = self._is_weather_stale(rows)
        elif key := target_weather(rows.features):
            missing[Fallback.NO_WEATHER] = np.isnan(rows.column(key))
        return missing

    def without_stale_weather(self, rows: Rows) -> Rows:
        """The rows with old observations as unknown, so that they do not pass for new."""
        if not (is_stale := self._is_weather_stale(rows)).any():
            return rows
        state = [f.name for f in rows.features if f.group == "weather" and f.kind == "state"]
        return rows.with_columns(pl.when(pl.Series(~is_stale)).then(pl.col(state)))

    def _is_weather_stale(self, rows: Rows) -> Flags:
        if self.weather_age_hours is None:
            return np.zeros(len(rows), bool)
        return rows.column(WEATHER_AGE.name) > self.weather_age_hours + _WEATHER_SLACK_HOURS

    def without(self, missing: Fallback, rows: Rows) -> Rows:
        """The rows with only the features that do not depend on those inputs."""
        kept = [
            feature
            for feature in rows.features
            if not any(self._depends_on(one, feature, rows.grid_seconds) for one in missing)
        ]
        return replace(rows, features=kept) if missing else rows

    def _depends_on(self, missing: Fallback, feature: Feature, grid_seconds: int) -> bool:
        match missing, feature.group, feature.definition:
            case Fallback.STALE_LOAD, "load", Lag(span=span) if span:
                return span.seconds < _WEEK
            case Fallback.STALE_LOAD, "load", State(subject=subject, steps=steps):
                return steps * (DAY if subject == "energy" else grid_seconds) != _WEEK
            # A user's feature describes the newest interval known.
            case Fallback.STALE_LOAD | Fallback.NO_LOAD, "load" | "custom", _:
                return True
            case Fallback.NO_WEATHER, "weather", Lag(span=span):
                return span is None or span.seconds <= self.longest_lead_hours * HOUR + DAY
            case (Fallback.NO_WEATHER, "weather", Window()) | (
                Fallback.STALE_WEATHER,
                "weather",
                _,
            ):
                return True
        return False


def flagged(rows: Rows, reasons: dict[Fallback, Flags]) -> Rows:
    """The rows with these reasons added to their `fallback`."""
    found = fallbacks_of(rows)
    for reason, applies in reasons.items():
        found = found | np.where(applies, reason.value, 0)
    return rows.with_columns(pl.Series("fallback", found))


def fallbacks_of(rows: Rows) -> Integers:
    found = rows.table.get_column("fallback", default=None)
    return np.zeros(len(rows), np.int64) if found is None else found.to_numpy()


def target_weather(features: list[Feature]) -> str | None:
    """The feature whose absence means that the target's weather is unknown."""
    at_target = (
        f.name for f in features if isinstance(f.definition, Lag) and f.definition.span is None
    )
    return next(at_target, None)
