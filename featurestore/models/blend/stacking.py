"""Stacking: the experts' weights for each band of lead times, from errors made ahead of time.

The weights are those of Bates and Granger: they sum to one, none is negative, and they give the
combination with the least variance. Old errors fade, so an expert that stops working loses its say.
"""

from dataclasses import dataclass

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.ridge import OnlineRegression
from featurestore.models.blend.timeline import DAY_MICROSECONDS, Examples
from featurestore.models.rows import Flags, Floats, Integers

LEAST_WEIGHT = 0.08  # With less, an expert is not worth its time.
_HALF_LIFE = 180 * DAY_MICROSECONDS
_POOLING = 0.3  # How much of the mean of all bands is added to each.
_SHRINKAGE, _SHRINKAGE_DAYS = 0.01, 0.5


@dataclass
class Stack(OnlineRegression):
    """`products` has each band's sums of products of the experts' errors, as they stand `at` a time.

    `days` counts the days of errors in them. The inputs of its examples are the experts' forecasts.
    """

    products: Floats
    days: float
    at: int

    @staticmethod
    def empty(bands: int, experts: int, at: int) -> "Stack":
        return Stack(np.zeros((bands, experts, experts)), 0.0, at)

    def add(self, at: int, examples: Examples, rows: Integers) -> None:
        errors = examples.inputs[rows] - examples.labels[rows, None]
        kept, bands = 0.5 ** ((at - self.at) / _HALF_LIFE), examples.times.group[rows]
        self.products = kept * self.products
        for band in np.unique(bands):
            self.products[band] += error_products(errors[bands == band])
        new_days = len(np.unique(examples.times.known[rows] // DAY_MICROSECONDS))
        self.days, self.at = kept * self.days + new_days, at

    def solve(self) -> Floats:
        """With few days, the errors are taken as nearly independent, which evens the weights out."""
        pooled = self.products + _POOLING * self.products.mean(axis=0)
        shrinkage = _SHRINKAGE + _SHRINKAGE_DAYS / max(self.days, 1)
        return np.array([least_variance(band, shrinkage) for band in pooled])

    def of_experts(self, kept: Flags) -> "Stack":
        return Stack(self.products[:, kept][:, :, kept], self.days, self.at)

    def to_arrays(self) -> Fitted:
        parts = {"stack": self.products, "stack_days": self.days, "stack_at": self.at}
        return {name: np.asarray(part) for name, part in parts.items()}

    @staticmethod
    def from_arrays(fitted: Fitted) -> "Stack":
        days, at = float(fitted["stack_days"]), int(fitted["stack_at"])
        return Stack(np.asarray(fitted["stack"]), days, at)


def error_products(errors: Floats) -> Floats:
    """E'E, where a row counts by its errors' size and not their square, so no bad day decides."""
    weighted: Floats = errors / np.abs(errors).mean(axis=1, keepdims=True).clip(1e-12)
    return weighted.T @ errors


def least_variance(covariance: Floats, shrinkage: float) -> Floats:
    """The weights of least variance, by leaving out the most negative until none is.

    `shrinkage` is the share by which each variance is raised.
    """
    variances = covariance.diagonal()
    covariance = covariance + np.diag(shrinkage * variances + 1e-9 * variances.mean() + 1e-30)
    weights, active = np.zeros(len(covariance)), np.arange(len(covariance))
    while (found := np.linalg.solve(covariance[active][:, active], np.ones(len(active)))).min() < 0:
        active = np.delete(active, found.argmin())
    weights[active] = found / found.sum()
    return weights
