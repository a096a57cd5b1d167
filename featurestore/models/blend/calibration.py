"""What past errors say about the next one: its bias, its size, and so its quantiles.

1. Bias correction: a ridge regression of the error on moving averages of earlier errors.
2. Error scale: another ridge, of the size of what is left.
3. Conformal quantiles of what is left, in units of that scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from featurestore.models.base import Fitted, PastErrors
from featurestore.models.blend.conformal import QuantileHistory, track_quantiles
from featurestore.models.blend.recursive import RecursiveRidge, replay_ridge
from featurestore.models.blend.ridge import WeightHistory, likeliest_ridge
from featurestore.models.blend.timeline import DAY_MICROSECONDS, Examples, Issues, Timeline
from featurestore.models.rows import Floats, Integers, Singles

# The moving averages' lengths in days: over all rows, and over the row's own group.
_BIAS_DAYS = np.array([0, 1 / 6, 1, 3, 7]), np.array([1, 2, 5, 6, 7, 14, 28])
_SCALE_DAYS = np.array([1, 3, 7]), np.array([7, 28])
_KEPT_DAYS = 100
# In mean errors. Larger ones are clipped, so that one bad day or wrong reading does little: as the
# bias's inputs, as its labels, and as the scale's labels.
_LARGEST_SEEN, _LARGEST_BIAS, _LARGEST_SIZE = 4.0, 2.0, 6.0
_BIAS_PENALTY = 400  # In days, since a day's errors go together. A bias needs months of evidence.
_SMALLEST_SCALE = 0.4  # Of the group's recent errors.
_PRIOR_DAYS = 30
_WIDENING, _WIDENING_DAYS = 0.6, 25
_STEP_SIZE = 0.04  # Larger steps follow a change sooner, and make the bands jumpier.


@dataclass(frozen=True)
class Context:
    """What is known of some rows before their errors are.

    `conditions` are the inputs that make a forecast more or less certain. `targets` are the rows'
    target times in microseconds.
    """

    issues: Issues
    conditions: Singles
    targets: Integers


@dataclass(frozen=True)
class ErrorLog:
    """Past errors, in units of the fit's `mean_error`, with the time at which each was known."""

    errors: Floats
    times: Timeline
    mean_error: float
    rows_a_day: float

    def regressors(self, context: Context) -> tuple[Floats, Floats, Floats]:
        """The inputs of the bias and of the scale, and the scale that the latter is added to."""
        signed = self._averages(_clipped(self.errors, _LARGEST_SEEN), context.issues, *_BIAS_DAYS)
        sizes = self._averages(np.abs(self.errors), context.issues, *_SCALE_DAYS)
        # The group's last month, steadied by all history, whose mean size is 1.
        return signed, np.hstack([sizes, context.conditions]), 0.8 * sizes[:, -1] + 0.2

    def as_past(self, scaled: Floats, targets: Integers) -> PastErrors:
        return PastErrors(scaled, self.times.issued, targets, self.times.known)

    def days_known(self, issues: Issues) -> Floats:
        """How many days' errors are known at each issue."""
        return self.times.arrived_by(issues.issued) / self.rows_a_day

    def _averages(
        self, values: Floats, issues: Issues, all_days: Floats, own_days: Floats
    ) -> Floats:
        """A column per length: the mean of the last values known at each issue."""
        times = self.times
        of_all = _trailing_means(
            values[times.arrivals, None], 0, times.arrived_by(issues.issued), self._rows(all_days)
        )
        of_own = _trailing_means(
            times.by_group(values),
            issues.group[:, None],
            times.arrived_in_group(issues),
            self._rows(own_days / times.groups),
        )
        return np.hstack([of_all, of_own])

    def _rows(self, days: Floats) -> Integers:
        return (days * self.rows_a_day).round().clip(1).astype(np.int64)


