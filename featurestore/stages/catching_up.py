"""Stands in for the newest few values where they are a little later than usual.

A model learns what the latest value means at its usual hour. Given the hour before's, as after a
short gap or in a run some minutes early, it would take the daily cycle for a change in load.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from featurestore.models.rows import Rows
from featurestore.project import DAY, HOUR
from featurestore.stages.fallbacks import SLACK_HOURS


def values_needed(interval_seconds: int) -> int:
    return DAY // interval_seconds + 1


def caught_up(rows: Rows, usual_age_hours: float) -> Rows:
    """The missing values follow on from the last known one as they did the day before."""
    if not (rows.column(rows.own("age_hours")) > usual_age_hours).any():
        return rows
    day, step_hours = DAY // rows.interval_seconds, rows.interval_seconds / HOUR
    age, latest = pl.col(rows.own("age_hours")), pl.col(rows.own("latest"))
    late = age - usual_age_hours
    steps = pl.when(late <= SLACK_HOURS, latest.is_not_null()).then(late / step_hours).round()
    table = rows.table.with_columns(behind=steps.clip(0, day).fill_null(0).cast(pl.Int64))
    issues = table.select("issue", "behind").unique("issue", maintain_order=True)
    known, behind = rows.recent[issues["issue"].to_numpy()], issues["behind"].to_numpy()[:, None]
    back = np.arange(known.shape[1]) - behind
    moved = np.take_along_axis(known, np.where(back < 0, back + day, back), axis=1)
    recent = moved + np.where(back < 0, known[:, :1] - known[:, day : day + 1], 0.0)
    issue = table["issue"].rle_id()
    is_behind = pl.col("behind") > 0
    table = table.with_columns(
        pl.when(is_behind)
        .then(pl.Series(recent[issue.to_numpy(), 0]))
        .otherwise(latest)
        .alias(rows.own("latest")),
        age - pl.col("behind") * step_hours,
        issue=issue,
    )
    return replace(rows, table=table.drop("behind"), recent=recent)
