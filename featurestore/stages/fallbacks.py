"""Which inputs a row is missing, and which features a model can still use without them."""

from dataclasses import replace
from enum import IntFlag, auto

import numpy as np
import polars as pl
from msgspec import Struct, structs

from featurestore.features.definitions import (
    WEATHER_AGE,
    WEATHER_RUN_AGE,
    Derived,
    External,
    Feature,
    Lag,
    State,
    Window,
)
from featurestore.features.derived import with_inputs
from featurestore.models.rows import Flags, Floats, Integers, Rows
from featurestore.project import DAY, HOUR

# Load this much older than usual is stale. Interpolation and late runs make a little slack normal.
SLACK_HOURS = 3
_WEATHER_SLACK_HOURS = 24
_WEEK = 7 * DAY


class Fallback(IntFlag):
    """Why a row is not an ordinary forecast. Rows hold any mix of these in their column `fallback`."""

    SUSPECT_LOAD = auto()
    NEW_LEVEL = auto()
    LATE_LOAD = auto()
    STALE_LOAD = auto()
    NO_LOAD = auto()
    SUSPECT_WEATHER = auto()
    OLD_WEATHER = auto()
    STALE_WEATHER = auto()
    NO_WEATHER = auto()
    NO_EXTERNAL = auto()
    SHORT_HISTORY = auto()
    OUT_OF_RANGE = auto()
    PERSISTENCE = auto()

    @property
    def label(self) -> str | None:
        """As users see it, such as `stale_load+no_weather`."""
        return "+".join(str(reason.name).lower() for reason in self) or None


NONE = Fallback(0)
# Without these, a model that uses features is fitted again on the features that are left.
MISSING_INPUTS = (
    Fallback.STALE_LOAD
    | Fallback.NO_LOAD
    | Fallback.STALE_WEATHER
    | Fallback.NO_WEATHER
    | Fallback.NO_EXTERNAL
)


class TrainingProfile(Struct, frozen=True):
    """What the rows of a fit normally had. An age is None where they had no such input."""

    load_age_hours: float | None
    weather_age_hours: float | None
    run_age_hours: float | None
    has_target_weather: bool
    external_forecasts: list[str]  # The features that had another's forecast for the target.
    longest_lead_hours: float

    @staticmethod
    def of(rows: Rows) -> "TrainingProfile":
        def usual(name: str, share: float) -> float | None:
            ages = rows.table.get_column(name, default=pl.Series(dtype=pl.Float64))
            return ages.quantile(share, "higher")

        return TrainingProfile(
            load_age_hours=usual(rows.own("age_hours"), 0.9),
            weather_age_hours=usual(WEATHER_AGE.name, 0.5),
            run_age_hours=usual(WEATHER_RUN_AGE.name, 0.75),
            has_target_weather=_has_target_weather(rows),
            external_forecasts=[
                name for name in external_forecasts(rows.features) if _is_usual(rows, name)
            ],
            longest_lead_hours=float(rows.column("lead_hours").max(initial=0)),
        )

    def with_weather_of(self, rows: Rows) -> "TrainingProfile":
        """The profile once the rows have been given all the weather that they will have."""
        return structs.replace(self, has_target_weather=_has_target_weather(rows))

    def checked(self, rows: Rows) -> Rows:
        """The rows, flagged with the inputs that they are missing."""
        return flagged(self._without_stale_weather(rows), self.missing_inputs(rows))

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
        if self.external_forecasts:
            missing[Fallback.NO_EXTERNAL] = np.isnan(
                rows.matrix(self.external_forecasts).sum(axis=1)
            )
        return missing

    def _without_stale_weather(self, rows: Rows) -> Rows:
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
            case _, _, Derived(inputs=inputs):
                return any(self._depends_on(missing, one, grid_seconds) for one in inputs)
            case Fallback.STALE_LOAD | Fallback.NO_LOAD, "external", definition:
                return not (isinstance(definition, External) and isinstance(definition.like, Lag))
            case Fallback.NO_EXTERNAL, "external", _:
                return True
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


def flagged(rows: Rows, reasons: dict[Fallback, Flags], widening: Floats | float = 1.0) -> Rows:
    """The rows with these reasons added to their `fallback`, and their bands to be that much wider."""
    found = fallbacks_of(rows)
    for reason, applies in reasons.items():
        found = found | np.where(applies, reason.value, 0)
    if not found.any() and np.all(widening == 1):
        return rows
    return rows.with_columns(
        pl.Series("fallback", found), pl.Series("band widening", widening * widening_of(rows))
    )


def widening_of(rows: Rows) -> Floats:
    return (
        rows.column("band widening")
        if "band widening" in rows.table.columns
        else np.ones(len(rows))
    )


def _has_target_weather(rows: Rows) -> bool:
    key = target_weather(rows.features)
    return key is not None and _is_usual(rows, key)


def _is_usual(rows: Rows, feature: str) -> bool:
    return 2 * rows.table[feature].count() > len(rows)


def fallbacks_of(rows: Rows) -> Integers:
    found = rows.table.get_column("fallback", default=None)
    return np.zeros(len(rows), np.int64) if found is None else found.to_numpy()


def target_weather(features: list[Feature]) -> str | None:
    """The feature whose absence means that the target's weather is unknown."""
    at_target = (
        f.name
        for f in with_inputs(features)
        if isinstance(f.definition, Lag) and f.definition.span is None
    )
    return next(at_target, None)


def external_forecasts(features: list[Feature]) -> list[str]:
    """The features that are someone else's forecast for the target."""
    return [
        f.name for f in features if isinstance(f.definition, External) and f.definition.is_at_target
    ]
