"""Checks on a series' values: gaps, spikes, stuck meters, zeros and level shifts.

Each takes the rows of `sql/checks/checked_values.sql`.
"""

from collections.abc import Iterator

import polars as pl

from featurestore.checks.quality.findings import Finding, severity, span, when
from featurestore.history.grid import MICROSECONDS
from featurestore.history.versions import same_as
from featurestore.project import DAY, HOUR, Project

_LEAST_COVERAGE = 90
_STUCK_FOR, _STUCK_VALUES = 8 * HOUR, 6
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
    for series, count, length, after, covered in found.rows():
        longest = span(length * project.interval.seconds)
        yield Finding(
            "gaps",
            severity(covered < _LEAST_COVERAGE),
            series,
            f"{covered:.2f}% is observed. Gaps: {count:,}; the longest is {longest}, after "
            f"{when(after)}. Those over 6 h stay empty.",
        )


def spikes(values: pl.DataFrame, project: Project, events: pl.DataFrame) -> Iterator[Finding]:
    """Suspect values, other than those that the events file excludes."""
    suspect = values.filter(quality="suspect").with_row_index()
    at = pl.col("valid_at").cast(pl.Int64)
    excluded = suspect.join(events.filter(action="exclude"), how="cross").filter(
        pl.col("series_right").is_null() | (pl.col("series_right") == pl.col("series")),
        at + project.interval.seconds * MICROSECONDS > pl.col("starts_at"),
        at < pl.col("ends_at"),
    )
    found = (
        suspect.join(excluded, on="index", how="anti")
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
    """Long runs of one value. Zeros count however few, where the load is otherwise far from zero."""
    interval = project.interval.seconds
    observed = values.filter(quality="observed")
    floor = observed.group_by("series").agg(
        is_steady=_LOAD.filter(_LOAD != 0).quantile(0.01)
        > 0.25 * _LOAD.filter(_LOAD != 0).median(),
        zero_share=(_LOAD == 0).mean(),
    )
    is_zero = _LOAD == 0
    runs = (
        observed.with_columns(run=(~same_as(-1, "series", "load")).cum_sum())
        .filter(is_zero | same_as(1, "run") | same_as(-1, "run"))
        .group_by("run")
        .agg(pl.first("series", "valid_at", "load"), pl.len())
        .join(floor, on="series")
        .filter(
            pl.when(is_zero)
            .then(
                pl.col("is_steady").fill_null(True) & ~pl.col("zero_share").is_between(0.02, 0.999)
            )
            .otherwise(pl.col("len") >= max(_STUCK_VALUES, _STUCK_FOR // interval))
        )
        .sort("len", "valid_at", descending=[True, False])
        .group_by("series", is_zero.alias("is_zero"), maintain_order=True)
        .agg(pl.len().alias("runs"), pl.first("valid_at", "load", "len"))
    )
    for series, zeros, count, since, load, length in runs.sort("series").rows():
        seconds = length * interval
        yield Finding(
            "zeros" if zeros else "stuck",
            severity(seconds >= DAY),
            series,
            f"The meter {'drops to' if zeros else 'is stuck at'} {load:,.10g} for {span(seconds)} "
            f"from {when(since)} (such runs: {count:,}). If that is not real load, exclude it in "
            "the events file.",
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
