"""Turns a meter's running total into the energy between one reading and the next."""

import polars as pl

from featurestore.project import HOUR

SURE_MOVES = 48  # Load that rises so many times on end is no load.

_NEAR_ITS_END = 0.9  # Of a power of ten, for a counter that may roll over.
_LARGEST_STEP = 10  # Times the usual top rate, for a step across a rollover.
_SLACK = 1.5  # Loggers are a little late, and a day can have 25 hours.

_total, _at = pl.col("value"), pl.col("valid_at")


def differences(totals: pl.DataFrame, keys: list[str], interval: int) -> pl.DataFrame:
    """Rows of `valid_at`, `seconds` and `value` for each counter that `keys` name.

    The value is null where it is unknown: across a reset, and across a gap so long that spreading
    its energy evenly would invent a shape.
    """
    totals = totals.sort(*keys, "valid_at").with_columns(counter=pl.struct(keys).rle_id())
    steps = _without_glitches(totals).with_columns(
        step=-_total.diff(-1).over("counter"),
        seconds=-_at.diff(-1).over("counter").dt.total_seconds().cast(pl.Int32),
        stated_at=pl.max_horizontal("stated_at", pl.col("stated_at").shift(-1).over("counter")),
    )
    step, seconds = pl.col("step"), pl.col("seconds")
    capacity = 10.0 ** _total.log10().ceil()
    top_rate = (step / seconds).filter(step >= 0).quantile(0.99).over("counter")
    rolls_over = (_total >= _NEAR_ITS_END * capacity) & (
        step + capacity <= _LARGEST_STEP * top_rate * seconds
    )
    # A total that starts again every day is no rollover, even where it happens to end near 100.
    rolls_over &= capacity > 100 * top_rate * HOUR
    energy = pl.when(step >= 0).then(step).when(rolls_over).then(step + capacity)
    is_short = seconds <= _SLACK * max(HOUR, interval)
    return steps.drop_nulls("seconds").with_columns(value=pl.when(is_short).then(energy.round(9)))


def _without_glitches(totals: pl.DataFrame) -> pl.DataFrame:
    """Drops a reading that leaps and falls back, and readings that fall and then leap back."""
    before, after = _total.shift().over("counter"), _total.shift(-1).over("counter")
    leaps = (_total > after) & (after >= before)
    totals = totals.filter(~leaps.fill_null(False))

    falls = (_total < before).fill_null(False)
    totals = totals.with_columns(
        stretch=(falls | before.is_null()).cum_sum(), level=pl.when(falls).then(before)
    ).with_columns(pl.first("level").over("stretch"))
    level, leap = pl.col("level"), _total.diff()
    # After a true reset the total climbs by small steps, and not most of the way in one.
    returns = (_total >= level) & (_total.shift() < level) & (2 * leap > level - _total.min())
    is_glitch = (_total < level) & returns.any()
    return totals.filter(~is_glitch.over("stretch").fill_null(False))
