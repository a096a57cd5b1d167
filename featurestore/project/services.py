"""What the project file says about weather services, in place of a file's keys."""

import re
from dataclasses import dataclass, replace

from featurestore.errors import suggest
from featurestore.project.durations import Duration

EXTRAS = ["dew_point", "wind_speed", "cloud_cover"]  # Downloaded unless `extra` says otherwise.

StationIds = str | int | list[str | int] | dict[str, str | int]
Point = tuple[float, float]


@dataclass(frozen=True)
class Service:
    """A weather service: the keys that it takes, and its usual `delay`."""

    name: str
    key: str  # The project file's key that chooses it.
    delay: Duration
    own_keys: tuple[str, ...] = ()
    further_extras: tuple[str, ...] = ()  # Downloaded on request.

    def check_keys(self, given: list[str], extra: list[str] | dict[str, str] | None) -> None:
        allowed = ("key", self.key, "delay", "extra", "max_age", "priority", *self.own_keys)
        for key in given:
            if key not in allowed:
                raise ValueError(f"{key} has no meaning for {self.name}. Remove it")
        if isinstance(extra, dict):
            raise ValueError(f'list the extras of {self.name}, like extra = ["dew_point"]')
        offered = [*EXTRAS, *self.further_extras]
        if unknown := [name for name in extra or [] if name not in offered]:
            fix = suggest(unknown[0], offered)
            if unknown[0] in OPEN_METEO.further_extras:
                fix = "Open-Meteo has it: add a [weather_forecast.NAME] with open_meteo and this extra"
            raise ValueError(f'{self.name} has no extra "{unknown[0]}". {fix}')


# Its files are documented to hold an observation within 24 hours. Later ones count as late.
METEOSTAT = Service("Meteostat", "meteostat", Duration("24h"), ("since",))
# The reanalysis gains a day once a day, five days behind.
ERA5 = Service("Open-Meteo", "open_meteo", Duration("7d"), ("since",), ("radiation",))
# Global models typically take 4 to 6 hours to publish a run, and are sometimes late.
OPEN_METEO = Service(
    "Open-Meteo", "open_meteo", Duration("8h"), ("model", "archive"), ("radiation",)
)
_SLOWER_MODELS = {
    "ukmo": Duration("12h"),  # Its open data comes four hours after the others.
    # Its steps are six hours apart, so an hour may be interpolated from a later run's value.
    "jma_gsm": Duration("14h"),
    "jma_seamless": Duration("14h"),
}


def open_meteo_for(model: str | None) -> Service:
    """Open-Meteo, with the delay of this weather model."""
    delays = (delay for name, delay in _SLOWER_MODELS.items() if (model or "").startswith(name))
    return replace(OPEN_METEO, delay=next(delays, OPEN_METEO.delay))


def station_ids(written: StationIds) -> dict[str, str]:
    """Each station's name in the warehouse, with its id at Meteostat.

    Stored project files are parsed again, so a mistyped id is only refused when it is downloaded.
    """
    listed = written if isinstance(written, list | dict) else [written]
    named = listed if isinstance(listed, dict) else {str(one): one for one in listed}
    ids = {name: str(one) for name, one in named.items()}
    for one in ids.values():
        if not re.fullmatch(r"[\w-]{1,32}", one, re.ASCII):
            raise ValueError(f'"{one}" is not a station id. `fs stations LAT,LON` finds them')
    return ids


def checked_point(latitude: float, longitude: float) -> Point:
    if not (-90 <= latitude <= 90 and -180 <= longitude <= 180):
        raise ValueError(
            f"{latitude:g}, {longitude:g} is not on Earth. Give the latitude (-90 to 90), then the "
            "longitude (-180 to 180, negative to the west)"
        )
    return latitude, longitude


def parse_point(text: str) -> Point:
    try:
        latitude, longitude = map(float, text.split(","))
    except ValueError:
        raise ValueError(
            f'"{text}" is not a place. Write its latitude and longitude, like 39.95,-75.17'
        ) from None
    return checked_point(latitude, longitude)
