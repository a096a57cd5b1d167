"""A calendar's intervals as arrays, for finding a step from a time or by the local clock."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from featurestore.models.rows import Integers

_MINUTES_A_DAY = 1440


@dataclass(frozen=True)
class Clock:
    """For each step from `first` on: when it starts, in microseconds, its local day and its minute."""

    first: int
    starts: Integers
    days: Integers
    minutes: Integers

    @staticmethod
    def of(rows: pl.DataFrame) -> "Clock":
        return Clock(
            rows["step"][0], *(rows[name].to_numpy() for name in ("start", "day", "minute"))
        )

    def step_at(self, times: Integers) -> Integers:
        """The step that each time falls in."""
        return self.first + self.starts.searchsorted(times, "right") - 1

    def day(self, steps: Integers) -> Integers:
        return self.days.take(steps - self.first, mode="clip")

    def minute(self, steps: Integers) -> Integers:
        return self.minutes.take(steps - self.first, mode="clip")

    def steps_in(self, days: Integers) -> Integers:
        """How many steps each day has."""
        return self.days.searchsorted(days, "right") - self.days.searchsorted(days)

    def days_before(self, steps: Integers, days: Integers | int) -> Integers:
        """The step with the same local time so many days earlier: the first, if there are two."""
        readings, places = self._readings
        wanted = (self.day(steps) - days) * _MINUTES_A_DAY + self.minute(steps)
        found = readings.searchsorted(wanted, "right") - 1
        return self.first + np.where(found < 0, -1, places[found])

    @cached_property
    def _readings(self) -> tuple[Integers, Integers]:
        return np.unique(self.days * _MINUTES_A_DAY + self.minutes, return_index=True)
