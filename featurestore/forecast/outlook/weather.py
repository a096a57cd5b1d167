"""Weather scenarios: what was observed on other days, laid over an outlook's own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial

import numpy as np
import polars as pl

from featurestore.errors import UserError
from featurestore.features.definitions import Feature, Lag, Window
from featurestore.forecast.outlook.request import Weather
from featurestore.models.rows import Flags, Floats, Integers
from featurestore.project import DAY
from featurestore.sql import statement
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.recomputing import KnownValues
from featurestore.stages.guard.screening import bridged_steps, context_steps, filled, screen
from featurestore.stages.guard.versions import microseconds
from featurestore.stages.history import SeriesHistory
from featurestore.stages.norms import Norms
from featurestore.storage.database import frame

ENOUGH_YEARS = 5
DAYS_AROUND = 16  # The features of a target read no weather further from it.
_MOST_YEARS = 30  # As in a climate normal.
_SCENARIOS, _MOST_SHIFTS, _DAYS_BETWEEN_SHIFTS = 42, 7, 2
_YEAR = 365.2425
_DAYS_SCREENED = 120
_LEAST_OBSERVED = 0.9
# The spells that stand in for missing years: their size in °C with one year, and their period in days.
_SPELL_DEGREES, _SPELL_DAYS = 2.0, 150


@dataclass(frozen=True)
class Track:
    """One measure's values, a step apart from the step `first` on."""

    first: int
    values: Floats

    def at(self, steps: Integers) -> Floats:
        places = (steps - self.first).clip(-1, len(self.values))
        found: Floats = np.append(self.values, np.nan)[places]
        return found


Tracks = dict[str, Track]
"""By measure."""


def observed(history: SeriesHistory, norms: Norms, by: datetime) -> Tracks:
    """The weather known at a time, with the series' own temperature as the guard leaves it."""
    return history.of_region(
        ("observed", by, norms.temperature), partial(_observed, history, norms, by)
    )


def measure_of(feature: Feature) -> str | None:
    """The measure that a feature of the weather around the target reads."""
    match feature.definition:
        case Lag("weather", measure) | Window(measure):
            return measure
    return None


def weather_columns(
    history: SeriesHistory, tracks: Tracks, features: list[Feature], targets: Integers
) -> Iterator[pl.Series]:
    """Those of the features that read these tracks, at some target steps."""
    seconds, one_issue = history.project.interval.seconds, np.zeros(len(targets), np.int64)
    for measure, track in tracks.items():
        first = np.array([track.first])
        paths = KnownValues(track.values[None], first, first, seconds, history.clock)
        for feature in features:
            if measure_of(feature) == measure:
                values = paths.feature(feature.definition, one_issue, targets)
                yield pl.Series(feature.name, values, nan_to_null=True)


