"""A series' observed load as an array, for the checks that use the guard's limits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from featurestore.checks.quality.findings import event_line
from featurestore.models.rows import Flags, Floats, Integers
from featurestore.project import DAY, Project
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.versions import END_OF_TIME
from featurestore.stages.history import History
from featurestore.stages.learning import DAYS_OF_LIMITS


@dataclass(frozen=True)
class Timeline:
    """Arrays with a place for each step, from the first value to the last. Gaps have NaN `load`.

    `rows` are the observed values, and `places` says where each of them is in the arrays.
    """

    series: str
    project: Project
    rows: pl.DataFrame
    places: Integers
    load: Floats
    is_vouched: Flags
    is_holiday: Flags
    limits: Limits | None

    def start(self, place: int) -> datetime:
        """When the first value at or after a place starts."""
        moment: datetime = self.rows["valid_at"][int(self.places.searchsorted(place))]
        return moment

    def event(self, first: int, end: int, action: str) -> str:
        """The line of the events file for the values from one place up to another."""
        last = self.start(self.places[self.places.searchsorted(end) - 1])
        until = last + timedelta(seconds=self.project.interval.seconds)
        return event_line(self.series, (self.start(first), until), action, self.project.timezone)


def timelines(values: pl.DataFrame, history: History) -> Iterator[Timeline]:
    """From the rows of `sql/checks/checked_values.sql`, with `is_vouched`."""
    project, overridden = history.project, set(history.added["series"])
    observed, offset = values.filter(quality="observed"), 0
    for count, series in observed["series"].rle().struct.unnest().rows():
        rows, offset = observed.slice(offset, count), offset + count
        places = rows["step"].to_numpy() - rows["step"][0]
        load = np.full(places[-1] + 1, np.nan)
        is_vouched, is_holiday = np.zeros((2, len(load)), bool)
        load[places] = rows["load"].to_numpy()
        if overridden & {series, None}:  # The guard sees the load with each `add` taken out again.
            versions = history.of(series).load
            load[places] = versions.values_at(
                versions.standing(rows["step"].to_numpy(), END_OF_TIME)
            )
        is_vouched[places] = rows["is_vouched"].to_numpy()
        is_holiday[places] = rows["is_holiday"].to_numpy()
        limits = learned(Limits.of_load, load, DAY // project.interval.seconds)
        yield Timeline(series, project, rows, places, load, is_vouched, is_holiday, limits)


def learned(
    learn: Callable[[Floats, int], Limits | None], values: Floats, steps_a_day: int
) -> Limits | None:
    """The limits of a fit made a week ago, so that the week to be judged does not widen them."""
    values = values[-DAYS_OF_LIMITS * steps_a_day :]
    return learn(values[: -7 * steps_a_day], steps_a_day) or learn(values, steps_a_day)
