"""Drafts the sources that a sample holds, from what its headings and cells show."""

from collections import defaultdict
from dataclasses import dataclass, replace

import polars as pl

from featurestore.errors import UserError, some
from featurestore.onboarding.drafts import Interview, Setting, Settings, SourceDraft
from featurestore.onboarding.forecast_runs import find_issue_times
from featurestore.onboarding.measures import (
    find_extras,
    find_measures,
    find_names,
    is_weather_table,
)
from featurestore.onboarding.meters import are_registers, find_running_totals
from featurestore.onboarding.numbers import find_decimal, find_missing
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.selecting import find_registers, find_status, without_placeholders
from featurestore.onboarding.stamping import find_stamps
from featurestore.onboarding.timing import find_time
from featurestore.onboarding.units import find_load_unit, find_temperature_unit, stated_load_unit
from featurestore.onboarding.vocabulary import means, short_name
from featurestore.onboarding.writing import inline_table
from featurestore.onboarding.zones import clock_option, find_zone
from featurestore.project import Kind
from featurestore.project.units import LoadUnit
from featurestore.project.zones import Zone
from featurestore.sources.times.periods import times_of_day
from featurestore.sources.times.stamps import Stamps

_SHARED_TIMES = 1.5  # Rows for each time, above which files without names are separate series.

Found = dict[str, Setting | None]


@dataclass(frozen=True)
class _Survey:
    """What a sample's load and weather share: its times, and the columns that tell rows apart."""

    sample: Sample
    interview: Interview
    stamps: Stamps
    timing: Settings
    names: Setting | None
    registers: Setting | None

    @property
    def time(self) -> list[str]:
        return self.timing["time"].items

    @property
    def taken(self) -> list[str]:
        """The columns that have a role already."""
        roles = [self.names, self.registers, *self.timing.values()]
        return [heading for setting in roles if setting for heading in setting.items]


def draft_sources(sample: Sample, interview: Interview, zone: Zone) -> list[SourceDraft] | None:
    """Its sources of load and of weather; None if its files are separate series."""
    _check_legible(sample)
    survey = _survey(sample, interview)
    is_forecast = "issued_at" in survey.timing
    if _are_separate_series(survey):
        return None
    load, temperature = find_measures(sample, interview, survey.stamps, survey.taken, is_forecast)
    if not (load or temperature):
        raise UserError(
            f"{sample.table.label} has no column of numbers that could be actual load or "
            f"temperature, among: {', '.join(sample.table.headings[:20])}. A forecast is never "
            "taken for the actual, nor export, nor a cell with words beside its number. Name the "
            "column with --value or --temperature."
        )
    clock = find_zone(sample, interview, (survey.time, survey.stamps), zone, clock_option(not load))
    if clock:
        survey = replace(survey, timing=survey.timing | {"timezone": clock})
    drafts = _load_sources(survey, load) if load else []
    drafts += [_weather_source(survey, temperature, zone)] if temperature else []
    drafts[0].summary = _unread(survey, drafts)
    return drafts


def _are_separate_series(survey: _Survey) -> bool:
    """Files for the same times, with no column that tells their rows apart."""
    is_stated = "issued_at" in survey.timing or "available_at" in survey.timing
    if len(survey.sample.paths) == 1 or survey.names or is_stated:
        return False
    rows = survey.stamps.each(pl.col("text")).to_frame()
    if survey.registers:
        rows = rows.with_columns(survey.sample.column(survey.registers.items[0]))
    rows = rows.drop_nulls("text")
    return rows.height > _SHARED_TIMES * rows.n_unique()


def _unread(survey: _Survey, drafts: list[SourceDraft]) -> str:
    """Names the columns of numbers that no source reads, so that a missing series is noticed."""
    sample, read = survey.sample, set(survey.taken)
    for settings in (draft.settings for draft in drafts):
        for key in settings.keys() & {"value", "registers", "temperature", "extra"}:
            read.update(sample.table.expand(settings[key].items))
    unread = [
        heading for heading in sample.texts if heading not in read and sample.is_numeric(heading)
    ]
    return f"Not read: {some(unread)}." if unread else ""


def _check_legible(sample: Sample) -> None:
    """Headings in an unnamed encoding may be gibberish, and would hide what the columns are."""
    foreign = [heading for heading in sample.table.headings if not heading.isascii()]
    known = ("load", "temperature", "weather", "time", "running total", "name", "label")
    if sample.table.is_encoding_assumed and foreign and not any(means(h, *known) for h in foreign):
        raise UserError(
            f'{sample.table.label} is not Unicode, so the heading "{foreign[0]}" may be misread. If '
            "it is right, give --encoding cp1252; else name the encoding, like cp1251 or shift_jis."
        )


