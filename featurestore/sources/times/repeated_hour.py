"""Tells apart the two passes of the hour that the clocks repeat, where no offset or flag does."""

import polars as pl

from featurestore.sources.times.clocks import INSTANT, TWOFOLD
from featurestore.sources.times.stamps import Stamps

_ENOUGH_ROWS = 1_000_000  # To tell which way a file runs.


def choose_passes(
    stamps: Stamps, groups: list[pl.Series], padded: bool
) -> tuple[pl.Series, pl.DataFrame]:
    """Each row's instant; and the `index` and `is_second` of those whose hour is here only once.

    `groups`, such as the series, are each a sequence of rows. A time that a group has twice is both
    passes, in the file's order. One that it has once is placed by the rows around it. With none
    around it, `is_second` and its instant are null.
    """
    instants = stamps.each(pl.col("first"))
    if not stamps.parts.select(TWOFOLD.any()).item():
        return instants, pl.DataFrame(schema={"index": pl.UInt32, "is_second": pl.Boolean})
    keys = {f"group {i}": pl.lit(group) for i, group in enumerate(groups)} or {"group": pl.lit(0)}
    everything = pl.DataFrame({"at": instants, "twofold": stamps.each(TWOFOLD)})
    everything = everything.with_row_index().with_columns(**keys)
    rows = everything.filter("twofold")
    rows = rows.hstack(stamps.parts[stamps.positions.gather(rows["index"])])
    # Only a time that is here once needs its neighbours, and most files have none.
    has_singles = rows.select(*keys, "local").is_unique().any()
    plain = everything.filter(~pl.col("twofold")) if has_singles else everything.clear()
    spans = plain.group_by(*keys).agg(opens=pl.min("at"), closes=pl.max("at"))
    rows = rows.join(spans, on=list(keys), how="left", nulls_equal=True, maintain_order="left")

    direction = instants.head(_ENOUGH_ROWS).to_physical().diff().sign().sum()
    rows = _with_evidence(rows.reverse() if direction < 0 else rows, list(keys))
    # Hours that end at 01:00, 02:00, 02:00 or at 24:00 keep the old clock, on which 01:00 comes once.
    ends_days = bool(stamps.parts["day_end"].any() or stamps.parts["number"].count())
    by_old_clock = pl.col("has_both") | ends_days
    is_second = (
        pl.when(pl.col("copies") > 1)
        .then("is_second_copy")
        .when(pl.col("has_earlier") | padded | (pl.col("opens_before_change") & by_old_clock))
        .then(pl.col("after_set_back") & pl.col("has_both"))
        .when("has_later")  # A rolling export, whose window has left the first pass behind.
        .then(True)
        .when(pl.col("is_set_back") & (pl.col("has_both") | (direction != 0)))
        .then("after_set_back")
        .when("has_both")
        .then(False)
    )
    rows = rows.with_columns(is_second=is_second).sort("index")
    chosen = rows.select(pl.when("is_second").then("last").when(~pl.col("is_second")).then("first"))
    instants = instants.to_physical().scatter(rows["index"], chosen.to_series().to_physical())
    once = rows.filter((pl.col("repeated") & ~pl.col("has_both")) | pl.col("is_second").is_null())
    return instants.cast(INSTANT), once.select("index", "is_second")


def _with_evidence(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """What the rows of one group in one autumn night, oldest first, show about each other."""
    local, night = pl.col("local"), [pl.col("last").dt.truncate("1mo"), *map(pl.col, keys)]
    # Stamps that end their hours may run 01:00, 01:00, 02:00.
    goes_back = (local < local.shift()) | ((local == local.shift()) & ~pl.col("repeated"))
    return rows.with_columns(
        copies=pl.len().over(*night, local),
        is_second_copy=pl.int_range(pl.len()).over(*night, local) % 2 == 1,
        after_set_back=goes_back.fill_null(False).cum_max().over(night),
        opens_before_change=(~pl.col("repeated")).any().over(night),
        has_earlier=(pl.col("opens") < pl.col("first")).fill_null(False),
        has_later=(pl.col("closes") > pl.col("first")).fill_null(False),
    ).with_columns(
        has_both=(pl.col("copies") > 1).any().over(night),
        is_set_back=pl.col("after_set_back").any().over(night),
    )