@dataclass(frozen=True)
class Scenarios:
    """The weather that an outlook runs on, for the steps of its `targets`.

    A day's weather comes from the same date of another year, or a few days from it, so the hours and
    the measures stay as they were observed together. The first of the `tracks` decides the years.
    """

    history: SeriesHistory
    tracks: Tracks
    targets: Integers
    weather: Weather

    @cached_property
    def years_observed(self) -> float:
        count = np.count_nonzero(~np.isnan(self._main.values))
        return float(min(count / self.history.steps_a_day / _YEAR, self._years))

    @property
    def count(self) -> int:
        return self._years * len(self._shifts) if self.weather == "history" else 1

    def scenario(self, number: int, warmer_by: float = 0.0) -> Tracks:
        """A gap takes another year's weather."""
        shift = self._shifts[number // self._years] if self.weather == "history" else 0
        found = {}
        for measure, track in self.tracks.items():
            values = np.full(len(self._steps), np.nan)
            for sources in self._sources(number % self._years, shift):
                values = np.where(np.isnan(values), track.at(sources), values)
                if not np.isnan(values).any():
                    break
            if measure == "temperature":
                values += warmer_by + self._spells(number)
            found[measure] = Track(int(self._steps[0]), values)
        return found

    def share_missing(self, measure: str) -> float:
        """The share of the targets for which no year has that measure."""
        track = replace(self, tracks={measure: self.tracks[measure]}).scenario(0)[measure]
        return float(np.isnan(track.at(self.targets)).mean())

    def borrowed(self) -> Flags:
        """The targets at which the one year that was asked for has a gap. It may have few."""
        if self.weather == "history":
            return np.zeros(len(self.targets), bool)
        own = self._main.at(next(self._sources(0, 0)))
        is_gap: Flags = np.isnan(own[self.targets - self._steps[0]])
        is_ahead = self.weather == "observed" and is_gap[-2 * self.history.steps_a_day :].all()
        if is_ahead or is_gap.mean() > 1 - _LEAST_OBSERVED:
            first, end = self._span
            raise UserError(
                f"--weather {self.weather}: {self.history.series} has no observed weather for "
                f"{is_gap.mean():.0%} of those days. Its weather runs from {first} to {end - 1}. "
                "Choose days or a year within that, or --weather history."
            )
        return is_gap

    def _sources(self, year: int, shift: int) -> Iterator[Integers]:
        """For each step, the step whose weather it takes: the first choice, and then the next."""
        if self.weather == "observed":
            yield self._steps
        elif self.weather != "history":
            years = self._days.astype("datetime64[Y]").astype(np.int64) + 1970
            yield self._steps_on(_years_before(self._days, years - int(self.weather)))
        for days in (shift, shift - 14, shift + 14):
            dates, end = self._days + days, self._span[1]
            # How many years back each date first falls before the end of the observations.
            back = (dates - end).astype(np.int64) // 366
            while (is_late := _years_before(dates, back) >= end).any():
                back = back + is_late
            for other in range(year, year + self._years):
                # A scenario goes on into the next year, and from the last to the first.
                further = (other - (back - back[0])) % self._years
                yield self._steps_on(_years_before(dates, back + further))

    def _steps_on(self, dates: np.ndarray) -> Integers:
        steps: Integers = self._steps + (dates - self._days).astype(int) * self.history.steps_a_day
        return steps

    def _spells(self, number: int) -> Floats | float:
        """Warm and cold months, for the spread that a few years of weather are too few to show."""
        if self.weather != "history" or round(self.years_observed) >= ENOUGH_YEARS:
            return 0.0
        turns = self._steps / (_SPELL_DAYS * self.history.steps_a_day) + number / self.count
        size = _SPELL_DEGREES * np.sqrt(2 / max(self.years_observed, 1))
        spells: Floats = size * np.sin(2 * np.pi * turns)
        return spells

    @property
    def _main(self) -> Track:
        return next(iter(self.tracks.values()))

    @cached_property
    def _span(self) -> tuple[np.datetime64, np.datetime64]:
        """The first day with observations, and the day after the last."""
        first, end = self._main.first, self._main.first + len(self._main.values)
        per_day = self.history.steps_a_day
        return np.datetime64(first // per_day, "D"), np.datetime64(end // per_day, "D")

    @cached_property
    def _years(self) -> int:
        days = len(self._main.values) / self.history.steps_a_day
        return int(np.clip((days + 14) // _YEAR, 1, _MOST_YEARS))

    @cached_property
    def _shifts(self) -> list[int]:
        count = int(np.clip(_SCENARIOS // self._years, 2, _MOST_SHIFTS))
        return [(2 * n - count + 1) * _DAYS_BETWEEN_SHIFTS // 2 for n in range(count)]

    @cached_property
    def _steps(self) -> Integers:
        around = DAYS_AROUND * self.history.steps_a_day
        return np.arange(self.targets[0] - around, self.targets[-1] + around)

    @cached_property
    def _days(self) -> np.ndarray:
        return self.history.clock.day(self._steps).astype("datetime64[D]")


def _years_before(dates: np.ndarray, years: Integers) -> np.ndarray:
    """The same dates so many years earlier. 29 February may become 1 March."""
    months = dates.astype("datetime64[M]")
    earlier: np.ndarray = (months - 12 * years).astype("datetime64[D]") + (dates - months)
    return earlier


def _observed(history: SeriesHistory, norms: Norms, by: datetime) -> Tracks:
    query = statement("forecast/observed_weather")
    rows = frame(history.batch.db, query, region=history.region, by=by)
    tracks = {
        own["measure"][0]: _track(own["step"].to_numpy(), own["value"].to_numpy())
        for own in rows.sort("measure", maintain_order=True).partition_by("measure")
    }
    if norms.stations:
        own = replace(history, stations=norms.stations).temperature(with_forecasts=False)
        own = own[(own.available <= microseconds(by)) & (own.superseded > microseconds(by))]
        tracks["temperature"] = _track(own.step, own.value)
    if (temperature := tracks.pop("temperature", None)) is not None:
        values = _screened(temperature.values, norms.temperature)
        tracks = {"temperature": replace(temperature, values=values), **tracks}
    per_day = DAY // history.project.interval.seconds
    return {
        measure: replace(track, values=filled(track.values, per_day, bridged_steps(per_day), -1))
        for measure, track in tracks.items()
    }


def _track(steps: Integers, values: Floats) -> Track:
    track = np.full(steps[-1] - steps[0] + 1, np.nan)
    track[steps - steps[0]] = values
    return Track(int(steps[0]), track)


def _screened(values: Floats, limits: Limits | None) -> Floats:
    """Without what the guard sets aside. It reads its window again at each jump, so these are short."""
    if limits is None:
        return values
    values, length = values.copy(), _DAYS_SCREENED * limits.steps_a_day
    for start in range(0, len(values), length):
        window = values[max(start - context_steps(limits.steps_a_day), 0) : start + length]
        if not np.isnan(window).all():
            window[:] = screen(window, np.zeros(len(window), bool), limits).scaled
    return values
