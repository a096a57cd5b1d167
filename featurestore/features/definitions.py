"""The kinds of feature. A definition says what a value is; `join.py` says how it is looked up."""

from dataclasses import dataclass
from typing import Literal

from featurestore.project import Duration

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

    @property
    def transform(self) -> str:
        return self.degrees.of("{0}") if self.degrees else "{}"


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

    @property
    def transform(self) -> str:
        return self.degrees.of("{0}") if self.degrees else "{}"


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


class Timing:
    """What `Lead` and `Age` were. It goes when nothing matches on it."""

    __match_args__ = ("sql", "needs_target", "subject")
    sql, needs_target = "", False
    subject: Subject = "load"

    def __init__(
        self, sql: str = "", needs_target: bool = False, subject: Subject = "load"
    ) -> None:
        self.subject = subject


@dataclass(frozen=True)
class Lead(Timing):
    """The hours from the issue to the target."""

    needs_target = True


@dataclass(frozen=True)
class Age(Timing):
    """The hours to the issue from the end of the newest interval, day or instant observed."""

    subject: Subject


@dataclass(frozen=True)
class RunAge:
    """The hours to the issue from when the forecast of the target's temperature became known.

    It is null where that temperature is observed or unknown.
    """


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


Definition = State | Lag | Window | LastDay | Calendar | Timing | RunAge | Custom | Ahead


@dataclass(frozen=True)
class Feature:
    """A column that the join can give: a definition, with a name, a unit and a description.

    One that is `daily` serves only tasks that forecast days, whose targets are midnights.
    """

    name: str
    group: Literal["load", "weather", "calendar", "known_ahead", "custom"]
    definition: Definition
    unit: str
    description: str
    daily: bool = False

    @property
    def kind(self) -> Literal["state", "aligned", "calendar"]:
        """What it depends on: the issue time alone, the issue and the target, or the target alone."""
        match self.definition:
            case State() | Custom() | Timing(needs_target=False):
                return "state"
            case Calendar():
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
