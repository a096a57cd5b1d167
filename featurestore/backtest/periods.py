"""Which local days a backtest scores, and the folds that they are cut into."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import polars as pl

from featurestore.datasets.tasks import regional_spine
from featurestore.errors import UserError
from featurestore.features.join import DAY_NUMBER, Join
from featurestore.models.rows import Rows
from featurestore.project import DAY, Duration
from featurestore.sql import quoted, statement
from featurestore.stages.fallbacks import target_weather
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame, value

TEST_SHARE = 0.2
FEWEST_DAYS_WITH_RUNS = 14


@dataclass(frozen=True)
class Period:
    """Local days, both included. Without enough weather runs to score on, it is a `cold_start`."""

    first: date
    last: date
    cold_start: bool


@dataclass(frozen=True)
class Fold:
    """The part of a period that one fit serves: the issues from `start` up to `end`."""

    period: Period
    cut_off: datetime
    start: datetime
    end: datetime

    def holds(self, rows: Rows, zone: str) -> pl.Expr:
        """Whether a row is scored. Nothing is forecast before a series' first value is known."""
        issued = pl.col("issued_at").dt.epoch("s")
        day = pl.col("target_at").dt.convert_time_zone(zone).dt.date()
        return (
            issued.is_between(self.start.timestamp(), self.end.timestamp(), "left")
            & day.is_between(self.period.first, self.period.last)
            & pl.col(rows.own("age_hours")).is_not_null()
        )


def refit_span(written: str | None) -> Duration | None:
    if written is None:
        return None
    with suppress(ValueError):
        if (span := Duration(written)).seconds and not span.seconds % DAY:
            return span
    raise UserError(f'--refit "{written}" is not a whole number of days. Write it like "30d".')


def folds(reader: Reader, period: Period, refit: Duration | None) -> list[Fold]:
    """Each fit is made at the first issue for its days, from the labels known by then."""
    days = (period.last - period.first).days + 1
    offsets = range(0, days, refit.seconds // DAY if refit else days)
    starts = sorted({_first_issue(reader, period.first + timedelta(days=n)) for n in offsets})
    return [
        Fold(period, reader.newest_label(start), start, end)
        for start, end in pairwise([*starts, datetime(9000, 1, 1, tzinfo=UTC)])
    ]


def choose_period(reader: Reader, first: date | None, last: date | None) -> Period:
    """By default the last fifth of the days, kept inside the part that weather runs cover."""
    problem = reader.problem
    key = target_weather(problem.features) if problem.weather == "forecast" else None
    rows = regional_spine(problem.task)
    if key:
        feature = [f for f in problem.features if f.name == key]
        rows = Join(problem.project.interval, "forecast").query(rows, feature)
    has_weather = f"{quoted(key)} is not null" if key else "true"
    days = frame(reader.db, statement("backtest/covered_days", rows=rows, has_weather=has_weather))
    if days.is_empty():
        raise UserError(
            f"[task.{problem.task.key}] has no rows: no observed load falls in its horizon "
            f'("{problem.task.horizon}") from any issue ("{problem.task.issue}").'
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
    needed = min(FEWEST_DAYS_WITH_RUNS, asked.height) if first else FEWEST_DAYS_WITH_RUNS
    cold_start = covered.height < needed
    usable = (asked if cold_start else covered)["local_date"]
    last = last or usable[-1]
    if first is None:
        span = (last - days["local_date"][0]).days + 1
        first = max(usable[0], last - timedelta(days=max(round(span * TEST_SHARE), 1) - 1))
    return Period(first, min(last, days["local_date"][-1]), cold_start and key is not None)


def _first_issue(reader: Reader, day: date) -> datetime:
    """The earliest scheduled issue that has a target on that day or later."""
    problem = reader.problem
    step = DAY_NUMBER if problem.task.resolution else "step"
    query = statement("backtest/first_issue", step=step)
    issued_at: datetime = value(reader.db, query, task=problem.task.key, first=day)
    return issued_at
