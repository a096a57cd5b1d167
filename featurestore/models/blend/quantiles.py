"""Quantiles of past errors, per group, that move until they cover what they should."""

import numpy as np

from featurestore.models.base import Floats
from featurestore.models.blend.timeline import Timeline

# In usual errors per label. Larger steps follow a change sooner, and make the bands jumpier.
_STEP = 0.04


def follow(
    marks: Floats, levels: Floats, errors: Floats, times: Timeline, step: float
) -> tuple[Floats, Floats]:
    """Each row's quantiles of its error as they stood at its issue, and `marks` after all labels.

    `marks` is (group, level). A label above a mark raises it by `level`, and one below lowers it by
    `1 - level`, so it rests where the right share falls below it, whatever the errors' distribution.
    """
    queue = times.queued(errors, len(marks))[:, :, None]
    path = np.empty((len(queue) + 1, *marks.shape))
    path[0] = marks
    up, down = step * _STEP * levels, step * _STEP * (1 - levels)
    for seen, error in enumerate(queue):
        path[seen + 1] = path[seen] + up * (error > path[seen]) - down * (error < path[seen])
    return uncrossed(path[times.seen_in_group, times.group]), path[-1]


def uncrossed(quantiles: Floats) -> Floats:
    """Sorting crossed quantiles never raises their pinball loss."""
    return np.sort(quantiles, axis=-1)
