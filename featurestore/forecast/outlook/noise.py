"""What an outlook gets wrong even with the right weather, as sample paths."""

from statistics import NormalDist

import numpy as np

from featurestore.forecast.outlook.fits import YEAR_DAYS
from featurestore.models.rows import Floats, Integers, Singles
from featurestore.stages.paths import PATHS

_LEVEL_CHANGE = 0.015  # The standard deviation of a year's unforeseen change in level.
_SHARE_OF_STEP = 0.25
_PAIRS = PATHS // 2


def error_paths(errors: Floats, places: Integers, targets: Integers, per_day: int) -> Singles:
    """Each path takes whole days of the last year's errors, from within six weeks of its target's date.

    `places` and `targets` count intervals. The paths come in pairs of opposite sign.
    """
    year = np.full(YEAR_DAYS * per_day, np.nan)
    is_known = ~np.isnan(errors)
    year[places[is_known] % len(year)] = errors[is_known]
    known = year
    for weeks in range(1, YEAR_DAYS // 7):  # A gap takes the nearest week that has its time.
        if not np.isnan(year).any():
            break
        for sign in (1, -1):
            year = np.where(np.isnan(year), np.roll(known, sign * weeks * 7 * per_day), year)
    days = 2 * np.random.default_rng(0).permutation(_PAIRS) - _PAIRS
    half = np.nan_to_num(year).astype(np.float32)[(targets[:, None] + days * per_day) % len(year)]
    return np.hstack([half, -half])


def level_paths(years_ahead: Floats, drift: float, step: float) -> Singles:
    """Changes in level, as shares, which spread as random walks do.

    They are wider after a `step` in level, which may be undone, and by the last year's `drift`, whose
    first year is in `error_paths` already.
    """
    scores = np.array([NormalDist().inv_cdf((n + 0.5) / PATHS) for n in range(_PAIRS)])
    random = np.random.default_rng(1)
    walk, trend = (
        np.r_[half, -half]
        for half in (random.permutation(scores) * random.choice([-1, 1], _PAIRS) for _ in range(2))
    )
    usual = np.hypot(_LEVEL_CHANGE, _SHARE_OF_STEP * step)
    changes = np.outer(usual * np.sqrt(np.abs(years_ahead)), walk)
    changes += np.outer(drift * np.sqrt((years_ahead - 1).clip(0)), trend)
    return changes.astype(np.float32)
