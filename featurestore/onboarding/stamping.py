"""Finds whether load's stamps start or end their intervals.

It is never guessed. A start that is read as an end makes each value known too soon, and the opposite
mistake puts each an interval late.
"""

import re

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.publishers import documented
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means
from featurestore.sources.times.periods import times_of_day
from featurestore.sources.times.stamps import Stamps


def find_stamps(
    sample: Sample, interview: Interview, time: list[str], stamps: Stamps, values: list[str]
) -> Setting | None:
    """`values` are the load's headings, which in a row-a-day table are the hours."""
    hours = times_of_day(values) or []
    parts = stamps.parts.drop_nulls("local").sort("local")
    numbers = {*parts["number"].drop_nulls().unique(), *(int(h) for h in hours if h.isdigit())}
    stated = _said_in_words(sample, time, values)
    if parts["ranged"].any() or any("-" in hour for hour in hours):
        stated = Setting("start", "each row gives its start and its end")
    elif not stated and (max(numbers, default=0) > 25 or (stamps.dates_only and not hours)):
        return None if interview.has_several_files else interview.given("stamps")
    elif not stated and (0 in numbers or (hours and re.match("0?0:00", hours[0]))):
        stated = Setting("start", "a day's first hour is 0")
    elif not stated and (
        24 in numbers or parts["day_end"].any() or "".join(hours[-1:])[:2] == "24"
    ):
        stated = Setting("end", "a day's last hour is 24")
    if found := interview.prefer("stamps", stated):
        return found
    if parts["local"].unique().sort().diff().dt.total_seconds().median() in range(1, 61):
        return Setting("start", "rows are so close that it hardly matters")
    first = hours[0] if hours else parts["text"].first()
    question = f'Does a stamp in {sample.label}, such as "{first!s}", start or end its interval?'
    return interview.inquire("stamps", question, ["start", "end"])


def _said_in_words(sample: Sample, time: list[str], values: list[str]) -> Setting | None:
    """What the time's headings say; else the load's, the file's name or the lines above the header."""
    for heading in reversed(
        time
    ):  # The time of day decides, where a date has a heading of its own.
        for side in ("start", "end"):
            if means(sample.title(heading), side):
                return Setting(side, f'"{heading}" says so')
    places = {
        "the load's heading": values[0],
        "the file's name": sample.label,
        "the text above the header": sample.preamble,
    }
    said = {
        side: Setting(side, f"{place} says so")
        for side in ("start", "end")
        for place, text in places.items()
        if means(text, f"stamped at the {side}")
    }
    return said.popitem()[1] if len(said) == 1 else documented(sample.table.headings, "stamps")
