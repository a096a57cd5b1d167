"""The last checks on a forecast: a believable range, and quantiles as wide as a fallback deserves."""

import numpy as np

from featurestore.models.base import Forecast
from featurestore.models.baselines import SAME_TIME_OF_DAY
from featurestore.models.rows import Flags, Floats, Rows
from featurestore.stages.norms import Norms

_LOWEST_SHARE = 1 / 3  # Of a steady series' lowest known value.
_PRIOR_ERROR, _PRIOR_WEIGHT = 0.25, 4  # Of the load's size, and as if from so many differences.


def known_range(rows: Rows) -> tuple[Floats, Floats]:
    """The lowest and highest of what each row knows: the latest value, and its own time of day's."""
    known = rows.matrix([rows.own(name) for name in (*SAME_TIME_OF_DAY, "latest")])
    return np.fmin.reduce(known, axis=1), np.fmax.reduce(known, axis=1)


def is_unbelievable(forecast: Floats, rows: Rows, norms: Norms) -> Flags:
    """Whether each forecast is far beyond all that the fit saw, and all that the row itself knows."""
    if norms.label_range is None:
        return np.zeros(len(rows), bool)
    low, high = known_range(rows)
    low, high = np.fmin(low, norms.label_range[0]), np.fmax(high, norms.label_range[1])
    margin = high - low + np.maximum(np.abs(low), np.abs(high)) / 2 + 1e-6
    is_steady = (norms.load is not None and norms.load.scale == "ratio") & (low > 0)
    lowest = np.where(is_steady, _LOWEST_SHARE * low, low - margin)
    is_beyond: Flags = (forecast < lowest) | (forecast > high + margin)
    return is_beyond


def widened(forecast: Forecast, factors: Floats) -> Forecast:
    """The forecast with its quantiles that many times as far from it."""
    if (factors == 1).all():
        return forecast
    centre = forecast["forecast"]
    return {
        name: np.where(factors == 1, values, centre + factors * (values - centre))
        for name, values in forecast.items()
    }


def persistence_quantiles(repeated: Floats, rows: Rows, levels: dict[str, float]) -> Forecast:
    """Quantiles around a persistence forecast, from a Laplace distribution of its error.

    The error's size is the mean difference between the days that the issue's rows know, and grows
    as a random walk's for some days.
    """
    days = rows.matrix([rows.own(name) for name in SAME_TIME_OF_DAY[1:]] + [rows.own("last_day")])
    differences = np.abs(days[:, :-1] - days[:, -1:])
    differences[differences == 0] = np.nan  # The last day is one of the others.
    _, issue = np.unique(rows.table["issue"].to_numpy(), return_inverse=True)
    totals = np.bincount(issue, np.nansum(differences, axis=1))
    counts = np.bincount(issue, np.count_nonzero(~np.isnan(differences), axis=1))
    sizes = np.bincount(issue, np.nan_to_num(np.abs(repeated))) / np.bincount(issue)
    errors = (totals + _PRIOR_WEIGHT * _PRIOR_ERROR * sizes) / (counts + _PRIOR_WEIGHT)
    days_ahead = (rows.column("lead_hours") + rows.column(rows.own("age_hours"))) / 24
    scale = errors[issue] * np.nan_to_num(days_ahead, nan=1).clip(1, 7) ** 0.25
    return {
        name: repeated - scale * np.sign(level - 0.5) * np.log(1 - 2 * abs(level - 0.5))
        for name, level in levels.items()
    }
