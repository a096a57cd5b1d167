"""A ridge regression per group, each drawn towards the weights of all groups together.

That is what lets a short history support many inputs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Floats
from featurestore.models.blend.timeline import WEEK, Integers, Timeline

HALF_LIFE = 200 * WEEK
_PENALTIES = np.geomspace(0.03, 1e3, 19)
_ROWS_AT_ONCE = 8192
_BOLDER = 0.6  # A penalty a little below the likeliest forecasts better.


class Learner(ABC):
    @abstractmethod
    def learn(
        self, at: int, inputs: NDArray[Any], labels: Floats, groups: Integers, rows: Integers
    ) -> None:
        """Takes in these rows, whose labels have arrived by then."""

    @abstractmethod
    def solved(self) -> Floats:
        """A row of weights per group."""

    def follow(
        self, inputs: NDArray[Any], labels: Floats, times: Timeline, updates: Integers
    ) -> Floats:
        """Each row's forecast, by the weights of the last update at or before its issue."""
        forecasts = np.empty(len(labels))
        for at, new, due in times.between(updates):
            if new.start < new.stop:
                self.learn(at, inputs, labels, times.group, times.arrivals[new])
            if due.start < due.stop:
                # Unlike a matrix product, this rounds a row the same whatever rows are beside it.
                forecasts[due] = (inputs[due] * self.solved()[times.group[due]]).sum(axis=1)
        return forecasts


@dataclass
class Ridge(Learner):
    """`sums` has each group's products of (inputs, label), over the labels known `at` a time."""

    sums: Floats
    penalty: float
    at: int

    @staticmethod
    def suited_to(inputs: NDArray[Any], labels: Floats, times: Timeline, groups: int) -> "Ridge":
        """One that has learned nothing yet, with the penalty that makes these labels most likely."""
        width = inputs.shape[1] + 1
        sums = np.zeros((groups, width, width))
        _add(sums, inputs, labels, times.group, times.arrivals)
        spread, axes = np.linalg.eigh(sums[:, :-1, :-1])
        along = np.einsum("gij,gi->gj", axes, sums[:, :-1, -1])
        padded = spread.clip(0) + _PENALTIES[:, None, None]
        unexplained = (sums[:, -1, -1] - (along**2 / padded).sum(axis=2)).clip(1e-12)
        counts = np.bincount(times.group[times.arrivals], minlength=groups)
        cost = counts * np.log(unexplained) + np.log(padded / _PENALTIES[:, None, None]).sum(axis=2)
        penalty = _BOLDER * float(_PENALTIES[cost.sum(axis=1).argmin()])
        return Ridge(np.zeros_like(sums), penalty, int(times.issued.min()))

    def learn(
        self, at: int, inputs: NDArray[Any], labels: Floats, groups: Integers, rows: Integers
    ) -> None:
        self.sums *= 0.5 ** ((at - self.at) / HALF_LIFE)
        self.at = at
        _add(self.sums, inputs, labels, groups, rows)

    def solved(self) -> Floats:
        drawn = self.sums[:, :-1, -1] + pull(self.sums.mean(axis=0), self.penalty, len(self.sums))
        # Changing the diagonal and putting it back is far quicker than copying the sums.
        gram = self.sums[:, :-1, :-1]
        diagonal = np.einsum("gii->gi", gram)
        plain = diagonal.copy()
        diagonal += self.penalty
        weights = np.asarray(np.linalg.solve(gram, drawn[:, :, None])[:, :, 0], dtype=np.float64)
        diagonal[:] = plain
        return weights


def pull(mean_sums: Floats, penalty: float, groups: int) -> Floats:
    """The penalty times the weights that all groups share."""
    if groups == 1:
        return np.zeros(len(mean_sums) - 1)
    # The groups err together, so their mean is worth no more than one of them.
    gram = mean_sums[:-1, :-1] + 2 * penalty * np.eye(len(mean_sums) - 1)
    return penalty * np.asarray(np.linalg.solve(gram, mean_sums[:-1, -1]), dtype=np.float64)


def _add(
    sums: Floats, inputs: NDArray[Any], labels: Floats, groups: Integers, rows: Integers
) -> None:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        chosen = rows[start : start + _ROWS_AT_ONCE]
        chosen = chosen[groups[chosen].argsort(kind="stable")]
        block, ends = (
            np.hstack([inputs[chosen], labels[chosen, None]]),
            np.bincount(groups[chosen]).cumsum(),
        )
        for group, (first, end) in enumerate(pairwise([0, *ends.tolist()])):
            if first < end:
                sums[group] += block[first:end].T @ block[first:end]
