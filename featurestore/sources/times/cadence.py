"""Works out how long each row stands for, from the gaps between rows.

Missing rows look like a coarser cadence and stray rows like a finer one, so a gap is believed
only where it repeats. Everything is decided on runs of equal gaps, of which a clean file has one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from featurestore.project import DAY, HOUR
from featurestore.project.zones import Zone
from featurestore.sources.times.clocks import on_clock

SHORT_RUN, WEATHER_RUN, LONG_RUN = 3, 12, 20

_GROUP = 2**35  # More seconds than lie between any two times, so one integer sorts both.
_gap, _length = pl.col("gap"), pl.col("length")


@dataclass(frozen=True)
class Spacing:
    """The gaps between the distinct times of each group of rows, as runs of equal gaps."""

    runs: pl.DataFrame  # group, gap (seconds; null at a group's edge), length, start (a position)
    steps: pl.Series  # For each row, the position of its run.
    first_rows: pl.Series  # For each run, a row in it.
    has_repeats: bool

    @classmethod
    def of(cls, instants: pl.Series, groups: Sequence[pl.Series], ending: bool) -> "Spacing":
        """A row's gap is the time to the next row or, for `ending` stamps, since the last."""
        key = instants.to_physical() // 1_000_000 + _GROUP // 4
        if groups:
            codes = pl.DataFrame({str(i): group.to_physical() for i, group in enumerate(groups)})
            code = pl.first() if len(groups) == 1 else pl.struct(pl.all()).rank("dense")
            key += codes.select(code.cast(pl.Int64).fill_null(0) * _GROUP).to_series()
        order = None if key.is_sorted() else key.arg_sort()
        key = key if order is None else key.gather(order)
        fresh = (key != key.shift()).fill_null(True)
        has_repeats = not fresh.all()
        times = key.filter(fresh) if has_repeats else key
        gaps = times.diff() if ending else -times.diff(-1)
        runs = gaps.rle().struct.unnest().rename({"len": "length", "value": "gap"})
        starts = runs["length"].cum_sum() - runs["length"]
        runs = runs.with_columns(
            pl.when(_gap < _GROUP // 2).then(_gap), group=times.gather(starts) // _GROUP
        )
        steps, first_rows = gaps.rle_id(), starts
        if has_repeats:
            steps, first_rows = steps.gather(fresh.cum_sum() - 1), fresh.arg_true().gather(starts)
        if order is not None:
            unsorted = steps.to_numpy().copy()
            unsorted[order.to_numpy()] = steps.to_numpy()
            steps, first_rows = pl.Series(unsorted), order.gather(first_rows)
        return cls(runs, steps, first_rows, has_repeats)


def load_cadence(runs: pl.DataFrame, interval: int, usual: int) -> pl.DataFrame:
    """Each run's `cadence`, and the `seconds` that its rows stand for."""
    round_gap = (DAY % _gap == 0) & ((_gap % 60 == 0) | (_gap < 60))
    long = round_gap & (_length >= LONG_RUN) & (_gap <= max(HOUR, interval))
    short = round_gap & (_length >= SHORT_RUN)
    runs = runs.with_columns(
        level=pl.when(long).then(_gap).forward_fill().over("group").fill_null(usual),
        era=long.fill_null(False).cum_sum(),
        opens=(_gap.is_not_null().cum_sum().over("group") == 1) & (_gap == usual),
    )
    # A short run counts if it is the finest since the last long one, or goes back to that.
    finest = pl.when(short).then(_gap).cum_min().over("group", "era")
    believed = short & ((_gap == pl.col("level")) | ((_gap == finest) & (_gap < pl.col("level"))))
    # Samples whose times jitter have no runs, but many of them still have a typical gap.
    typical = pl.when(_gap.count() >= LONG_RUN).then(_gap.quantile(0.5, "lower").cast(pl.Int64))
    otherwise = pl.min_horizontal(typical.over("group"), usual)
    return _spread(runs, believed | pl.col("opens"), otherwise).with_columns(
        seconds=pl.min_horizontal("cadence", _gap).cast(pl.Int32)
    )


def weather_cadence(runs: pl.DataFrame, usual: int) -> pl.DataFrame:
    """Each run's `seconds`: the station's commonest step, unless another one lasts."""
    runs = runs.with_columns(
        count=pl.when(_gap.is_not_null()).then(_length.sum().over("group", "gap"))
    )
    count = pl.col("count")
    commonest = pl.when((count == count.max()) & (count >= SHORT_RUN)).then(_gap).min()
    believed = (_length >= WEATHER_RUN) | (_gap == commonest.over("group"))
    spread = _spread(runs, believed, pl.lit(usual))
    return spread.with_columns(seconds=pl.col("cadence").clip(upper_bound=2**31 - 1).cast(pl.Int32))


def _spread(runs: pl.DataFrame, believed: pl.Expr, otherwise: pl.Expr) -> pl.DataFrame:
    """A believed gap is the cadence until the next one."""
    runs = runs.with_columns(cadence=pl.when(believed).then(_gap))
    known = pl.col("cadence").forward_fill().backward_fill().over("group")
    return runs.with_columns(pl.coalesce(known, otherwise))


def by_the_clock(
    spacing: Spacing, runs: pl.DataFrame, at: pl.Series, zone: Zone, ending: bool
) -> pl.Series:
    """Each row's seconds, where a row longer than an hour follows the clock: a day has 23 to 25."""
    if not (runs["cadence"] > HOUR).any():
        return runs["seconds"].gather(spacing.steps)
    rows = runs.select("gap", "cadence", "seconds")[spacing.steps].with_columns(at=at)
    local = pl.col("at").dt.convert_time_zone(zone.text).dt.replace_time_zone(None)
    cadence = pl.col("cadence")
    other = local + pl.duration(seconds=-cadence if ending else cadence)
    edge = pl.coalesce(
        on_clock(other, zone, "earliest"), on_clock(other + pl.duration(hours=1), zone, "earliest")
    )
    length = pl.min_horizontal((edge - pl.col("at")).dt.total_seconds().abs(), _gap)
    on_the_grid = (cadence > HOUR) & (local.dt.epoch("s") % cadence == 0)
    return rows.select(
        pl.when(on_the_grid).then(length).otherwise("seconds").cast(pl.Int32)
    ).to_series()
