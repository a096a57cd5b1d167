"""Sample paths: how a forecast's errors move together, over the hours and across series.

This is the Schaake shuffle. Path j takes the errors of the forecast that was issued j days earlier,
so it is the same day for every series. A row keeps only the ranks of those errors, and its paths
are its own quantiles read at those ranks. Whatever moves a row's quantiles thus moves its paths.
"""

import re
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from featurestore.models.base import PastErrors
from featurestore.models.rows import Floats, Integers, Rows, Singles
from featurestore.project import DAY, HOUR

PATHS = 84
RANKS = "ranks"

_DAY, _HOUR = DAY * 1_000_000, HOUR * 1_000_000
# A path that lacks its day takes one of the last so many days, with the errors' signs reversed.
_FEWER_DAYS = (42, 28, 14)
_STAND_IN_PERIODS = np.array([500.0, 110, 41, 17])  # In hours.
_ROWS_AT_ONCE = 5_000


def quantile_levels(rows: pl.DataFrame) -> dict[str, float]:
    """The quantile columns that have values, each with its level from 0 to 1."""
    names = sorted(name for name in rows.columns if re.fullmatch(r"q\d\d", name))
    return {name: int(name[1:]) / 100 for name in names if rows[name].count()}


def sample_paths(rows: pl.DataFrame) -> Singles:
    """A column for each path, from one model's `forecast`, quantiles and `ranks`."""
    levels = quantile_levels(rows)
    knots = levels if 0.5 in levels.values() else {**levels, "forecast": 0.5}
    quantiles = np.sort(rows.select(*knots).cast(pl.Float64).to_numpy(), axis=1)
    in_order = quantiles @ _interpolation(tuple(sorted(knots.values())))
    return np.take_along_axis(in_order.astype(np.float32), rows[RANKS].to_numpy(), axis=1)


def bands_of(paths: NDArray[np.floating], levels: dict[str, float]) -> list[pl.Series]:
    """The quantiles and `ranks` of rows that have these paths."""
    found = zip(levels, path_quantiles(paths, levels), strict=True)
    quantiles = [pl.Series(name, values, nan_to_null=True) for name, values in found]
    return [*quantiles, pl.Series(RANKS, _ranks(paths))]


def path_quantiles(paths: NDArray[np.floating], levels: dict[str, float]) -> Floats:
    """A row for each level. The k-th of n values stands for the level k / (n + 1)."""
    found = np.quantile(paths, list(levels.values()), axis=1, method="weibull")
    return found.astype(np.float64)


