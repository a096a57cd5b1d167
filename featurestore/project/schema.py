"""The keys of the project file. `docs/project-file.md` explains each."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct, structs

from featurestore.errors import suggest
from featurestore.project.addresses import check_origin
from featurestore.project.durations import DAY, Duration, Horizon, Schedule, check_divides_day
from featurestore.project.services import (
    ERA5,
    EXTRAS,
    METEOSTAT,
    Point,
    Service,
    StationIds,
    checked_point,
    open_meteo_for,
    station_ids,
)
from featurestore.project.units import LoadUnit, TemperatureUnit
from featurestore.project.zones import Zone

Kind = Literal["load", "weather", "weather_forecast", "load_forecast", "known_ahead"]
AHEAD_KINDS: list[Kind] = ["load_forecast", "known_ahead"]  # Kept beside a series' load, by issue.
SERIES_KINDS = ["load", *AHEAD_KINDS]  # The other kinds name stations.
WeatherMode = Literal["past", "forecast", "perfect"]
Cell = str | int | float | bool
Target = Literal["load", "energy"]

LONGEST_LOOKBACK = 400 * DAY


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the project file."""


class Source(Section, frozen=True, kw_only=True):
    """What every source has: where its rows are, how they tell time, and when they are known."""

    kind: ClassVar[Kind]
    measure: ClassVar[str]
    has_intervals: ClassVar[bool] = False  # Its values last for an interval, not an instant.
    is_forecast: ClassVar[bool] = False

    key: str  # The NAME of [load.NAME]; filled in from the table's heading.
    path: str | list[str] = []
    database: str | None = None
    select: str | None = None
    reread: Duration | None = None
    sheet: str | int | None = None
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    query: str | None = None
    where: dict[str, Cell | list[Cell]] | None = None
    status: str | None = None
    missing: Cell | list[Cell] = []
    registers: str | list[str] | None = None
    cumulative: bool = False
    time: str | list[str] = []
    time_format: str | None = None
    timezone: Zone | None = None
    stamps: Literal["start", "end"] = "start"
    dst: Literal["padded"] | None = None
    name: str | None = None
    extra: list[str] | dict[str, str] | None = None
    available_at: str | None = None
    delay: Duration | None = None
    max_age: Duration | None = None
    priority: int = 1

    def __post_init__(self) -> None:
        if self.service:
            self._use_service(self.service)
        else:
            check_origin(as_list(self.path), self.database, self.select, self.reread is not None)
            self.require("time")
        if self.delay is None and self.available_at is None:
            raise ValueError(
                'delay is missing. Say how long after its time a value is published, like delay = "1h", '
                'or name a column with available_at = "COLUMN". A guess could leak the future'
            )
        if len({self.measure, *self.extras}) <= len(self.extra or []):
            raise ValueError(
                f'each extra needs a name of its own, other than "{self.measure}". Name them like '
                'extra = {dew_point = "COLUMN"}'
            )
        if (self.registers or self.cumulative) and self.kind != "load":
            raise ValueError("registers and cumulative only have a meaning for load. Remove them")
        if self.max_age and self.max_age.seconds <= self.delay_seconds:
            raise ValueError("max_age must be longer than delay, or no value is ever fresh")

    def _use_service(self, service: Service) -> None:
        defaults = {f.name: f.default for f in structs.fields(self)}
        service.check_keys(
            [k for k, v in defaults.items() if getattr(self, k) not in (v, [])], self.extra
        )
        if not self.places:
            raise ValueError(f"{service.key} is empty. `fs stations LAT,LON` finds stations")
        structs.force_setattr(self, "delay", self.delay or service.delay)
        structs.force_setattr(self, "extra", EXTRAS if self.extra is None else self.extra)

    @property
    def service(self) -> Service | None:
        """The weather service that it downloads from, if it has no files."""
        return None

    @property
    def places(self) -> dict[str, str]:
        """Each station that it downloads: its name in the warehouse, and what it is at the service."""
        return {}

    def require(self, *keys: str) -> None:
        for key in keys:
            if not getattr(self, key):
                raise ValueError(f'{key} is missing. Add {key} = "..."')

    @property
    def label(self) -> str:
        """The source's name in the warehouse and in messages, such as `load.pjme`."""
        return f"{self.kind}.{self.key}"

    @property
    def delay_seconds(self) -> int:
        return self.delay.seconds if self.delay else 0

    @property
    def extras(self) -> dict[str, str]:
        """Each further measurement's name in the warehouse, with its column in the file."""
        pairs = self.extra if isinstance(self.extra, dict) else {c: c for c in self.extra or []}
        return {identifier(name): column for name, column in pairs.items()}


