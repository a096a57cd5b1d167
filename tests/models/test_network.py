"""The blend's network: its hand-written gradient, against finite differences."""

import numpy as np

from featurestore.models.blend.network import HIDDEN_UNITS, HUBER_DELTA, forward, huber_gradient


def test_the_gradient_is_that_of_the_huber_loss():
    random, width = np.random.default_rng(0), 3
    weights = random.normal(0, 0.1, (width + 2) * HIDDEN_UNITS + 1)
    inputs, labels = random.normal(size=(40, width)), random.normal(0, 0.2, (40, 1))

    def loss(weights):
        error = np.abs(forward(weights, inputs)[1] - labels)
        assert 5 < (error < HUBER_DELTA).sum() < 35  # Both of its parts are tried.
        return np.where(
            error < HUBER_DELTA, error**2 / 2 / HUBER_DELTA, error - HUBER_DELTA / 2
        ).mean()

    nudges = 1e-7 * np.eye(len(weights))
    expected = [(loss(weights + nudge) - loss(weights - nudge)) / 2e-7 for nudge in nudges]
    np.testing.assert_allclose(huber_gradient(weights, inputs, labels), expected, atol=1e-6)
