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

    def queued(self, values: Floats, groups: int = 0) -> Floats:
        """A column per group, with its values in the order that they arrive, and then NaN."""
        places = self._places
        queues = np.full((places.max(initial=-1) + 1, max(groups, self.group.max() + 1)), np.nan)
        queues[places, self.group[self.arrivals]] = values[self.arrivals]
        return queues

    @cached_property
    def seen_in_group(self) -> Integers:
        """For each row, how many of its group's arrivals its issue knows."""
        start = self.group * len(self.group)
        return self._ranks.searchsorted(start + self._seen) - self._ranks.searchsorted(start)

    @cached_property
    def _seen(self) -> Integers:
        return np.searchsorted(self.known[self.arrivals], self.issued, "right")

    @cached_property
    def _ranks(self) -> Integers:
        """Of the arrivals: one number that sorts by group and then by time."""
        return np.sort(self.group[self.arrivals] * len(self.group) + np.arange(len(self.arrivals)))

    @cached_property
    def _places(self) -> Integers:
        """Each arrival's place among its group's."""
        group, arrival = np.divmod(self._ranks, len(self.group))
        places = np.empty_like(arrival)
        places[arrival] = np.arange(len(group)) - group.searchsorted(group)
        return places

    def between(self, updates: Integers) -> Iterator[tuple[int, slice, slice]]:
        """Each update's time, the arrivals that are new to it, and the rows issued until the next."""
        learned = np.r_[0, np.searchsorted(self.known[self.arrivals], updates, "right")]
        issued = np.r_[0, np.searchsorted(self.issued, updates[1:]), len(self.issued)]
        new, due = (starmap(slice, pairwise(ends)) for ends in (learned, issued))
        return zip(updates.tolist(), new, due, strict=True)

    def recent_means(
        self, values: Floats, overall: Integers, own: Integers, first: int = 0
    ) -> Floats:
        """A column per count: the mean of the last values known at each issue, from `first` on.

        `overall` counts the values of all rows, and `own` those of the row's group.
        """
        of_all = _means(values[self.arrivals, None], 0, self._seen[first:], overall)
        groups, seen = self.group[first:, None], self.seen_in_group[first:]
        return np.hstack([of_all, _means(self.queued(values), groups, seen, own)])


def _means(queues: Floats, column: Integers | int, seen: Integers, counts: Integers) -> Floats:
    totals, ends = np.zeros((len(queues) + 1, queues.shape[1])), seen[:, None]
    np.cumsum(queues, axis=0, out=totals[1:])
    starts = np.maximum(ends - counts, 0)
    means: Floats = (totals[ends, column] - totals[starts, column]) / np.maximum(ends - starts, 1)
    return means
