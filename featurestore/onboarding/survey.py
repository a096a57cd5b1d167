"""Drafts the sources that a sample holds, and proves each draft by reading the files with it."""

from collections import Counter
from dataclasses import dataclass
from datetime import date

import polars as pl

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Draft, Interview, Setting, SourceDraft, option
from featurestore.onboarding.measures import find_decimal, find_measures, find_names
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.stamping import find_stamps
from featurestore.onboarding.timing import find_time
from featurestore.onboarding.vocabulary import load_unit, short_name, temperature_unit
from featurestore.onboarding.writing import project_text
from featurestore.project import HOUR, Kind, parse_project
from featurestore.project.schema import as_list
from featurestore.project.units import LoadUnit, TemperatureUnit
from featurestore.project.zones import Zone
from featurestore.sources.instants import standard_time
from featurestore.sources.reading import read_file
from featurestore.sources.times.periods import times_of_day


@dataclass(frozen=True)
class Trial:
    """What reading a source's files showed."""

    seconds: int
    days: list[date]  # The first and the last.
    names: list[str]  # Of its series or stations.
    notes: list[str]


def draft_sources(sample: Sample, interview: Interview, zone: Zone) -> list[SourceDraft] | None:
    """A source for load and one for weather, where held; None if the files are separate series."""
    timing, stamps = find_time(sample, interview)
    time = as_list(timing["time"].value)
    stated = [str(timing[key].value) for key in ("issued_at", "available_at") if key in timing]
    names = find_names(sample, interview, stamps, time + stated)
    if len(sample.paths) > 1 and not (names or stated):
        rows = stamps.each(pl.col("text")).drop_nulls()
        if len(rows) > 1.5 * rows.n_unique():
            return None
    taken = time + stated + (as_list(names.value) if names else [])
    is_forecast = "issued_at" in timing
    load, temperature = find_measures(sample, interview, stamps, taken, is_forecast)
    weather: Kind = "weather_forecast" if is_forecast else "weather"
    wanted: list[tuple[Kind, str, str, Setting | None]] = [
        ("load", "value", "series", load),
        (weather, "temperature", "station", temperature),
    ]
    drafts = []
    for kind, value_key, name_key, values in wanted:
        if not values:
            continue
        columns = sample.table.expand(as_list(values.value))
        hours = times_of_day(columns) or []
        is_load = kind == "load"
        found = {
            **timing,
            "issued_at": None if is_load else timing.get("issued_at"),
            "timezone": interview.given(_clock_option(bool(load))) or timing.get("timezone"),
            "stamps": find_stamps(sample, interview, time, stamps, columns, zone)
            if is_load
            else None,
            value_key: values,
            name_key: names if len(columns) == 1 or hours else None,
            "decimal": find_decimal(sample, interview, columns),
            **{key: interview.given(key) for key in ("sheet", "encoding", "dst")},
        }
        settings = {key: setting for key, setting in found.items() if setting}
        drafts.append(SourceDraft(kind, short_name(sample.paths[0].stem), settings))
    if not drafts:
        raise UserError(
            f"{sample.table.label} has no column of numbers that could be actual load or "
            f"temperature, among: {', '.join(sample.table.headings[:20])}. A forecast is never "
            "taken for the actual. Name the column with --value or --temperature."
        )
    return drafts


def try_out(draft: SourceDraft, sample: Sample, interview: Interview, zone: Zone) -> Trial:
    """Reads the files as a build will, and adds what only their values show."""
    try:
        rows, notes = _read(draft, sample, zone)
    except UserError as error:
        padded = draft.settings | {"dst": Setting("padded")}
        try:
            _read(SourceDraft(draft.kind, draft.key, padded), sample, zone)
        except UserError:
            raise error from None
        _settle_clock(draft, sample, interview, zone)
        rows, notes = _read(draft, sample, zone)
    if rows.is_empty():
        raise UserError(f"{sample.table.label} has no values. Start from a file that has some.")
    is_load = draft.kind == "load"
    heading = as_list(draft.settings["value" if is_load else "temperature"].value)[0]
    draft.settings["unit"] = _unit(heading, rows["value"], sample, interview, is_load)
    local = rows["valid_at"].dt.convert_time_zone(zone.text)
    count = rows["name"].n_unique()
    draft.summary = (
        f"{rows.height:,} values of {count:,} "
        + ("series" if is_load else "station" + "s" * (count > 1))
        + f", from {str(local.min())[:16]} to {str(local.max())[:16]}."
    )
    lengths = Counter(dict(rows["seconds"].value_counts().sort("seconds").rows()))
    seconds = lengths.most_common(1)[0][0] if local.n_unique() > 1 else HOUR
    days = local.dt.date().sort().gather([0, -1]).to_list()
    return Trial(seconds, days, sorted(rows["name"].unique()), notes)


def _read(draft: SourceDraft, sample: Sample, zone: Zone) -> tuple[pl.DataFrame, list[str]]:
    # With the longest interval, rows of any length are taken as they come.
    top = {"timezone": Setting(zone.text), "interval": Setting("1d")}
    project = parse_project(project_text(Draft(top, [draft])))
    readings = [read_file(path, next(project.sources()), project) for path in sample.paths]
    notes = [note for reading in readings for note in reading.notes]
    return pl.concat(reading.rows for reading in readings), notes


def _clock_option(has_load: bool) -> str:
    """A file has one clock, so weather beside load follows the load's."""
    return "load_timezone" if has_load else "weather_timezone"


def _settle_clock(draft: SourceDraft, sample: Sample, interview: Interview, zone: Zone) -> None:
    fixed = standard_time(zone)
    instead = f"{option(_clock_option(draft.kind == 'load'))} {fixed}"
    question = (
        f"{sample.label} has rows in an hour that {zone} skips. Is it padded to the same number "
        "of rows every day, or on a clock with a fixed offset?"
    )
    answer = interview.settle(
        "dst",
        question,
        ["padded", fixed if interview.ask else f"or instead {instead}"],
        lambda text: text == "padded" or Zone(text),
    )
    draft.settings["dst" if answer.value == "padded" else "timezone"] = answer


def _unit(
    heading: str, values: pl.Series, sample: Sample, interview: Interview, is_load: bool
) -> Setting:
    if given := interview.given(key := "unit" if is_load else "temperature_unit"):
        return given
    question = f'In which unit is "{heading}" in {sample.label}?'
    if is_load:
        found = _load_unit(heading, values)
        return interview.confirm(key, found, question, ["MW", "kW", "kWh"], LoadUnit)
    found = _temperature_unit(heading, values)
    return interview.confirm(key, found, question, ["C", "F"], TemperatureUnit)


def _load_unit(heading: str, values: pl.Series) -> Setting:
    if unit := load_unit(heading):
        return Setting(LoadUnit(unit).text, f'"{heading}" says so')
    small = (values.abs() < 50).sum() > len(values) / 2
    return Setting(
        "kW" if small else "MW", "from the values' size, as no heading says", guessed=True
    )


def _temperature_unit(heading: str, values: pl.Series) -> Setting:
    if unit := temperature_unit(heading):
        return Setting(unit, f'"{heading}" says so')
    if (values > 200).sum() > len(values) / 2:
        return Setting("K", "the values are above 200")
    if (values > 50).sum() > len(values) / 100:
        return Setting("F", "values above 50 are too hot for Celsius")
    return Setting("C", "no heading says, and a cold spell in F looks the same", guessed=True)
