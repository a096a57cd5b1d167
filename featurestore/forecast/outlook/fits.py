"""The blend without recent load, held to the level of its last year; and its errors a year ahead."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from featurestore.models.base import Model
from featurestore.models.blend.design import Design
from featurestore.models.blend.experts import Expert, ProfileExpert
from featurestore.models.blend.model import Blend
from featurestore.models.rows import Flags, Floats, Integers, Rows
from featurestore.project import DAY
from featurestore.stages.case import Case
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.forecasting import fit

YEAR_DAYS = 364  # Whole weeks, so that a year earlier is the same day of the week.
_DAYS_HELD_OUT = 14


class LongRangeBlend(Blend, frozen=True):
    """The blend without the expert that remembers only the last month, and so only one season."""

    def _experts(self, design: Design) -> dict[str, Expert]:
        experts = super()._experts(design).items()
        return {name: one for name, one in experts if not isinstance(one, ProfileExpert)}


@dataclass(frozen=True)
class LevelledFit:
    """A fit as of a time, with what brings each hour of the day to its mean over the last year.

    The blend corrects for the errors of its last days, which say nothing of next year's.
    """

    model: Model
    state: Any
    at: datetime
    factors: Floats
    offsets: Floats

    @staticmethod
    def of(model: Model, case: Case, rows: Rows, at: datetime) -> "LevelledFit | None":
        """None with too few rows."""
        fitted = fit(model, replace(case, training=lambda: rows), Fallback.NO_LOAD)
        if fitted is None:
            return None
        state = model.update(fitted, rows.where(pl.lit(False)), at)
        plain = LevelledFit(model, state, at, np.ones(24), np.zeros(24))
        recent = rows.where(days_back(rows) < YEAR_DAYS)
        hours = _hours(recent)
        counts = np.bincount(hours, minlength=24).clip(1)
        actual, forecast = (
            np.bincount(hours, values, 24) / counts
            for values in (recent.column("label"), plain.forecast(recent))
        )
        if case.norms.load and case.norms.load.scale == "ratio":
            return replace(plain, factors=actual / np.where(forecast > 0, forecast, 1))
        return replace(plain, offsets=actual - forecast)

    def forecast(self, rows: Rows) -> Floats:
        hours, rows = _hours(rows), rows.with_columns(pl.lit(self.at).alias("issued_at"))
        found = self.model.predict(self.state, rows)["forecast"]
        return self.factors[hours] * found + self.offsets[hours]


def held_out_errors(model: Model, case: Case, rows: Rows, at: datetime) -> Floats:
    """Each row's actual less a forecast by a fit that did not see it, or else NaN.

    The last year is held out, so these are errors a year ahead with the weather known. With no whole
    year before that one, every other fortnight of it is.
    """
    back = days_back(rows)
    is_held: Flags = back < YEAR_DAYS
    if len(np.unique(back[~is_held])) < 0.9 * YEAR_DAYS:
        is_held &= back // _DAYS_HELD_OUT % 2 == 0
    errors = np.full(len(rows), np.nan)
    if earlier := LevelledFit.of(model, case, rows.where(~is_held), at):
        held = rows.where(is_held)
        errors[is_held] = held.column("label") - earlier.forecast(held)
    return errors


def days_back(rows: Rows) -> Integers:
    """How many days each target is before the last."""
    targets = rows.times("target_at").view(np.int64)
    return (targets[-1:] - targets) // (DAY * 1_000_000)


def _hours(rows: Rows) -> Integers:
    return rows.column("minute_of_day").astype(np.int64) // 60
