"""Marks wild values, judging each version against the 28 days known when it arrived."""

import numpy as np
import polars as pl

from featurestore.history.grid import Grid
from featurestore.history.versions import position, same_as
from featurestore.project import HOUR, Project

DAYS_JUDGED_BY = 28
_DAYS_NEEDED = 7
# The usual range runs from the third-lowest daily minimum to the third-highest daily maximum.
# So a wild day or two do not widen it, and a new level is believed once it has lasted three.
_DAYS_TO_BELIEVE = 3

_ONE_CUSTOMER_WATTS = 25_000

Limits = tuple[pl.Expr, pl.Expr]
"""The least and most believable values, from the usual `low` and `high`. They widen as those do."""

_LOW, _HIGH = pl.col("low"), pl.col("high")
TEMPERATURE_LIMITS: Limits = (_LOW - 60.0, _HIGH + 60.0)


# What publishers write where they have no value. Where load is never that low, it is no load.
MARKERS = [-999.0, -9999.0, -99999.0, -999999.0, -999.9, -9999.9, -999.99, -9999.99]
NOT_BELOW_USUAL: Limits = (_LOW, pl.lit(float("inf")))


def load_limits(project: Project) -> Limits:
    """Up to twice the usual peak for a load as steady as a grid's, and ten times for a spiky one.

    Outages and net load are real, so the lower limit is as far below zero. What one customer
    can switch on always passes, and so does anything after weeks of nothing but zeros.
    """
    hours = project.interval.seconds / HOUR if project.unit.is_energy else 1.0
    size = pl.max_horizontal(_HIGH, -_LOW)
    swing = ((_HIGH - _LOW) / size).clip(0.6, 1.0)
    margin = (size * (1 + 20 * (swing - 0.6))).clip(
        _ONE_CUSTOMER_WATTS * hours / project.unit.watts
    )
    margin = pl.when(size > 0).then(margin)
    return _LOW.clip(upper_bound=0.0) - margin, _HIGH + margin


def is_wild(versions: pl.DataFrame, grid: Grid, limits: Limits) -> pl.Series:
    """Whether each is outside the limits. `versions` is sorted by track, step and time."""
    outside = ~pl.col("value").is_between(*limits)
    rows = (
        versions.select(
            "track", "step", "available_at", "value", day=pl.col("step") // grid.per_day
        )
        .with_columns(day=position("track", "day"))
        .with_row_index("row")
        .drop_nulls("value")
    )
    wild = pl.repeat(False, versions.height, eager=True)
    if rows.is_empty() or (days := _doubtful_days(rows, outside)).is_empty():
        return wild
    doubtful = rows.filter(pl.col("day").is_in(days.implode()))
    usual = _usual_range(rows, doubtful.select("day", "available_at").unique())
    return wild.scatter(
        doubtful.join(usual, on=["day", "available_at"]).filter(outside)["row"], True
    )


def _doubtful_days(rows: pl.DataFrame, outside: pl.Expr) -> pl.Series:
    """The days that may hold a wild value, so that only these need their exact usual range.

    The range that any three earlier days share lies within the usual one. A day whose values are
    believable by that narrower range needs no closer look.
    """
    firsts = _by_day(rows.filter(~same_as(-1, "track", "step")))
    days = _by_day(rows).with_columns(firsts.select(low="least", high="most", known_at="last_at"))
    day = pl.col("day")
    is_known = {
        back: (day - day.shift(back) <= DAYS_JUDGED_BY)
        & (pl.col("known_at").shift(back) <= pl.col("first_at"))
        for back in (1, 2, 3, 4, 10, 20)
    }
    days = days.with_columns(
        low=pl.max_horizontal(pl.when(k).then(_LOW.shift(back)) for back, k in is_known.items()),
        high=pl.min_horizontal(pl.when(k).then(_HIGH.shift(back)) for back, k in is_known.items()),
        is_plain=pl.sum_horizontal(is_known.values()) >= _DAYS_TO_BELIEVE,
        # A track's first days have too few before them to be judged at all.
        is_judged=day >= pl.when(~same_as(-1, "track")).then(day).forward_fill() + _DAYS_NEEDED,
    )
    passes = (pl.col("value").is_between(_LOW, _HIGH) | ~outside).fill_null(False)
    for extreme in ("least", "most"):
        days = days.with_columns(value=extreme).with_columns(pl.col("is_plain") & passes)
    return days.filter("is_judged", ~pl.col("is_plain"))["day"]


def _by_day(rows: pl.DataFrame) -> pl.DataFrame:
    """Each day's rows are neighbours, which makes this ten times as quick as grouping them."""
    starts = rows.select((~same_as(-1, "day")).arg_true()).to_series().to_numpy()
    values, times = rows["value"].to_numpy(), rows["available_at"].to_numpy()
    return rows.select("track", "day")[starts].with_columns(
        least=np.minimum.reduceat(values, starts),
        most=np.maximum.reduceat(values, starts),
        first_at=np.minimum.reduceat(times, starts),
        last_at=np.maximum.reduceat(times, starts),
    )


def _usual_range(rows: pl.DataFrame, asked: pl.DataFrame) -> pl.DataFrame:
    """The usual range before each asked (day, available_at), where enough days were known."""
    back = pl.DataFrame({"back": range(1, DAYS_JUDGED_BY + 1)})
    earlier = asked.join(back, how="cross").with_columns(earlier=pl.col("day") - pl.col("back"))
    extremes = (
        rows.filter(pl.col("day").is_in(earlier["earlier"].unique().implode()))
        .sort("available_at")
        .select(
            "available_at",
            earlier="day",
            low=pl.col("value").cum_min().over("day"),
            high=pl.col("value").cum_max().over("day"),
        )
    )
    return (
        earlier.filter(pl.col("earlier").is_in(extremes["earlier"].unique().implode()))
        .sort("available_at")
        .join_asof(extremes, on="available_at", by="earlier", check_sortedness=False)
        .drop_nulls("low")
        .group_by("day", "available_at")
        .agg(
            low=pl.col("low").bottom_k(_DAYS_TO_BELIEVE).max(),
            high=pl.col("high").top_k(_DAYS_TO_BELIEVE).min(),
            known=pl.len(),
        )
        .filter(pl.col("known") >= _DAYS_NEEDED)
    )
