"""What past errors say about the next one: which way it leans, how large it is, and its quantiles."""

from dataclasses import dataclass

import numpy as np

from featurestore.models.base import Fitted, Floats
from featurestore.models.blend import quantiles
from featurestore.models.blend.network import Singles
from featurestore.models.blend.ridge import Ridge
from featurestore.models.blend.running import RunningRidge
from featurestore.models.blend.timeline import WEEK, Integers, Timeline

# The days of errors that are averaged: of all rows, and of the row's own group.
_ALL_DAYS, _OWN_DAYS = np.array([0, 1 / 6, 1, 3, 7]), np.array([1, 2, 5, 6, 7, 14, 28])
_WILD = 6.0  # In usual errors. A larger one counts as this, so that one bad day teaches little.
_SMALLEST_SPREAD = 0.4  # Of the group's recent errors.


@dataclass
class Calibration:
    """Errors are measured in `usual` ones. The last month's are kept, with their times."""

    usual: float
    rows_a_day: float
    step: float
    kept_errors: Floats
    kept_times: Timeline
    lean: RunningRidge
    spread: RunningRidge
    marks: Floats

    @staticmethod
    def fit(
        errors: Floats,
        conditions: Singles,
        times: Timeline,
        updates: Integers,
        groups: int,
        levels: Floats,
    ) -> "Calibration":
        usual = max(float(np.abs(errors).mean()), 1e-12)
        rows_a_day = len(errors) / max(np.ptp(times.known) * 7 / WEEK, 1)
        errors = errors / usual
        signed, sizes = _recent(errors, np.zeros_like(errors), times, rows_a_day, groups)
        tame, causes = errors.clip(-_WILD, _WILD), np.hstack([sizes, conditions])
        lean = Ridge.suited_to(signed, tame, times, groups)
        left = errors - lean.follow(signed, tame, times, updates)
        misses = np.abs(left).clip(max=_WILD)
        spread = Ridge.suited_to(causes, misses - _usual_miss(sizes), times, groups)
        excess = spread.follow(causes, misses - _usual_miss(sizes), times, updates)
        scaled = left / _expected_miss(excess, sizes)
        marks = np.tile(np.quantile(scaled[len(scaled) // 4 :], levels), (groups, 1))
        # A group's labels of one day err together, so they share one step. Marks that rest on few
        # days are less sure, and move faster.
        haste = float(np.sqrt(365 * rows_a_day / len(errors)).clip(1, 4))
        step = haste * min(groups / rows_a_day, 1.0)
        _, marks = quantiles.follow(marks, levels, scaled, times, step)
        kept = times.arrivals[-int(2 * _OWN_DAYS[-1] * rows_a_day) :]
        ridges = RunningRidge.of(lean), RunningRidge.of(spread)
        return Calibration(usual, rows_a_day, step, errors[kept], times[kept], *ridges, marks)

    def follow(
        self,
        errors: Floats,
        dissent: Floats,
        conditions: Singles,
        times: Timeline,
        updates: Integers,
        levels: Floats,
    ) -> tuple[Floats, Floats]:
        """Each row's correction, and its quantiles' distances from the corrected forecast.

        `dissent` is the second expert's forecast less the first's.
        """
        errors = errors / self.usual
        signed, sizes = _recent(
            np.r_[self.kept_errors, errors],
            dissent / self.usual,
            self.kept_times.then(times),
            self.rows_a_day,
            len(self.marks),
        )
        correction = self.lean.follow(signed, errors.clip(-_WILD, _WILD), times, updates)
        left = errors - correction
        beyond = np.abs(left).clip(max=_WILD) - _usual_miss(sizes)
        excess = self.spread.follow(np.hstack([sizes, conditions]), beyond, times, updates)
        miss = _expected_miss(excess, sizes)
        bands, _ = quantiles.follow(self.marks, levels, left / miss, times, self.step)
        return self.usual * correction, self.usual * miss[:, None] * bands

    def to_arrays(self) -> Fitted:
        return {
            "scales": np.array([self.usual, self.rows_a_day, self.step]),
            "kept_errors": self.kept_errors,
            "kept_times": self.kept_times.as_array(),
            **self.lean.to_arrays("lean"),
            **self.spread.to_arrays("spread"),
            "marks": self.marks,
        }

    @staticmethod
    def from_arrays(fitted: Fitted) -> "Calibration":
        usual, rows_a_day, step = np.asarray(fitted["scales"]).tolist()
        return Calibration(
            usual,
            rows_a_day,
            step,
            np.asarray(fitted["kept_errors"]),
            Timeline(*np.asarray(fitted["kept_times"])),
            RunningRidge.from_arrays("lean", fitted),
            RunningRidge.from_arrays("spread", fitted),
            np.asarray(fitted["marks"]),
        )


def _recent(
    errors: Floats, dissent: Floats, times: Timeline, rows_a_day: float, groups: int
) -> tuple[Floats, Floats]:
    """The means of the errors known at each issue, with the dissent; and the means of their sizes.

    They are for the last rows: those that `dissent` is for.
    """
    first = len(errors) - len(dissent)
    overall, own = (
        (days * rows_a_day).round().clip(1).astype(np.int64)
        for days in (_ALL_DAYS, _OWN_DAYS / groups)
    )
    signed = times.recent_means(errors.clip(-3 * _WILD, 3 * _WILD), overall, own, first)
    sizes = times.recent_means(np.abs(errors), overall[2:], own[-3::2], first)
    return np.column_stack([signed, dissent]), sizes


def _usual_miss(sizes: Floats) -> Floats:
    """The size of the group's errors in the last month, steadied by that of all history."""
    return 0.8 * sizes[:, -1] + 0.2


def _expected_miss(excess: Floats, sizes: Floats) -> Floats:
    return np.maximum(_usual_miss(sizes) + excess, _SMALLEST_SPREAD * _usual_miss(sizes))
