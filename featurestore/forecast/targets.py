"""What a forecast made at some time is for: the targets of one scheduled issue."""

from datetime import date, datetime, timedelta

import polars as pl

from featurestore.datasets.schedule import issues
from featurestore.errors import UserError
from featurestore.features.calendar import hour_ending
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.stages.problem import Problem

ON_TIME = timedelta(hours=1)
"""A forecast that is made within this of its scheduled issue is neither early nor late."""

_FARTHEST = timedelta(days=7)


def nearest_targets(problem: Problem, at: datetime, day: date | None = None) -> pl.DataFrame:
    """(series, scheduled_at, target_at, local_time, hour_ending, local_date), in each one's zone.

    The issue is the nearest to `at`, of those that forecast some of the `day` if one is given.
    """
    parts = []
    for zone in sorted({problem.zones[name] for name in problem.series}):
        grid = Grid(problem.interval_seconds, zone)
        start = grid.start(pl.col("step"))
        targets = (
            _nearest_issue(problem, grid, at, day)
            .select(scheduled_at="issued_at", step=pl.int_ranges("first_step", "end_step"))
            .explode("step")
            .select(
                "scheduled_at",
                target_at=start.cast(UTC_TIME),
                local_time=_local(start, zone).dt.to_string("%Y-%m-%dT%H:%M%:z"),
                hour_ending=hour_ending(start, zone),
                local_date=_local(start, zone).dt.date(),
            )
        )
        series = pl.DataFrame({"series": [s for s in problem.series if problem.zones[s] == zone]})
        parts.append(series.join(targets, how="cross"))
    return pl.concat(parts).sort("series", "target_at")


def _nearest_issue(problem: Problem, grid: Grid, at: datetime, day: date | None) -> pl.DataFrame:
    years = range((at - _FARTHEST).year, (at + _FARTHEST).year + 1)
    issued_at, today = pl.col("issued_at"), _local(pl.lit(at), grid.zone).dt.date()
    if day:
        steps = pl.col("first_step"), pl.col("end_step") - 1
        first, last = (_local(grid.start(step), grid.zone).dt.date() for step in steps)
        is_meant = (first <= day) & (last >= day) & ((issued_at - at).abs() <= _FARTHEST)
    else:
        # A rerun in the evening is a late one of today's issue, not an early one of tomorrow's.
        is_meant = (_local(issued_at, grid.zone).dt.date() <= today) | (issued_at <= at + ON_TIME)
    found = (
        issues(problem.task, grid, years)
        .filter(pl.col("end_step") > pl.col("first_step"), is_meant)
        .bottom_k(1, by=[(issued_at - at).abs(), "issued_at"])
    )
    if day and found.is_empty():
        raise UserError(
            f'--for {day}: no issue of the task "{problem.task.key}" within {_FARTHEST.days} days '
            "forecasts that day. To look further ahead, use `fs outlook`."
        )
    return found


def _local(moment: pl.Expr, zone: str) -> pl.Expr:
    return moment.cast(UTC_TIME).dt.convert_time_zone(zone)
