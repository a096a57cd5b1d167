"""Finds the columns that tell time, and how to read them."""

import re

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Interview, Setting, Settings
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means, words
from featurestore.project import HOUR
from featurestore.project.schema import as_list
from featurestore.sources.times.spellings import ORDERS, take_apart
from featurestore.sources.times.stamps import Stamps

_CALENDAR = ["year", "month", "day", "hour", "minute"]


def find_time(sample: Sample, interview: Interview) -> tuple[Settings, Stamps]:
    """The keys `time`, `time_format`, `timezone`, `issued_at` and `available_at`, where needed."""
    dated = {h: timed for h in sample.texts if (timed := _has_times(sample, h)) is not None}
    settings = {}
    for key in ("issued_at", "available_at"):
        named = [heading for heading in dated if means(heading, key)] if len(dated) > 1 else []
        found = Setting(named[0], "by its heading") if named else None
        if setting := sample.chosen(interview, key) or found:
            settings[key] = setting
            dated.pop(str(setting.value), None)
    time = sample.chosen(interview, "time") or _time_columns(sample, dated)
    columns = as_list(time.value)
    if re.match(r"\d+[-/.]\w+[-/.]\d", columns[0]):
        raise UserError(
            f'{sample.table.label} has no header: it starts with "{columns[0]}". Add a first line '
            'that names the columns, like "time,load".'
        )
    time_format, stamps = _read(sample, columns, interview)
    found_keys = {"time": time, "time_format": time_format, "timezone": _zone(sample, columns[0])}
    return {key: value for key, value in found_keys.items() if value} | settings, stamps


def _has_times(sample: Sample, heading: str) -> bool | None:
    """True for dates with times of day, False for dates alone, None for anything else."""
    # A load of 45306 is also a spreadsheet's date.
    if sample.is_numeric(heading) and not (
        means(heading, "time") or sample.mostly(heading, r"^\d\d?\.\d\d?\.\d+$")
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
    calendar = {words(heading): heading for heading in sample.texts}
    counts = {heading: sample.column(heading).n_unique() for heading in dated}
    varied = [heading for heading in dated if 2 * counts[heading] >= max(counts.values())]
    if varied:
        # UTC has no repeated hour, and a start needs no length.
        best = max(varied, key=lambda h: (dated[h], means(h, "utc"), not means(h, "end")))
        columns = [best] if dated[best] else [best, *_time_of_day(sample, best)]
        why = "its cells read as times" + (", in UTC" if means(best, "utc") else "")
    elif all(part in calendar for part in _CALENDAR[:3]):
        columns = [calendar[part] for part in _CALENDAR if part in calendar]
        why = "together they make a date"
    elif named := [heading for heading in sample.texts if means(heading, "time")]:
        columns, why = named[:1], "by its heading"
    else:
        raise UserError(
            f"{sample.table.label} has no column that reads as times, among: "
            f"{', '.join(sample.table.headings[:20])}. It needs a header and rows of data. Name "
            'the column with --time, and describe it with --time-format, like "%d/%m/%Y %H:%M".'
        )
    if not means(columns[0], "utc"):
        marks = r"^([A-Z]{2,4}T|UTC|DST|[YN]|(UTC|GMT)?[+-]\d\d:?\d\d)$"
        columns += [h for h in sample.texts if means(h, "zone") and sample.mostly(h, marks)][:1]
    if len(columns) > 1:
        return Setting(columns, "read together, they give each row's time")
    return Setting(columns[0], why)


def _time_of_day(sample: Sample, date: str) -> list[str]:
    others = [heading for heading in sample.texts if heading != date]
    clocks = [h for h in others if sample.mostly(h, r"^(1899-12-3\d )?\d\d?:\d\d")]
    numbers = [
        heading
        for heading in others
        if means(heading, "number in day")
        and sample.mostly(heading, r"^(HE? ?)?\d{1,4}(\.0)?$")
        and not re.search(r"\d", heading)
        and not means(heading, "load")
    ]
    return (sorted(clocks, key=lambda heading: means(heading, "end")) + numbers)[:1]


def _read(
    sample: Sample, columns: list[str], interview: Interview
) -> tuple[Setting | None, Stamps]:
    """An order of day and month is written down, since a later file may be too short to show it."""

    def read(time_format: object) -> Stamps:
        return Stamps.read(sample.table, sample.cells, columns, str(time_format))

    if given := interview.given("time_format"):
        return given, read(given.value)
    readings = {order: read(order) for order in ORDERS}
    one, other = (stamps.parts["local"] for stamps in readings.values())
    if not sample.mostly(columns[0], r"^\D*\d\d?[-/. ]+\d\d?[-/. ]"):
        return None, readings["day-first"]
    if one.null_count() == other.null_count() or sample.mostly(columns[0], r"^\d\d-\d\d-\d\d\b"):
        example = sample.texts[columns[0]][-1]
        question = f'In {sample.label}, which comes first in "{example}"?'
        setting = interview.settle("time_format", question, list(ORDERS), read)
        return setting, read(setting.value)
    order = min(readings, key=lambda order: readings[order].parts["local"].null_count())
    return Setting(order, "the only order that fits every date"), readings[order]


def _zone(sample: Sample, heading: str) -> Setting | None:
    if means(heading, "utc"):
        return Setting("UTC", f'"{heading}" says so')
    # Some exports give their fixed offset above the header, as a little table of names and values.
    sheet = sample.table.sheets[0]
    names, values, *_ = [*sheet.preamble.splitlines(), "", ""]
    details = dict(zip(*(line.split(sheet.separator) for line in (names, values)), strict=False))
    for name, value in details.items():
        if words(name) == "utc offset seconds" and re.fullmatch(r"-?\d{1,5}", value.strip()):
            hours, rest = divmod(int(value), HOUR)
            if not rest:
                return Setting(f"Etc/GMT{-hours:+}", f"the file gives a fixed UTC{hours:+}")
    return None