class LoadSource(Source, frozen=True, kw_only=True):
    """[load.NAME]: measured load."""

    kind: ClassVar[Kind] = "load"
    measure = "load"
    has_intervals = True

    value: str | list[str] = []
    series: str | None = None
    unit: LoadUnit | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.registers, list):
            self.require("value")
        elif self.value or not self.registers:
            raise ValueError("a list in registers names the columns to add up, in place of value")
        super().__post_init__()


class LoadForecastSource(LoadSource, frozen=True, kw_only=True):
    """Someone else's forecast of the load, to be scored beside ours."""

    kind: ClassVar[Kind] = "load_forecast"
    is_forecast = True

    issued_at: str | None = None
    input: bool = False  # Whether models may use it as a feature.

    def __post_init__(self) -> None:
        if self.extra or self.max_age:
            raise ValueError("extra and max_age have no meaning for a load forecast. Remove them")
        if self.available_at is None:
            self.require("issued_at")
        super().__post_init__()


class KnownAheadSource(Source, frozen=True, kw_only=True):
    """A number that is published before the time that it describes: a price, a planned outage."""

    kind: ClassVar[Kind] = "known_ahead"
    measure = "value"
    has_intervals = is_forecast = True

    value: str = ""
    series: str | None = None
    unit: str = ""
    default: Annotated[float, Meta(ge=-1e15, le=1e15)] | None = None

    def __post_init__(self) -> None:
        self.require("value", "available_at")
        if self.extra or self.max_age or self.delay:
            raise ValueError("extra, max_age and delay have no meaning here. Remove them")
        super().__post_init__()

    @property
    def is_for_all_series(self) -> bool:
        return self.series is None and self.name is None


class WeatherSource(Source, frozen=True, kw_only=True):
    """[weather.NAME]: observations, from files, Meteostat or Open-Meteo's reanalysis."""

    kind: ClassVar[Kind] = "weather"
    measure = "temperature"

    temperature: str | list[str] = []
    station: str | None = None
    unit: TemperatureUnit = TemperatureUnit("C")
    meteostat: StationIds | None = None
    open_meteo: Point | dict[str, Point] | None = None
    since: Annotated[int, Meta(ge=1940, le=2200)] | None = None  # The first year to download.

    def __post_init__(self) -> None:
        if self.since and not self.service:
            raise ValueError("since only has a meaning beside meteostat or open_meteo. Remove it")
        if not (self.service or self.extra):
            self.require("temperature")
        super().__post_init__()

    @property
    def service(self) -> Service | None:
        if self.meteostat is not None:
            return METEOSTAT
        return None if self.open_meteo is None else ERA5

    @property
    def points(self) -> dict[str, Point]:
        written = self.open_meteo or {}
        named = written if isinstance(written, dict) else {self.key: written}
        return {name: checked_point(*point) for name, point in named.items()}

    @property
    def places(self) -> dict[str, str]:
        points = {name: f"{lat},{lon}" for name, (lat, lon) in self.points.items()}
        return points or station_ids(self.meteostat or [])


