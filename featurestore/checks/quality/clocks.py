"""Signs that a file was read in the wrong zone, or with its stamps on the wrong end."""

from collections.abc import Iterator

import polars as pl

from featurestore.checks.quality.findings import Finding
from featurestore.project import DAY, HOUR, Project

_FEWEST_DAYS = 7
_MINUTE = pl.col("minute_of_day")


def stamps(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """Exports hold whole days, so one that is an interval off at both ends was read an interval off."""
    minutes, day = project.interval.seconds // 60, DAY // 60
    if minutes == day:
        return
    ends = values.group_by("series", maintain_order=True).agg(
        first=_MINUTE.first(), last=_MINUTE.last(), days=pl.col("local_date").n_unique()
    )
    shifted = {
        (minutes, 0): ("late", "end"),
        (day - minutes, day - 2 * minutes): ("early", "start"),
    }
    for series, first, last, days in ends.rows():
        if (first, last) in shifted and days > 2:
            way, fix = shifted[first, last]
            yield Finding(
                "stamps",
                "warning",
                series,
                f"It starts and ends one interval too {way} for whole local days. If its stamps "
                f'mark each interval\'s {fix}, set stamps = "{fix}".',
            )


def quiet_hour(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """Load is nearly always lowest in the small hours, unless solar power is taken off it."""
    if project.interval.seconds > 3 * HOUR:
        return
    hour, load = pl.col("hour"), pl.col("load")
    lowest = (
        values.filter(quality="observed")
        .group_by("series", hour=_MINUTE // 60)
        .agg(load.mean(), days=pl.col("local_date").n_unique())
        .group_by("series")
        .agg(
            hour.get(load.arg_min()),
            pl.min("days"),
            swing=(load.max() - load.min()) / load.abs().max(),
        )
        .filter(pl.col("days") >= _FEWEST_DAYS, pl.col("swing") > 0.1, hour > 6)
        .sort("series")
    )
    for series, at, *_ in lowest.rows():
        yield Finding(
            "zone",
            "warning",
            series,
            f"Load is lowest at {at:02}:00 local time, not at night. Unless that is solar power's "
            "doing, check the source's `timezone`.",
        )


def daylight_saving(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """People get up by the clock, so the morning ramp keeps its local time when the clocks change."""
    if project.interval.seconds > HOUR:
        return
    date, rise = pl.col("local_date"), pl.col("load").diff().clip(0.0)
    clock = date.cast(pl.Int64) * (DAY // 60) + _MINUTE
    offset = clock - pl.col("valid_at").dt.epoch("s") // 60
    days = (
        values.with_columns(rise=rise, offset=offset)
        .filter(_MINUTE.is_between(4 * 60, 10 * 60), ~pl.col("is_weekend"))
        .group_by("series", "local_date", maintain_order=True)
        .agg(
            pl.first("offset"), ramp=_MINUTE.dot(pl.col("rise") ** 2) / (pl.col("rise") ** 2).sum()
        )
    )
    ramp = pl.col("ramp").fill_nan(None).rolling_median(7)
    moves = (
        days.with_columns(
            change=pl.col("offset").diff().over("series"),
            move=(ramp.shift(-6) - ramp.shift(1)).over("series"),
        )
        .filter(pl.col("change") != 0)
        .group_by("series", maintain_order=True)
        .agg(share=(pl.col("move") / pl.col("change")).median())
        .filter(pl.col("share").abs() > 0.6)
    )
    for series, share in moves.rows():
        cause = (
            "its stamps follow daylight saving but were read without it"
            if share > 0
            else "its stamps ignore daylight saving but were read with it"
        )
        yield Finding(
            "zone",
            "warning",
            series,
            f"The morning rise moves by about an hour when the clocks change, as if {cause}. Check "
            "the source's `timezone`.",
        )
