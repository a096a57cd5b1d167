"""Finds energy rows that stand for longer than their neighbours, such as hours among quarter-hours.

By its times alone, such a row looks like one with missing rows beside it. Its size tells: an hour
holds about four times the energy of the quarter-hours around it.
"""

import polars as pl

from featurestore.project import DAY, HOUR
from featurestore.project.zones import Zone
from featurestore.sources.times.cadence import SHORT_RUN

_NEIGHBOURS = 4  # Rows on each side that show what a fine row holds there.
_NEARLY = 0.75


def lengthen_coarser_rows(
    rows: pl.DataFrame, keys: list[str], zone: Zone, ending: bool
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """All the rows, and those that got another length, which `was` as it is given there.

    `keys` name a sequence of rows. If `ending`, a row's end is fixed, and its start moves.
    """
    length = pl.duration(seconds="seconds")
    stamp = pl.col("valid_at") + length if ending else pl.col("valid_at")
    spans = rows.group_by(keys).agg(
        covered=pl.col("seconds").cast(pl.Int64).sum(),
        spanned=((pl.col("valid_at") + length).max() - pl.min("valid_at")).dt.total_seconds(),
    )
    with_gaps = spans.filter(pl.col("covered") != pl.col("spanned"))
    ordered = (
        rows.with_row_index()
        .join(with_gaps, on=keys, how="semi")
        .select("index", "seconds", "value", group=pl.struct(keys).hash(), at=stamp)
        .sort("group", "at", descending=[False, ending])
    )
    revised = ordered.select("index", "group", "at")
    latest = ordered.unique(["group", "at"], keep="last", maintain_order=True)
    found = revised.join(_coarser(latest, zone), on=["group", "at"]).sort("index")
    if found.is_empty():
        return rows, rows.clear().with_columns(was="seconds")
    seconds = rows["seconds"].clone().scatter(found["index"], found["gap"].cast(pl.Int32))
    start = stamp - pl.duration(seconds=pl.lit(seconds)) if ending else stamp
    lengthened = rows.with_columns(valid_at=start, seconds=seconds, was="seconds")
    return lengthened.drop("was"), lengthened[found["index"]]


def _coarser(rows: pl.DataFrame, zone: Zone) -> pl.DataFrame:
    """(group, at, gap) of the rows that last for the whole gap to the next one."""
    gap, seconds, size = pl.col("gap"), pl.col("seconds"), pl.col("value").abs()
    local = pl.col("at").dt.convert_time_zone(zone.text).dt.replace_time_zone(None).dt.epoch("s")
    to_next = pl.col("at").diff(-1).dt.total_seconds().abs()
    # A group's last row has no gap of its own, and goes with the row before it.
    rows = rows.with_columns(gap=pl.coalesce(to_next, to_next.shift()).over("group"))
    could_be = (gap > seconds) & (gap % seconds == 0) & (DAY % gap == 0)
    could_be &= local % pl.min_horizontal(gap, HOUR) == 0
    fine = pl.when(gap <= seconds).then(size)
    runs = (
        rows.with_columns(
            could_be=could_be,
            before=fine.rolling_mean(_NEIGHBOURS, min_samples=1).shift().over("group"),
            after=fine.reverse()
            .rolling_mean(_NEIGHBOURS, min_samples=1)
            .shift()
            .reverse()
            .over("group"),
        )
        .with_columns(run=pl.struct("group", "gap", "could_be").rle_id())
        .filter("could_be")
    )
    # Load changes slowly, so each end of a run is compared with the fine rows beside that end.
    before, after = pl.first("before"), pl.last("after")
    ends = size.first() * before.is_not_null() + size.last() * after.is_not_null()
    ratio = (ends / pl.sum_horizontal(before, after)).fill_nan(None)
    times_longer = gap.first() / seconds.first()
    is_coarser = (
        pl.when(pl.len() >= SHORT_RUN)
        .then((ratio > times_longer.sqrt()).fill_null(gap.first() <= HOUR))
        # Twice its neighbours is too common a size for one row to prove anything.
        .otherwise((times_longer > 2) & (ratio > _NEARLY * times_longer))
    )
    return runs.filter(is_coarser.over("run")).select("group", "at", "gap")
