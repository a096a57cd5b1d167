"""Checks on a series' values: gaps, spikes, stuck meters, zeros and level shifts.

Each takes the rows of `sql/checks/checked_values.sql`, with `is_vouched`.
"""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from featurestore.checks.quality.findings import Finding, event_line, severity, span, when
from featurestore.history.grid import MICROSECONDS
from featurestore.history.versions import same_as
from featurestore.project import DAY, HOUR, Project

_LEAST_COVERAGE = 90
_STUCK_FOR, _STUCK_VALUES = 8 * HOUR, 6
_LONGER_THAN_USUAL = 2 * DAY  # Of zeros. A long weekend is no dead meter.
_SHIFT_DAYS, _SHIFT_RATIO, _UNIT_RATIO = 28, 1.2, 50
_SHIFT_TO_USUAL = 8  # Times the usual change from one week to the next.
_MOST_WATTS = 2e12  # Above the peak of the largest grid.

_LOAD, _QUALITY = pl.col("load"), pl.col("quality")
_MEASURED = _QUALITY != "interpolated"


def coverage(values: pl.DataFrame) -> pl.DataFrame:
    intervals = (pl.max("step") - pl.min("step") + 1).alias("intervals")
    counts = {name: _QUALITY.eq(name).sum() for name in ("observed", "interpolated", "suspect")}
    return values.group_by("series", maintain_order=True).agg(
        pl.min("valid_at").alias("first_at"),
        pl.max("valid_at").alias("last_at"),
        pl.min("local_date").alias("first_day"),
        pl.max("local_date").alias("last_day"),
        intervals,
        **counts,
        missing=intervals - pl.len(),
        coverage=100 * counts["observed"] / intervals,
    )


