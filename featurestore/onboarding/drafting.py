"""Drafts a whole project for some files."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path

from featurestore.errors import UserError, some, suggest
from featurestore.onboarding.drafts import (
    Ask,
    Draft,
    Interview,
    Setting,
    Settings,
    SourceDraft,
    Value,
    option,
)
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.survey import draft_sources, try_out
from featurestore.project import DAY, HOUR, Duration
from featurestore.project.durations import check_divides_day, spell
from featurestore.project.schema import as_list
from featurestore.project.services import parse_point
from featurestore.project.units import LoadUnit, TemperatureUnit
from featurestore.project.zones import Zone
from featurestore.sources.files.formats import Opening
from featurestore.sources.files.headers import plain
from featurestore.sources.files.paths import matching
from featurestore.sources.files.tables import Table

_COLUMN_OPTIONS = ("time", "value", "temperature", "series", "station", "issued_at", "available_at")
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
    samples = _group(list(written), interview)
    timezone = interview.settle(
        "timezone", "Which time zone is the load in?", ["UTC", "America/New_York"], Zone
    )
    zone = Zone(str(timezone.value))
    draft, loads = Draft({"timezone": Setting(zone.text, timezone.why)}, []), []
    stations: set[str] = set()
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
            trial = try_out(source, sample, interview, zone)
        except UserError:
            if interview.missing:  # It may only be that a stand-in answer was wrong.
                continue
            raise
        loads += [trial] if source.kind == "load" else []
        stations |= set() if source.kind == "load" else set(trial.names)
        draft.sources.append(source)
        draft.notes += trial.notes
    interview.conclude()
    draft.settings["interval"] = interview.given("interval") or _interval(
        [t.seconds for t in loads]
    )
    draft.settings |= _shared_unit(draft.sources) | _holidays(zone, interview)
    _suggest_regions(draft, [name for trial in loads for name in trial.names], sorted(stations))
    if near := options.get("near"):
        from featurestore.onboarding.nearby import weather_near

        source = weather_near(draft, parse_point(str(near)), [d for t in loads for d in t.days])
        source.key = _unused(source, draft.sources)
        draft.sources.append(source)
    return draft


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


def _group(paths: list[Path], interview: Interview) -> list[Sample]:
    """Files with the same headings are one sample."""
    named = {key: as_list(interview.options.get(key, [])) for key in _COLUMN_OPTIONS}
    sheet, encoding = (str(interview.options.get(k, "")) or None for k in ("sheet", "encoding"))
    opening = Opening([name for names in named.values() for name in names], sheet, encoding)
    groups: dict[frozenset[str], dict[Path, Table]] = defaultdict(dict)
    for path in paths:
        table = Table.open(path, opening)
        groups[frozenset(map(plain, table.headings))][path] = table
    samples = [
        Sample(
            list(tables), Table.of([sheet for table in tables.values() for sheet in table.sheets])
        )
        for tables in groups.values()
    ]
    headings = [heading for sample in samples for heading in sample.table.headings]
    known = set(map(plain, headings))
    for key, names in named.items():
        for name in (end for span in names for end in span.split("..")):
            if plain(name) not in known:
                raise UserError(
                    f'{option(key)}: there is no column "{name}". {suggest(name, headings)}'
                )
    return samples


def _sources(
    samples: list[Sample], interview: Interview, zone: Zone
) -> Iterator[tuple[Sample, SourceDraft]]:
    for sample in samples:
        if sources := draft_sources(sample, interview, zone):
            yield from ((sample, source) for source in sources)
        else:
            for path in sample.paths:
                sheets = [s for s in sample.table.sheets if s.label.startswith(str(path))]
                yield from _sources([Sample([path], Table.of(sheets))], interview, zone)


def _unused(source: SourceDraft, others: list[SourceDraft]) -> str:
    used = {other.key for other in others if other.kind == source.kind}
    keys = (source.key, *(f"{source.key}_{number}" for number in range(2, len(used) + 3)))
    return next(key for key in keys if key not in used)


def _interval(lengths: list[int]) -> Setting:
    if not lengths:
        return Setting("1h", "the default, as there is no load yet")
    longest = max(lengths)
    text = "1d" if longest >= DAY - HOUR else spell(longest)
    try:
        check_divides_day(Duration(text))
    except ValueError:
        return Setting("1h" if longest < HOUR else "1d", f"rows {text} apart are averaged into it")
    return Setting(text, "the load's rows are this far apart")


def _shared_unit(sources: list[SourceDraft]) -> Settings:
    """Moves the unit that load has to the top. A guess never makes a source's values convert."""
    loads = [source.settings for source in sources if source.kind == "load"]
    if not loads:
        return {}
    shared = min((settings["unit"] for settings in loads), key=lambda unit: unit.guessed)
    for settings in loads:
        if settings["unit"].guessed and not shared.guessed:
            settings["unit"] = Setting(shared.value, "the same as the other load", guessed=True)
        elif settings["unit"].guessed or settings["unit"].value == shared.value:
            del settings["unit"]
    return {"unit": shared}


def _holidays(zone: Zone, interview: Interview) -> Settings:
    import holidays

    if given := interview.given("holidays"):
        return {"holidays": given}
    listed = resources.files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    countries = [line[:2] for line in listed.splitlines() if zone.text in line.split("\t")]
    if len(countries) != 1 or countries[0] not in holidays.list_supported_countries():
        return {}
    return {"holidays": Setting(countries[0], f"the country of {zone}")}
