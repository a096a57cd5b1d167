"""The profile: one small ridge regression for all hours, which knows nothing of recent load.

It has a level for each hour of working and free days, and a curve for each kind of weather. It is
the expert for short histories, and for load that follows the wind or the sun, where last week's
load says little. It is solved daily, and then corrected by the same regression on its last few days.
"""

from dataclasses import dataclass

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.inputs import Inputs
from featurestore.models.blend.ridge import OnlineRegression
from featurestore.models.blend.timeline import DAY_MICROSECONDS, Examples
from featurestore.models.rows import Floats, Integers, Singles
from featurestore.project import DAY, HOUR

# For the regression and for its correction: a row's half-life, and the penalty in hours of rows.
_HALF_LIVES = np.array([30, 2]) * DAY_MICROSECONDS
_PENALTIES = 0.5, 60.0
_DAY_OFF_SIZE, _WEEKDAY_SIZE, _TEMPERATURE_SIZE, _CLOCK_SIZE = 0.7, 0.2, 0.4, 0.25


def profile_matrix(inputs: Inputs) -> Singles:
    """Its design matrix. One penalty serves all columns, so each one's size sets its freedom."""
    day_off, weekday = inputs.is_day_off, inputs.column("weekday")
    hours = inputs.column("minute_of_day") / 60
    columns = [
        np.full(len(hours), 3),
        day_off,
        *(_WEEKDAY_SIZE * (weekday == n) for n in range(1, 8)),
    ]
    clock = []
    if inputs.rows.interval_seconds < DAY:
        # Linear splines around the clock, with a knot at each hour.
        levels = (1 - np.abs((hours - np.arange(24)[:, None] + 12) % 24 - 12)).clip(0)
        columns += [*levels, *(_DAY_OFF_SIZE * day_off * levels)]
        clock = inputs.clock[:4]
    for name, curve in inputs.curves.items():
        size = _TEMPERATURE_SIZE if name in inputs.encoding.temperatures else 1.0
        columns += [size * column for column in curve]
        columns += [size * _CLOCK_SIZE * curve[0] * wave for wave in clock]
    return np.ascontiguousarray(np.array(columns, np.float32).T)


@dataclass
class Profile(OnlineRegression):
    """`sums` has [X y]'[X y] twice, fading slowly and quickly, over the rows known `at` a time.

    They are divided by `rows_an_hour`, so that the penalties hold on any grid and for any horizon.
    """

    sums: Floats
    rows_an_hour: float
    at: int

    @staticmethod
    def empty(examples: Examples, interval_seconds: int) -> "Profile":
        width, known = examples.inputs.shape[1] + 1, examples.times.known
        hours = max(np.ptp(known) / 1e6, DAY) / max(HOUR, interval_seconds)
        return Profile(np.zeros((2, width, width)), len(known) / hours, int(known.min()))

    def add(self, at: int, examples: Examples, rows: Integers) -> None:
        block = examples.block(rows)
        ages = at - examples.times.known[rows]
        self.sums = self.sums * 0.5 ** ((at - self.at) / _HALF_LIVES[:, None, None])
        for sums, half_life in zip(self.sums, _HALF_LIVES, strict=True):
            sums += block.T * (0.5 ** (ages / half_life) / self.rows_an_hour) @ block
        self.at = at

    def solve(self) -> Floats:
        weights = np.zeros(self.sums.shape[1] - 1)
        for sums, penalty in zip(self.sums, _PENALTIES, strict=True):
            gram, moments = sums[:-1, :-1], sums[:-1, -1]
            penalised = gram + penalty * np.eye(len(gram))
            weights += np.linalg.solve(penalised, moments - gram @ weights)
        return weights[None]

    def to_arrays(self) -> Fitted:
        parts = {"sums": self.sums, "rows_an_hour": self.rows_an_hour, "at": self.at}
        return {f"profile_{name}": np.asarray(part) for name, part in parts.items()}

    @staticmethod
    def from_arrays(fitted: Fitted) -> "Profile":
        sums, at = np.asarray(fitted["profile_sums"]), int(fitted["profile_at"])
        return Profile(sums, float(fitted["profile_rows_an_hour"]), at)
