"""A fitted ridge as it is saved and kept current: by recursive least squares, in square-root form.

A week's few rows change a group's solution far more cheaply than solving for it again, and the
square root keeps that accurate in single precision. Older rows do not fade here; newer ones count
for more, which comes to the same except that the penalty fades too.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.ridge import (
    HALF_LIFE,
    OnlineRegression,
    Ridge,
    WeightHistory,
    pooling_term,
)
from featurestore.models.blend.timeline import Examples
from featurestore.models.rows import Floats, Integers, Singles

_BLOCK_ROWS = 32  # Of a group. The cost of a row grows with their number.
_SAVED = "roots", "mean_sums", "weights", "penalty", "at"


@dataclass
class RecursiveRidge(OnlineRegression):
    """A group's root R has R'R = (X'X + penalty)⁻¹. `saved_*` are lower triangles, as fitted."""

    saved_roots: Singles
    saved_mean_sums: Singles
    weights: Floats
    penalty: float
    at: int

    @staticmethod
    def of(ridge: Ridge, weights: Floats) -> "RecursiveRidge":
        """One that goes on from that ridge, whose solution is `weights`."""
        gram = ridge.sums[:, :-1, :-1] + ridge.penalty * np.eye(ridge.sums.shape[1] - 1)
        roots = np.linalg.inv(np.linalg.cholesky(gram))
        mean_sums = _packed(ridge.sums.mean(axis=0))
        return RecursiveRidge(_packed(roots), mean_sums, weights, ridge.penalty, ridge.at)

    def solve(self) -> Floats:
        return self.weights

    def add(self, at: int, examples: Examples, rows: Integers) -> None:
        groups = examples.times.group
        rows = rows[groups[rows].argsort(kind="stable")]
        emphasis = 2 ** ((at - self.at) / HALF_LIFE / 2)
        new = examples.block(rows) * emphasis
        counts = np.bincount(groups[rows], minlength=len(self.weights))
        starts, self.weights = counts.cumsum() - counts, self.weights.copy()
        for done in range(0, counts.max(), _BLOCK_ROWS):
            place = np.arange(done, min(done + _BLOCK_ROWS, counts.max()))
            which = slice(None) if counts.min() > done else np.flatnonzero(counts > done)
            block = new.take(starts[which, None] + place, axis=0, mode="clip")
            block[place >= counts[which, None]] = 0  # A row of zeros changes nothing.
            self._add_block(block, which)

        # The shared weights have moved too, and every group's move with them.
        before = self._pooling_term
        self._mean_sums += new.T @ new / len(counts)
        self._pooling_term = pooling_term(self._mean_sums, self.penalty, len(counts))
        moved = self._roots @ (self._pooling_term - before).astype(np.float32)
        self.weights += (moved[:, None] @ self._roots)[:, 0]

    def _add_block(self, block: Floats, which: slice | Integers) -> None:
        """Andrews' square-root update, for a block of (group, row, inputs and label)."""
        inputs, roots = block[:, :, :-1], self._roots[which]
        innovations = block[:, :, -1:] - inputs @ self.weights[which, :, None]
        whitened = (roots @ inputs.mT.astype(np.float32)).astype(np.float64)
        covariance = whitened.mT @ whitened + np.eye(block.shape[1])
        gains = whitened.mT.astype(np.float32) @ roots
        self.weights[which] += (np.linalg.solve(covariance, innovations).mT @ gains)[:, 0]
        shrinkage = whitened @ np.linalg.inv(covariance + np.linalg.cholesky(covariance))
        self._roots[which] -= shrinkage.astype(np.float32) @ gains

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
    def _pooling_term(self) -> Floats:
        return pooling_term(self._mean_sums, self.penalty, len(self.weights))

    def to_arrays(self, name: str) -> Fitted:
        parts = self.saved_roots, self.saved_mean_sums, self.weights, self.penalty, self.at
        return {f"{name}_{key}": np.asarray(part) for key, part in zip(_SAVED, parts, strict=True)}

    @staticmethod
    def from_arrays(name: str, fitted: Fitted) -> "RecursiveRidge":
        roots, mean_sums, weights, penalty, at = (np.asarray(fitted[f"{name}_{k}"]) for k in _SAVED)
        return RecursiveRidge(roots, mean_sums, weights, float(penalty), int(at))


def replay_ridge(
    examples: Examples, updates: Integers, penalty: float
) -> tuple[RecursiveRidge, WeightHistory]:
    """Fits a ridge by walking forward. Gives it as it ends, and the weights that it had on the way."""
    ridge = Ridge.empty(examples, penalty)
    history = ridge.walk_forward(examples, updates)
    return RecursiveRidge.of(ridge, history.weights[-1]), history


def _packed(matrices: np.ndarray) -> Singles:
    return matrices[..., np.tri(matrices.shape[-1], dtype=bool)].astype(np.float32, order="C")


@cache
def _places(width: int) -> Integers:
    """For each cell of a symmetric matrix, its place in the packed triangle."""
    places, (rows, columns) = np.empty((width, width), np.int64), np.tril_indices(width)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
