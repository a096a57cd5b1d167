"""Which region each series is in, and which stations and calendar each region has."""

from dataclasses import dataclass, replace
from difflib import get_close_matches

from featurestore.errors import UserError, suggest
from featurestore.features.calendar import Place
from featurestore.features.totals import Totals, rest_of
from featurestore.pipeline.inputs import OF_SERIES, Inputs, delivered_series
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


def lay_out(inputs: Inputs) -> tuple[list[Area], list[str]]:
    """The regions, and notes on stations that do not take part."""
    project, totals = inputs.project, inputs.totals
    series = delivered_series(inputs.deliveries) | totals.derived
    stations = set(inputs.deliveries.filter(~OF_SERIES)["name"])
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
    _place_sums(totals, owner)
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
    members: dict[str, list[str]] = {key: [] for key in regions}
    for name in sorted(series):
        members[owner[name] if name in owner else open_regions[0]].append(name)
    areas = [
        Area(
            key,
            Place(str(project.zone_of(region)), region.holidays or project.holidays),
            members[key],
            dict.fromkeys(sorted(stations), 1.0) if region.weights is None else region.weights,
        )
        for key, region in regions.items()
    ]
    _refuse_mixed_zones(totals, areas)
    return areas, _station_notes(areas, stations)


def _place_sums(totals: Totals, owner: dict[str, str]) -> None:
    """Unless it is listed, a rest is in its total's region, and a total in one with all its parts."""
    for name in totals.names:
        parts = totals.parts[name]
        follower, leaders = (rest_of(name), [name]) if name in totals.metered else (name, [*parts])
        regions = {owner.get(leader) for leader in leaders}
        if len(regions) == 1 and (region := regions.pop()) is not None:
            owner.setdefault(follower, region)


def _refuse_mixed_zones(totals: Totals, areas: list[Area]) -> None:
    zones = {name: area.place.zone for area in areas for name in area.series}
    for name, parts in totals.parts.items():
        if other := next((part for part in parts if zones[part] != zones[name]), None):
            raise UserError(
                f'featurestore.toml, [total.{name}]: it is in {zones[name]}, and its part "{other}" '
                f"in {zones[other]}. Forecasts add up only if they are issued together and for the "
                "same day, so list the total and its parts in regions of one timezone."
            )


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