class ForecastSource(WeatherSource, frozen=True, kw_only=True):
    """[weather_forecast.NAME]: forecast runs, from files or from Open-Meteo."""

    kind: ClassVar[Kind] = "weather_forecast"
    is_forecast = True

    issued_at: str | None = None
    model: str | None = None
    archive: bool = True

    def __post_init__(self) -> None:
        if self.meteostat is not None:
            raise ValueError("meteostat belongs in [weather.NAME], which brings its forecasts too")
        if (self.model or not self.archive) and not self.service:
            raise ValueError("model and archive only have a meaning beside open_meteo. Remove them")
        if self.available_at is None and not self.service:
            self.require("issued_at")
        super().__post_init__()

    @property
    def service(self) -> Service | None:
        return None if self.open_meteo is None else open_meteo_for(self.model)

    @property
    def places(self) -> dict[str, str]:
        model = f",{self.model}" if self.model else ""
        return {name: place + model for name, place in super().places.items()}


class Region(Section, frozen=True, kw_only=True):
    """[region.NAME]: series that share their weather and calendar."""

    key: str
    series: list[str | int] = []
    stations: dict[str, Annotated[float, Meta(gt=0, lt=1e12)]] | list[str | int] | None = None
    timezone: Zone | None = None
    holidays: str | None = None
    location: Point | None = None

    def __post_init__(self) -> None:
        if self.location:
            checked_point(*self.location)

    @property
    def weights(self) -> dict[str, float] | None:
        """The weight of each station; None where the region uses every station equally."""
        if isinstance(self.stations, list):
            return {str(station): 1.0 for station in self.stations}
        return self.stations


class Total(Section, frozen=True, kw_only=True):
    """[total.NAME]: a series that is the sum of others, each times its factor."""

    key: str
    of: list[str | int] | dict[str, Annotated[float, Meta(ge=-1e12, le=1e12)]]

    def __post_init__(self) -> None:
        if not self.of:
            raise ValueError('of is empty. Name the parts, like of = ["north", "feeder_*"]')
        if 0 in self.factors.values():
            raise ValueError("a factor of 0 adds nothing. Leave that part out")

    @property
    def factors(self) -> dict[str, float]:
        """Each name or pattern, with its factor."""
        return self.of if isinstance(self.of, dict) else dict.fromkeys(as_list(self.of), 1.0)


class Task(Section, frozen=True, kw_only=True):
    """[task.NAME]: when forecasts are issued, for which times, and how they are tested."""

    key: str
    issue: Schedule
    horizon: Horizon
    test_from: date | None = None
    test_to: date | None = None
    weather: WeatherMode | None = None
    series: str | list[str | int] = []
    features: list[str] = []
    models: list[str] = []
    resolution: Literal["1d"] | None = None
    validate_from: date | None = None
    threshold: Literal["mean", "median"] | float | None = None  # Makes it a classification.

    def __post_init__(self) -> None:
        if self.horizon.looks_back and self.threshold is None:
            raise ValueError(
                'horizon = "yesterday" only labels a day after the fact. Add a threshold, like '
                'threshold = "mean", or forecast "tomorrow"'
            )

    @property
    def target(self) -> Target:
        """What is forecast: each interval's load, or each day's energy."""
        return "energy" if self.resolution else "load"

    @property
    def chosen_series(self) -> list[str]:
        """The series that the task names; empty for all of them."""
        return [str(name) for name in as_list(self.series)]


class Output(Section, frozen=True, kw_only=True):
    """[output.NAME]: a file that each issued forecast writes, from a query over its rows."""

    key: str
    query: str
    path: str
    task: str | None = None

    def __post_init__(self) -> None:
        if not self.path.lower().endswith((".csv", ".xlsx", ".parquet", ".json")):
            raise ValueError(
                "path must end in .csv, .xlsx, .parquet or .json, which sets its format"
            )
        if re.search(r"[{}]", self.path.replace("{date}", "")):
            raise ValueError(
                "path can only have {date} in braces, for the first local day forecast"
            )


class Features(Section, frozen=True, kw_only=True):
    """Features beside the built-in ones."""

    lags: list[Duration] = []
    windows: list[Duration] = []
    degree_day_bases: list[Annotated[float, Meta(ge=-40, le=45)]] = []  # In °C.
    derived: dict[str, str] = {}  # By name, a SQL expression over a row's other features.

    def __post_init__(self) -> None:
        for span in (*self.lags, *self.windows):
            if not 0 < span.seconds <= LONGEST_LOOKBACK:
                raise ValueError(f'"{span}" must be above zero and at most "400d"')


