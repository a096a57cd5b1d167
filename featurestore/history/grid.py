"""The intervals of a calendar, numbered so that neighbours differ by one."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from featurestore.project import DAY, HOUR
from featurestore.project.zones import Zone
from featurestore.sources.times.clocks import on_clock

MICROSECONDS = (
    1_000_000  # Per second. Moments are microseconds since 1970; DAY and HOUR are seconds.
)
UTC_TIME = pl.Datetime("us", "UTC")


def local_clock(moment: pl.Expr, zone: str) -> pl.Expr:
    """What the zone's clocks showed at a moment, as microseconds since their 1970-01-01 00:00."""
    local = moment.cast(UTC_TIME).dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).cast(pl.Int64)


def moment_of(clock: pl.Expr, zone: str, *, if_skipped: int) -> pl.Expr:
    """When the clocks first showed a time. One that they skipped is moved by `if_skipped` seconds."""
    exact, moved = (
        on_clock((clock + shift * MICROSECONDS).cast(pl.Datetime("us")), Zone(zone), "earliest")
        for shift in (0, if_skipped)
    )
    return pl.coalesce(exact, moved).cast(pl.Int64)


@dataclass(frozen=True)
class Grid:
    """Intervals up to an hour are equally long. Longer ones follow the clock, as days do."""

    seconds: int
    zone: str

    @property
    def per_day(self) -> int:
        return DAY // self.seconds

    def step(self, moment: pl.Expr) -> pl.Expr:
        """The interval that holds a moment."""
        clock = local_clock(moment, self.zone) if self.seconds > HOUR else moment + self._offset
        return clock // (self.seconds * MICROSECONDS)

    def start(self, step: pl.Expr) -> pl.Expr:
        clock = step * (self.seconds * MICROSECONDS)
        if self.seconds > HOUR:
            return moment_of(clock, self.zone, if_skipped=HOUR)
        return clock - self._offset

    @property
    def _offset(self) -> int:
        """Puts steps on the local hour in zones such as India's."""
        offset = ZoneInfo(self.zone).utcoffset(datetime(2025, 1, 1))
        return int(offset.total_seconds()) % self.seconds * MICROSECONDS if offset else 0
