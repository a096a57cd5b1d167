"""Adds the weather stations near a place to a draft."""

from datetime import date, timedelta

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Draft, Setting, SourceDraft
from featurestore.project.services import Point
from featurestore.sources.services.stations import (
    RADIUS_KM,
    Station,
    best_stations,
    doubt_about,
    stations_near,
)

_SHORTEST_PERIOD = timedelta(days=365)  # The list of stations may not know the last few weeks.
_OPEN_METEO = """\
[weather_forecast.open_meteo]  # free only for non-commercial use: open-meteo.com/en/terms
open_meteo = {{ {places} }}
priority = 2  # over Meteostat's own forecast"""


def weather_near(draft: Draft, point: Point, load_days: list[date]) -> SourceDraft:
    """Meteostat's best stations, and Open-Meteo's forecasts for them as a suggestion."""
    period = None
    if load_days:
        period = min(*load_days, max(load_days) - _SHORTEST_PERIOD), max(load_days)
    stations = best_stations(stations_near(point, period=period), max(load_days, default=None))
    if not stations:
        raise UserError(
            f"--near: no station within {RADIUS_KM:g} km has hourly temperatures for the load's "
            "years. Leave it out, then choose from `fs stations LAT,LON --radius 300`."
        )
    if doubt := doubt_about(stations):
        draft.notes.insert(0, doubt)
    draft.notes.append(
        "For a backtest on real weather forecasts, read Open-Meteo's terms and remove the # "
        "before its table."
    )
    ids = Setting([station.id for station in stations], "from --near")
    places = ", ".join(f'"{s.id}" = [{s.latitude}, {s.longitude}]' for s in stations)
    draft.suggestions.append(_OPEN_METEO.format(places=places))
    return SourceDraft("weather", "meteostat", {"meteostat": ids}, "\n".join(map(_about, stations)))


def _about(station: Station) -> str:
    covers = "" if station.coverage is None else f", {station.coverage:.0%} coverage"
    until = f", last heard from on {station.last}" if station.last else ""
    return f"{station.id}: {station.name}, {station.km:g} km away{covers}{until}."
