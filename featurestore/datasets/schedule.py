"""A task's issue times, and the intervals that each one forecasts."""

from datetime import date

import polars as pl

from featurestore.history.grid import MICROSECONDS, UTC_TIME, Grid, local_clock, moment_of
from featurestore.project import DAY, HOUR, Task


def issues(task: Task, grid: Grid, years: range) -> pl.DataFrame:
    """(issued_at, first_step, end_step): an issue's targets are the steps from first up to end."""
    grid = Grid(DAY, grid.zone) if task.resolution else grid
    ticks = Grid(task.issue.every, grid.zone)
    first, end = (
        (date(year, 1, 1) - date(1970, 1, 1)).days * ticks.per_day
        for year in (years.start, years.stop)
    )
    tick, issued_at = pl.int_range(first, end), pl.col("issued_at")
    if task.issue.after_midnight:
        clock = (tick * DAY + task.issue.after_midnight) * MICROSECONDS
        times = moment_of(clock, grid.zone, if_skipped=HOUR)
    else:
        times = ticks.start(tick)

    def after(seconds: int) -> pl.Expr:
        if grid.seconds > HOUR:  # These intervals follow the clock, so the horizon must too.
            clock = local_clock(issued_at, grid.zone) + seconds * MICROSECONDS
            return moment_of(clock, grid.zone, if_skipped=HOUR)
        return issued_at + seconds * MICROSECONDS

    if ahead := task.horizon.days_ahead:
        days = Grid(DAY, grid.zone)
        opens, closes = (days.start(days.step(issued_at) + ahead + n) for n in (0, 1))
    else:
        opens, closes = after(task.horizon.start), after(task.horizon.end)
    return pl.select(issued_at=times).select(
        issued_at.cast(UTC_TIME),
        first_step=grid.step(opens - 1) + 1,
        end_step=grid.step(closes - 1) + 1,
    )
