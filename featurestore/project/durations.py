"""Spans of time, schedules and horizons, as people write them."""

import re

HOUR = 3600
DAY = 24 * HOUR

_UNITS = {
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), HOUR),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_PART = r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*"
_CLOCK = r"([01]?\d|2[0-3]):([0-5]\d)(:00)?"
_LONGEST = 50 * 366 * DAY


class Written:
    """A value that is parsed from text, and prints and compares as its usual spelling."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)


class Duration(Written):
    """A span such as `15min`, `24h` or `7d`. As a lag, one written in days follows the clock."""

    def __init__(self, text: str) -> None:
        written = "0h" if text.strip() == "0" else text.strip().lower()
        parts = re.findall(_PART, written)
        if not re.fullmatch(f"({_PART})+", written) or any(u not in _UNITS for _, u in parts):
            raise ValueError(f'"{text}" is not a duration. Write it like "15min", "1h" or "7d"')
        self.seconds = round(sum(float(count) * _UNITS[unit] for count, unit in parts))
        if self.seconds > _LONGEST:
            raise ValueError(f'"{text}" is longer than the limit of 50 years')
        self.in_days = self.seconds % DAY == 0 and all(_UNITS[u] >= DAY for _, u in parts)
        self.text = f"{self.seconds // DAY}d" if self.in_days else spell(self.seconds)


def spell(seconds: int) -> str:
    """Elapsed time in the largest unit that measures it exactly."""
    unit = next(unit for unit in ("h", "min", "s") if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"


class Schedule(Written):
    """When forecasts are issued: at local times each day (`10:00`, `06:00, 18:00`), or `every 1h`.

    `after_midnight` has those times in seconds, and is empty for the second kind.
    """

    def __init__(self, text: str) -> None:
        written = text.strip().lower()
        clocks = [re.fullmatch(_CLOCK, part.strip()) for part in written.split(",")]
        self.after_midnight = sorted({int(c[1]) * HOUR + int(c[2]) * 60 for c in clocks if c})
        if all(clocks):
            self.every = DAY
            self.text = ", ".join(f"{s // HOUR:02}:{s // 60 % 60:02}" for s in self.after_midnight)
        elif written.startswith("every ") and "," not in written:
            period = Duration(written.removeprefix("every "))
            check_divides_day(period)
            self.every, self.text = period.seconds, f"every {period}"
        else:
            raise ValueError(
                f'"{text}" is not a schedule. Write it like "10:00", ["06:00", "18:00"] or "every 1h"'
            )


class Horizon(Written):
    """An issue's targets: a day by name, or the intervals that start in [issue + from, issue + to)."""

    def __init__(self, text: str) -> None:
        written = text.strip().lower()
        self.days_ahead = {"tomorrow": 1, "today": 0, "yesterday": -1}.get(written)
        self.looks_back = written == "yesterday"
        if self.days_ahead is not None:
            self.start, self.end, self.text = 0, 2 * DAY + HOUR, written
            return
        start, _, end = written.rpartition("..")
        try:
            self.start, self.end = Duration(start or "0h").seconds, Duration(end).seconds
        except ValueError:
            raise ValueError(
                f'"{text}" is not a horizon. Write it like "tomorrow", "today", "36h" or "24h..48h"'
            ) from None
        if self.start >= self.end:
            raise ValueError(f'"{text}" holds no time. Make it end after it starts')
        self.text = f"{spell(self.start)}..{spell(self.end)}"


def check_divides_day(period: Duration) -> None:
    """Refuses a period that would not tick at the same clock times every day."""
    whole = HOUR if period.seconds > HOUR else 60
    parent = DAY if period.seconds > HOUR else HOUR
    if period.seconds < 300 or period.seconds % whole or parent % period.seconds:
        raise ValueError(
            f'"{period}" does not work: use a period from "5min" to "1d" that divides an hour, '
            "or whole hours that divide a day"
        )
