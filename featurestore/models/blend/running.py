"""A fitted ridge as it is saved and kept current: by recursive least squares, in square-root form.

A week's few rows change a group's solution far more cheaply than solving for it again, and the
square root keeps that accurate in single precision. Older rows do not fade here; newer ones count
for more, which comes to the same but for a penalty that fades too.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Fitted, Floats
from featurestore.models.blend.network import Singles
from featurestore.models.blend.ridge import HALF_LIFE, Learner, Ridge, pull
from featurestore.models.blend.timeline import Integers

_ROWS_AT_ONCE = 32  # Of a group. The cost of a row grows with their number.


@dataclass
class RunningRidge(Learner):
    """A group's root R has R'R = (X'X + penalty)⁻¹. `saved_*` are lower triangles, as fitted."""

    saved_roots: Singles
    saved_mean_sums: Singles
    weights: Floats
    penalty: float
    at: int

    @staticmethod
    def of(ridge: Ridge) -> "RunningRidge":
        gram = ridge.sums[:, :-1, :-1] + ridge.penalty * np.eye(ridge.sums.shape[1] - 1)
        roots = np.linalg.inv(np.linalg.cholesky(gram))
        mean_sums = _packed(ridge.sums.mean(axis=0))
        return RunningRidge(_packed(roots), mean_sums, ridge.solved(), ridge.penalty, ridge.at)

    def solved(self) -> Floats:
        return self.weights

    def learn(
        self, at: int, inputs: NDArray[Any], labels: Floats, groups: Integers, rows: Integers
    ) -> None:
        rows = rows[groups[rows].argsort(kind="stable")]
        new = np.column_stack([inputs[rows], labels[rows]]) * 2 ** ((at - self.at) / HALF_LIFE / 2)
        counts = np.bincount(groups[rows], minlength=len(self.weights))
        starts, self.weights = counts.cumsum() - counts, self.weights.copy()
        for done in range(0, counts.max(), _ROWS_AT_ONCE):
            place = np.arange(done, min(done + _ROWS_AT_ONCE, counts.max()))
            which = slice(None) if counts.min() > done else np.flatnonzero(counts > done)
            block = new.take(starts[which, None] + place, axis=0, mode="clip")
            block[place >= counts[which, None]] = 0  # A row of zeros teaches nothing.
            self._take_in(block, which)

        before = self._pull
        self._mean_sums += new.T @ new / len(counts)
        self._pull = pull(self._mean_sums, self.penalty, len(counts))
        moved = self._roots @ (self._pull - before).astype(np.float32)
        self.weights += (moved[:, None] @ self._roots)[:, 0]

    def _take_in(self, block: Floats, which: slice | Integers) -> None:
        """Andrews' update, for a (group, row, inputs and label) block."""
        inputs, roots = block[:, :, :-1], self._roots[which]
        misses = block[:, :, -1:] - inputs @ self.weights[which, :, None]
        seen = (roots @ inputs.mT.astype(np.float32)).astype(np.float64)
        spread = seen.mT @ seen + np.eye(block.shape[1])
        gains = seen.mT.astype(np.float32) @ roots
        self.weights[which] += (np.linalg.solve(spread, misses).mT @ gains)[:, 0]
        shares = seen @ np.linalg.inv(spread + np.linalg.cholesky(spread))
        self._roots[which] -= shares.astype(np.float32) @ gains

    @cached_property
    def _roots(self) -> Singles:
        width = self.weights.shape[1]
        roots: Singles = self.saved_roots.take(_places(width), axis=1)
        roots *= np.tri(width, dtype=np.float32)
        return roots

    @cached_property
    def _mean_sums(self) -> Floats:
        return self.saved_mean_sums.astype(np.float64)[_places(self.weights.shape[1] + 1)]

    @cached_property
    def _pull(self) -> Floats:
        return pull(self._mean_sums, self.penalty, len(self.weights))

    def to_arrays(self, name: str) -> Fitted:
        parts = self.saved_roots, self.saved_mean_sums, self.weights, self.penalty, self.at
        return {f"{name}_{key}": np.asarray(part) for key, part in zip(_KEYS, parts, strict=True)}

    @staticmethod
    def from_arrays(name: str, fitted: Fitted) -> "RunningRidge":
        if f"{name}_sums" in fitted:
            return RunningRidge.of(_from_format_1(name, fitted))
        roots, mean_sums, weights, penalty, at = (np.asarray(fitted[f"{name}_{k}"]) for k in _KEYS)
        return RunningRidge(roots, mean_sums, weights, float(penalty), int(at))


_KEYS = "roots", "mean_sums", "weights", "penalty", "at"


def _from_format_1(name: str, fitted: Fitted) -> Ridge:
    """Its runs have the upper triangle of each group's sums."""
    upper, penalty, at = (np.asarray(fitted[f"{name}_{k}"]) for k in ("sums", "penalty", "at"))
    width = int(np.sqrt(2 * upper.shape[1]))
    sums, (rows, columns) = np.empty((len(upper), width, width)), np.triu_indices(width)
    sums[:, rows, columns] = sums[:, columns, rows] = upper
    return Ridge(sums, float(penalty), int(at))


def _packed(matrices: NDArray[Any]) -> Singles:
    return matrices[..., np.tri(matrices.shape[-1], dtype=bool)].astype(np.float32, order="C")


@cache
def _places(width: int) -> Integers:
    """For each cell of a symmetric matrix, its place in the packed triangle."""
    places, (rows, columns) = np.empty((width, width), np.int64), np.tril_indices(width)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
