"""The features that follow the sun, and where each region is. The formulas are in SQL."""

from collections.abc import Iterator
from math import atan2, cos, degrees, radians, sin

from featurestore.features.definitions import Feature, Locations, Sun
from featurestore.project import Project, Region
from featurestore.project.services import Point


def sun_features(project: Project) -> Iterator[Feature]:
    places = locations(project)
    if places is None:
        return
    when = "at the middle of the target's interval"
    about = f"The sun's angle above the horizon, {when}."
    yield Feature("sun_elevation", "calendar", Sun("elevation", places), "°", about)
    name, what = "clear_sky_radiation", "sunlight on level ground under a clear sky"
    radiation = Sun("clear_sky_radiation", places)
    yield Feature(name, "calendar", radiation, "W/m²", f"The {what}, {when}.")
    if project.has_daily_task:
        mean = Sun("clear_sky_radiation", places, day_mean=True)
        about = f"Mean {what}, over the 24h from the target."
        yield Feature(f"{name}_day_mean", "calendar", mean, "W/m²", about, daily=True)


def locations(project: Project) -> Locations | None:
    """None if no region has one."""
    own = ((region.key, _location(project, region)) for region in project.region.values())
    found = Locations(tuple(sorted(own)), _location(project, Region(key="")))
    return found if found.others or any(point for _, point in found.regions) else None


def _location(project: Project, region: Region) -> Point | None:
    """Its own, or else the project's, or else the centre of its stations at a service."""
    if given := region.location or project.location:
        return given
    points = _station_points(project)
    weights = dict.fromkeys(points, 1.0) if region.weights is None else region.weights
    placed = [(weight, *points[name]) for name, weight in weights.items() if name in points]
    if not placed:
        return None
    latitude = sum(weight * lat for weight, lat, _ in placed) / sum(w for w, _, _ in placed)
    # A circular mean, as stations may lie on both sides of the 180th meridian.
    east = sum(weight * sin(radians(lon)) for weight, _, lon in placed)
    north = sum(weight * cos(radians(lon)) for weight, _, lon in placed)
    return round(latitude, 4), round(degrees(atan2(east, north)), 4)


def _station_points(project: Project) -> dict[str, Point]:
    sources = project.weather_forecast.values()
    return {name: point for source in sources for name, point in source.points.items()}
