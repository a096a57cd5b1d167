"""Finds the columns that tell time, and how to read them."""

import re

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Interview, Setting, Settings
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means
from featurestore.sources.times.periods import dividing_a_day
from featurestore.sources.times.spellings import ORDERS, take_apart
from featurestore.sources.times.stamps import DST_HEADING, Stamps

_CALENDAR = ["year", "month", "day", "hour", "minute"]
_CLOCK = r"(?i)^(1899-12-3\d )?\d\d?([AB]?:\d\d| ?h ?\d\d|\s*(h|uhr|uur|[ap]\.? ?m\.?)$|時)"
_BARE_CLOCK = r"^\d\d?\.[0-5][05]$|^\d\d? ?- ?\d\d?$|^\d{3,4}$"  # 08.30, 08-09 or 0830.
_ZONE_OR_FLAG = r"(?i)^([A-Z]{2,4}[TZ]|UTC|DST|[YN]|yes|no|true|false|(UTC|GMT)?[+-]\d\d:?\d\d)$"


def find_time(sample: Sample, interview: Interview) -> tuple[Settings, Stamps]:
    """The keys `time`, `time_format`, `issued_at` and `available_at`, where needed."""
    dated = dated_columns(sample)
    settings = {}
    for key in ("issued_at", "available_at"):
        named = [heading for heading in dated if means(heading, key)] if len(dated) > 1 else []
        found = Setting(named[0], "by its heading") if named else None
        if setting := sample.chosen(interview, key) or found:
            settings[key] = setting
            dated.pop(str(setting.value), None)
    time = sample.chosen(interview, "time") or _time_columns(sample, dated)
    if re.match(r"\d+[-/.]\w+[-/.]\d", time.items[0]):
        raise UserError(
            f'{sample.table.label} has no header: it starts with "{time.items[0]}". Add a first '
            'line that names the columns, like "time,load".'
        )
    time_format, stamps = _read(sample, time.items, interview)
    return {"time": time} | ({"time_format": time_format} if time_format else {}) | settings, stamps


def dated_columns(sample: Sample) -> dict[str, bool]:
    """Each column of dates, with whether they have times of day."""
    return {h: timed for h in sample.texts if (timed := _has_times(sample, h)) is not None}


def _has_times(sample: Sample, heading: str) -> bool | None:
    """True for dates with times of day, False for dates alone, None for anything else."""
    # A load of 45306 is also a spreadsheet's date.
    if sample.is_numeric(heading) and not (
        means(heading, "time", "start", "end") or sample.mostly(heading, r"^\d\d?\.\d\d?\.\d+$")
    ):
        return None
    if not sample.mostly(heading, r"\d.*\d.*\d"):
        return None
    for order in ORDERS:
        parts = take_apart(sample.texts[heading], order, lambda _, why: UserError(why))
        if 2 * parts["local"].null_count() < parts.height:
            clock = parts["local"].dt.time().n_unique() > 1 + parts["local"].has_nulls()
            return clock or bool(parts["number"].is_not_null().any())
    return None


def _time_columns(sample: Sample, dated: dict[str, bool]) -> Setting:
    parts = {part: h for h in reversed(sample.texts) for part in _CALENDAR if means(h, part)}
    counts = {heading: sample.column(heading).n_unique() for heading in dated}
    varied = [heading for heading in dated if 2 * counts[heading] >= max(counts.values())]
    if varied:
        # UTC has no repeated hour, and a start needs no length.
        best = max(
            varied,
            key=lambda h: (not means(h, "made"), dated[h], means(h, "utc"), not means(h, "end")),
        )
        columns = [best] if dated[best] else [best, *_time_of_day(sample, [best], parts)]
        why = "its cells read as times" + (", in UTC" if means(best, "utc") else "")
    elif all(part in parts for part in _CALENDAR[:3]):
        columns = [parts[part] for part in _CALENDAR[:3]]
        columns, why = columns + _time_of_day(sample, columns, parts), ""
    elif named := [heading for heading in sample.texts if means(heading, "time")]:
        columns, why = named[:1], "by its heading"
    else:
        raise UserError(
            f"{sample.table.label} has no column that reads as times, among: "
            f"{', '.join(sample.table.headings[:20])}. It needs a header and rows of data. Name "
            'the column with --time, and describe it with --time-format, like "%d/%m/%Y %H:%M".'
        )
    columns += _zone_column(sample, columns)
    if len(columns) > 1:
        return Setting(columns, "read together, they give each row's time")
    return Setting(columns[0], why)


