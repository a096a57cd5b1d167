"""Finds the unit of a column of load or temperature, or asks for it."""

import re

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.publishers import documented
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.unit_names import load_unit, temperature_unit
from featurestore.onboarding.vocabulary import means
from featurestore.onboarding.zones import country_of
from featurestore.project.units import LoadUnit, TemperatureUnit
from featurestore.project.zones import Zone

SENTINELS = [-9999, -999.9, -999, -99.9, -99, 999.9, 9999]  # Offices write these for no reading.

_COLDEST, _HOTTEST = -75, 58  # In °C.
_MILD = 25  # A median above this could be a cold spell in Fahrenheit.
_FAHRENHEIT_COUNTRIES = ("US", "PR", "GU", "VI", "BS", "BZ", "KY", "LR", "PW")
_AMERICAN_OFFSETS = [f"Etc/GMT+{hours}" for hours in range(5, 11)]


def stated_load_unit(sample: Sample, heading: str) -> Setting | None:
    """What the file says: in the heading, beside each row or above the header."""
    for other in sample.labels:
        if means(other, "multiplier") and not (sample.numbers(other) == 1).all():
            return None  # Nothing says whether the values have been multiplied already.
    places = {f'"{heading}"': sample.title(heading)}
    for other, labels in sample.labels.items():
        if labels and len({load_unit(label) for label in labels}) == 1:
            places[f'the column "{other}"'] = labels[0]
    # A line like "Capacity: 50 MW" gives another number's unit.
    lines = [line for line in sample.preamble.splitlines() if not re.search(r"\d ?[kKMG]?W", line)]
    places["the text above the header"] = sample.legend(heading) or "\n".join(lines)
    for place, text in places.items():
        if unit := load_unit(text):
            return Setting(unit, f"{place} says so")
    return documented(sample.table.headings, "unit")


def find_load_unit(sample: Sample, interview: Interview, heading: str) -> Setting:
    question = f'In which unit is "{heading}" in {sample.label}?'
    if not means(sample.title(heading), "load"):
        question += " If the file holds weather, give --temperature instead."
    unit = interview.prefer("unit", stated_load_unit(sample, heading))
    unit = unit or interview.inquire("unit", question, ["kWh", "kW", "MW", "10 MW"], LoadUnit)
    return Setting(LoadUnit(str(unit.value)).text, unit.why)


def find_temperature_unit(
    sample: Sample, interview: Interview, headings: list[str], zone: Zone
) -> Setting:
    """A unit counts only if the values are believable in it, whatever the heading says."""
    values = pl.concat(map(sample.numbers, headings)).drop_nulls()
    values = values.filter(
        ~values.is_in(pl.Series(SENTINELS, dtype=pl.Float64, strict=False).implode())
    )
    fitting = [unit for unit in ("C", "F", "K") if _is_believable(values, unit)]
    stated = _stated_temperature_unit(sample, headings[0])
    question = f'In which unit is "{headings[0]}" in {sample.label}?'
    if stated and not _is_believable(values, str(stated.value)):
        question += (
            f" It says {stated.value}, but no air is {values.min()!s} to {values.max()!s} in that."
        )
        stated = None
    elif not stated and "temperature_unit" not in interview.options:
        stated = _unit_by_values(values, fitting, zone)
        question += (
            "" if fitting else f" No air is {values.min()!s} to {values.max()!s} in C, F or K."
        )
    choices = [*fitting, "0.1 C"] if fitting != ["C", "F"] else fitting
    return interview.prefer("temperature_unit", stated) or interview.inquire(
        "temperature_unit", question, choices, TemperatureUnit
    )


def _stated_temperature_unit(sample: Sample, heading: str) -> Setting | None:
    places = {f'"{heading}"': sample.title(heading)}
    for other, labels in sample.labels.items():
        if len(labels) == 1 and means(other, "label"):
            places[f'the column "{other}"'] = labels[0]
    lines = [line for line in sample.preamble.splitlines() if means(line, "temperature")]
    places["the text above the header"] = sample.legend(heading) or " ".join(lines)
    for place, text in places.items():
        if unit := temperature_unit(text):
            return Setting(unit, f"{place} says so")
    return None


def _unit_by_values(values: pl.Series, fitting: list[str], zone: Zone) -> Setting | None:
    country = country_of(zone)
    uses_fahrenheit = country in _FAHRENHEIT_COUNTRIES or zone.text in _AMERICAN_OFFSETS
    could_be_tenths = (values == values.round()).all() and not uses_fahrenheit
    if len(fitting) == 1 and not could_be_tenths:
        return Setting(fitting[0], "the only unit in which the values are believable")
    is_mild = 2 * (values <= _MILD).sum() > len(values)
    if "C" in fitting and is_mild and country and not uses_fahrenheit:
        return Setting("C", f"the unit of {zone}, and the values fit it")
    return None


def _is_believable(values: pl.Series, unit: str) -> bool:
    """All but a few, since a real record has wild values too."""
    scale = TemperatureUnit(unit)
    celsius = (values - scale.zero) / scale.per_degree
    return (~celsius.is_between(_COLDEST, _HOTTEST)).sum() <= len(values) / 100
