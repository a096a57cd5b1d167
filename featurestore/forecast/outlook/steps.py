"""Finds a step in the level of the last year's load, such as when a large customer came or left."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from featurestore.forecast.outlook.fits import days_back
from featurestore.models.rows import Floats, Rows

_FEWEST_DAYS, _DAYS_TO_BE_SURE = 5, 21
_SMALLEST_STEP, _SMALLEST_NEW_STEP = np.log(1.1), np.log(1.3)
_STEP_TO_NOISE = 5


@dataclass(frozen=True)
class Step:
    """From a time on, the load has been `factor` times what it was."""

    at: datetime
    factor: float

    @staticmethod
    def find(rows: Rows, errors: Floats) -> "Step | None":
        """The change point of the days' errors, by least squares, if it stands far out of their noise.

        The load must be positive. `errors` are NaN for the rows that have none.
        """
        labels = rows.column("label")
        days = (
            rows.table.select("target_at", "label")
            .with_columns(back=days_back(rows), expected=labels - errors)
            .filter(pl.col("expected").is_not_nan())
            .group_by("back", maintain_order=True)
            .agg(pl.min("target_at"), log=(pl.sum("label") / pl.sum("expected")).log())
            .filter(pl.col("log").is_finite())
        )
        logs = days["log"].to_numpy()
        splits = np.arange(_DAYS_TO_BE_SURE, len(logs) - _FEWEST_DAYS + 1)
        if not len(splits):
            return None
        gains = np.cumsum(logs - logs.mean())[splits - 1] ** 2 / (splits * (len(logs) - splits))
        split = int(splits[gains.argmax()])
        before, after = logs[:split], logs[split:]
        step = np.median(after) - np.median(before)
        noise = max(np.median(np.abs(side - np.median(side))) for side in (before, after))
        smallest = _SMALLEST_STEP if len(after) >= _DAYS_TO_BE_SURE else _SMALLEST_NEW_STEP
        if abs(step) < max(smallest, _STEP_TO_NOISE * noise):
            return None
        return Step(days["target_at"][split], float(np.exp(step)))

    def levelled(self, rows: Rows) -> Rows:
        """The rows with all their labels at the new level."""
        factor = pl.when(pl.col("target_at") < self.at).then(self.factor).otherwise(1.0)
        return rows.with_columns(pl.col("label", "first_actual") * factor)
