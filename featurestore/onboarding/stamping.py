"""Finds whether load's stamps start or end their intervals.

Reading a start as an end would make each value known an interval too soon, so "end" is never
guessed. The opposite mistake only makes it late.
"""

import re

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means
from featurestore.project.zones import Zone
from featurestore.sources.files.cells import as_text
from featurestore.sources.times.periods import times_of_day
from featurestore.sources.times.stamps import Stamps


def find_stamps(
    sample: Sample,
    interview: Interview,
    time: list[str],
    stamps: Stamps,
    values: list[str],
    zone: Zone,
) -> Setting | None:
    """`values` are the load's headings, which in a row-a-day table are the hours."""
    if given := interview.given("stamps"):
        return given
    hours = times_of_day(values) or []
    parts = stamps.parts.drop_nulls("local").sort("local")
    numbers = {*parts["number"].drop_nulls().unique(), *(int(h) for h in hours if h.isdigit())}
    if parts["ranged"].any() or any("-" in hour for hour in hours):
        return Setting("start", "each row gives its start and its end")
    if len(said := _sides_said(sample, time, values)) == 1:
        return Setting(*said.popitem())
    if max(numbers, default=0) > 25 or (stamps.dates_only and not hours):
        return None
    if 0 in numbers or (hours and re.match("0?0:00", hours[0])):
        return Setting("start", "a day's first hour is 0")
    if 24 in numbers or parts["day_end"].any() or (hours and hours[-1].startswith("24")):
        return Setting("end", "a day's last hour is 24")
    if parts["local"].unique().sort().diff().dt.total_seconds().median() in range(1, 61):
        return Setting("start", "rows are so close that it hardly matters")
    first = hours[0] if hours else parts["text"].first()
    question = f'Does a stamp in {sample.label}, such as "{first!s}", start or end its interval?'
    in_utc = means(time[0], "utc")
    if (
        not (numbers or hours or said)
        and _opens_a_day(_with_values(sample, stamps, values), zone, in_utc)
        and (in_utc or not _ends_at_a_clock_change(parts, zone))
    ):
        why = 'the load opens at midnight. If a stamp ends its interval, set "end"'
        guess = Setting("start", why, guessed=True)
        return interview.confirm("stamps", guess, question, ["start", "end"])
    return interview.settle("stamps", question, ["start", "end"])


def _opens_a_day(parts: pl.DataFrame, zone: Zone, in_utc: bool) -> bool:
    """On the clock as written, or on the project's if the file is in UTC."""
    written = parts["local"].gather([0, -1]) if parts.height else parts["local"]
    on_zone = written.dt.replace_time_zone("UTC").dt.convert_time_zone(zone.text)
    clocks = [written, on_zone] if in_utc or (parts["offset"] == 0).any() else [written]
    return any((c.dt.time().to_physical() == 0).to_list() == [True, False] for c in clocks)


def _sides_said(sample: Sample, time: list[str], values: list[str]) -> dict[str, str]:
    """What the time's headings say; else the load's, the file's name or the lines above the header."""
    for side in ("start", "end"):
        if said := [heading for heading in time if means(heading, side)]:
            return {side: f'"{said[0]}" says so'}
    places = {
        "the load's heading": values[0],
        "the file's name": sample.label,
        "the text above the header": sample.table.sheets[0].preamble,
    }
    return {
        side: f"{place} says so"
        for side in ("start", "end")
        for place, text in places.items()
        if means(text, f"stamped at the {side}")
    }


def _with_values(sample: Sample, stamps: Stamps, values: list[str]) -> pl.DataFrame:
    """Blank rows may pad a table to whole days, so only those with load show where it begins."""
    filled = pl.repeat(False, sample.cells.height, eager=True)
    for heading in values:
        column = sample.column(heading)
        is_text = not column.dtype.is_numeric()
        filled |= as_text(column).str.contains(r"\d") if is_text else column.is_not_null()
    local = stamps.each(pl.col("local")).filter(filled)
    return stamps.parts.filter(pl.col("local").is_between(local.min(), local.max())).sort("local")


def _ends_at_a_clock_change(parts: pl.DataFrame, zone: Zone) -> bool:
    """A spring night's 01:00, 02:00, 04:00, where starts would be 01:00, 03:00, 04:00."""
    local = parts.filter(pl.col("offset").is_null())["local"].unique().sort()
    real = local.dt.replace_time_zone(zone.text, ambiguous="earliest", non_existent="null")
    before_a_jump = local.diff().shift(-1) > local.diff()
    return bool((real.is_null() & before_a_jump).any())