def _time_of_day(sample: Sample, date: list[str], parts: dict[str, str]) -> list[str]:
    others = [h for h in sample.texts if h not in date and not means(h, "lead time")]
    not_load = [heading for heading in others if not means(heading, "load")]
    clocks = [
        heading
        for heading in others
        if sample.mostly(heading, _CLOCK)
        or (
            heading in not_load
            and means(heading, "time of day")
            and sample.mostly(heading, _BARE_CLOCK)
        )
    ]
    if clocks:
        return [
            min(clocks, key=lambda h: (means(h, "end"), means(h, "utc") != means(date[0], "utc")))
        ]
    if "hour" in parts:
        return [parts[part] for part in _CALENDAR[3:] if part in parts]
    numbers = [
        heading
        for heading in not_load
        if means(heading, "number in day", "time of day")
        and sample.mostly(heading, r"^(HE? ?)?\d{1,4}(\.0)?$")
        and not re.search(r"\d", heading)
        and sample.texts[heading].n_unique() > 1
    ]
    return numbers[:1] or [h for h in not_load if _counts_a_day(sample, h)][:1]


def _counts_a_day(sample: Sample, heading: str) -> bool:
    """Whatever its heading, its cells run from 1 to 24, or to 48 and so on."""
    if means(heading, "name") or not sample.mostly(heading, r"^\d{1,3}$"):
        return False
    numbers = sample.numbers(heading).drop_nulls()
    count = numbers.n_unique()
    return (
        numbers.is_between(0, count).all() and count < len(numbers) and bool(dividing_a_day(count))
    )


def _zone_column(sample: Sample, time: list[str]) -> list[str]:
    """A column of zones, offsets or daylight-saving flags, unless the times need none."""
    if any(means(heading, "utc") for heading in time) or sample.mostly(
        time[0], r"\d(Z|[+-]\d\d:?\d\d)$"
    ):
        return []
    found = [
        heading
        for heading, labels in sample.labels.items()
        if labels == ["UTC"]
        or (means(heading, "zone") and sample.mostly(heading, _ZONE_OR_FLAG))
        or (re.search(DST_HEADING, heading) and set(labels) <= {"0", "1"})
    ]
    return found[:1]


def _read(
    sample: Sample, columns: list[str], interview: Interview
) -> tuple[Setting | None, Stamps]:
    """An order of day and month is written down, since a later file may be too short to show it."""

    def read(time_format: object) -> Stamps:
        return Stamps.read(sample.table, sample.cells, columns, str(time_format))

    if given := interview.given("time_format"):
        return given, read(given.value)
    if not sample.mostly(columns[0], r"^\D*\d\d?[-/. ]+\d\d?[-/. ]"):
        return None, read("day-first")
    readings = {order: read(order) for order in ORDERS}
    one, other = (stamps.parts["local"] for stamps in readings.values())
    if one.null_count() == other.null_count() or sample.mostly(columns[0], r"^\d\d-\d\d-\d\d\b"):
        example = sample.texts[columns[0]][-1]
        question = f'In {sample.label}, which comes first in "{example}"?'
        setting = interview.settle("time_format", question, list(ORDERS), read)
        return setting, read(setting.value)
    order = min(readings, key=lambda order: readings[order].parts["local"].null_count())
    return Setting(order, "the only order that fits every date"), readings[order]