def gaps(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    length = pl.when(same_as(1, "series")).then(pl.col("step").shift(-1) - pl.col("step") - 1)
    found = (
        values.filter(_MEASURED)
        .with_columns(length=length)
        .filter(pl.col("length") > 0)
        .group_by("series", maintain_order=True)
        .agg(pl.len(), pl.max("length"), pl.col("valid_at").get(pl.col("length").arg_max()))
        .join(coverage(values).select("series", "coverage"), on="series")
    )
    for series, count, length, after, share in found.rows():
        longest = span(length * project.interval.seconds)
        yield Finding(
            "gaps",
            severity(share < _LEAST_COVERAGE),
            series,
            f"{share:.2f}% is observed. Gaps: {count:,}; the longest is {longest}, after "
            f"{when(after)}. Those over 6 h stay empty.",
        )


def covered(events: pl.DataFrame, action: str, project: Project) -> pl.Expr:
    """Whether an event with that action covers any of a row's interval."""
    at, interval = pl.col("valid_at").cast(pl.Int64), project.interval.seconds * MICROSECONDS
    spans = events.filter(action=action).select("series", "starts_at", "ends_at")
    return pl.any_horizontal(
        pl.lit(False),
        *(
            at.is_between(start - interval, end, "none")
            & (pl.lit(True) if series is None else pl.col("series") == series)
            for series, start, end in spans.rows()
        ),
    )


def spikes(values: pl.DataFrame, project: Project, events: pl.DataFrame) -> Iterator[Finding]:
    """Suspect values, other than those that the events file excludes."""
    found = (
        values.filter(quality="suspect")
        .filter(~covered(events, "exclude", project))
        .group_by("series", maintain_order=True)
        .agg(pl.len(), pl.col("valid_at", "load").get(_LOAD.abs().arg_max()))
    )
    for series, count, valid_at, load in found.rows():
        yield Finding(
            "spikes",
            "serious",
            series,
            f"Suspect values: {count:,}; the wildest is {load:,.10g} at {when(valid_at)}. They are "
            "kept out of features and labels. Correct them, or exclude or vouch for them in the "
            "events file.",
        )


def stuck(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """Long runs of one value, and runs of zeros that the series' own habits do not explain."""
    interval = project.interval.seconds
    observed = values.filter(quality="observed").with_columns(
        run=(~same_as(-1, "series", "load")).cum_sum(), is_newest=~same_as(1, "series")
    )
    is_zero, seconds, usual = _LOAD == 0, pl.col("seconds"), pl.col("usual_zeros")
    runs = (
        observed.filter(is_zero | same_as(1, "run") | same_as(-1, "run"), ~pl.col("is_vouched"))
        .group_by("run")
        .agg(
            pl.first("series", "valid_at", "load"),
            pl.any("is_newest"),
            last_at=pl.last("valid_at"),
            seconds=pl.len().cast(pl.Int64) * interval,
        )
    )
    is_dead = (
        pl.when(usual > 0)
        .then(seconds > usual + _LONGER_THAN_USUAL)
        .otherwise(pl.col("is_steady") | (seconds >= DAY))
    )
    is_stuck = seconds >= max(_STUCK_VALUES * interval, _STUCK_FOR)
    # A site that shuts every week may well have shut for a holiday, if it has opened again.
    is_serious = (seconds >= DAY) & (~is_zero | (usual == 0) | pl.col("is_newest"))
    found = (
        runs.join(_habits(observed, runs.filter(is_zero)), on="series", how="left")
        .filter(pl.when(is_zero).then(is_dead).otherwise(is_stuck))
        .with_columns(is_serious=is_serious)
        .sort("is_serious", "seconds", "valid_at", descending=[True, True, False])
        .group_by("series", is_zero.alias("is_zero"), maintain_order=True)
        .agg(pl.len(), pl.first("valid_at", "last_at", "load", "seconds", "is_serious"))
    )
    for series, zeros, count, since, last, load, length, serious in found.sort("series").rows():
        times = since, last + timedelta(seconds=interval)
        yield Finding(
            "zeros" if zeros else "stuck",
            severity(serious),
            series,
            f"The meter {'drops to' if zeros else 'is stuck at'} {load:,.10g} for {span(length)} "
            f"from {when(since)} (such runs: {count:,}). Exclude that in the events file, or vouch "
            "for it if it is real load.",
            (event_line(series, times, "exclude", project.timezone),),
        )


def _habits(observed: pl.DataFrame, zeros: pl.DataFrame) -> pl.DataFrame:
    """For each series with zeros: whether it `is_steady`, far from zero, and its `usual_zeros`.

    That is the median, in seconds, of each week's longest run of zeros. Only weeks with some load
    count, and only runs that ended, so a dead meter never becomes a habit.
    """
    week = pl.col("valid_at").dt.truncate("1w").alias("week")
    live = observed.join(zeros, on="series", how="semi").filter(_LOAD != 0)
    longest = zeros.filter(~pl.col("is_newest")).group_by("series", week).agg(pl.max("seconds"))
    usual = (
        live.select("series", week)
        .unique()
        .join(longest, on=["series", "week"], how="left")
        .group_by("series")
        .agg(usual_zeros=pl.col("seconds").fill_null(0).quantile(0.5, "higher"))
    )
    steady = live.group_by("series").agg(is_steady=_LOAD.quantile(0.01) > 0.25 * _LOAD.median())
    return (
        zeros.select(pl.col("series").unique())
        .join(usual.join(steady, on="series"), on="series", how="left")
        .with_columns(pl.col("usual_zeros").fill_null(0), pl.col("is_steady").fill_null(True))
    )


def levels(values: pl.DataFrame, project: Project) -> Iterator[Finding]:
    """Sudden changes after which every week of a month differs clearly from every week before."""
    unit = project.unit
    watts = unit.watts * (HOUR / project.interval.seconds if unit.is_energy else 1)
    medians = values.group_by("series", maintain_order=True).agg(_LOAD.median())
    for series, median in medians.filter(_LOAD.abs() * watts > _MOST_WATTS).rows():
        message = (
            f"A usual value of {median:,.10g} {unit} is more than any grid draws. Check `unit`."
        )
        yield Finding("unit", "serious", series, message)

    # Weekly means have no weekly cycle, and the weather's swings overlap from month to month.
    week, ratio = pl.col("week"), pl.col("ratio")
    earlier, later = week.shift().over("series"), week.shift(-6).over("series")
    weeks = _SHIFT_DAYS - 6

    def before(rolled: pl.Expr) -> pl.Expr:
        return rolled.shift().over("series")

    def after(rolled: pl.Expr) -> pl.Expr:
        return rolled.reverse().shift(-6).over("series")

    rises = after(week.reverse().rolling_min(weeks, min_samples=8)) / before(
        week.rolling_max(weeks, min_samples=8)
    )
    falls = before(week.rolling_min(weeks, min_samples=8)) / after(
        week.reverse().rolling_max(weeks, min_samples=8)
    )
    size = ratio.log().abs()
    shifts = (
        values.filter(_MEASURED)
        .group_by("series", "local_date", maintain_order=True)
        .agg(_LOAD.median())
        .with_columns(week=_LOAD.rolling_mean(7).over("series"))
        .with_columns(ratio=later / earlier, apart=pl.max_horizontal(rises, falls))
        .filter(ratio > 0, ratio.is_finite())
        .filter(
            pl.col("apart") > _SHIFT_RATIO, size > _SHIFT_TO_USUAL * size.median().over("series")
        )
        .with_columns(
            shift=(
                ~same_as(-1, "series") | (pl.col("local_date").diff().dt.total_days() > 7)
            ).cum_sum()
        )
        .filter(size == size.max().over("shift"))
        .unique("shift", keep="first", maintain_order=True)
    )
    for series, day, change in shifts.select("series", "local_date", "ratio").rows():
        is_unit = max(change, 1 / change) > _UNIT_RATIO
        yield Finding(
            "unit" if is_unit else "level_shift",
            severity(is_unit),
            series,
            f"From {day} the load is {change:.3g} times what it was. "
            + (
                "That looks like a change of unit: read the two parts as two sources, each with "
                "its `unit`."
                if is_unit
                else "If load was transferred, expect larger errors for some weeks after."
            ),
        )
