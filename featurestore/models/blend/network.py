"""A multilayer perceptron with one hidden ReLU layer, trained by AdamW on a Huber loss.

All groups share it. It finds the interactions that the ridge is not given.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.timeline import WEEK_MICROSECONDS, Examples, Issues
from featurestore.models.rows import Floats, Integers, Singles

HIDDEN_UNITS, BATCH_SIZE = 128, 128
HUBER_DELTA = 0.1  # In standard deviations of the label.
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS = 7, 300, 4400
_BETA_1, _BETA_2, _EPSILON = 0.9, 0.99, 1e-5
_FINE_TUNING_KEPT = 0.8  # At each update, so that what one season taught fades before the next.
_ZEROS = np.zeros(HIDDEN_UNITS, np.float32)  # NumPy's maximum is five times as slow with a plain 0.


@dataclass(frozen=True)
class _Schedule:
    """How to train. A row's chance of being drawn halves with each `half_life` of its age."""

    steps: int
    learning_rate: float
    weight_decay: float
    half_life: int

    def rate_at(self, step: int) -> float:
        """A linear warm-up, and then a linear decay to zero."""
        warm_up = min(50, 0.6 * self.steps)
        return self.learning_rate * min((step + 1) / warm_up, 1 - step / self.steps)


_BEGIN = _Schedule(0, learning_rate=0.006, weight_decay=0.05, half_life=260 * WEEK_MICROSECONDS)
_FINISH = replace(_BEGIN, learning_rate=0.0045, half_life=156 * WEEK_MICROSECONDS)
_FINE_TUNE = _Schedule(12, learning_rate=0.001, weight_decay=0.0, half_life=26 * WEEK_MICROSECONDS)


@dataclass(frozen=True)
class Network:
    """Both layers are in the one array of `weights`. The output is in units of `scale`."""

    weights: Singles
    scale: float
    seed: int

    @staticmethod
    def begun(examples: Examples, at: int, seed: int) -> "Network":
        """A new network after the first half of its training, on the labels known at that time."""
        random, width = np.random.default_rng(seed), examples.inputs.shape[1]
        weights = np.zeros((width + 2) * HIDDEN_UNITS + 1, np.float32)
        _layers(weights)[0][:-1] = random.normal(size=(width, HIDDEN_UNITS)) / np.sqrt(width)
        untrained = Network(weights, max(float(examples.labels.std()), 1e-9), seed)
        known = examples.times.arrivals[: (examples.times.known <= at).sum()]
        return untrained._train(examples, known, _half_of_a_fit(_BEGIN, examples))

    def finished(self, examples: Examples) -> "Network":
        """After the second half: a warm restart, on all rows."""
        return self._train(examples, examples.times.arrivals, _half_of_a_fit(_FINISH, examples))

    def walk_forward(self, examples: Examples, updates: Integers) -> "NetworkHistory":
        """Fine-tunes, at each update with new labels, on all that have arrived since the fit."""
        network, networks = self, []
        for before, arrived in pairwise([0, *examples.times.arrived_by(updates)]):
            if before < arrived:
                faded = self.weights + _FINE_TUNING_KEPT * (network.weights - self.weights)
                known = examples.times.arrivals[:arrived]
                network = replace(self, weights=faded)._train(examples, known, _FINE_TUNE)
            networks.append(network)
        return NetworkHistory(updates, networks)

    def predict(self, inputs: Singles) -> Floats:
        # A product for each row, since one for all would round a row by its place among them.
        _, output = forward(self.weights, inputs[:, None, :])
        return self.scale * output.ravel().astype(np.float64)

    def _train(self, examples: Examples, rows: Integers, schedule: _Schedule) -> "Network":
        """The network after AdamW on these rows, which are in the order that their labels came."""
        random, known = np.random.default_rng([self.seed, len(rows)]), examples.times.known[rows]
        chances = np.cumsum(0.5 ** ((known[-1] - known) / schedule.half_life))
        draws = np.sort(random.uniform(0, chances[-1], schedule.steps * BATCH_SIZE))
        batches = random.permutation(rows[chances.searchsorted(draws)]).reshape(-1, BATCH_SIZE)
        labels = (examples.labels[batches, None] / self.scale).astype(np.float32)

        weights = self.weights.copy()
        first_moment, second_moment = np.zeros((2, len(weights)), np.float32)
        for step, batch in enumerate(batches):
            gradient = huber_gradient(weights, examples.inputs[batch], labels[step])
            # Adam's factors 1 - β₁ and √(1 - β₂) are both a tenth, so they cancel in the ratio.
            first_moment *= _BETA_1
            first_moment += gradient
            second_moment *= _BETA_2
            second_moment += np.square(gradient, out=gradient)
            rate = schedule.rate_at(step)
            weights *= 1 - rate * schedule.weight_decay
            weights -= first_moment / (np.sqrt(second_moment) + _EPSILON) * rate
        return replace(self, weights=weights)

    def to_arrays(self) -> Fitted:
        return {"network": self.weights, "network_scale": np.array(self.scale)}

    @staticmethod
    def from_arrays(fitted: Fitted, seed: int) -> "Network":
        return Network(np.asarray(fitted["network"]), float(fitted["network_scale"]), seed)


@dataclass(frozen=True)
class NetworkHistory:
    """The network after each update."""

    updates: Integers
    networks: list[Network]

    def predict(self, inputs: Singles, issues: Issues) -> Floats:
        forecasts = np.empty(len(inputs))
        for update, rows in issues.by_update(self.updates):
            forecasts[rows] = self.networks[update].predict(inputs[rows])
        return forecasts


def _half_of_a_fit(schedule: _Schedule, examples: Examples) -> _Schedule:
    steps = np.clip(len(examples.labels) * _EPOCHS // BATCH_SIZE, _FEWEST_STEPS, _MOST_STEPS)
    return replace(schedule, steps=int(steps) // 2)


def forward(weights: Singles, inputs: Singles) -> tuple[Singles, Singles]:
    """The hidden layer's activations, and the output."""
    hidden_layer, output_layer = _layers(weights)
    hidden = inputs @ hidden_layer[:-1]
    hidden += hidden_layer[-1]
    np.maximum(hidden, _ZEROS, out=hidden)
    return hidden, hidden @ output_layer[:-1] + output_layer[-1]


def huber_gradient(weights: Singles, inputs: Singles, labels: Singles) -> Singles:
    """The gradient of the batch's mean Huber loss over `HUBER_DELTA`, by backpropagation."""
    hidden, output = forward(weights, inputs)
    by_output = (output - labels).clip(-HUBER_DELTA, HUBER_DELTA)
    by_output /= HUBER_DELTA * len(inputs)
    gradient = np.empty_like(weights)
    of_hidden_layer, of_output_layer = _layers(gradient)
    of_output_layer[:-1], of_output_layer[-1] = hidden.T @ by_output, by_output.sum()
    by_unit = np.multiply(hidden > 0, by_output, out=hidden)
    of_hidden_layer[:-1] = inputs.T @ by_unit
    of_hidden_layer[-1] = np.ones(len(inputs), weights.dtype) @ by_unit
    of_hidden_layer *= _layers(weights)[1][:-1].T
    return gradient


def _layers(weights: Singles) -> tuple[Singles, Singles]:
    """Views of the hidden and the output layer. The last row of each is its bias."""
    split = -HIDDEN_UNITS - 1
    return weights[:split].reshape(-1, HIDDEN_UNITS), weights[split:, None]
