"""When each row is issued and when its label arrives: all that decides what may be learned when."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from featurestore.models.rows import Flags, Floats, Integers
from featurestore.project import DAY

DAY_MICROSECONDS = DAY * 1_000_000
WEEK_MICROSECONDS = 7 * DAY_MICROSECONDS


@dataclass(frozen=True)
class Issues:
    """Rows' issue times in microseconds, and each one's group among so many `groups`.

    A group is the rows with one hour of the day and about one lead time.
    """

    issued: Integers
    group: Integers
    groups: int

    def pooled(self, into: Integers | None = None) -> Self:
        """With groups merged: `into` has each one's new number. By default all become one."""
        into = np.zeros(self.groups, np.int64) if into is None else into
        return replace(self, group=into[self.group], groups=int(into.max()) + 1)

    def by_update(self, updates: Integers) -> Iterator[tuple[int, Integers]]:
        """The number of each update, with the rows for which it is the last at or before issue."""
        last = np.maximum(updates.searchsorted(self.issued, "right") - 1, 0)
        order = last.argsort(kind="stable")
        numbers, starts = np.unique(last[order], return_index=True)
        return zip(numbers.tolist(), np.split(order, starts[1:]), strict=False)


@dataclass(frozen=True)
class Timeline(Issues):
    """Labelled rows: their issues, and the time from which each label is `known`."""

    known: Integers

    def __getitem__(self, rows: Flags | Integers | slice) -> "Timeline":
        return Timeline(self.issued[rows], self.group[rows], self.groups, self.known[rows])

    def then(self, later: "Timeline") -> "Timeline":
        return Timeline.from_array(np.hstack([self.as_array(), later.as_array()]), self.groups)

    def as_array(self) -> Integers:
        return np.array([self.issued, self.group, self.known])

    @staticmethod
    def from_array(array: Integers, groups: int) -> "Timeline":
        issued, group, known = array
        return Timeline(issued, group, groups, known)

    @cached_property
    def arrivals(self) -> Integers:
        """The rows in the order that their labels arrive."""
        return np.argsort(self.known, kind="stable")

    @property
    def rows_a_group_day(self) -> float:
        """How many labels a group gets on a day that it gets any. They err together."""
        days = self.known // DAY_MICROSECONDS
        return len(days) / len(np.unique(days * self.groups + self.group))

    def arrived_by(self, times: Integers) -> Integers:
        """How many labels are known at each time."""
        return self.known[self.arrivals].searchsorted(times, "right")

    def arrived_in_group(self, issues: Issues) -> Integers:
        """How many labels of its own group are known at each issue."""
        start = issues.group * (len(self.known) + 1)
        end = start + self.arrived_by(issues.issued)
        return self._ranks.searchsorted(end) - self._ranks.searchsorted(start)

    def by_group(self, values: Floats) -> Floats:
        """A column per group, with its values in the order that they arrive, and then NaN."""
        group, arrival = np.divmod(self._ranks, len(self.known) + 1)
        place = np.arange(len(group)) - group.searchsorted(group)
        columns = np.full((place.max(initial=-1) + 1, self.groups), np.nan)
        columns[place, group] = values[self.arrivals[arrival]]
        return columns

    @cached_property
    def _ranks(self) -> Integers:
        """For each label, one number that sorts by its group and then by its arrival."""
        count = len(self.known)
        return np.sort(self.group[self.arrivals] * (count + 1) + np.arange(count))


@dataclass(frozen=True)
class Examples:
    """Labelled rows as a regression takes them. Without `weights`, all count the same."""

    inputs: np.ndarray
    labels: Floats
    times: Timeline
    weights: Floats | None = None

    def __getitem__(self, rows: slice) -> "Examples":
        weights = None if self.weights is None else self.weights[rows]
        return Examples(self.inputs[rows], self.labels[rows], self.times[rows], weights)

    def block(self, rows: Integers) -> Floats:
        """[X y] for these rows, scaled so that its products are weighted."""
        block = np.hstack([self.inputs[rows], self.labels[rows, None]])
        if self.weights is not None:
            block *= np.sqrt(self.weights[rows, None])
        return block
