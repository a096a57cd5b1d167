"""Online conformal quantiles of the error, by quantile tracking, for each group.

An error above a quantile raises it by a step times its level, and one below lowers it by a step
times the rest. That is gradient descent on the pinball loss, so each quantile settles where the
right share of errors falls below it, whatever their distribution.
"""

from dataclasses import dataclass

import numpy as np

from featurestore.models.blend.timeline import Issues, Timeline
from featurestore.models.rows import Floats


@dataclass(frozen=True)
class QuantileHistory:
    """`path[n]` has the quantiles by (group, level), after the first n labels of each group."""

    path: Floats
    times: Timeline

    def at(self, issues: Issues) -> Floats:
        """Each row's quantiles as they stood at its issue."""
        return uncrossed(self.path[self.times.arrived_in_group(issues), issues.group])


def track_quantiles(
    start: Floats, levels: Floats, errors: Floats, times: Timeline, step_size: float
) -> QuantileHistory:
    """Moves the quantiles from `start`, by (group, level), as each error arrives."""
    by_group = times.by_group(errors)[:, :, None]
    path = np.empty((len(by_group) + 1, *start.shape))
    path[0] = start
    up, down = step_size * levels, step_size * (1 - levels)
    for seen, error in enumerate(by_group):
        path[seen + 1] = path[seen] + up * (error > path[seen]) - down * (error < path[seen])
    return QuantileHistory(path, times)


def uncrossed(quantiles: Floats) -> Floats:
    """Quantiles in order. Sorting crossed ones never raises their pinball loss."""
    return np.sort(quantiles, axis=-1)
