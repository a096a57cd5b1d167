"""A case: one series as of one cut-off, with its rows ready for any model."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from featurestore.models.rows import Rows
from featurestore.stages.catching_up import caught_up
from featurestore.stages.fallbacks import TrainingProfile, flagged
from featurestore.stages.reader import Reader


@dataclass(frozen=True)
class Case:
    """`asked` are the rows to forecast, and `since` those whose labels came after the cut-off.

    `training` gives the rows to fit on. A saved fit seldom needs them, so they are read on demand.
    """

    series: str
    profile: TrainingProfile
    training: Callable[[], Rows]
    since: Rows
    asked: Rows
    as_stored: Rows
    swapped: int = 0


def case_as_of(reader: Reader, series: str, rows: Rows, cut_off: datetime, wanted: pl.Expr) -> Case:
    """Splits all of a series' rows at a cut-off. Those that are `wanted` are to be forecast."""
    rows, known = reader.labelled(series, rows, cut_off), pl.col("label").is_not_null()
    training, swapped = reader.with_observed_weather(rows.where(known), cut_off)
    profile = TrainingProfile.of(training)
    training = checked(profile, training, False)
    since, asked = (
        checked(profile, rows.where(w), True) for w in (~known & ~pl.lit(False), wanted)
    )
    return Case(
        series,
        profile,
        lambda: training,
        since,
        asked,
        checked(profile, rows.where(wanted), False),
        swapped,
    )


def checked(profile: TrainingProfile, rows: Rows, catch: bool) -> Rows:
    if catch and profile.load_age_hours is not None and rows.recent.shape[1] > 1:
        rows = caught_up(rows, profile.load_age_hours)
    return flagged(profile.without_stale_weather(rows), profile.missing_inputs(rows))
