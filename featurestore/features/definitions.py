"""The kinds of feature. A definition says what a value is; `join.py` says how it is looked up."""

from dataclasses import dataclass
from typing import Literal

from featurestore.project import Duration
from featurestore.project.services import Point

Subject = Literal["load", "energy", "weather"]
SUBJECTS: tuple[Subject, ...] = ("load", "energy", "weather")


@dataclass(frozen=True)
class State:
    """A statistic of the last `steps` intervals known at the issue time."""

    subject: Subject
    measure: str
    statistic: Literal["latest", "mean", "std"]
    steps: int = 1


@dataclass(frozen=True)
class Degrees:
    """Heating (`hdd`) or cooling (`cdd`) degrees: how far a temperature is below or above `base`."""

    kind: Literal["hdd", "cdd"]
    base: float

    def of(self, temperature: str) -> str:
        """As SQL. Unlike `greatest`, it keeps a null."""
        excess = f"({temperature} - {self.base:g})"
        return f"(abs{excess} {'-' if self.kind == 'hdd' else '+'} {excess}) / 2"


@dataclass(frozen=True)
class Lag:
    """The value `span` before the target, or without one at the target, as known at the issue."""

    subject: Subject
    measure: str
    span: Duration | None = None
    degrees: Degrees | None = None


@dataclass(frozen=True)
class Window:
    """The weather over `steps` intervals, as known at the issue time.

    They end at the target, or `ahead` intervals after it.
    """

    measure: str
    steps: int
    statistic: Literal["mean", "min", "max"] = "mean"
    ahead: int = 0
    degrees: Degrees | None = None


@dataclass(frozen=True)
class LastDay:
    """The load at the target's clock time on the latest day whose load reaches that time."""


@dataclass(frozen=True)
class Calendar:
    """A field of the calendar, such as `weekday`, at the target or `span` days before it."""

    field: str
    span: Duration | None = None

    @property
    def column(self) -> str:
        """Its name in `features.calendar`."""
        return f"{self.field}_lag_{self.span}" if self.span else self.field


@dataclass(frozen=True)
class Lead:
    """The hours from the issue to the target."""


@dataclass(frozen=True)
class Age:
    """The hours to the issue from the end of the newest interval, day or instant observed."""

    subject: Subject


@dataclass(frozen=True)
class RunAge:
    """The hours to the issue from when the forecast of the target's `measure` became known.

    It is null where that value is observed or unknown.
    """

    measure: str = "temperature"


@dataclass(frozen=True)
class Custom:
    """A column of a user's file, at the newest interval known. `table` is the file's name."""

    table: str
    fingerprint: str


@dataclass(frozen=True)
class Ahead:
    """An input's value at the target, as published by the issue time; else its default.

    With `day_mean`, the mean of that over the target's local day.
    """

    source: str
    default: float | None
    day_mean: bool = False


@dataclass(frozen=True)
class External:
    """Someone else's forecast, for the time at which the load feature `like` has the load.

    It is the version known at the issue, of those published by the start of their interval. With
    `is_energy` the project's load is energy per interval, so that a day's energy is a plain sum.
    `ahead` moves a lag that many intervals later.
    """

    source: str
    like: Lag | State | LastDay
    is_energy: bool = False
    ahead: int = 0

    @property
    def is_at_target(self) -> bool:
        return isinstance(self.like, Lag) and self.like.span is None and not self.ahead


@dataclass(frozen=True)
class ExternalError:
    """The mean of observed load less such a forecast, over the last `steps` intervals known."""

    source: str
    steps: int


@dataclass(frozen=True)
class Locations:
    """The (latitude, longitude) of each region that the project file names, and of any other."""

    regions: tuple[tuple[str, Point | None], ...]
    others: Point | None

    def of(self, region: str) -> Point | None:
        return dict(self.regions).get(region, self.others)


@dataclass(frozen=True)
class Sun:
    """The sun at the middle of the target's interval or, with `day_mean`, over the 24h from it."""

    quantity: Literal["elevation", "clear_sky_radiation"]
    locations: Locations
    day_mean: bool = False


@dataclass(frozen=True)
class Derived:
    """A user's SQL expression over other features of the same row."""

    expression: str
    inputs: tuple["Feature", ...]

    @property
    def uses(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.inputs)


Definition = (
    State
    | Lag
    | Window
    | LastDay
    | Calendar
    | Sun
    | Lead
    | Age
    | RunAge
    | Custom
    | Ahead
    | External
    | ExternalError
    | Derived
)


@dataclass(frozen=True)
class Feature:
    """A column that the join can give: a definition, with a name, a unit and a description.

    One that is `daily` serves only tasks that forecast days, whose targets are midnights.
    """

    name: str
    group: Literal["load", "weather", "calendar", "known_ahead", "external", "custom", "derived"]
    definition: Definition
    unit: str
    description: str
    daily: bool = False

    @property
    def kind(self) -> Literal["state", "aligned", "calendar"]:
        """What it depends on: the issue time alone, the issue and the target, or the target alone."""
        match self.definition:
            case State() | Custom() | Age():
                return "state"
            case Calendar() | Sun():
                return "calendar"
        return "aligned"

    @property
    def is_text(self) -> bool:
        """Whether its values are text. All others are numbers or booleans."""
        return self.definition == Calendar("holiday_name")


# These two tell how fresh a row's weather is. They are in no catalog, where no name has a space.
WEATHER_AGE = Feature(
    "weather age",
    "weather",
    Age("weather"),
    "h",
    "Time from the newest observed weather to the issue.",
)
WEATHER_RUN_AGE = Feature(
    "weather run age",
    "weather",
    RunAge(),
    "h",
    "Time from the forecast that gave the target's temperature to the issue.",
)
