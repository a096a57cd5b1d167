"""Days cut into numbered hours or periods, down the rows or across the columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from featurestore.project import DAY, HOUR
from featurestore.project.zones import Zone
from featurestore.sources.times.clocks import day_start
from featurestore.sources.times.stamps import Stamps

_LENGTHS = (HOUR, 1800, 900, 600, 300)
_HOUR_HEADING = re.compile(r"^(?!half|quarter).*hour|^h[ebr]?$|^stunde|^heure|^hora", re.IGNORECASE)
_HEADING = re.compile(
    r"(?:h|he|hb|hr|hour(?:[ _]?ending)?|p|sp|period)?[ _]?(\d{1,3})(?:\.0)?h?"
    r"|(?:1899-12-3\d )?(\d\d?:\d\d(?::00)?(?: ?[ap]m)?(?: ?- ?\d\d?:\d\d)?)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Numbering:
    """How a file numbers the periods of its days."""

    length: int  # In seconds.
    ending: bool  # From 1, by a period's end; else from 0, by its start.
    padded: bool  # Every day has as many, even where the clocks change.


def times_of_day(headings: Sequence[str]) -> list[str] | None:
    """The hours or periods that headings like h1 or 00:30 stand for, if they fill a day."""
    times = [time_of_day(heading) for heading in headings]
    if None in times or not dividing_a_day(len(times)):
        return None
    # A midnight that comes last is the next day's.
    return [
        *map(str, times[:-1]),
        re.sub(r"(?i)^(0?0:00(:00)?|12:00.*am)$", "24:00", str(times[-1])),
    ]


def dividing_a_day(count: int) -> int | None:
    """The length of which a day of 23 to 25 hours has this many."""
    return next((length for length in _LENGTHS if abs(count * length - DAY) <= HOUR), None)


def time_of_day(heading: str) -> str | None:
    match = _HEADING.fullmatch(heading.replace("1900-01-01 00:00:00", "24:00"))
    return match and (match[1] or re.sub(" ?- ?", " - ", match[2]))


def period_length(stamps: Stamps, heading: str, usual: int) -> int:
    """The longest period of which a day has that many. Part of one day may hold too few to tell."""
    numbered = stamps.parts.filter(pl.col("number").is_not_null())
    highest = numbered.select(pl.col("number").max()).item()
    fitting = [length for length in _LENGTHS if highest * length <= DAY + HOUR]
    if not fitting or (HOUR in fitting and _HOUR_HEADING.search(heading)):
        return HOUR
    if usual in fitting and numbered["local"].n_unique() == 1 and highest * fitting[0] != DAY:
        return usual
    return fitting[0]


def place_periods(stamps: Stamps, numbering: Numbering, zone: Zone, valued: pl.Series) -> Stamps:
    """Gives numbered stamps the time at which they end or, if numbered from 0, start.

    Where the clocks change, some files count the periods that pass (1 to 23, 1 to 25), and others
    name them by the clock (no 3, or 2 twice). Only the latter end the day on the usual number.
    """
    number, midnight, length = pl.col("number"), pl.col("local"), numbering.length
    per_day = DAY // length
    count = number if numbering.ending else number + 1
    highest = count.max().over(midnight)
    skips = (number.n_unique().over(midnight) < highest) & (highest < per_day - 1)
    by_clock = (highest == per_day) | pl.col("mark").is_not_null().any().over(midnight)
    by_clock |= (skips & (length == HOUR) & (count.min().over(midnight) == 1)) | numbering.padded
    start, end = day_start(midnight, zone), day_start(midnight + pl.duration(days=1), zone)
    in_day = pl.when(by_clock).then(per_day).otherwise((end - start).dt.total_seconds() // length)
    stamps.forbid(
        (count > in_day) | (count < 1),
        f"is not among that day's periods of {length // 60} minutes in {zone}. Check `timezone`, "
        'and `stamps`: hours numbered from 1 need "end", and from 0 "start".',
        valued,
    )
    passed = pl.duration(seconds=number * length)
    counted = number.is_not_null() & ~by_clock
    parts = stamps.parts.with_columns(
        local=pl.when(number.is_null())
        .then(midnight)
        .when(count.is_between(1, in_day))
        .then(pl.when(counted).then(start.dt.replace_time_zone(None)).otherwise(midnight) + passed),
        offset=pl.when(counted).then(0).otherwise("offset"),
        timed=pl.lit(True),
    )
    return replace(stamps, parts=parts)
