"""Puts values of any length onto the grid's intervals."""

import polars as pl

from featurestore.history.grid import MICROSECONDS, Grid
from featurestore.history.versions import (
    exact,
    in_order,
    position,
    running_total,
    same_as,
    superseded_at,
)
from featurestore.project import HOUR

COVERED_ENOUGH = 0.9
_SCALE = 1e9
_VERSION = ["feed", "step", "available_at", "value", "build_id", "delivery_id"]


def spans_on_grid(values: pl.DataFrame, grid: Grid, delay: pl.Expr | None) -> pl.DataFrame:
    """Load becomes each interval's mean over time.

    A value is an amount per `per_seconds`. It becomes one per hour or, `as_energy`, per interval.
    `delay` is None for a forecast, which is known before the times that it describes.
    """
    start, step = pl.col("valid_at"), pl.col("step")
    end = start + pl.col("seconds").cast(pl.Int64) * MICROSECONDS
    pieces = values.with_columns(
        superseded_at=superseded_at("feed", "valid_at"),
        step=grid.step(start),
        last_step=grid.step(end - 1),
    )
    if (pieces["step"] != pieces["last_step"]).any():
        steps = pl.int_ranges(step, pl.col("last_step") + 1)
        pieces = pieces.with_columns(step=steps).explode("step")
    opens, closes = pl.col("opens"), pl.col("closes")
    wanted_seconds = pl.when("as_energy").then("length").otherwise(HOUR)
    pieces = (
        _with_bounds(pieces, grid)
        .with_columns(covers=(pl.min_horizontal(end, closes) - pl.max_horizontal(start, opens)))
        .with_columns(
            value=pl.col("value") * (wanted_seconds / pl.col("per_seconds")),
            is_whole=pl.col("covers") == closes - opens,
            not_before=_after(closes, delay),
        )
    )
    return _interval_means(pieces)


def instants_on_grid(values: pl.DataFrame, grid: Grid, delay: pl.Expr | None) -> pl.DataFrame:
    """A weather reading counts for the nearest grid point; denser ones give the interval's mean."""
    at, seconds = pl.col("valid_at"), pl.col("seconds").cast(pl.Int64)
    opens, closes = pl.col("opens"), pl.col("closes")
    is_dense = seconds < 0.75 * grid.seconds
    # Airports report hourly, each at its own minute. Rounded to the hour, they can be averaged.
    hours = Grid(HOUR, grid.zone)
    is_report = (seconds >= 0.75 * HOUR) & (grid.seconds < HOUR) & (grid.start(grid.step(at)) != at)
    point = (
        pl.when(is_report)
        .then(hours.start(hours.step(at + HOUR * MICROSECONDS // 2)))
        .otherwise(at)
    )
    nearest = grid.step(point + grid.seconds * MICROSECONDS // 2 - 1)
    pieces = values.with_columns(
        superseded_at=superseded_at("feed", "valid_at"),
        step=pl.when(is_dense).then(grid.step(at)).otherwise(nearest),
    )
    complete_at = pl.when(is_dense).then(closes).otherwise(opens)
    pieces = _with_bounds(pieces, grid).with_columns(
        covers=pl.when(is_dense).then(seconds * MICROSECONDS).otherwise(closes - opens),
        is_whole=~is_dense & (at == opens),
        not_before=_after(complete_at, delay),
    )
    return _interval_means(pieces)


def _after(moment: pl.Expr, delay: pl.Expr | None) -> pl.Expr:
    return pl.lit(None, pl.Int64) if delay is None else moment + delay


def _with_bounds(pieces: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    step = pl.col("step")
    return pieces.with_columns(opens=grid.start(step), closes=grid.start(step + 1)).with_columns(
        length=(pl.col("closes") - pl.col("opens")) // MICROSECONDS
    )


def _interval_means(pieces: pl.DataFrame) -> pl.DataFrame:
    """A version of an interval's mean each time that its pieces change, once they cover it.

    The mean is withdrawn when withdrawals leave too few pieces to cover the interval.
    """
    cell = position("feed")
    shared = pieces.filter(~pl.col("is_whole")).select(cell.unique()).to_series()
    if shared.is_empty():
        return pieces.select(_VERSION)
    is_shared = cell.is_in(shared.implode())
    not_before = pl.when(~pl.col("is_whole")).then("not_before")
    is_withdrawal = pl.col("value").is_null()
    seconds = pl.when(is_withdrawal).then(0).otherwise(pl.col("covers") // MICROSECONDS)
    parts = pieces.filter(is_shared).with_columns(
        covers=seconds,
        total=exact(pl.col("value").fill_null(0), _SCALE) * seconds,
        withdrawals=is_withdrawal.cast(pl.Int64),
    )
    arriving = parts.with_columns(available_at=pl.max_horizontal("available_at", not_before))
    sums = ["covers", "total", "withdrawals"]
    leaving = parts.filter(pl.col("superseded_at").is_not_null()).with_columns(
        (0 - pl.col(sums)).name.keep(), available_at=pl.max_horizontal("superseded_at", not_before)
    )
    columns = [*(c for c in _VERSION if c != "value"), "length", *sums]
    changes = in_order(
        pl.concat([leaving.select(columns), arriving.select(columns)]),
        "feed",
        "step",
        "available_at",
        "delivery_id",
    )
    is_covered = pl.col("covers") >= COVERED_ENOUGH * pl.col("length")
    mean = pl.col("total").cast(pl.Float64) / (pl.col("covers") * _SCALE)
    means = (
        changes.with_columns(running_total(pl.col(name), "feed", "step") for name in sums)
        .filter(~same_as(1, "feed", "step", "available_at"))
        .filter(is_covered | (pl.col("withdrawals") > 0))
        .with_columns(value=pl.when(is_covered).then(mean))
    )
    return pl.concat([pieces.filter(~is_shared).select(_VERSION), means.select(_VERSION)])
