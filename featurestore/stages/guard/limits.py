"""What is usual for one measure of one series, and the three tests that its values are put to.

A value may be out of range, in a flat run, or at a jump. The tests work along the last axis of an
array of values a step apart, with NaN where there is none, and look only backwards.
"""

from typing import Literal

import numpy as np
from msgspec import Struct, structs

from featurestore.models.rows import Flags, Floats, Integers
from featurestore.project import DAY, HOUR

FEWEST_DAYS = 7
LARGEST_RATIO = 20  # A change of load by this factor is a change of unit, and is never believed.
_USUAL_DAY = 0.9  # Limits come from this quantile of days, so that faults on the rest change none.
_JUMP_TO_USUAL = 2.5
_SMALLEST_JUMPS = {"ratio": 0.12, "degrees": 10.0}
_MOST_WIDENING = 3  # Of the jump's limit across a gap.
_SHORTEST_FLAT_RUN = 2 * HOUR
_FLAT_SHARE = 1 / 200  # Of the usual change from one value to the next.
_STEADY_SHARE = 0.35  # Load is steady if its daily low is above this share of its median.
_COLDER_BY, _WARMER_BY = 40.0, 30.0

Scale = Literal["ratio", "difference", "degrees"]


class Limits(Struct, frozen=True):
    """The limits of one measure, as learned from its history.

    Steady load moves in proportion to its level, so its `scale` is the ratio, and `jump` is in logs.
    Load that comes near zero moves by differences. `flat_steps` changes in a row, each of at most
    `flat_change`, are a stuck meter.
    """

    scale: Scale
    steps_a_day: int
    lowest: float
    highest: float
    jump: float
    flat_change: float
    flat_steps: int

    @staticmethod
    def of_load(values: Floats, steps_a_day: int) -> "Limits | None":
        """None with too little history, or with nothing but zeros."""
        highs, lows = _daily_highs(values, steps_a_day), -_daily_highs(-values, steps_a_day)
        if len(highs) < FEWEST_DAYS or not (size := _usual(np.maximum(highs, -lows))):
            return None
        low = min(-_usual(-lows), float(np.median(lows[-14:])))
        is_steady = low > _STEADY_SHARE * np.nanmedian(values) > 0
        lowest = low / LARGEST_RATIO if is_steady else -LARGEST_RATIO * size
        scale: Scale = "ratio" if is_steady else "difference"
        return _learned(values, scale, steps_a_day, (lowest, LARGEST_RATIO * size))

    @staticmethod
    def of_temperature(values: Floats, steps_a_day: int) -> "Limits | None":
        highs, lows = _daily_highs(values, steps_a_day), -_daily_highs(-values, steps_a_day)
        if len(highs) < FEWEST_DAYS:
            return None
        extremes = -_usual(-lows) - _COLDER_BY, _usual(highs) + _WARMER_BY
        limits = _learned(values, "degrees", steps_a_day, extremes)
        # Fog holds a temperature to the degree for most of a day.
        return structs.replace(limits, flat_steps=max(limits.flat_steps, 2 * steps_a_day))

    def including(self, vouched: Floats) -> "Limits":
        """These limits, widened for the level of some values that the user has vouched for."""
        if not len(vouched):
            return self
        highest = max(self.highest, LARGEST_RATIO * float(np.abs(vouched).max()))
        lowest = -highest
        if self.scale == "ratio":
            lowest = float(np.min(vouched[vouched > 0] / LARGEST_RATIO, initial=self.lowest))
        return structs.replace(self, lowest=lowest, highest=highest)

    def scaled(self, values: Floats) -> Floats:
        """The values on the scale on which they move by differences. A ratio needs them positive."""
        return np.log(np.where(values > 0, values, np.nan)) if self.scale == "ratio" else values

    def unscaled(self, scaled: Floats) -> Floats:
        return np.exp(scaled) if self.scale == "ratio" else scaled

    def is_out_of_range(self, values: Floats) -> Flags:
        return (values < self.lowest) | (values > self.highest)

    def flat_run(self, values: Floats) -> Integers:
        """For each value, for how many values before it there has been no change to speak of."""
        change = np.abs(values - take(values, previous(values)))
        counted = np.cumsum(change <= self.flat_change, axis=-1)
        run: Integers = counted - np.maximum.accumulate(
            counted * (change > self.flat_change), axis=-1
        )
        return run

    def surprises(self, scaled: Floats) -> Floats:
        """How far each value is from the nearest of three naive forecasts; NaN without one.

        They are the value before it: as it is, moved as a day before, and moved as a week before.
        """
        before, here = previous(scaled), np.arange(scaled.shape[-1])
        change = scaled - take(scaled, before)
        nearest = change
        for back in (self.steps_a_day, 7 * self.steps_a_day):
            other = change - (take(scaled, here - back) - take(scaled, before - back))
            nearest = np.where(np.abs(other) < np.abs(nearest), other, nearest)
        return nearest

    def is_jump(self, scaled: Floats, surprises: Floats) -> Flags:
        """Across a gap the limit grows as a random walk's error does, from an hour's on."""
        gap = np.arange(scaled.shape[-1]) - previous(scaled)
        widening = np.sqrt(gap / max(self.steps_a_day / 24, 1)).clip(1, _MOST_WIDENING)
        is_jump: Flags = np.abs(surprises) > self.jump * widening
        return is_jump

    def is_doubtful(self, values: Floats) -> Flags:
        """Whether each value fails any of the three tests."""
        scaled = self.scaled(values)
        is_flat = (self.flat_run(values) >= self.flat_steps) & ~np.isnan(values)
        return self.is_out_of_range(values) | is_flat | self.is_jump(scaled, self.surprises(scaled))


