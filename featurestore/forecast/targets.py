"""What a forecast made at some time is for: the targets of the nearest scheduled issue."""

from datetime import datetime, timedelta

import polars as pl

from featurestore.datasets.schedule import issues
from featurestore.features.calendar import hour_ending
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.stages.problem import Problem

_NEAR = timedelta(days=2)


def nearest_targets(problem: Problem, at: datetime) -> pl.DataFrame:
    """(series, scheduled_at, target_at, local_time, hour_ending, local_date), in each own zone."""
    years, parts = range((at - _NEAR).year, (at + _NEAR).year + 1), []
    for zone in sorted({problem.zones[name] for name in problem.series}):
        grid = Grid(problem.interval_seconds, zone)
        start = grid.start(pl.col("step"))
        targets = (
            issues(problem.task, grid, years)
            .filter(pl.col("end_step") > pl.col("first_step"))
            .bottom_k(1, by=[(pl.col("issued_at") - at).abs(), "issued_at"])
            .select(scheduled_at="issued_at", step=pl.int_ranges("first_step", "end_step"))
            .explode("step")
            .select(
                "scheduled_at",
                target_at=start.cast(UTC_TIME),
                local_time=start.cast(UTC_TIME)
                .dt.convert_time_zone(zone)
                .dt.to_string("%Y-%m-%dT%H:%M%:z"),
                hour_ending=hour_ending(start, zone),
                local_date=start.cast(UTC_TIME).dt.convert_time_zone(zone).dt.date(),
            )
        )
        series = pl.DataFrame({"series": [s for s in problem.series if problem.zones[s] == zone]})
        parts.append(series.join(targets, how="cross"))
    return pl.concat(parts).sort("series", "target_at")
