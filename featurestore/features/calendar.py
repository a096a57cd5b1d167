"""A calendar's intervals, with their local time, holidays and the targets of day lags."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, timedelta
from importlib.metadata import version

import holidays
import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.features.catalog import day_lags
from featurestore.history.grid import MICROSECONDS, UTC_TIME, Grid, local_clock, moment_of
from featurestore.project import DAY, HOUR, Project

# Holidays and their names change between versions, so a stored calendar depends on this one.
HOLIDAYS_VERSION = version("holidays")


@dataclass(frozen=True)
class Place:
    """What decides a calendar."""

    zone: str
    holidays: str | None

    @property
    def name(self) -> str:
        return f"{self.zone} {self.holidays}" if self.holidays else self.zone

    @staticmethod
    def named(name: str) -> "Place":
        zone, _, code = name.partition(" ")
        return Place(zone, code or None)


def calendar_rows(place: Place, years: range, project: Project) -> pl.DataFrame:
    grid, lags = Grid(project.interval.seconds, place.zone), day_lags(project)
    first, end = (
        pl.lit(date(year, 1, 1)).cast(pl.Datetime("us")).cast(pl.Int64)
        for year in (years.start, years.stop)
    )
    first_step, end_step = (
        grid.step(moment_of(clock, place.zone, if_skipped=HOUR)) for clock in (first, end)
    )
    start, clock, time = pl.col("start"), pl.col("clock"), pl.col("local_time").dt

    def step_before(seconds: int) -> pl.Expr:
        if grid.seconds > HOUR:  # Such a grid's steps are already counted on the clock.
            return pl.col("step") - seconds // grid.seconds
        return grid.step(moment_of(clock - seconds * MICROSECONDS, place.zone, if_skipped=-HOUR))

    intervals = (
        pl.select(step=pl.int_range(first_step, end_step))
        .lazy()
        .with_columns(start=grid.start(pl.col("step")))
        .with_columns(clock=local_clock(start, place.zone))
        .with_columns(local_time=clock.cast(pl.Datetime("us")))
        .with_columns(local_date=time.date())
    )
    return (
        intervals.with_columns(
            calendar=pl.lit(place.name, pl.Categorical),
            valid_at=start.cast(UTC_TIME),
            hour_ending=hour_ending(start, place.zone),
            hour=time.hour().cast(pl.Int32),
            minute_of_day=(clock % (DAY * MICROSECONDS) // (60 * MICROSECONDS)).cast(pl.Int32),
            **{f"step_lag_{span}": step_before(span.seconds) for span in lags},
        )
        .join(_days(place, years, project).lazy(), on="local_date", maintain_order="left")
        .select("calendar", "valid_at", pl.exclude("calendar", "valid_at", "start", "clock"))
        .collect()
    )


def hour_ending(start: pl.Expr, zone: str) -> pl.Expr:
    """The hour's place in its local day, from 1 to 23, 24 or 25."""
    days = Grid(DAY, zone)
    return ((start - days.start(days.step(start))) // (HOUR * MICROSECONDS) + 1).cast(pl.Int32)


def subdivisions_needed(country: str) -> list[str]:
    """The country's subdivisions, like GB-ENG, if its own calendar lacks main holidays; else none.

    It lacks them if two or more days are kept by most of its subdivisions but are not national.
    """
    year = date.today().year
    national = holidays.country_holidays(country, years=year)
    regional = Counter(
        day
        for part in national.subdivisions
        for day in holidays.country_holidays(country, subdiv=part, years=year)
        if day not in national
    )
    lacked = [day for day, count in regional.items() if count > len(national.subdivisions) / 2]
    return [f"{country}-{part}" for part in national.subdivisions] if len(lacked) >= 2 else []


def _days(place: Place, years: range, project: Project) -> pl.DataFrame:
    lags = day_lags(project)
    first = date(years.start, 1, 1) - timedelta(seconds=lags[-1].seconds)
    dates = pl.date_range(first, date(years.stop, 1, 1), eager=True)
    rules = _holidays(place.holidays, range(first.year, years.stop + 1))
    # Some countries have moved their weekend, and some work on a weekend day to make up a bridge.
    weekends = [rules.is_weekend(day) and not rules.is_working_day(day) for day in dates]
    names = pl.Series([rules.get(day) for day in dates], dtype=pl.String)
    day, is_holiday = pl.col("local_date"), pl.col("is_holiday")
    is_off = is_holiday | pl.col("is_weekend")
    return (
        pl.select(local_date=dates)
        .with_columns(
            weekday=day.dt.weekday(),
            month=day.dt.month(),
            quarter=day.dt.quarter(),
            year=day.dt.year(),
            day_of_year=day.dt.ordinal_day(),
            season=day.dt.month() % 12 // 3 + 1,
        )
        .cast({pl.selectors.integer(): pl.Int32})
        .with_columns(
            is_weekend=pl.Series(weekends), is_holiday=names.is_not_null(), holiday_name=names
        )
        .with_columns(
            is_bridge_day=~is_off
            & is_off.shift(1)
            & is_off.shift(-1)
            & (is_holiday.shift(1) | is_holiday.shift(-1)),
            **{f"is_holiday_lag_{span}": is_holiday.shift(span.seconds // DAY) for span in lags},
        )
    )


def _holidays(code: str | None, years: range) -> holidays.HolidayBase:
    """The library's calendar for a code in any case. Without a code it has only weekends."""
    if code is None:
        return holidays.HolidayBase()
    country, _, written = code.strip().upper().replace("_", "-").partition("-")
    try:
        national = holidays.country_holidays(country)
    except NotImplementedError:
        raise _unknown_calendar(code, list(holidays.list_supported_countries())) from None
    spellings = [*national.subdivisions, *national.subdivisions_aliases]
    subdivision = {name.upper().replace("_", "-"): name for name in spellings}.get(written, written)
    try:
        # Left to itself, the library names holidays in the computer's language.
        return holidays.country_holidays(
            country, subdiv=subdivision or None, years=years, language=national.default_language
        )
    except NotImplementedError:
        known = [country, *(f"{country}-{part}" for part in national.subdivisions)]
        raise _unknown_calendar(code, known) from None


def _unknown_calendar(code: str, known: list[str]) -> UserError:
    return UserError(
        f'holidays = "{code}" is not a known calendar. Give a country\'s code, like "US", or a '
        f'subdivision\'s, like "DE-BY". {suggest(code, known)}'
    )
