"""The issue times to audit, each with a series and some targets."""

import random
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

from featurestore.features.custom.samples import sampled_series
from featurestore.history.grid import MICROSECONDS, UTC_TIME, Grid
from featurestore.project import DAY, HOUR, Project
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_MOST_SERIES = 12
_LEADS = (0, 1, 14, 24, 37)


def sample_cases(db: Connection, project: Project, count: int, seed: int) -> pl.DataFrame:
    """(case, series, issued_at, reason) and the series' region, calendar and timezone.

    `count` ordinary times go round the hours and weekdays; 168 meet every pair. To them come the
    moments just before, at and after some clock changes, gaps, revisions and rare values.
    """
    audited = sampled_series(db, _MOST_SERIES, seed).select("series")
    places = frame(db, "from meta.series semi join audited using (series)", audited=audited)
    chance, spans = random.Random(seed), places.sort("series").to_dicts()
    ordinary = []
    for n in range(count):
        span = spans[n % len(spans)]
        zone = ZoneInfo(span["timezone"])
        first, last = (span[end].astimezone(zone).date() for end in ("first_at", "last_at"))
        day = first + timedelta(chance.randint(0, max((last - first).days - 6, 0)))
        day += timedelta((n - day.weekday()) % 7)
        clock = time(n % 24, chance.choice([0, 0, 29]))
        ordinary.append((span["series"], datetime.combine(day, clock, zone).astimezone(UTC)))
    query = statement("checks/audit_moments")
    unusual = frame(db, query, audited=audited, seed=seed, count=max(count // 24, 1)).join(
        pl.DataFrame({"shift": [-1, 0, 20 * HOUR * MICROSECONDS]}), how="cross"
    )
    cases = [
        pl.DataFrame(ordinary, ["series", "issued_at"], orient="row").select(
            "series", pl.col("issued_at").cast(UTC_TIME), reason=pl.lit("ordinary")
        ),
        unusual.select("series", (pl.col("issued_at") + pl.col("shift")).cast(UTC_TIME), "reason"),
    ]
    return (
        pl.concat(cases)
        .join(places.select("series", "region", "calendar", "timezone"), on="series")
        .sort("series", "issued_at", "reason")
        .with_columns(case=pl.int_range(pl.len()).cast(pl.String))
    )


def with_targets(cases: pl.DataFrame, project: Project) -> pl.DataFrame:
    """(case, series, issued_at, target_at): from the issue's own interval to the day after."""
    leads = pl.DataFrame({"lead": [*(hours * HOUR for hours in _LEADS), 2 * DAY]})
    spines = []
    for (zone,), own in cases.join(leads, how="cross").group_by("timezone"):
        grid = Grid(project.interval.seconds, str(zone))
        step = grid.step(pl.col("issued_at").cast(pl.Int64) + pl.col("lead") * MICROSECONDS)
        target_at = grid.start(step).cast(UTC_TIME)
        spines.append(own.select("case", "series", "issued_at", target_at=target_at))
    return pl.concat(spines).unique().sort("series", "issued_at", "target_at", "case")
