"""A ridge regression per group, kept current from running sums as labels arrive."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Fitted, Floats
from featurestore.models.blend.timeline import WEEK, Integers, Timeline

_HALF_LIFE = 200 * WEEK
_PENALTIES = np.geomspace(0.03, 1e3, 19)
_ROWS_AT_ONCE = 8192
_BOLDER = 0.6  # A penalty a little below the likeliest forecasts better.


@dataclass
class Ridge:
    """`sums` has each group's products of (inputs, label), over the labels known `at` a time.

    Each group's weights are drawn towards those of all groups together, which is what lets a short
    history support many inputs. They are solved for when needed, and the sums unpacked.
    """

    upper: NDArray[Any]  # The sums as they are saved: a row per group, of their upper triangle.
    penalty: float
    at: int
    weights: Floats | None = None

    @cached_property
    def sums(self) -> Floats:
        return self.upper.astype(np.float64).take(_places(self.upper.shape[1]), axis=1)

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
        return Ridge(np.zeros((groups, width * (width + 1) // 2)), penalty, int(times.issued.min()))

    def follow(
        self, inputs: NDArray[Any], labels: Floats, times: Timeline, updates: Integers
    ) -> Floats:
        """Each row's forecast, by the weights of the last update at or before its issue."""
        forecasts = np.empty(len(labels))
        for at, new, due in times.between(updates):
            if at != self.at or new.start < new.stop:
                self.sums *= 0.5 ** ((at - self.at) / _HALF_LIFE)
                self.at, self.weights = at, None
                _add(self.sums, inputs, labels, times.group, times.arrivals[new])
            if due.start < due.stop:
                # Unlike a matrix product, this rounds a row the same whatever rows are beside it.
                forecasts[due] = (inputs[due] * self._solved()[times.group[due]]).sum(axis=1)
        return forecasts

    def _solved(self) -> Floats:
        if self.weights is not None:
            return self.weights
        pull = self.penalty * np.eye(self.sums.shape[1] - 1)
        mean = self.sums.mean(axis=0)
        # The groups err together, so their mean is worth no more than one of them.
        shared = np.linalg.solve(mean[:-1, :-1] + 2 * pull, mean[:-1, -1:])
        moments = self.sums[:, :-1, -1:]
        drawn = moments + self.penalty * shared if len(self.sums) > 1 else moments
        # Changing the diagonal and putting it back is far quicker than copying the sums.
        gram = self.sums[:, :-1, :-1]
        diagonal = np.einsum("gii->gi", gram)
        plain = diagonal.copy()
        diagonal += self.penalty
        self.weights = np.asarray(np.linalg.solve(gram, drawn)[:, :, 0], dtype=np.float64)
        diagonal[:] = plain
        return self.weights

    def to_arrays(self, name: str) -> Fitted:
        rows, columns = np.triu_indices(self.sums.shape[1])
        # They are nearly all of a saved fit, and the penalty is far larger than their rounding.
        upper = self.sums[:, rows, columns].astype(np.float32)
        parts = {"sums": upper, "penalty": self.penalty, "at": self.at, "weights": self._solved()}
        return {f"{name}_{key}": np.asarray(part) for key, part in parts.items()}

    @staticmethod
    def from_arrays(name: str, fitted: Fitted) -> "Ridge":
        upper, penalty, at = (np.asarray(fitted[f"{name}_{k}"]) for k in ("sums", "penalty", "at"))
        weights = fitted.get(f"{name}_weights")
        return Ridge(
            upper, float(penalty), int(at), None if weights is None else np.asarray(weights)
        )


@cache
def _places(count: int) -> Integers:
    """For each cell of a symmetric matrix, its place in an upper triangle of that many."""
    width = int(np.sqrt(2 * count))
    places, (rows, columns) = np.empty((width, width), np.int64), np.triu_indices(width)
    places[rows, columns] = places[columns, rows] = np.arange(count)
    return places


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
