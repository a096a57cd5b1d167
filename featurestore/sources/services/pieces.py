"""What a build asks of a service, and the pieces in which the service gives it."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from featurestore.project import HOUR, Kind
from featurestore.sources.reading import SCHEMA
from featurestore.sources.times.clocks import INSTANT

CURRENT_FORECAST = "current forecast"


@dataclass(frozen=True)
class Need:
    """What decides which pieces a build needs."""

    now: datetime
    replaying: bool  # `now` is in the past, so a reply may know more than anyone did then.
    load_span: tuple[datetime, datetime] | None
    horizon_seconds: int  # The furthest that a task looks ahead.
    interval_seconds: int
    fetched_runs: dict[str, list[datetime]]  # By station, when its current forecast was stored.

    def years(self, since: int | None) -> set[int]:
        """The years of the load so far, and all from `since` on."""
        years = set(range(since or self.now.year + 1, self.now.year + 1))
        if self.load_span:
            first, last = self.load_span
            years.update(range(first.year, min(last, self.now).year + 1))
        return years


@dataclass(frozen=True)
class Piece:
    """One download. It is made again at each new `stage`, and by every build while it has none."""

    station: str
    period: str
    stage: str | None
    fetch: Callable[[], dict[Kind, "Part"]]
    server: str  # Who is asked. Another may have what this one lacked.


def server_of(address: str) -> str:
    """The address without any user name, password or parameters: a hash of it is stored."""
    return address.partition("://")[2].partition("?")[0].rpartition("@")[2]


@dataclass(frozen=True)
class Part:
    """What a download holds for one raw table. `content` tells whether any of it is new."""

    rows: pl.DataFrame
    content: bytes
    found_nothing: bool  # The service had nothing, rather than nothing that was wanted.

    @staticmethod
    def of(station: str, values: pl.DataFrame, reply: pl.DataFrame | None = None) -> "Part":
        """`values` is hourly (measure, valid_at, stated_at, value), made from `reply` if given."""
        rows = (
            values.filter(pl.col("value").is_finite())
            .with_columns(pl.col("stated_at").cast(INSTANT), name=pl.lit(station), seconds=HOUR)
            .sort("measure", "valid_at", "stated_at")
            .select(SCHEMA.names())
            .cast(SCHEMA)
        )
        found = rows if reply is None else reply.drop_nulls("value")
        return Part(rows, found.write_csv().encode(), found.is_empty())
