"""The blend's weekly update, beside a least-squares solution made afresh for each week."""

import numpy as np
import pytest

from featurestore.models.blend.recursive import RecursiveRidge
from featurestore.models.blend.ridge import HALF_LIFE, Ridge
from featurestore.models.blend.timeline import WEEK_MICROSECONDS as WEEK
from featurestore.models.blend.timeline import Examples, Timeline

WIDTH, PENALTY, WEEKS = 12, 0.05, 60


def simulate(shares):
    """Inputs as alike as lags are. A year comes before time zero, and groups are of any size."""
    random, count = np.random.default_rng(0), 9000
    inputs = random.normal(size=(count, 1)) + 0.05 * random.normal(size=(count, WIDTH))
    groups = random.choice(len(shares), count, p=shares)
    slopes = random.normal(size=(len(shares), WIDTH))
    labels = (inputs * slopes[groups]).sum(axis=1) + 0.1 * random.normal(size=count)
    issued = np.sort(random.integers(-52 * WEEK, WEEKS * WEEK, count))
    return (
        inputs.astype(np.float32),
        labels,
        Timeline(issued, groups, len(shares), issued + WEEK // 7),
    )


def fitted(inputs, labels, times, groups):
    ridge = Ridge(np.zeros((groups, WIDTH + 1, WIDTH + 1)), PENALTY, 0)
    ridge.add(0, Examples(inputs, labels, times), np.flatnonzero(times.known <= 0))
    return RecursiveRidge.of(ridge, ridge.solve())


def least_squares(inputs, labels, penalty, towards):
    ties = np.sqrt(penalty) * np.eye(WIDTH)
    return np.linalg.lstsq(np.vstack([inputs, ties]), np.r_[labels, ties @ towards])[0]


@pytest.mark.parametrize("shares", [[1.0], [0.25] * 4, [0.9, 0.095, 0.005, 0.0]])
def test_it_keeps_to_the_exact_solution(shares):
    inputs, labels, times = simulate(shares)
    saved = fitted(inputs, labels, times, len(shares)).to_arrays("ridge")
    later, updates = times.known > 0, WEEK * np.arange(WEEKS)
    found = np.full(len(labels), np.nan)
    for _ in range(2):  # Updating changes nothing that is saved.
        running = RecursiveRidge.from_arrays("ridge", saved)
        history = running.walk_forward(
            Examples(inputs[later], labels[later], times[later]), updates
        )
        found[later] = history.predict(inputs[later], times[later])

    learned_at = np.ceil(times.known.clip(0) / WEEK) * WEEK
    scale = np.sqrt(2 ** (learned_at / HALF_LIFE))
    x, y = inputs * scale[:, None], labels * scale
    for at in updates[[0, 1, 2, 30, -1]]:
        known, shared = times.known <= at, np.zeros(WIDTH)
        if len(shares) > 1:
            shared = least_squares(x[known], y[known], 2 * PENALTY * len(shares), shared)
        for group in range(len(shares)):
            own = times.group == group
            weights = least_squares(x[known & own], y[known & own], PENALTY, shared)
            due = own & (times.issued // WEEK * WEEK == at)
            np.testing.assert_allclose(found[due], inputs[due] @ weights, atol=2e-4)
