"""Turns times on a local clock into instants, through the hours that it skips and repeats."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Literal

import polars as pl

from featurestore.project.zones import Zone
from featurestore.sources.times.stamps import UNREADABLE, Stamps

INSTANT = pl.Datetime("us", "UTC")
TWOFOLD = pl.col("first") != pl.col("last")  # Of the stamps that `with_instants` gives.

_UNIVERSAL = {"Z": 0, "UTC": 0, "GMT": 0}
_GERMAN = {"MEZ": "CET", "MESZ": "CEST"}
_FLAGS_ON = ["DST", "*", "Y", "YES", "TRUE", "B"]  # A and B are as in 2A:00 and 2B:00.
_FLAGS_OFF = ["N", "NO", "FALSE", "A"]
_MOMENT = pl.duration(microseconds=1)


def on_clock(local: pl.Expr, zone: Zone, which: Literal["earliest", "latest"]) -> pl.Expr:
    """The instant at which the zone's clocks showed this time; null if they skipped it."""
    zoned = local.dt.replace_time_zone(zone.text, ambiguous=which, non_existent="null")
    return zoned.dt.convert_time_zone("UTC")


def day_start(midnight: pl.Expr, zone: Zone) -> pl.Expr:
    """The first instant of a local day, also where the clocks skip midnight."""
    return pl.coalesce(
        on_clock(midnight, zone, "earliest"), on_clock(midnight - _MOMENT, zone, "latest") + _MOMENT
    )


def with_instants(stamps: Stamps, zone: Zone, ending: bool = False, padded: bool = False) -> Stamps:
    """Adds the `first` and `last` instants that each stamp can mean, and whether it is `repeated`.

    An interval that ends as the clocks change is stamped by the old clock in some files and by
    the new one in others, so an `ending` stamp may mean either.
    """
    stamps = _with_offsets(stamps, zone)
    local = pl.col("local")
    readings = [(local - _MOMENT, _MOMENT)] if ending else []
    if not (ending and padded):
        readings.append((local, pl.duration(microseconds=0)))
    earliest = [on_clock(time, zone, "earliest") + rest for time, rest in readings]
    latest = [on_clock(time, zone, "latest") + rest for time, rest in readings]
    fixed = (local - pl.duration(seconds="offset")).dt.replace_time_zone("UTC")
    if not stamps.parts["timed"].all():
        fixed = pl.coalesce(fixed, pl.when(~pl.col("timed").any()).then(day_start(local, zone)))
    parts = stamps.parts.lazy().with_columns(
        first=pl.coalesce(fixed, pl.min_horizontal(earliest)),
        last=pl.coalesce(fixed, pl.max_horizontal(latest)),
        repeated=fixed.is_null() & (earliest[0] != latest[0]),
    )
    return replace(stamps, parts=_follow_flags(parts.collect()))


def single_instants(
    stamps: Stamps, zone: Zone, which: Literal["first", "last"] = "last"
) -> pl.Series:
    """Each row's instant, null where it is blank. `which` settles a time that came twice."""
    blank = pl.col("text").str.strip_chars() == ""
    stamps.check_years()
    stamps.forbid((pl.col("local").is_null() & ~blank) | pl.col("number").is_not_null(), UNREADABLE)
    stamps = with_instants(stamps, zone)
    stamps.forbid(
        pl.col("last").is_null() & ~blank,
        f"never happened in {zone} (the clocks skipped it). Correct it, or give it an offset.",
    )
    return stamps.each(pl.col(which))


def _with_offsets(stamps: Stamps, zone: Zone) -> Stamps:
    """Turns abbreviations into offsets. Only the zone's own count: CST is three zones' name."""
    mark = pl.col("mark").replace(_GERMAN)
    if stamps.parts["mark"].is_null().all():
        return stamps
    offsets = dict(_UNIVERSAL)
    for year in stamps.parts["local"].dt.year().drop_nulls().unique().sort():
        for month in (1, 7):
            moment = datetime(year, month, 1, tzinfo=zone.info)
            offsets[str(moment.tzname())] = int((moment.utcoffset() or timedelta()).total_seconds())
    stamps.forbid(
        ~mark.is_in([*offsets, *_FLAGS_ON, *_FLAGS_OFF]) & pl.col("offset").is_null(),
        f"names a zone that is not {zone}. Set the source's `timezone` to the one that it means.",
    )
    offset = pl.coalesce(
        "offset", mark.replace_strict(offsets, default=None, return_dtype=pl.Int64)
    )
    return replace(stamps, parts=stamps.parts.with_columns(offset))


def _follow_flags(parts: pl.DataFrame) -> pl.DataFrame:
    """A flag on the repeated hour alone marks its second pass; on all of summer, its first."""
    if parts["mark"].is_null().all():
        return parts
    flagged = pl.col("mark").is_in(_FLAGS_ON).fill_null(False)
    means_second = (TWOFOLD | ~flagged).all()
    # Only a row from before the change shows which of the two a flag means.
    before_change = ~pl.col("repeated") & (pl.col("first") <= pl.col("first").filter(TWOFOLD).max())
    before_change &= ~TWOFOLD | (pl.col("repeated") | ~flagged).all()
    decided = flagged.any().over(pl.col("local").dt.date()) & TWOFOLD & before_change.any()
    chosen = pl.when(flagged == means_second).then("last").otherwise("first")
    return parts.with_columns(
        pl.when(decided).then(chosen).otherwise(name).alias(name) for name in ("first", "last")
    )
