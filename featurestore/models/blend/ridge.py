"""Ridge regression, one for each group, with each shrunk towards the weights that all share.

That partial pooling is what lets a short history support many inputs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from featurestore.models.blend.timeline import WEEK_MICROSECONDS, Examples, Issues
from featurestore.models.rows import Floats, Integers

HALF_LIFE = 200 * WEEK_MICROSECONDS  # Of a row's weight.
_PENALTIES = np.geomspace(0.03, 1e3, 19)
_PENALTY_SHARE = 0.5  # A penalty a little below the likeliest forecasts better.
_CHUNK_ROWS, _PREDICTED_ROWS = 8192, 512


@dataclass(frozen=True)
class WeightHistory:
    """A regression's weights after each update: `weights[n]` has a row per group."""

    updates: Integers
    weights: list[Floats]

    def predict(self, inputs: np.ndarray, issues: Issues) -> Floats:
        forecasts = np.empty(len(inputs))
        for update, rows in issues.by_update(self.updates):
            for start in range(0, len(rows), _PREDICTED_ROWS):
                own = rows[start : start + _PREDICTED_ROWS]
                # Unlike a matrix product, this rounds a row the same whatever rows are beside it.
                forecasts[own] = (inputs[own] * self.weights[update][issues.group[own]]).sum(axis=1)
        return forecasts


class OnlineRegression(ABC):
    """A linear regression per group that takes in rows as their labels arrive."""

    @abstractmethod
    def add(self, at: int, examples: Examples, rows: Integers) -> None:
        """Takes in these rows at that time."""

    @abstractmethod
    def solve(self) -> Floats:
        """A row of weights per group."""

    def walk_forward(self, examples: Examples, updates: Integers) -> WeightHistory:
        """Takes in, at each update, the labels that have arrived since the last."""
        weights: list[Floats] = []
        arrived = pairwise([0, *examples.times.arrived_by(updates)])
        for at, (first, end) in zip(updates.tolist(), arrived, strict=True):
            if first < end:
                self.add(at, examples, examples.times.arrivals[first:end])
            weights.append(self.solve() if first < end or not weights else weights[-1])
        return WeightHistory(updates, weights)


@dataclass
class Ridge(OnlineRegression):
    """The normal equations: `sums` has each group's [X y]'[X y], over the rows known `at` a time."""

    sums: Floats
    penalty: float
    at: int

    @staticmethod
    def empty(examples: Examples, penalty: float) -> "Ridge":
        groups, width = examples.times.groups, examples.inputs.shape[1] + 1
        return Ridge(np.zeros((groups, width, width)), penalty, int(examples.times.issued.min()))

    def add(self, at: int, examples: Examples, rows: Integers) -> None:
        self.sums *= 0.5 ** ((at - self.at) / HALF_LIFE)
        self.at = at
        _add_products(self.sums, examples, rows)

    def solve(self) -> Floats:
        prior = pooling_term(self.sums.mean(axis=0), self.penalty, len(self.sums))
        moments, gram = self.sums[:, :-1, -1] + prior, self.sums[:, :-1, :-1]
        # Changing the diagonal and putting it back is far quicker than copying the sums.
        diagonal = np.einsum("gii->gi", gram)
        plain = diagonal.copy()
        diagonal += self.penalty
        weights = np.asarray(np.linalg.solve(gram, moments[:, :, None])[:, :, 0], dtype=np.float64)
        diagonal[:] = plain
        return weights


def likeliest_ridge(examples: Examples) -> Ridge:
    """A ridge on all rows alike, with the penalty that maximises their marginal likelihood."""
    ridge, times = Ridge.empty(examples, 0), examples.times
    sums = ridge.sums
    _add_products(sums, examples, times.arrivals)
    eigenvalues, eigenvectors = np.linalg.eigh(sums[:, :-1, :-1])
    projected = np.einsum("gij,gi->gj", eigenvectors, sums[:, :-1, -1])
    penalised = eigenvalues.clip(0) + _PENALTIES[:, None, None]
    residual = (sums[:, -1, -1] - (projected**2 / penalised).sum(axis=2)).clip(1e-12)
    counts = np.bincount(times.group, minlength=times.groups)
    complexity = np.log(penalised / _PENALTIES[:, None, None]).sum(axis=2)
    likeliest = _PENALTIES[(counts * np.log(residual) + complexity).sum(axis=1).argmin()]
    return replace(ridge, penalty=_PENALTY_SHARE * float(likeliest))


def huber_weighted(examples: Examples, weights: Floats) -> Examples:
    """With less weight on rows whose residual under these weights is above their group's mean.

    That is a step of iteratively reweighted least squares, so storms and odd days teach less.
    """
    always, groups = WeightHistory(np.zeros(1, np.int64), [weights]), examples.times.group
    sizes = np.abs(examples.labels - always.predict(examples.inputs, examples.times))
    limits = (np.bincount(groups, sizes)[groups] / np.bincount(groups)[groups]).clip(1e-12)
    return replace(examples, weights=limits / np.maximum(sizes, limits))


def pooling_term(mean_sums: Floats, penalty: float, groups: int) -> Floats:
    """The penalty times the shared weights. Added to X'y, it shrinks a group towards those."""
    if groups == 1:
        return np.zeros(len(mean_sums) - 1)
    # The groups err together, so their mean is worth no more than one of them.
    gram = mean_sums[:-1, :-1] + 2 * penalty * np.eye(len(mean_sums) - 1)
    return penalty * np.asarray(np.linalg.solve(gram, mean_sums[:-1, -1]), dtype=np.float64)


def _add_products(sums: Floats, examples: Examples, rows: Integers) -> None:
    groups = examples.times.group
    for start in range(0, len(rows), _CHUNK_ROWS):
        chunk = rows[start : start + _CHUNK_ROWS]
        chunk = chunk[groups[chunk].argsort(kind="stable")]
        block = examples.block(chunk)
        ends = np.bincount(groups[chunk]).cumsum().tolist()
        for group, (first, end) in enumerate(pairwise([0, *ends])):
            if first < end:
                sums[group] += block[first:end].T @ block[first:end]
