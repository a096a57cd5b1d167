"""What an outlook is asked for, checked."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Literal, TypedDict

from featurestore.datasets.training_sets import Days
from featurestore.errors import UserError
from featurestore.project import Project
from featurestore.stages.periods import Periods

_MOST_DAYS = 5 * 366
_LARGEST_SHIFT, _LARGEST_GROWTH = 15, 50

Weather = Literal["history", "observed"] | int


class OutlookOptions(TypedDict, total=False):
    """The options of `Store.outlook`, as `fs outlook` has them."""

    at: str | date | None
    weather: str | int
    shift_temperature: float
    growth: float
    by: str | None
    above: float | str | None


@dataclass(frozen=True)
class Request:
    """Local days, both included, from what was known `at` a time. `growth` is in percent a year."""

    first: date
    last: date
    at: datetime
    weather: Weather
    warmer_by: float
    growth: float
    periods: Periods | None

    @staticmethod
    def of(
        project: Project, first: str | date, last: str | date, options: OutlookOptions
    ) -> "Request":
        """By default it knows all up to now or, if that is earlier, up to its first day."""
        if unknown := sorted(options.keys() - OutlookOptions.__optional_keys__):
            raise TypeError(f"unexpected keyword argument '{unknown[0]}'")
        days, now = Days.of(project, first, last), datetime.now(UTC)
        if not (days.first and days.last):
            raise UserError("An outlook needs its days. Give both --from and --to.")
        written = options.get("at")
        at = project.timezone.moment(written or days.first)
        if written and at > now:
            raise UserError(
                f"--at {written} is in the future. Leave it out to use all that is known."
            )
        at = min(at, now)
        if (days.last - min(days.first, at.date())).days > _MOST_DAYS:
            raise UserError(
                f"An outlook reaches up to five years, and {days.last} is further from "
                f"{min(days.first, at.date())}. Choose an earlier --to."
            )
        warmer_by, growth = options.get("shift_temperature", 0.0), options.get("growth", 0.0)
        if not abs(warmer_by) <= _LARGEST_SHIFT:
            raise UserError(
                f"--shift-temperature takes degrees Celsius, up to {_LARGEST_SHIFT} either way."
            )
        if not abs(growth) <= _LARGEST_GROWTH:
            raise UserError(f"--growth takes percent a year, up to {_LARGEST_GROWTH} either way.")
        weather = _weather(options.get("weather", "history"))
        periods = Periods.of(options.get("by"), options.get("above"))
        return Request(days.first, days.last, at, weather, warmer_by, growth, periods)


def _weather(written: str | int) -> Weather:
    match str(written).lower():
        case "history":
            return "history"
        case "observed":
            return "observed"
        case year if re.fullmatch(r"[12][0-9]{3}", year):
            return int(year)
    raise UserError(f'--weather "{written}" is not "history", "observed" or a year like 2012.')
