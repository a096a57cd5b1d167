"""Random series, written in random spellings and zones by the standard library, read back."""

import csv
import gzip
import io
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

# Each zone with days on which its clocks changed, or any day if they do not.
CHANGES = {
    "America/New_York": ["2023-03-12", "2023-11-05"],
    "Europe/Berlin": ["2024-03-31", "2024-10-27"],
    "Europe/London": ["2019-03-31", "2019-10-27"],
    "Australia/Adelaide": ["2022-04-03", "2022-10-02"],
    "America/Santiago": ["2021-04-04", "2021-09-05"],
    "Asia/Kolkata": ["2020-02-29"],
    "UTC": ["2021-01-01"],
}
DATES = {
    "%Y-%m-%d": None,
    "%Y/%m/%d": None,
    "%Y%m%d": None,
    "%d-%b-%Y": None,
    "%B %d, %Y": None,
    "%d.%m.%Y": "day-first",
    "%d/%m/%y": "day-first",
    "%m/%d/%Y": "month-first",
}
CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
SPELLINGS = ["clock", "columns", "offset", "zone", "range", "old clock", "count", "serial", "epoch"]


def spell(spelling, start, step, ending, zone, date, clock):
    """The cells that tell one interval's time."""
    instant = start + step if ending else start
    local, opening = instant.astimezone(zone), start.astimezone(zone)
    wall = local.replace(tzinfo=None)
    closing = opening.replace(tzinfo=None) + step
    midnight = opening.replace(hour=0, minute=0, fold=0).astimezone(UTC)
    match spelling:
        case "clock":
            return [f"{wall:{date} {clock}}"]
        case "columns":
            return [f"{wall:{date}}", f"{wall:{clock}}"]
        case "offset":
            return [local.isoformat()]
        case "zone":
            return [f"{wall:{date} {clock}}", local.tzname()]
        case "range":
            return [f"{opening:{date} {clock}} - {closing:{date} {clock}}"]
        case "old clock" if ending:
            return [f"{opening:{date}} {closing:%H:%M}".replace(" 00:00", " 24:00")]
        case "old clock":
            return [f"{wall:{date} %H:%M}"]
        case "count":
            first = 0 if step == timedelta(hours=1) and not ending else 1
            return [f"{opening:{date}}", (start - midnight) // step + first]
        case "serial":
            return [f"{(wall - datetime(1899, 12, 30)) / timedelta(days=1):.5f}"]
    return [int(instant.timestamp())]


def number(value, decimal, grouped):
    text = f"{value:,.2f}" if grouped else f"{value:.2f}"
    return text if decimal == "." else text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize("seed", range(270))
def test_round_trip(read, seed):
    chance = random.Random(seed)
    spelling, zone = SPELLINGS[seed % len(SPELLINGS)], ZoneInfo(chance.choice(list(CHANGES)))
    date, clock = chance.choice(list(DATES)), chance.choice(CLOCKS)
    step, ending = timedelta(minutes=chance.choice([15, 30, 60])), chance.random() < 0.5
    day = datetime.fromisoformat(chance.choice(CHANGES[zone.key])).replace(tzinfo=zone)
    first, last = ((day + timedelta(days=days)).astimezone(UTC) for days in (-2, 2))
    starts = [first + i * step for i in range((last - first) // step)]
    names = chance.sample(
        ["North", "Süd", "N.Y.C.", "007", 'the "big" one, east'], chance.randint(1, 3)
    )
    truth = {
        (name, start): round(chance.uniform(-500, 90_000), 2) if chance.random() < 0.9 else None
        for start in starts
        for name in names
    }

    separator, decimal = chance.choice([",.", ";,", ";.", "\t.", "\t,", "|."])
    grouped, marker = chance.random() < 0.5, chance.choice(["", "MISSING", "?", "n/e"])
    cells = {k: marker if v is None else number(v, decimal, grouped) for k, v in truth.items()}
    stamp = {start: spell(spelling, start, step, ending, zone, date, clock) for start in starts}
    time = ["date", "part"][: len(stamp[first])]
    if chance.random() < 0.5:
        keys = {"value": names}
        header, rows = time + names, [stamp[s] + [cells[n, s] for n in names] for s in starts]
    else:
        keys = {"series": "zone"}
        order = sorted(cells) if chance.random() < 0.5 else list(cells)
        header, rows = [*time, "zone", "MW"], [[*stamp[s], n, cells[n, s]] for n, s in order]
    if spelling in ("offset", "zone", "epoch", "count"):
        chance.shuffle(rows)
    elif chance.random() < 0.3:
        rows.reverse()
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=chance.choice(["\n", "\r\n"]))
    writer.writerows([*chance.choice([[], [["Load report"], []]]), header, *rows])
    encoding = chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    content = text.getvalue().encode(encoding)

    reading = read(
        gzip.compress(content) if chance.random() < 0.2 else content,
        zone=zone.key,
        time=time,
        time_format=DATES[date],
        stamps="end" if ending else "start",
        encoding=encoding if encoding == "cp1252" else None,
        **keys,
    )
    found = reading.rows.select("name", "valid_at", "value").rows()
    assert sorted(found) == sorted((*key, v) for key, v in truth.items() if v is not None)
    assert set(reading.rows["seconds"]) == {step.seconds}