def error_ranks(rows: Rows, past: PastErrors | None, longest_lead_hours: float) -> pl.Series:
    """The rows' `ranks`, from the past errors that were known at each one's issue."""
    targets = rows.times("target_at").view(np.int64)
    known_at = rows.times("issued_at").view(np.int64)
    # A live row's lead is counted from its scheduled issue, as the past errors' are.
    scheduled = targets - (rows.column("lead_hours") * 60).round().astype(np.int64) * 60_000_000
    first_lag = int((longest_lead_hours * HOUR + rows.interval_seconds - 1) // DAY) + 1
    days = _PastDays(past, rows.interval_seconds, first_lag) if past and len(past.scaled) else None
    ranks = np.empty((len(rows), PATHS), np.uint8)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        errors = np.full((len(targets[part]), PATHS), np.nan)
        if days:
            errors = days.errors(scheduled[part], targets[part], known_at[part])
        if (is_unknown := np.isnan(errors)).any():
            errors[is_unknown] = _stand_in(targets[part])[is_unknown]
        ranks[part] = _ranks(errors)
    return pl.Series(RANKS, ranks)


class _PastDays:
    """Past errors by issue and lead. Paths start `first_lag` days back, where a whole issue is over."""

    def __init__(self, past: PastErrors, interval_seconds: int, first_lag: int) -> None:
        self.first_lag, self.interval = first_lag, interval_seconds * 1_000_000
        self.issues, issue = np.unique(past.issued, return_inverse=True)
        self.shortest_lead = (past.target - past.issued).min()
        lead = self._steps(past.target - past.issued)
        shape = len(self.issues), lead.max() + 2  # The last column stays empty.
        self.scaled, self.known = np.full(shape, np.nan), np.zeros(shape, np.int64)
        self.scaled[issue, lead], self.known[issue, lead] = past.scaled, past.known

    def errors(self, scheduled: Integers, targets: Integers, known_at: Integers) -> Floats:
        """Each row's error on each path, or NaN."""
        issues, issue = np.unique(scheduled, return_inverse=True)
        earlier = issues[:, None] - (self.first_lag + np.arange(PATHS)) * _DAY
        # The issue at the same time of day, which a clock change moves by an hour.
        after = self.issues.searchsorted(earlier).clip(max=len(self.issues) - 1)
        is_after = self.issues[after] - earlier < earlier - self.issues[(after - 1).clip(0)]
        nearest = np.where(is_after, after, (after - 1).clip(0))
        leeway = np.diff(self.issues).min(initial=2 * _HOUR) // 2
        is_near = (np.abs(self.issues[nearest] - earlier) <= leeway)[issue]

        past, lead = nearest[issue], self._steps(targets - scheduled)[:, None]
        found = np.full(past.shape, np.nan)
        hour = -(-_HOUR // self.interval)
        for other in (lead, lead - hour, lead + hour):  # A long day has leads that no other has.
            cell = past, other.clip(-1, self.scaled.shape[1] - 1)
            is_known = is_near & (self.known[cell] <= known_at[:, None])
            found = np.where(np.isnan(found) & is_known, self.scaled[cell], found)
            if not np.isnan(found[is_near]).any():
                break
        own = found
        for count in _FEWER_DAYS if np.isnan(own).any() else ():
            turn, day = np.divmod(np.arange(PATHS), count)
            found = np.where(np.isnan(found), own[:, day] * (-1.0) ** turn, found)
        return np.roll(found, self.first_lag, axis=1)  # Whatever the first lag, path j has lag j.

    def _steps(self, leads: Integers) -> Integers:
        steps: Integers = (leads - self.shortest_lead + self.interval // 2) // self.interval
        return steps


def _stand_in(targets: Integers) -> Floats:
    """Smooth noise for rows without past errors. All series share it, so a sum errs on the wide side."""
    turns = (targets / _HOUR)[:, None] * (2 * np.pi / _STAND_IN_PERIODS)
    waves = np.hstack([np.sin(turns), np.cos(turns)])
    weights = np.random.default_rng(0).normal(size=(waves.shape[1], PATHS))
    noise: Floats = waves @ weights / np.sqrt(len(_STAND_IN_PERIODS))
    return noise


def _ranks(values: NDArray[np.floating]) -> NDArray[np.uint8]:
    ranks = np.empty(values.shape, np.uint8)
    order = values.argsort(axis=1, kind="stable")
    np.put_along_axis(ranks, order, np.arange(PATHS, dtype=np.uint8), axis=1)
    return ranks


@cache
def _interpolation(levels: tuple[float, ...]) -> Floats:
    """The weights that turn quantiles at those levels into a value for each rank.

    They are linear in the level's logit. Beyond the outermost, the line from the median goes on.
    """
    knots, wanted = _logit(np.array(levels)), _logit(np.arange(1, PATHS + 1) / (PATHS + 1))
    own = np.eye(len(levels))
    weights = np.array([np.interp(wanted, knots, column) for column in own])
    middle = levels.index(0.5)
    for end, other, beyond in ((0, -1, wanted < knots[0]), (-1, 0, wanted > knots[-1])):
        outer = end if knots[end] else other  # With quantiles on one side only, mirror those.
        if knots[outer]:
            slope = (own[outer] - own[middle]) / knots[outer]
            weights[:, beyond] += np.outer(slope, wanted[beyond] - knots[end])
    return weights


def _logit(levels: Floats) -> Floats:
    return np.log(levels / (1 - levels))
