"""Which region each series is in, and which stations and calendar each region has."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from featurestore.errors import UserError, suggest
from featurestore.features.calendar import Place
from featurestore.project import Project, Region

DEFAULT_REGION = "all"


@dataclass(frozen=True)
class Area:
    """A region with the project's defaults filled in.

    `unweighted` has its stations where the project gives no weights, so that a fit may learn them.
    """

    name: str
    place: Place
    series: list[str]
    weights: dict[str, float]
    unweighted: tuple[str, ...] = ()


def lay_out(project: Project, series: set[str], stations: set[str]) -> tuple[list[Area], list[str]]:
    """The regions, and notes on stations that do not take part."""
    owner: dict[str, str] = {}
    for region in project.region.values():
        for name in map(str, region.series):
            place = f'featurestore.toml, [region.{region.key}]: series "{name}"'
            if name not in series:
                raise UserError(f"{place} is in no load source. {suggest(name, sorted(series))}")
            if owner.setdefault(name, region.key) != region.key:
                raise UserError(f"{place} is also in [region.{owner[name]}]. Keep it in one.")
    for task in project.task.values():
        if unknown := set(task.chosen_series) - series:
            name = min(unknown)
            raise UserError(
                f'featurestore.toml, [task.{task.key}]: series "{name}" is in no load source. '
                + suggest(name, sorted(series))
            )
    regions = dict(project.region)
    # A region that lists no series takes all those that no other lists.
    open_regions = [key for key, region in regions.items() if not region.series]
    others = sorted(series - set(owner))
    if others and len(open_regions) > 1:
        raise UserError(
            f'featurestore.toml: "{others[0]}" could be in [region.{open_regions[0]}] or '
            f"[region.{open_regions[1]}]. List each region's series = [...]."
        )
    if not open_regions and (others or not regions):
        key = DEFAULT_REGION if DEFAULT_REGION not in regions else f"{DEFAULT_REGION}_others"
        regions[key], open_regions = Region(key=key), [key]
    areas = [
        Area(
            key,
            Place(str(project.zone_of(region)), region.holidays or project.holidays),
            sorted(set(map(str, region.series))) if region.series else others,
            dict.fromkeys(sorted(stations), 1.0) if region.weights is None else region.weights,
        )
        for key, region in regions.items()
    ]
    return areas, _station_notes(areas, stations)


def with_unweighted(area: Area, project: Project, thermometers: set[str]) -> Area:
    """Only between several stations that have a temperature is there anything to learn."""
    region = project.region.get(area.name)
    stations = tuple(sorted(thermometers.intersection(area.weights)))
    has_weights = region is not None and isinstance(region.stations, dict)
    return area if has_weights or len(stations) < 2 else replace(area, unweighted=stations)


def _station_notes(areas: list[Area], stations: set[str]) -> list[str]:
    unused = sorted(stations - {name for area in areas for name in area.weights})
    notes = []
    for area in areas:
        for name in sorted(set(area.weights) - stations):
            place = f'[region.{area.name}]: station "{name}"'
            if get_close_matches(name, unused, cutoff=0.75) and not name.isdigit():
                raise UserError(
                    f"featurestore.toml, {place} is in no weather source. {suggest(name, unused)}"
                )
            notes.append(f"{place} has no readings, so the region's mean does without it.")
    if unused:
        notes.append(f"No region lists these stations, so they are not used: {', '.join(unused)}.")
    return notes