class CustomFeature(Struct, frozen=True):
    """A file of `features/`. Its columns are known once it has been run."""

    file: str
    text: str
    fingerprint: str
    lookback: int = 0  # In seconds.
    unit: str = ""
    description: str = ""
    columns: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.file.rpartition(".")[0]

    @property
    def is_python(self) -> bool:
        return self.file.endswith(".py")


class Project(Section, frozen=True, kw_only=True):
    """The whole project file."""

    timezone: Zone
    interval: Duration = Duration("1h")
    unit: LoadUnit = LoadUnit("MW")
    holidays: str | None = None
    location: Point | None = None
    events: str | None = None
    features: Features = Features()
    load: dict[str, LoadSource] = {}
    weather: dict[str, WeatherSource] = {}
    weather_forecast: dict[str, ForecastSource] = {}
    load_forecast: dict[str, LoadForecastSource] = {}
    known_ahead: dict[str, KnownAheadSource] = {}
    region: dict[str, Region] = {}
    total: dict[str, Total] = {}
    task: dict[str, Task] = {}
    output: dict[str, Output] = {}
    # No keys of the file: a build adds the users' features, and why any were held back.
    custom: tuple[CustomFeature, ...] = ()
    held_back: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            check_divides_day(self.interval)
        except ValueError as error:
            raise ValueError(f"interval {error}") from None
        if self.location:
            checked_point(*self.location)
        if self.unit.multiplier != 1:
            raise ValueError(
                f'unit "{self.unit}" belongs in a source. Here, write "{self.unit.base}"'
            )
        for source in self.load.values():
            if source.cumulative and not self.is_energy(source):
                raise ValueError(
                    f'a running total is energy, so give [{source.label}] a unit like unit = "kWh"'
                )
        for span in (*self.features.lags, *self.features.windows):
            if span.seconds % self.interval.seconds:
                raise ValueError(f'"{span}" in [features] is not a whole number of intervals')
        self._check_outputs()

    def _check_outputs(self) -> None:
        forecasting = [task.key for task in self.task.values() if task.threshold is None]
        for output in self.output.values():
            if output.task not in forecasting and (output.task or len(forecasting) > 1):
                raise ValueError(
                    f'[output.{output.key}] must say whose forecasts write it, with task = "NAME". '
                    + suggest(output.task or "", forecasting)
                )
        if len({output.path for output in self.output.values()}) < len(self.output):
            raise ValueError("two outputs have the same path. Give each its own")

    def outputs_of(self, task: str) -> list[Output]:
        return [output for output in self.output.values() if output.task in (None, task)]

    def sources(self) -> Iterator[Source]:
        yield from self.load.values()
        yield from self.weather.values()
        yield from self.weather_forecast.values()
        yield from self.load_forecast.values()
        yield from self.known_ahead.values()

    @property
    def has_weather_forecasts(self) -> bool:
        """Meteostat's files hold its current forecast beside the observations."""
        return bool(self.weather_forecast) or any(s.meteostat for s in self.weather.values())

    @property
    def has_daily_task(self) -> bool:
        return any(task.resolution for task in self.task.values())

    def is_energy(self, source: Source) -> bool:
        """Whether a source's values are load as energy per row, and not as power."""
        return isinstance(source, LoadSource) and (source.unit or self.unit).is_energy

    def zone_of(self, part: Source | Region) -> Zone:
        return part.timezone or self.timezone


def as_list(value: Cell | Sequence[Cell]) -> list[str]:
    return [str(item) for item in ([value] if isinstance(value, Cell) else value)]


def identifier(text: str) -> str:
    """A column heading as a name that SQL takes without quotes: `Dew Point (C)` is dew_point_c."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    return name if name[:1].isalpha() else f"x_{name}"
