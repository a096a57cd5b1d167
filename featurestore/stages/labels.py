"""Gives rows their labels, from the versions that the guard trusted."""

from datetime import datetime

import numpy as np
import polars as pl

from featurestore.models.rows import Flags, Integers, Rows
from featurestore.project import Target
from featurestore.stages.guard.load import Judgement
from featurestore.stages.guard.versions import END_OF_TIME, NO_VERSION, Versions, microseconds
from featurestore.stages.history import SeriesHistory

_TIME = pl.Datetime("us", "UTC")


def known_labels(
    history: SeriesHistory, target: Target, targets: pl.Series, cut_off: datetime
) -> pl.Series:
    """Those targets' values as stored at the cut-off."""
    versions = history.labels(target)
    standing = versions.standing(_steps(history, target, targets), microseconds(cut_off))
    return pl.Series("label", versions.values_at(standing), nan_to_null=True)


def labelled(rows: Rows, history: SeriesHistory, cut_off: int, judged: Judgement | None) -> Rows:
    """The rows with `label`, `first_actual` and `first_actual_at`; see `Rows`.

    `is_since` says that a row has a first actual, and that its target was unknown at the cut-off.
    """
    versions = history.labels(rows.target)
    steps = _steps(history, rows.target, rows.table["target_at"])
    is_new = _available(versions, versions.first(steps)) > cut_off
    if judged and judged.is_distrusted.any():
        versions = versions[~_is_distrusted(history, versions, judged)]
    standing, first = versions.standing(steps, cut_off), versions.first(steps)
    arrived = _available(versions, first)
    if judged:
        # An error made across a change of level says nothing of the model.
        level_then = judged.level_at(rows.times("issued_at").view(np.int64))
        is_across = judged.level_at(arrived) > level_then
        standing[is_across] = first[is_across] = NO_VERSION
    columns = [
        pl.Series("label", versions.values_at(standing), nan_to_null=True),
        pl.Series("first_actual", versions.values_at(first), nan_to_null=True),
        pl.Series("first_actual_at", np.where(first == NO_VERSION, 0, arrived)).cast(_TIME),
        pl.Series("is_since", is_new & (first != NO_VERSION)),
    ]
    return rows.with_columns(*columns)


def _steps(history: SeriesHistory, target: Target, targets: pl.Series) -> Integers:
    """The steps of those targets in the history of what is forecast: for energy, their days."""
    steps = history.clock.step_at(targets.to_physical().to_numpy())
    return history.clock.day(steps) if target == "energy" else steps


def _available(versions: Versions, places: Integers) -> Integers:
    times: Integers = np.append(versions.available, END_OF_TIME)[places]
    return times


def _is_distrusted(history: SeriesHistory, versions: Versions, judged: Judgement) -> Flags:
    """A day's energy is distrusted if it was made from a distrusted version of the load."""
    if versions is history.load:
        return judged.is_distrusted
    bad, found = history.load[judged.is_distrusted], np.zeros(len(versions), bool)
    for day, start, end in zip(
        history.clock.day(bad.step), bad.available, bad.superseded, strict=True
    ):
        own = slice(*versions.step.searchsorted([day, day + 1]))
        found[own] |= (versions.available[own] >= start) & (versions.available[own] < end)
    return found
