"""Finds the columns of load and of temperature, and the one that names series or stations."""

import re

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.unit_names import load_unit
from featurestore.onboarding.units import stated_load_unit
from featurestore.onboarding.vocabulary import load_words, means
from featurestore.project.units import LoadUnit
from featurestore.sources.times.periods import time_of_day, times_of_day
from featurestore.sources.times.stamps import Stamps

_SMALLEST_SERIAL = 1e9
_MOST_CODES, _LARGEST_CODE = 4, 9


def find_names(
    sample: Sample, interview: Interview, stamps: Stamps, taken: list[str]
) -> Setting | None:
    """The column that best tells apart the rows that share a time."""
    if given := sample.chosen(interview, "series") or sample.chosen(interview, "station"):
        return given
    times = stamps.each(pl.when(pl.col("local").is_not_null()).then(pl.col("text").hash()))
    is_dated = times.is_not_null()
    times = times.drop_nulls()
    ranked = []
    for heading in sample.texts:
        named = means(heading, "name") and not sample.mostly(heading, r"^-?\d+[.,]\d+$")
        # Beside a date, an unnamed column of digits is more likely a time that was not understood.
        could_name = not (sample.mostly(heading, r"^\W*\d") or means(heading, "status", "zone"))
        if heading in taken or not (named or could_name):
            continue
        column = sample.column(heading).filter(is_dated)
        pairs = pl.DataFrame({"time": times, "name": column}).n_unique()
        names = column.n_unique()
        splits = pairs > (1 if named else 1.2) * times.n_unique()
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
    sample: Sample, interview: Interview, stamps: Stamps, taken: list[str], is_forecast: bool
) -> tuple[Setting | None, Setting | None]:
    """The columns of load, and those of temperature."""
    load, temperature = (sample.chosen(interview, key) for key in ("value", "temperature"))
    registers = sample.chosen(interview, "registers")
    if registers and registers.items[0] not in taken:
        load = registers
    if load and all(means(heading, "temperature") for heading in load.items):
        load, temperature = None, load
    is_weather = is_weather_table(sample)
    hours = [h for h in sample.table.headings if h not in taken and time_of_day(h)]
    if not (load or temperature) and times_of_day(hours) and stamps.dates_only:
        whole = hours == sample.table.expand([span := f"{hours[0]}..{hours[-1]}"])
        across = Setting(span if whole else hours, "a row a day, with a column for each hour")
        return (None, across) if is_weather else (across, None)

    titles = {h: sample.title(h) for h in sample.texts if h not in taken and sample.is_numeric(h)}
    titles = {
        h: title for h, title in titles.items() if is_forecast or not means(title, "forecast")
    }
    warm = [h for h, title in titles.items() if _is_temperature(title, is_weather)]
    rest = [
        heading
        for heading, title in titles.items()
        if heading not in warm
        and not means(title, "other quantity", "export", "name", "identifier")
    ]
    rest = _without_codes(sample, rest)
    has_load = any(means(titles[heading], "load") for heading in rest)
    if not load and (has_load or not (is_weather or is_forecast or warm or temperature)):
        load = _choose_load(sample, interview, rest)
    if not temperature and len(warm) == 1:
        temperature = Setting(warm[0], "the only column that could be the air's temperature")
    elif not (temperature or load):
        temperature = _choose_temperature(sample, interview, warm or rest)
    return load, temperature


def find_extras(sample: Sample) -> Setting | None:
    """The radiation and the wind speed, where each is one column of nothing but numbers."""
    found = []
    for meaning in ("radiation", "wind speed"):
        named = [
            heading
            for heading in sample.texts
            if means(heading, meaning)
            and not (means(heading, "status", "forecast") or load_unit(heading))
        ]
        if len(named) == 1 and sample.is_all_numbers(named[0]):
            found += named
    return Setting(found, "further weather for the models") if found else None


def is_weather_table(sample: Sample) -> bool:
    """Its name, headings or labels speak of stations or weather, and none of them of load."""
    constants = [labels[0] for labels in sample.labels.values() if len(labels) == 1]
    titles = [*map(sample.title, sample.table.headings), *constants]
    if any(
        means(title, "load") and not means(title, "other quantity", "export") for title in titles
    ):
        return False
    is_named = means(sample.label, "station", "about weather")
    return is_named or any(means(text, "station", "weather", "temperature") for text in titles)


def _is_temperature(title: str, is_weather: bool) -> bool:
    is_short_name = is_weather and means(title, "temperature at a station")
    return (is_short_name or means(title, "temperature")) and not means(
        title, "status", "identifier"
    )


def _without_codes(sample: Sample, headings: list[str]) -> list[str]:
    """A meter that shows only zeros is still one of meter_1, meter_2 and so on."""
    measured = [
        h for h in headings if means(sample.title(h), "load") or not _holds_codes(sample, h)
    ]
    stems = set(map(_stem, measured))
    return [heading for heading in headings if _stem(heading) in stems] or headings


def _stem(heading: str) -> str:
    return re.sub(r"\d+", "0", heading)


def _holds_codes(sample: Sample, heading: str) -> bool:
    """Whole numbers that are a serial number, a row's number or a few small codes."""
    values = sample.numbers(heading).drop_nulls()
    if not (values == values.round()).all():
        return False
    are_few = values.n_unique() <= _MOST_CODES and values.is_between(0, _LARGEST_CODE).all()
    return are_few or (values >= _SMALLEST_SERIAL).all() or (values.diff() == 1).all()


def _choose_load(sample: Sample, interview: Interview, fitting: list[str]) -> Setting | None:
    if not fitting:
        return None
    titles = [sample.title(heading) for heading in fitting]
    # Among other files, one whose headings say nothing could as well be weather.
    is_silent = not any(means(text, "load") for text in (sample.label, sample.preamble, *titles))
    is_unsure = (
        is_silent and interview.has_several_files and not stated_load_unit(sample, fitting[0])
    )
    if len(fitting) == 1 and not is_unsure:
        return Setting(fitting[0], "the only column that could be actual load")
    kinds = set(map(_kind, titles))
    if len(kinds) == 1 and not is_unsure:
        # An empty column like the others is a series that has yet to begin.
        chosen, stems = set(fitting), set(map(_stem, fitting))
        series = [
            heading
            for heading in sample.table.headings
            if heading in chosen or (heading not in sample.texts and _stem(heading) in stems)
        ]
        return Setting(series, "columns of one kind, each taken as a series")
    likely = sorted(fitting, key=lambda heading: not means(heading, "load"))
    other = " If it holds weather, give --temperature instead." if is_silent else ""
    question = f"Which column of {sample.label} is the load?{other}"
    return interview.inquire("value", question, likely)


def _kind(title: str) -> tuple[object, ...]:
    """What the headings of a table's series share. Their units may differ by a prefix."""
    unit = load_unit(title)
    return load_words(title), means(title, "import"), unit and LoadUnit(unit).is_energy


def _choose_temperature(sample: Sample, interview: Interview, fitting: list[str]) -> Setting | None:
    if not fitting:
        return None
    constants = [labels[0] for labels in sample.labels.values() if len(labels) == 1]
    said = any(means(text, "temperature") for text in (sample.label, sample.preamble, *constants))
    if len(fitting) == 1 and said:
        return Setting(fitting[0], "the only column that could be the air's temperature")
    question = (
        f"Which column of {sample.label} is the air's temperature? If it holds load, give --value "
        "instead."
    )
    return interview.inquire("temperature", question, fitting)
