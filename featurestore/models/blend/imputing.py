"""Regression imputation of the observed temperatures, for when only forecasts still arrive.

The last week's temperature says how unusual its load was. Without observations, the temperatures
of the days before the target tell it too, in a way that depends on the lead.
"""

import numpy as np
from msgspec import Struct

from featurestore.features.definitions import State
from featurestore.models.rows import Floats, Integers, Rows

_LAST_LEAD_DAY, _ROWS_A_LEAD_DAY = 14, 2000


class Imputer(Struct, frozen=True):
    """`slopes` has, for each day of lead, a row per `aligned` feature and a column per `observed`."""

    aligned: list[str]
    observed: list[str]
    slopes: dict[int, list[list[float]]]
    usual: float

    @staticmethod
    def fit(rows: Rows, temperatures: list[str], usual: float) -> "Imputer":
        states = {
            feature.name for feature in rows.features if isinstance(feature.definition, State)
        }
        aligned = [name for name in temperatures if name not in states]
        observed = [name for name in temperatures if name in states]
        days, slopes = _lead_days(rows), {}
        for day in np.unique(days).tolist() if aligned and observed else []:
            own = np.flatnonzero(days == day)
            sample = rows[np.unique(own[np.linspace(0, len(own) - 1, _ROWS_A_LEAD_DAY, dtype=int)])]
            inputs, labels = _filled(sample, aligned, usual), sample.matrix(observed) - usual
            is_known = np.isfinite(labels).all(axis=1)
            inputs, labels = inputs[is_known], labels[is_known]
            # As if each input were a degree unsure, which keeps the slopes of near twins small.
            gram = inputs.T @ inputs + (len(inputs) + 1) * np.eye(len(aligned))
            slopes[day] = np.linalg.solve(gram, inputs.T @ labels).tolist()
        return Imputer(aligned, observed, slopes, usual)

    def temperatures(self, rows: Rows) -> dict[str, Floats]:
        """Each temperature's difference from the usual, with none missing."""
        aligned, observed = _filled(rows, self.aligned, self.usual), rows.matrix(self.observed)
        observed -= self.usual
        is_missing = np.isnan(observed)
        for day, slopes in self.slopes.items() if is_missing.any() else []:
            own = _lead_days(rows) == day
            # Unlike a matrix product, this rounds a row the same whatever rows are beside it.
            guess = sum(np.outer(*pair) for pair in zip(aligned[own].T, slopes, strict=True))
            observed[own] = np.where(is_missing[own], guess, observed[own])
        columns = *aligned.T, *np.nan_to_num(observed).T
        return dict(zip([*self.aligned, *self.observed], columns, strict=True))


def _filled(rows: Rows, names: list[str], usual: float) -> Floats:
    """Differences from the usual. One that is unknown is the last day's mean, or else the target's."""
    values = rows.matrix(names) - usual
    for name in ("temperature_observed_mean_24h", "temperature_mean_72h"):
        if rows.has(name):
            np.copyto(values, rows.column(name)[:, None] - usual, where=np.isnan(values))
    return np.nan_to_num(values, copy=False)


def _lead_days(rows: Rows) -> Integers:
    return (rows.column("lead_hours") // 24).clip(0, _LAST_LEAD_DAY).astype(np.int64)
