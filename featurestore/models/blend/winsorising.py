"""Limits what one wrong reading can do, by winsorising the innovations of the newest readings.

A forecast leans hard on the newest load. So each of the newest readings is held within a limit of
what an autoregression expects from those before it, as in a robust filter. A real jump is believed
as soon as further readings bear it out.
"""

from dataclasses import replace

import numpy as np
import polars as pl
from msgspec import Struct

from featurestore.features.definitions import Lag, LastDay, State
from featurestore.models.rows import Floats, Rows
from featurestore.project import DAY

_READINGS = 2
_BELIEVED = 0.997  # The share of a fit's innovations that are within the limit.
_FEWEST_ISSUES = 60


class Winsoriser(Struct, frozen=True):
    """A reading's step from the one before is expected from the steps `lags` intervals earlier.

    `limits` has the largest innovation of each of the newest readings, as a share of load's size.
    """

    lags: list[int]
    slopes: list[list[float]]
    limits: list[float]

    @staticmethod
    def fit(rows: Rows, size: Floats) -> "Winsoriser":
        issues, first_rows = np.unique(rows.table["issue"].to_numpy(), return_index=True)
        lags = _lags(rows.interval_seconds)
        recent = rows.recent[issues, : values_needed(rows.interval_seconds)]
        steps = -np.diff(recent) / size[first_rows, None]
        steps = steps[np.isfinite(steps).all(axis=1)]
        if not lags or not rows.has("load_latest") or len(steps) < _FEWEST_ISSUES:
            return Winsoriser([], [], [])
        slopes, limits = [], []
        for back in range(_READINGS):
            earlier = np.column_stack([steps[:, np.add(lags, back)], np.ones(len(steps))])
            found = np.linalg.lstsq(earlier, steps[:, back])[0]
            slopes.append(found.tolist())
            limits.append(float(np.quantile(np.abs(steps[:, back] - earlier @ found), _BELIEVED)))
        return Winsoriser(lags, slopes, limits)

    def applied(self, rows: Rows, size: Floats) -> Rows:
        """The rows with the newest readings within their limits, in every feature that has them."""
        issues, first_rows, issue = np.unique(
            rows.table["issue"].to_numpy(), return_index=True, return_inverse=True
        )
        recent, size = rows.recent[issues], size[first_rows]
        for back in reversed(range(len(self.limits))):
            *slopes, intercept = self.slopes[back]
            expected = recent[:, back + 1] + intercept * size
            for lag, slope in zip(self.lags, slopes, strict=True):
                expected += slope * (recent[:, back + lag] - recent[:, back + lag + 1])
            read, limit = recent[:, back], self.limits[back] * size
            change = np.nan_to_num(read.clip(expected - limit, expected + limit) - read)
            if change.any():
                rows = _changed(rows, read[issue], change[issue])
                recent[:, back] += change
        return replace(rows.with_columns(pl.Series("issue", issue)), recent=recent)


def _changed(rows: Rows, read: Floats, change: Floats) -> Rows:
    """Which lag holds a reading depends on the lead, so the reading is known by its value."""
    columns = []
    for feature in rows.features:
        match feature.definition:
            case State(measure="load", statistic="mean", steps=steps):
                values = rows.column(feature.name) + change / steps
            case State(measure="load", statistic="latest") | Lag(measure="load") | LastDay():
                values = rows.column(feature.name)
                values = values + change * (values == read)
            case _:
                continue
        columns.append(pl.Series(feature.name, values, nan_to_null=True))
    return rows.with_columns(*columns)


def values_needed(interval_seconds: int) -> int:
    return max(_lags(interval_seconds), default=0) + _READINGS + 1


def _lags(interval_seconds: int) -> list[int]:
    """The last two steps, and the same ones a day before. A whole day's load is taken as it is."""
    day = DAY // interval_seconds
    return sorted({1, 2, day, day + 1, day + 2}) if day > 1 else []
