"""A small neural network, shared by all hours. It finds the interactions that a ridge is not told."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Fitted, Floats
from featurestore.models.blend.timeline import WEEK, Integers, Timeline

Singles = NDArray[np.float32]

_HIDDEN, _BATCH = 128, 128
_PASSES, _FEWEST_STEPS, _MOST_STEPS = 7, 300, 5000
_ZEROS = np.zeros(_HIDDEN, np.float32)  # NumPy compares with a row five times as fast as with 0.
_SQUARED_WITHIN = 0.1  # Errors beyond this many standard deviations count only by their size.
_KEPT_OF_UPDATES = 0.8  # Each week, so that one season's lessons fade before the next.


@dataclass(frozen=True)
class _Lesson:
    steps: int
    rate: float
    decay: float
    half_life: int


_FIT = _Lesson(0, rate=0.006, decay=0.05, half_life=260 * WEEK)
_UPDATE = _Lesson(12, rate=0.001, decay=0.0, half_life=26 * WEEK)


@dataclass(frozen=True)
class Network:
    """One hidden layer, in one array of `weights`. Its output is in units of `size`."""

    weights: Singles
    size: float
    seed: int

    @staticmethod
    def fit(inputs: Singles, labels: Floats, times: Timeline, seed: int) -> "Network":
        random, width = np.random.default_rng(seed), inputs.shape[1]
        weights = np.zeros((width + 2) * _HIDDEN + 1, np.float32)
        _layers(weights)[0][:-1] = random.normal(size=(width, _HIDDEN)) / np.sqrt(width)
        steps = int(np.clip(len(labels) * _PASSES // _BATCH, _FEWEST_STEPS, _MOST_STEPS))
        untrained = Network(weights, max(float(labels.std()), 1e-9), seed)
        return untrained._taught(inputs, labels, times, times.arrivals, replace(_FIT, steps=steps))

    def follow(self, inputs: Singles, labels: Floats, times: Timeline, updates: Integers) -> Floats:
        """Each row's forecast. At each update the network takes a few steps on the labels so far."""
        network, forecasts = self, np.empty(len(labels))
        for _, new, due in times.between(updates):
            if new.start < new.stop:
                faded = self.weights + _KEPT_OF_UPDATES * (network.weights - self.weights)
                seen = times.arrivals[: new.stop]
                network = replace(self, weights=faded)._taught(inputs, labels, times, seen, _UPDATE)
            forecasts[due] = network._apply(inputs[due])
        return forecasts

    def _apply(self, inputs: Singles) -> Floats:
        # A product for each row, since one for all would round a row by its place among them.
        _, output = _forward(self.weights, inputs[:, None, :])
        return self.size * output.ravel().astype(np.float64)

    def _taught(
        self, inputs: Singles, labels: Floats, times: Timeline, rows: Integers, lesson: _Lesson
    ) -> "Network":
        """After AdamW on a Huber loss, over batches that favour the newer rows."""
        random = np.random.default_rng([self.seed, len(rows)])
        chances = np.cumsum(0.5 ** ((times.known[rows[-1]] - times.known[rows]) / lesson.half_life))
        draws = np.sort(random.uniform(0, chances[-1], lesson.steps * _BATCH))
        batches = random.permutation(rows[chances.searchsorted(draws)]).reshape(-1, _BATCH)
        wanted = (labels[batches, None] / self.size).astype(np.float32)

        weights = self.weights.copy()
        slopes, drift, spread = np.zeros((3, len(weights)), np.float32)
        (lower, upper), outputs = _layers(slopes), _layers(weights)[1][:-1].T
        ones = np.ones(_BATCH, np.float32)
        warm_up = min(50, 0.6 * lesson.steps)
        for step, batch in enumerate(batches):
            chosen = inputs[batch]
            hidden, output = _forward(weights, chosen)
            blame = (output - wanted[step]).clip(-_SQUARED_WITHIN, _SQUARED_WITHIN)
            blame /= _SQUARED_WITHIN * _BATCH
            upper[:-1], upper[-1] = hidden.T @ blame, blame.sum()
            np.multiply(hidden > 0, blame, out=hidden)
            lower[:-1], lower[-1] = chosen.T @ hidden, ones @ hidden
            lower *= outputs
            rate = lesson.rate * min((step + 1) / warm_up, 1 - step / lesson.steps)
            # These sums are ten and a hundred times Adam's moving means, which cancels in their ratio.
            drift *= 0.9
            drift += slopes
            spread *= 0.99
            spread += np.square(slopes, out=slopes)
            weights *= 1 - rate * lesson.decay
            weights -= drift / (np.sqrt(spread) + 1e-5) * rate
        return replace(self, weights=weights)

    def to_arrays(self) -> Fitted:
        return {"network": self.weights, "network_size": np.array(self.size)}

    @staticmethod
    def from_arrays(fitted: Fitted, seed: int) -> "Network":
        return Network(np.asarray(fitted["network"]), float(fitted["network_size"]), seed)


def _forward(weights: Singles, inputs: Singles) -> tuple[Singles, Singles]:
    lower, upper = _layers(weights)
    hidden = inputs @ lower[:-1]
    hidden += lower[-1]
    np.maximum(hidden, _ZEROS, out=hidden)
    return hidden, hidden @ upper[:-1] + upper[-1]


def _layers(weights: Singles) -> tuple[Singles, Singles]:
    """Views of the two layers. The last row of each is its bias."""
    return weights[: -_HIDDEN - 1].reshape(-1, _HIDDEN), weights[-_HIDDEN - 1 :, None]
