"""Tells a table of forecast runs from one of measurements, which would leak if they were confused."""

from datetime import timedelta

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import NO_COLUMN, Sample
from featurestore.onboarding.timing import dated_columns
from featurestore.onboarding.vocabulary import means
from featurestore.sources.times.stamps import Stamps

_LONGEST_LEAD = timedelta(days=50)
_WIDEST_OFFSET = timedelta(hours=15)  # Between two clocks, or an interval's start and end.
_DAY = timedelta(days=1)


def find_issue_times(
    sample: Sample, interview: Interview, stamps: Stamps, taken: list[str], is_weather: bool
) -> Setting | None:
    """The column of issue times, where its heading does not say so plainly."""
    if interview.options.get("issued_at") == NO_COLUMN:
        return None
    is_doubtful = False
    for heading, is_timed in dated_columns(sample).items():
        if heading in taken or means(heading, "start", "end"):
            continue
        leads = _leads(sample, heading, stamps)
        if not _could_be_leads(leads, is_timed):
            continue
        is_earlier = 2 * (leads > timedelta()).sum() > len(leads)
        is_made_earlier = means(heading, "made") and is_earlier
        if is_made_earlier and (leads > _WIDEST_OFFSET).any():
            return Setting(heading, "it comes before the times that the rows describe")
        is_arrival = means(heading, "made") and not means(heading, "forecast")
        # A short lead may only be the offset between two clocks.
        is_doubtful |= is_made_earlier or (is_weather and not is_arrival)
    has_lead_times = any(means(heading, "lead time") for heading in sample.table.headings)
    is_doubtful |= is_weather and (has_lead_times or means(sample.label, "forecast"))
    if not is_doubtful:
        return None
    question = (
        f"{sample.label} looks like forecasts, which must say when they were issued. Which column "
        f'does? Answer "{NO_COLUMN}" if these were measured'
    )
    answer = interview.inquire("issued_at", question, [NO_COLUMN, *dated_columns(sample)])
    return None if answer.value == NO_COLUMN else answer


def _leads(sample: Sample, heading: str, stamps: Stamps) -> pl.Series:
    """How long after this column's time each row's own is, by whichever order of dates fits."""
    readings = (
        Stamps.read(sample.table, sample.cells, [heading], order).each(pl.col("local"))
        for order in ("day-first", "month-first")
    )
    leads = [(stamps.each(pl.col("local")) - other).drop_nulls() for other in readings]
    return max(leads, key=lambda lead: (lead.abs() <= _LONGEST_LEAD).sum())


def _could_be_leads(leads: pl.Series, is_timed: bool) -> bool:
    """Not the same time on another clock, the row's own date, or a day long ago."""
    if leads.is_empty() or 2 * (leads.abs() > _LONGEST_LEAD).sum() > len(leads):
        return False
    if is_timed:
        return leads.n_unique() > 3 or bool((leads.abs() > _WIDEST_OFFSET).any())
    return not leads.is_between(-_WIDEST_OFFSET, _DAY + _WIDEST_OFFSET).all()
