"""Finds the columns of load and of temperature, and the one that names series or stations."""

from dataclasses import replace

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import load_words, means
from featurestore.project.schema import as_list
from featurestore.sources.files.numbers import decimal_marks
from featurestore.sources.times.periods import time_of_day, times_of_day
from featurestore.sources.times.stamps import Stamps


def find_names(
    sample: Sample, interview: Interview, stamps: Stamps, taken: list[str]
) -> Setting | None:
    """The column that best tells apart the rows that share a time."""
    if given := sample.chosen(interview, "series") or sample.chosen(interview, "station"):
        return given
    times = stamps.each(pl.col("text").hash())
    ranked = []
    for heading in sample.texts:
        named = means(heading, "name") and not sample.mostly(heading, r"^-?\d+[.,]\d+$")
        if heading in taken or (sample.is_numeric(heading) and not named):
            continue
        column = sample.column(heading)
        pairs = pl.DataFrame({"time": times, "name": column}).n_unique()
        names = column.n_unique()
        splits = pairs > 1.2 * times.n_unique()
        # Rows with times of their own may still be named, but not by something that comes and goes.
        lasting = named and column.drop_nulls().rle().len() <= names
        # A column that differs on nearly every row is a counter or a remark.
        if (splits or lasting) and (names == 1 or 2 * names <= len(column)):
            ranked.append(((pairs if splits else 0, named, names), heading))
    if not ranked:
        return None
    (split, _, _), best = max(ranked, key=lambda entry: entry[0])
    return Setting(best, "it tells apart the rows that share a time" if split else "by its heading")


def find_measures(
    sample: Sample, interview: Interview, stamps: Stamps, taken: list[str], weather_only: bool
) -> tuple[Setting | None, Setting | None]:
    """The columns of load, and those of temperature."""
    load, temperature = (sample.chosen(interview, key) for key in ("value", "temperature"))
    if load and all(means(heading, "temperature") for heading in as_list(load.value)):
        load, temperature = None, load
    hours = [h for h in sample.table.headings if h not in taken and time_of_day(h)]
    if not (load or temperature) and times_of_day(hours) and stamps.dates_only:
        whole = hours == sample.table.expand([span := f"{hours[0]}..{hours[-1]}"])
        across = Setting(span if whole else hours, "a row a day, with a column for each hour")
        is_weather = any(means(text, "station") for text in (sample.label, *taken))
        return (None, across) if is_weather else (across, None)

    numeric = [h for h in sample.texts if h not in taken and sample.is_numeric(h)]
    actual = [h for h in numeric if weather_only or not means(h, "forecast")]
    warm = [heading for heading in actual if means(heading, "temperature")]
    rest = [h for h in actual if not (means(h, "other quantity") or means(h, "name"))]
    if not (load or temperature or warm) and (weather_only or means(sample.label, "station")):
        warm = [] if any(map(load_words, rest)) else rest
    if not load and not weather_only and (not (warm or temperature) or any(map(load_words, rest))):
        load = _choose(sample, interview, rest, "load")
    if not temperature and (len(warm) == 1 or not load):
        temperature = _choose(sample, interview, warm, "temperature")
    return load, temperature


def _choose(sample: Sample, interview: Interview, fitting: list[str], what: str) -> Setting | None:
    if len(fitting) <= 1:
        return (
            Setting(fitting[0], f"the only column that could be actual {what}") if fitting else None
        )
    if what == "load" and len(set(map(load_words, fitting))) == 1:
        return Setting(fitting, "columns of one kind, each taken as a series")
    likely = sorted(fitting, key=lambda heading: not means(heading, what))
    question = f"Which column of {sample.label} is the {what}?"
    key = "value" if what == "load" else "temperature"
    # An option that names another file's column says nothing about this one.
    unanswered = replace(interview, options={})
    return unanswered.settle(key, question, likely)


def find_decimal(sample: Sample, interview: Interview, columns: list[str]) -> Setting | None:
    """Written down unless commas separate the cells, since a later file may not show it."""
    if given := interview.given("decimal"):
        return given
    texts = [sample.column(h) for h in columns if sample.column(h).dtype == pl.String]
    if not texts or sample.table.separator == ",":
        return None
    cells = pl.concat(texts).drop_nulls()
    marked = cells.filter(cells.str.contains(r"\d[.,]\d"))
    if marked.is_empty() or not (sample.table.separator == ";" or marked.str.contains(",").any()):
        return None
    if len(marks := decimal_marks(marked)) == 1:
        return Setting(marks[0], "the only decimal mark that fits every number")
    question = f'Which is the decimal mark in {sample.label}, which has "{marked[0]}"?'
    return interview.settle("decimal", question, marks)
