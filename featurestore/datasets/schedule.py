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
    clocks = [(tick * DAY + seconds) * MICROSECONDS for seconds in task.issue.after_midnight]
    times = [moment_of(clock, grid.zone, if_skipped=HOUR) for clock in clocks] or [
        ticks.start(tick)
    ]

    def after(seconds: int) -> pl.Expr:
        if grid.seconds > HOUR:  # These intervals follow the clock, so the horizon must too.
            clock = local_clock(issued_at, grid.zone) + seconds * MICROSECONDS
            return moment_of(clock, grid.zone, if_skipped=HOUR)
        return issued_at + seconds * MICROSECONDS

    if (ahead := task.horizon.days_ahead) is not None:
        days = Grid(DAY, grid.zone)
        opens, closes = (days.start(days.step(issued_at) + ahead + n) for n in (0, 1))
        if ahead == 0 and grid.seconds < DAY:  # Of today, the intervals that are yet to start.
            opens = issued_at
    else:
        opens, closes = after(task.horizon.start), after(task.horizon.end)
    scheduled = pl.concat(pl.select(issued_at=time) for time in times)
    return (
        scheduled.unique()
        .sort(issued_at)
        .select(
            issued_at.cast(UTC_TIME),
            first_step=grid.step(opens - 1) + 1,
            end_step=grid.step(closes - 1) + 1,
        )
    )
