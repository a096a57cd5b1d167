"""When each row is issued and when its label arrives: all that decides what may be learned when."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Floats
from featurestore.project import DAY

Integers = NDArray[np.int64]
WEEK = 7 * DAY * 1_000_000
NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Timeline:
    """Times are microseconds. A row without a label is `known` NEVER.

    A row's group is the rows with its hour of day and about its lead time.
    """

    issued: Integers
    known: Integers
    group: Integers

    def __getitem__(self, rows: NDArray[np.bool_] | Integers) -> "Timeline":
        return Timeline(self.issued[rows], self.known[rows], self.group[rows])

    def then(self, later: "Timeline") -> "Timeline":
        return Timeline(*np.hstack([self.as_array(), later.as_array()]))

    def as_array(self) -> Integers:
        return np.array([self.issued, self.known, self.group])

    @cached_property
    def arrivals(self) -> Integers:
        """The labelled rows, in the order that their labels arrive."""
        return np.argsort(self.known, kind="stable")[: np.count_nonzero(self.known != NEVER)]

    @cached_property
    def by_group(self) -> dict[int, tuple[Integers, Integers, Integers]]:
        """Each group's rows, its arrivals, and how many of those each row's issue knows."""
        groups, arriving = {}, self.group[self.arrivals]
        for group in np.unique(self.group):
            rows, arrivals = np.flatnonzero(self.group == group), self.arrivals[arriving == group]
            groups[int(group)] = rows, arrivals, self._seen(arrivals, rows)
        return groups

    def between(self, updates: Integers) -> Iterator[tuple[int, slice, slice]]:
        """Each update's time, the arrivals that are new to it, and the rows issued until the next."""
        learned = np.r_[0, np.searchsorted(self.known[self.arrivals], updates, "right")]
        issued = np.r_[0, np.searchsorted(self.issued, updates[1:]), len(self.issued)]
        new, due = (starmap(slice, pairwise(ends)) for ends in (learned, issued))
        return zip(updates.tolist(), new, due, strict=True)

    def recent_means(self, values: Floats, overall: Integers, own: Integers) -> Floats:
        """A column per count: the mean of the last values known at each issue.

        `overall` counts the values of all rows, and `own` those of the row's group.
        """
        seen = self._seen(self.arrivals, np.arange(len(values)))
        in_group = np.empty((len(values), len(own)))
        for rows, arrivals, seen_in_group in self.by_group.values():
            in_group[rows] = _means(values[arrivals], seen_in_group, own)
        return np.hstack([_means(values[self.arrivals], seen, overall), in_group])

    def _seen(self, arrivals: Integers, rows: Integers) -> Integers:
        return np.searchsorted(self.known[arrivals], self.issued[rows], "right")


def _means(values: Floats, seen: Integers, counts: Integers) -> Floats:
    totals, ends = np.concatenate([[0.0], values.cumsum()]), seen[:, None]
    starts = np.maximum(ends - counts, 0)
    means: Floats = (totals[ends] - totals[starts]) / np.maximum(ends - starts, 1)
    return means
