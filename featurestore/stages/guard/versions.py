"""One measure's history as arrays, from which what was known at any time can be looked up."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import polars as pl

from featurestore.models.rows import Flags, Floats, Integers

END_OF_TIME = np.iinfo(np.int64).max - 1
NO_VERSION = -1


def microseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1_000_000)


@dataclass(frozen=True)
class Versions:
    """The versions of one series or region, sorted by step and then by time, in microseconds.

    Each stands from `available` until `superseded`. One that `is_adjusted` has had an override
    taken out, and so differs from the store's.
    """

    step: Integers
    available: Integers
    superseded: Integers
    value: Floats
    is_forecast: Flags
    is_vouched: Flags
    is_adjusted: Flags

    @staticmethod
    def of(rows: pl.DataFrame) -> "Versions":
        """From a frame with a column for each field. A flag without one is false."""
        found = {column.name: column.to_numpy() for column in rows if column.dtype != pl.String}
        never = np.zeros(rows.height, bool)
        return Versions(*(found.get(name, never) for name in Versions.__dataclass_fields__))

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, kept: Flags | Integers | slice) -> "Versions":
        return Versions(*(getattr(self, name)[kept] for name in self.__dataclass_fields__))

    def standing(self, steps: Integers, at: Integers | int) -> Integers:
        """The place of the version that stood for each step at each time, or `NO_VERSION`."""
        if not len(self):
            return np.full(np.shape(steps), NO_VERSION)
        times, keys = self._keys
        found = keys.searchsorted(steps * (len(times) + 1) + times.searchsorted(at, "right")) - 1
        is_found = (found >= 0) & (self.step[found] == steps) & (self.superseded[found] > at)
        return np.where(is_found, found, NO_VERSION)

    def first(self, steps: Integers) -> Integers:
        """The place of each step's first version, or `NO_VERSION`."""
        found = self.step.searchsorted(steps)
        return np.where(np.append(self.step, END_OF_TIME)[found] == steps, found, NO_VERSION)

    def values_at(self, places: Integers) -> Floats:
        """The values of those versions, with NaN for `NO_VERSION`."""
        values: Floats = np.append(self.value, np.nan)[places]
        return values

    def path(self, at: int, longest: int) -> Floats:
        """The values that stood at a time, a step apart, up to the newest and at most so many."""
        known = self.step[self.available <= at]
        if not len(known):
            return np.empty(0)
        steps = np.arange(max(known[0], known[-1] + 1 - longest), known[-1] + 1)
        return self.values_at(self.standing(steps, at))

    @cached_property
    def _keys(self) -> tuple[Integers, Integers]:
        """The distinct times, and for each version one number that sorts by step and then time."""
        times, ranks = np.unique(self.available, return_inverse=True)
        return times, self.step * (len(times) + 1) + ranks


def combined_moments(
    steps: Integers, starts: Integers, ends: Integers
) -> tuple[Integers, Integers, Integers]:
    """Cuts each step's time wherever one of these lifetimes starts or ends: (step, since, until)."""
    steps, times = np.r_[steps, steps], np.r_[starts, ends]
    order = np.lexsort((times, steps))
    steps, times = steps[order], times[order]
    is_last_of_step = np.append(steps[1:] != steps[:-1], True)
    until = np.where(is_last_of_step, END_OF_TIME + 1, np.roll(times, -1))
    lasts = until > times
    return steps[lasts], times[lasts], until[lasts]