@dataclass(frozen=True)
class Calibration:
    """The three stages as they stand at a fit's cut-off, with its last errors."""

    log: ErrorLog
    bias: RecursiveRidge
    scale: RecursiveRidge
    quantiles: Floats
    step_size: float
    past: PastErrors

    @staticmethod
    def fit(
        errors: Floats, times: Timeline, context: Context, updates: Integers, levels: Floats
    ) -> "Calibration":
        """From errors that were made ahead of time."""
        mean_error = max(float(np.abs(errors).mean()), 1e-12)
        rows_a_day = len(errors) / max(np.ptp(times.known) / DAY_MICROSECONDS, 1)
        log = ErrorLog(errors / mean_error, times, mean_error, rows_a_day)
        of_bias, of_scale, base = log.regressors(context)

        examples = Examples(of_bias, _clipped(log.errors, _LARGEST_BIAS), times)
        bias, biases = replay_ridge(examples, updates, _BIAS_PENALTY * times.rows_a_group_day)
        left = log.errors - biases.predict(of_bias, times)
        excess = np.abs(_clipped(left, _LARGEST_SIZE)) - base
        examples = Examples(of_scale, excess, times)
        scale, scales = replay_ridge(examples, updates, likeliest_ridge(examples).penalty)
        scaled = left / _error_scale(base, scales.predict(of_scale, times))

        start = np.tile(
            _first_quantiles(scaled, levels, len(errors) / rows_a_day), (times.groups, 1)
        )
        # Quantiles that rest on few days are less sure, and move faster. A group's labels of one
        # day err together, so they share one step.
        step_size = _STEP_SIZE * float(np.sqrt(365 * rows_a_day / len(errors)).clip(1, 4))
        step_size *= min(times.groups / rows_a_day, 1.0)
        quantiles = track_quantiles(start, levels, scaled, times, step_size).path[-1]
        kept = times.arrivals[-int(_KEPT_DAYS * rows_a_day) :]
        log = replace(log, errors=log.errors[kept], times=times[kept])
        past = log.as_past(scaled[kept], context.targets[kept])
        return Calibration(log, bias, scale, quantiles, step_size, past)

    def walk_forward(
        self, errors: Floats, times: Timeline, context: Context, updates: Integers, levels: Floats
    ) -> "CalibrationHistory":
        """Takes in the errors made since the cut-off, each as it arrives."""
        errors = errors / self.log.mean_error
        log = replace(
            self.log, errors=np.r_[self.log.errors, errors], times=self.log.times.then(times)
        )
        of_bias, of_scale, base = log.regressors(context)
        biases = self.bias.walk_forward(
            Examples(of_bias, _clipped(errors, _LARGEST_BIAS), times), updates
        )
        left = errors - biases.predict(of_bias, times)
        excess = np.abs(_clipped(left, _LARGEST_SIZE)) - base
        scales = self.scale.walk_forward(Examples(of_scale, excess, times), updates)
        scaled = left / _error_scale(base, scales.predict(of_scale, times))
        quantiles = track_quantiles(self.quantiles, levels, scaled, times, self.step_size)
        past = log.as_past(
            np.r_[self.past.scaled, scaled], np.r_[self.past.target, context.targets]
        )
        return CalibrationHistory(log, biases, scales, quantiles, past)

    def to_arrays(self) -> Fitted:
        return {
            "errors": self.log.errors,
            "error_times": self.log.times.as_array(),
            "mean_error": np.array(self.log.mean_error),
            "rows_a_day": np.array(self.log.rows_a_day),
            **self.bias.to_arrays("bias"),
            **self.scale.to_arrays("scale"),
            "quantiles": self.quantiles,
            "scaled_errors": self.past.scaled,
            "error_targets": self.past.target,
            "step_size": np.array(self.step_size),
        }

    @staticmethod
    def from_arrays(fitted: Fitted) -> "Calibration":
        quantiles = np.asarray(fitted["quantiles"])
        log = ErrorLog(
            np.asarray(fitted["errors"]),
            Timeline.from_array(np.asarray(fitted["error_times"]), groups=len(quantiles)),
            float(fitted["mean_error"]),
            float(fitted["rows_a_day"]),
        )
        bias, scale = (RecursiveRidge.from_arrays(name, fitted) for name in ("bias", "scale"))
        past = log.as_past(np.asarray(fitted["scaled_errors"]), np.asarray(fitted["error_targets"]))
        return Calibration(log, bias, scale, quantiles, float(fitted["step_size"]), past)


@dataclass(frozen=True)
class CalibrationHistory:
    """The three stages at every time since the cut-off."""

    log: ErrorLog
    biases: WeightHistory
    scales: WeightHistory
    quantiles: QuantileHistory
    past: PastErrors

    def predict(self, context: Context) -> tuple[Floats, Floats]:
        """Each row's bias correction, and its quantiles' offsets from the corrected forecast."""
        issues, unit = context.issues, self.log.mean_error
        of_bias, of_scale, base = self.log.regressors(context)
        scale = _error_scale(base, self.scales.predict(of_scale, issues))
        # A few weeks' errors say little of the weather to come, which the fit has never met.
        scale *= 1 + _WIDENING * np.exp(-self.log.days_known(issues) / _WIDENING_DAYS)
        correction = self.biases.predict(of_bias, issues)
        return unit * correction, unit * scale[:, None] * self.quantiles.at(issues)


def _first_quantiles(scaled: Floats, levels: Floats, days: float) -> Floats:
    """The errors' own quantiles, drawn towards a logistic distribution's while the days are few."""
    if not scaled.any():
        return np.zeros(len(levels))
    own = np.quantile(scaled[len(scaled) // 4 :], levels)
    logistic = np.log(levels / (1 - levels)) / np.log(4)  # Its mean size is one.
    quantiles: Floats = own + (logistic - own) * _PRIOR_DAYS / (_PRIOR_DAYS + days)
    return quantiles


def _clipped(errors: Floats, limit: float) -> Floats:
    return errors.clip(-limit, limit)


def _error_scale(base: Floats, excess: Floats) -> Floats:
    return np.maximum(base + excess, _SMALLEST_SCALE * base)


def _trailing_means(
    columns: Floats, column: Integers | int, ends: Integers, lengths: Integers
) -> Floats:
    """For each end and length, the mean of that many values of a column before the end."""
    totals, ends = np.zeros((len(columns) + 1, columns.shape[1])), ends[:, None]
    np.cumsum(columns, axis=0, out=totals[1:])
    starts = np.maximum(ends - lengths, 0)
    means: Floats = (totals[ends, column] - totals[starts, column]) / np.maximum(ends - starts, 1)
    return means
