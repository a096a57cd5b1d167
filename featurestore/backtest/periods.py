"""Which local days a backtest scores, and in which weather modes."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import polars as pl

from featurestore.datasets.tasks import regional_spine
from featurestore.errors import UserError
from featurestore.features.join import DAY_NUMBER, Join
from featurestore.models.base import own_feature
from featurestore.project import DAY, Duration
from featurestore.sql import literal, quoted, statement
from featurestore.stages.examples import Examples
from featurestore.stages.fallbacks import target_weather
from featurestore.storage.database import frame, value

TEST_SHARE = 0.2
FEWEST_DAYS_WITH_RUNS = 14


@dataclass(frozen=True)
class Period:
    """Local days, both included. Without enough weather runs to score on, it is a `cold_start`."""

    first: date
    last: date
    cold_start: bool

    def holds(self, zone: str) -> pl.Expr:
        """Whether a row's target is in the period."""
        day = pl.col("target_at").dt.convert_time_zone(zone).dt.date()
        return day.is_between(self.first, self.last)


@dataclass(frozen=True)
class Stretch:
    """The issues from `start` up to `end`, which one fit serves."""

    cut_off: datetime
    start: datetime
    end: datetime
    age_feature: str

    def holds(self, period: Period, zone: str) -> pl.Expr:
        """Whether a row is scored. Nothing is forecast before a series' first value is known."""
        issued = pl.col("issued_at").dt.epoch("s")
        is_own = issued.is_between(self.start.timestamp(), self.end.timestamp(), "left")
        return is_own & period.holds(zone) & pl.col(self.age_feature).is_not_null()


def refit_span(written: str | None) -> Duration | None:
    if written is None:
        return None
    with suppress(ValueError):
        if (span := Duration(written)).seconds and not span.seconds % DAY:
            return span
    raise UserError(f'--refit "{written}" is not a whole number of days. Write it like "30d".')


def stretches(examples: Examples, period: Period, refit: Duration | None) -> list[Stretch]:
    """Each fit is made at the first issue for its days, from the labels known by then."""
    days = (period.last - period.first).days + 1
    offsets = range(0, days, refit.seconds // DAY if refit else days)
    starts = sorted({_first_issue(examples, period.first + timedelta(days=n)) for n in offsets})
    age = own_feature(examples.task.target, "age_hours")
    return [
        Stretch(examples.newest_label(start), start, end, age)
        for start, end in pairwise([*starts, datetime(9000, 1, 1, tzinfo=UTC)])
    ]


def choose_period(examples: Examples, first: date | None, last: date | None) -> Period:
    """By default the last fifth of the days, kept inside the part that weather runs cover."""
    key = target_weather(examples.features) if examples.weather == "forecast" else None
    rows = regional_spine(examples.task)
    if key:
        feature = [f for f in examples.features if f.name == key]
        rows = Join(examples.project.interval, "forecast").query(rows, feature)
    has_weather = f"{quoted(key)} is not null" if key else "true"
    days = frame(
        examples.db, statement("backtest/covered_days", rows=rows, has_weather=has_weather)
    )
    if days.is_empty():
        raise UserError(
            f"[task.{examples.task.key}] has no rows: no observed load falls in its horizon "
            f'("{examples.task.horizon}") from any issue ("{examples.task.issue}").'
        )
    day = pl.col("local_date")
    asked = days.filter(day >= (first or date.min), day <= (last or date.max))
    if asked.is_empty():
        raise UserError(
            f"No load is observed in the test period, {first or 'the start'} to {last or 'the end'}. "
            f"The task's targets run from {days['local_date'][0]} to {days['local_date'][-1]}: "
            "choose --test-from and --test-to among them."
        )
    covered = asked.filter("has_weather")
    cold_start = covered.height < min(FEWEST_DAYS_WITH_RUNS, asked.height if first else 10**9)
    usable = (asked if cold_start else covered)["local_date"]
    last = last or usable[-1]
    if first is None:
        span = (last - days["local_date"][0]).days + 1
        first = max(usable[0], last - timedelta(days=max(round(span * TEST_SHARE), 1) - 1))
    return Period(first, min(last, days["local_date"][-1]), cold_start and key is not None)


def _first_issue(examples: Examples, day: date) -> datetime:
    """The earliest scheduled issue that has a target on that day or later."""
    step = DAY_NUMBER if examples.task.resolution else "step"
    query = statement(
        "backtest/first_issue", task=literal(examples.task.key), first=literal(day), step=step
    )
    issued_at: datetime = value(examples.db, query)
    return issued_at