def previous(values: Floats) -> Integers:
    """The place of the last value before each place, or a negative number."""
    places = np.where(np.isnan(values), -1, np.arange(values.shape[-1]))
    found = np.full(values.shape, -1)
    found[..., 1:] = np.maximum.accumulate(places, axis=-1)[..., :-1]
    return found


def take(values: Floats, places: Integers) -> Floats:
    """The values at those places along the last axis, with NaN for a negative place."""
    padded = np.concatenate([values, np.full((*values.shape[:-1], 1), np.nan)], axis=-1)
    places = np.maximum(places, -1)
    return padded[..., places] if places.ndim == 1 else np.take_along_axis(padded, places, axis=-1)


def _learned(
    values: Floats, scale: Scale, steps_a_day: int, extremes: tuple[float, float]
) -> Limits:
    changes = np.abs(np.diff(values[~np.isnan(values)]))
    limits = Limits(scale, steps_a_day, *extremes, 0.0, _FLAT_SHARE * float(np.median(changes)), 0)
    usual_surprise = _usual(
        _daily_highs(np.abs(limits.surprises(limits.scaled(values))), steps_a_day)
    )
    # Where load is no ratio, it may swing from its usual peak to as far below zero.
    smallest = _SMALLEST_JUMPS.get(scale) or 2 * extremes[1] / LARGEST_RATIO
    if scale == "ratio" and _JUMP_TO_USUAL * usual_surprise > np.log(2):
        # Load that may well halve, such as one home's, also falls far more when it is left empty.
        smallest = np.log(10)
    runs = np.where(np.isnan(values), np.nan, limits.flat_run(values))
    shortest_run = max(2, _SHORTEST_FLAT_RUN * steps_a_day // DAY)
    return structs.replace(
        limits,
        jump=float(max(_JUMP_TO_USUAL * usual_surprise, smallest)),
        flat_steps=max(2 * int(_usual(_daily_highs(runs, steps_a_day))), shortest_run),
    )


def _daily_highs(values: Floats, steps_a_day: int) -> Floats:
    """The highest value of each day that has any, counting days back from the last value."""
    highs: Floats = np.fmax.reduce(
        values[len(values) % steps_a_day :].reshape(-1, steps_a_day), axis=1
    )
    return highs[~np.isnan(highs)]


def _usual(of_days: Floats) -> float:
    return float(np.quantile(of_days, _USUAL_DAY)) if len(of_days) else 0.0
