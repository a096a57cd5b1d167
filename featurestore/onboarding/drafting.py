"""Drafts a whole project for some files.

`samples` opens them and `selecting` keeps the rows that count. `survey` drafts their sources, with a
module for each question: `timing`, `zones`, `measures`, `units` and so on. `trials` reads the files
with each draft. What a file does not settle goes to the `Interview`, and is never guessed.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from featurestore.errors import UserError, some
from featurestore.onboarding.drafts import (
    Ask,
    Draft,
    Interview,
    Setting,
    Settings,
    SourceDraft,
    Toml,
    Value,
    option,
)
from featurestore.onboarding.samples import Sample, open_samples
from featurestore.onboarding.selecting import select_rows
from featurestore.onboarding.survey import draft_sources
from featurestore.onboarding.trials import TrialReading, in_terms_of_options, try_out
from featurestore.onboarding.zones import country_of
from featurestore.project import DAY, HOUR, Duration
from featurestore.project.durations import check_divides_day, spell
from featurestore.project.services import parse_point
from featurestore.project.units import LoadUnit, TemperatureUnit
from featurestore.project.zones import Zone
from featurestore.sources.files.paths import matching

_CHECKS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("timezone", "load_timezone", "weather_timezone"), Zone),
    "delay": Duration,
    "near": parse_point,
    "interval": lambda text: check_divides_day(Duration(text)),
    "unit": LoadUnit,
    "temperature_unit": TemperatureUnit,
}


def draft_project(
    folder: Path, files: Sequence[str], options: Mapping[str, Value], ask: Ask | None = None
) -> Draft:
    """`options` settle the keys of their names. Without `ask`, any doubt left is an error."""
    interview = Interview(_checked(options), ask)
    written = _as_written(folder, files)
    try:
        samples = open_samples(list(written), interview)
        question = "Which time zone is the load in?"
        timezone = interview.settle("timezone", question, ["UTC", "America/New_York"], Zone)
        zone = Zone(str(timezone.value))
        draft = Draft({"timezone": Setting(zone.text, timezone.why)}, [])
        trials = _add_sources(draft, samples, written, interview, zone)
    except UserError as error:
        interview.conclude()  # The error may only be that a stand-in answer was wrong.
        raise in_terms_of_options(error) from None
    interview.conclude()
    tried = list(zip(draft.sources, trials, strict=True))
    loads = [trial for source, trial in tried if source.kind == "load"]
    stations = {name for s, trial in tried if "temperature" in s.settings for name in trial.names}
    draft.settings["interval"] = interview.given("interval") or _interval(loads)
    draft.settings |= _shared_unit(draft.sources) | _holidays(zone, interview)
    draft.notes += dict.fromkeys([*interview.notes, *(n for t in trials for n in t.notes)])
    _suggest_regions(draft, sorted({name for t in loads for name in t.names}), sorted(stations))
    if near := options.get("near"):
        from featurestore.onboarding.nearby import weather_near

        point = parse_point(str(near))
        draft.settings["location"] = Setting(Toml(list(point)), "from --near")
        source = weather_near(draft, point, [d for t in loads for d in t.days])
        source.key = _unused(source, draft.sources)
        draft.sources.append(source)
    return draft


def _add_sources(
    draft: Draft, samples: list[Sample], written: dict[Path, str], interview: Interview, zone: Zone
) -> list[TrialReading]:
    trials = []
    interview.has_several_files = len(samples) > 1
    for sample, source in _sources(samples, interview, zone):
        patterns = list(dict.fromkeys(written[path] for path in sample.paths))
        path = Setting(patterns if len(patterns) > 1 else patterns[0])
        source.settings = {"path": path} | source.settings
        if "available_at" not in source.settings or interview.given("delay"):
            question = "How long after its time is a value published?"
            delay = interview.settle("delay", question, ["1h", "2d"], Duration)
            source.settings["delay"] = Setting(delay.value, "until a value is published")
        source.key = _unused(source, draft.sources)
        try:
            trials.append(try_out(source, sample, interview, zone))
            draft.sources.append(source)
        except UserError:
            if not interview.missing:  # Else go on, to find the other files' doubts too.
                raise
    return trials


def _suggest_regions(draft: Draft, series: list[str], stations: list[str]) -> None:
    if len(series) > 1 and len(stations) > 1:
        draft.notes.insert(
            0,
            f"Every series gets the mean of all {len(stations):,} stations. To give each its own "
            "weather, add [region.NAME] tables like the one that is commented out.",
        )
        draft.suggestions.append(
            f"Series: {some(series, 20)}\nStations: {some(stations, 20)}\n[region.NAME]\n"
            'series = ["SERIES"]\nstations = { "STATION" = 2, "ANOTHER" = 1 }'
        )


def _checked(options: Mapping[str, Value]) -> Mapping[str, Value]:
    for key in options.keys() & _CHECKS.keys():
        try:
            _CHECKS[key](str(options[key]))
        except ValueError as error:
            raise UserError(f"{option(key)}: {error}") from None
    return options


def _as_written(folder: Path, files: Sequence[str]) -> dict[Path, str]:
    """Each file, with its path or pattern as the project file will have it."""
    written: dict[Path, str] = {}
    for pattern in files:
        try:
            paths = matching(folder, pattern, "init")
        except UserError:
            paths = matching(Path.cwd(), pattern, "init")
            if not pattern.startswith(("$", "~")):
                pattern = os.path.abspath(pattern)  # noqa: PTH100
        home = os.path.abspath(folder)  # noqa: PTH100 - resolving links would change the paths
        inside = Path(pattern).relative_to(home) if Path(pattern).is_relative_to(home) else None
        written |= dict.fromkeys(sorted(paths), (inside or Path(pattern)).as_posix())
    return written


def _sources(
    samples: list[Sample], interview: Interview, zone: Zone
) -> Iterator[tuple[Sample, SourceDraft]]:
    for sample in samples:
        by_unit = select_rows(sample, interview)
        for rows in by_unit:
            sources = draft_sources(rows, interview, zone)
            if sources is None:
                interview.has_several_files = True
                yield from _sources(sample.of_each_file(), interview, zone)
                break
            for source in sources:
                if by_unit[1:] and "series" not in source.settings:
                    source.settings["name"] = Setting(source.key, "one series in several units")
                yield rows, source


def _unused(source: SourceDraft, others: list[SourceDraft]) -> str:
    used = {other.key for other in others if other.kind == source.kind}
    keys = (source.key, *(f"{source.key}_{number}" for number in range(2, len(used) + 3)))
    return next(key for key in keys if key not in used)


def _interval(loads: list[TrialReading]) -> Setting:
    if not loads:
        return Setting("1h", "the default, as there is no load yet")
    longest = max(trial.seconds for trial in loads)
    text = "1d" if longest >= DAY - HOUR else spell(longest)
    try:
        check_divides_day(Duration(text))
    except ValueError:
        return Setting("1h" if longest < HOUR else "1d", f"rows {text} apart are averaged into it")
    return Setting(text, "the load's rows are this far apart")


def _shared_unit(sources: list[SourceDraft]) -> Settings:
    """Moves the first load's unit to the top. Sources in other units keep theirs, and are converted."""
    loads = [source.settings for source in sources if source.kind == "load"]
    if not loads:
        return {}
    shared = Setting(LoadUnit(str(loads[0]["unit"].value)).base, loads[0]["unit"].why)
    for settings in loads:
        if settings["unit"].value == shared.value:
            del settings["unit"]
    return {"unit": shared}


def _holidays(zone: Zone, interview: Interview) -> Settings:
    import holidays

    from featurestore.features.calendar import subdivisions_needed

    if given := interview.given("holidays"):
        return {"holidays": given}
    country = country_of(zone)
    if not country or country not in holidays.list_supported_countries():
        return {}
    why = f"the country of {zone}"
    if parts := subdivisions_needed(country):
        why = f"better one of: {', '.join(parts)}"
        interview.notes.append(
            f'holidays = "{country}" has only the days that the whole country keeps, and lacks some '
            f"main ones. Set it, or --holidays, to one of: {', '.join(parts)}."
        )
    return {"holidays": Setting(country, why)}