def _survey(sample: Sample, interview: Interview) -> _Survey:
    timing, stamps = find_time(sample, interview)
    survey = _Survey(sample, interview, stamps, timing, None, find_registers(sample, interview))
    if "issued_at" not in timing:
        issued = find_issue_times(sample, interview, stamps, survey.taken, is_weather_table(sample))
        survey = replace(survey, timing=timing | ({"issued_at": issued} if issued else {}))
    return replace(survey, names=find_names(sample, interview, stamps, survey.taken))


def _load_sources(survey: _Survey, values: Setting) -> list[SourceDraft]:
    """One for all the columns, unless they differ in unit, in status column or in being totals."""
    sample, interview = survey.sample, survey.interview
    columns = sample.table.expand(values.items)
    kind: Kind = "load_forecast" if "issued_at" in survey.timing else "load"
    by_hour = bool(times_of_day(columns)) and survey.stamps.dates_only
    totals = {} if by_hour or kind != "load" else _running_totals(survey, columns)
    is_sum = values == sample.chosen(interview, "registers") or (
        values != sample.chosen(interview, "value")
        and are_registers(sample, interview, columns, bool(totals))
    )
    alike = defaultdict(list)
    for heading in columns[:1] if by_hour else columns:
        unit, status = stated_load_unit(sample, heading), find_status(sample, interview, heading)
        alike[unit and unit.value, status, totals.get(heading)].append(heading)
    if is_sum and len({unit for unit, _, _ in alike}) > 1:
        raise UserError(
            f"The registers of {sample.label} differ in unit. Add them up in a `query`."
        )
    groups = [columns] if by_hour or is_sum else list(alike.values())
    drafts = []
    for group in groups:
        own = values if len(groups) == 1 else replace(values, value=group)
        registers = Setting(group, "tariffs of one meter, which are added up") if is_sum else None
        cumulative = totals.get(group[0])
        # A running total is read at an instant, which neither starts nor ends anything.
        side = not cumulative and find_stamps(sample, interview, survey.time, survey.stamps, group)
        found: Found = {
            "stamps": side or None,
            "value": None if is_sum else own,
            "registers": registers or survey.registers,
            "series": survey.names if len(columns) == 1 or by_hour or is_sum else None,
            "cumulative": cumulative,
            "unit": find_load_unit(sample, interview, group[0]),
        }
        drafts.append(_source(survey, kind, group, found))
    return drafts


def _running_totals(survey: _Survey, columns: list[str]) -> dict[str, Setting]:
    sample = survey.sample
    units = {heading: stated_load_unit(sample, heading) for heading in columns}
    given = survey.interview.given("unit")
    energy = [
        heading
        for heading, unit in units.items()
        if not (known := unit or given) or LoadUnit(str(known.value)).is_energy
    ]
    keys = [sample.column(str(key.value)).hash() for key in (survey.names, survey.registers) if key]
    number = pl.duration(minutes=pl.col("number").fill_null(0))  # Enough to put periods in order.
    order = survey.stamps.each(pl.col("local") + number).to_frame("at")
    order = order.with_columns(counter=sum((key // 4 for key in keys), pl.lit(0, pl.UInt64)))
    return find_running_totals(sample, survey.interview, energy, order)


def _weather_source(survey: _Survey, values: Setting, zone: Zone) -> SourceDraft:
    columns = survey.sample.table.expand(values.items)
    extras = find_extras(survey.sample) if len(columns) == 1 else None
    found: Found = {
        "temperature": values,
        "extra": extras,
        "station": survey.names if len(columns) == 1 or times_of_day(columns) else None,
        "unit": find_temperature_unit(survey.sample, survey.interview, columns, zone),
    }
    kind: Kind = "weather_forecast" if "issued_at" in survey.timing else "weather"
    return _source(survey, kind, columns + (extras.items if extras else []), found)


def _source(survey: _Survey, kind: Kind, columns: list[str], own: Found) -> SourceDraft:
    sample, interview = survey.sample, survey.interview
    is_weather = "temperature" in own
    is_dated = survey.stamps.each(pl.col("local").is_not_null()).fill_null(False)
    where = (
        sample.where if is_weather else without_placeholders(sample, interview, columns[0]).where
    )
    found: Found = {
        **survey.timing,
        "where": Setting(inline_table(where), "only these rows are read") if where else None,
        **own,
        "status": find_status(sample, interview, columns[0]),
        "decimal": find_decimal(sample, interview, columns),
        "missing": find_missing(sample, interview, columns, is_dated, is_weather),
        **{key: interview.given(key) for key in ("sheet", "encoding", "dst")},
    }
    settings = {key: setting for key, setting in found.items() if setting}
    return SourceDraft(kind, short_name(sample.paths[0].stem), settings)
