"""Every feature's one definition: its name, unit, description and how it is read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from featurestore.errors import UserError
from featurestore.project import DAY, Duration, Project
from featurestore.project.durations import spell
from featurestore.project.schema import identifier

DEGREE_DAY_BASE = 18

_DAY_LAGS = ["1d", "2d", "3d", "7d", "14d"]
_LOAD_LAGS = ["1h", "2h", "24h", "168h", *_DAY_LAGS]
_LOAD_WINDOWS = ["24h", "168h"]
_WEATHER_LAGS = ["1h", "3h", "24h", *_DAY_LAGS]
_WEATHER_MEANS = ["6h", "12h", "24h", "72h"]
_WEATHER_AHEAD = ["3h", "12h"]
_OBSERVED_WEATHER_WINDOWS = ["24h", "168h"]
_EVE_LAGS = ["3h", "4h", "6h", "8h", "12h", "16h", "20h"]
_EXTRA_LAGS = ["1d", "7d"]
_EXTRA_WINDOWS = ["24h"]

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
class Lag:
    """The value `span` before the target, or without one at the target, as known at the issue."""

    subject: Subject
    measure: str
    span: Duration | None = None
    transform: str = "{}"


@dataclass(frozen=True)
class Window:
    """The weather over `steps` intervals, as known at the issue time.

    They end at the target, or `ahead` intervals after it.
    """

    measure: str
    steps: int
    transform: str = "{}"
    statistic: Literal["avg", "min", "max"] = "avg"
    ahead: int = 0


@dataclass(frozen=True)
class LastDay:
    """The load at the target's clock time on the latest day whose load reaches that time."""


@dataclass(frozen=True)
class Calendar:
    """The column of `features.calendar` with the feature's name, at the target."""


@dataclass(frozen=True)
class Timing:
    """SQL over the row's times, and those of a subject's state."""

    sql: str
    needs_target: bool
    subject: Subject = "load"


@dataclass(frozen=True)
class Custom:
    """A column of a user's file, at the newest interval known. `table` is the file's name."""

    table: str
    fingerprint: str


@dataclass(frozen=True)
class Ahead:
    """An input's value at the target, as published by the issue time; else its default."""

    source: str
    default: float | None


@dataclass(frozen=True)
class DayAhead(Ahead):
    """The same, averaged over the target's local day."""


Definition = Ahead | State | Lag | Window | LastDay | Calendar | Timing | Custom


@dataclass(frozen=True)
class Feature:
    """One that is `daily` serves only tasks that forecast days, whose targets are midnights."""

    name: str
    group: Literal["load", "weather", "calendar", "known_ahead", "custom"]
    definition: Definition
    unit: str
    description: str
    daily: bool = False

    @property
    def kind(self) -> Literal["state", "aligned", "calendar"]:
        match self.definition:
            case State() | Custom() | Timing(needs_target=False):
                return "state"
            case Calendar():
                return "calendar"
        return "aligned"


def catalog(project: Project) -> list[Feature]:
    features = [*_load(project), *_weather(project), *_calendar(project), *_ahead(project)]
    if project.has_daily_task:
        daily = (*_energy(project), *_eve(project), *_days_weather(project), *_days_plans(project))
        known = {feature.definition for feature in features}
        features += [replace(f, daily=True) for f in daily if f.definition not in known]
    features += [
        Feature(name, "custom", Custom(own.name, own.fingerprint), own.unit, own.description)
        for own in project.custom
        for name in own.columns
    ]
    for name, uses in Counter(taken_names(project, features)).items():
        if uses > 1 and name in (f.name for f in _ahead(project)):
            raise UserError(f'[known_ahead.{name}]: the name "{name}" is taken. Choose another.')
        if uses > 1:
            raise UserError(
                f'An extra column would be named "{name}", and that name is taken. Give it '
                'another, like extra = { my_name = "COLUMN" }.'
            )
    return features


def taken_names(project: Project, features: list[Feature]) -> list[str]:
    """The names that a further column may not have."""
    reserved = ["series", "region", "issued_at", "target_at", "valid_at", "available_at", "actual"]
    reserved += ["step", "quality", "local_time", "local_date", "hour_ending", "known_at"]
    reserved += ["issue", "label", "first_actual", "first_actual_at", "forecast", "fallback"]
    return [*reserved, "load", *extras(project, "load"), *(f.name for f in features)]


def extras(project: Project, subject: Subject) -> list[str]:
    sources = [s for s in project.sources() if s.has_intervals == (subject == "load")]
    return sorted({name for source in sources for name in source.extras})


def day_lags(project: Project) -> list[Duration]:
    """The lags that follow the local clock, which the calendar resolves."""
    return [span for span in _spans(project, _DAY_LAGS, project.features.lags) if span.in_days]


def degree_days(temperature: str, base: float = DEGREE_DAY_BASE) -> dict[str, str]:
    """SQL for heating and cooling degrees. Unlike `greatest`, it keeps a null."""
    excess = f"({temperature} - {base:g})"
    return {"hdd": f"(abs{excess} - {excess}) / 2", "cdd": f"(abs{excess} + {excess}) / 2"}


def _spans(project: Project, built_in: list[str], added: Iterable[Duration] = ()) -> list[Duration]:
    """The distinct spans that are a whole number of intervals."""
    spans = {*map(Duration, built_in), *added}
    whole = (span for span in spans if span.seconds % project.interval.seconds == 0)
    return sorted(whole, key=lambda span: (span.in_days, span.seconds))


def _before(span: Duration) -> str:
    return f"{span} before the target" + (" by the local clock" if span.in_days else "")


def _load(project: Project) -> Iterator[Feature]:
    unit, interval = str(project.unit), project.interval.seconds
    # With the interval before each, a model can see how load moved a day and a week ago.
    steps_before = [spell(days * DAY + interval) for days in (0, 1, 7)]
    lags = [*steps_before, *_LOAD_LAGS] if interval < DAY else _DAY_LAGS
    measures = [("load", unit, lags, _LOAD_WINDOWS, project.features)]
    measures += [
        (name, "", _EXTRA_LAGS, _EXTRA_WINDOWS, project.features)
        for name in extras(project, "load")
    ]
    for name, unit, lags, windows, added in measures:
        latest = State("load", name, "latest")
        yield Feature(f"{name}_latest", "load", latest, unit, f"The newest {name} observed.")
        for span in _spans(project, windows, added.windows):
            steps = span.seconds // interval
            about = f"of {name} observed in the last {span} known."
            mean, std = State("load", name, "mean", steps), State("load", name, "std", steps)
            yield Feature(f"{name}_mean_{span}", "load", mean, unit, f"Mean {about}")
            if name == "load" and steps > 1:
                yield Feature(f"load_std_{span}", "load", std, unit, f"Standard deviation {about}")
        for span in _spans(project, lags, added.lags):
            about = f"The {name} {_before(span)}."
            yield Feature(f"{name}_lag_{span}", "load", Lag("load", name, span), unit, about)
    yield Feature(
        "load_last_day",
        "load",
        LastDay(),
        str(project.unit),
        "The load at the target's local time on the latest day known.",
    )
    age = f"(epoch(asked.issued_at) - epoch(load_state.valid_at) - {interval}) / 3600"
    yield Feature(
        "load_age_hours",
        "load",
        Timing(age, needs_target=False),
        "h",
        "Time from the end of the newest observed interval to the issue.",
    )


def _weather(project: Project) -> Iterator[Feature]:
    if not project.weather and not project.weather_forecast:
        return
    interval = project.interval.seconds
    for measure in ["temperature", *extras(project, "weather")]:
        is_main = measure == "temperature"
        unit = "°C" if is_main else ""
        about = f"The newest {measure} observed."
        latest = State("weather", measure, "latest")
        yield Feature(f"{measure}_latest", "weather", latest, unit, about)
        for span in _spans(project, _OBSERVED_WEATHER_WINDOWS if is_main else _EXTRA_WINDOWS):
            state = State("weather", measure, "mean", span.seconds // interval)
            about = f"Mean of {measure} observed in the last {span} known."
            yield Feature(f"{measure}_observed_mean_{span}", "weather", state, unit, about)
        lags, means = (_WEATHER_LAGS, _WEATHER_MEANS) if is_main else (_EXTRA_LAGS, _EXTRA_WINDOWS)
        yield from _at_target(project, measure, unit, Lag("weather", measure), lags, means, measure)
    for base in dict.fromkeys([DEGREE_DAY_BASE, *project.features.degree_day_bases]):
        spelled = f"_{base:g}".replace(".", "_").replace("-", "minus_")
        for kind, transform in degree_days("{0}", base).items():
            now = Lag("weather", "temperature", None, transform)
            name = kind if base == DEGREE_DAY_BASE else kind + spelled
            what = f"degrees {'below' if kind == 'hdd' else 'above'} {base:g} °C"
            yield from _at_target(project, name, "°C", now, ["1d"], ["24h"], what)
    if interval < DAY:
        yield from _day_shape(project)


def _day_shape(project: Project) -> Iterator[Feature]:
    """The temperature's range and course, which also tell of sun and cloud."""
    interval = project.interval.seconds
    for statistic in ("min", "max"):
        window = Window("temperature", DAY // interval, statistic=statistic)
        about = f"The {statistic}imum of the temperatures known of the 24h up to the target."
        yield Feature(f"temperature_{statistic}_24h", "weather", window, "°C", about)
    for span in _spans(project, _WEATHER_AHEAD):
        steps = span.seconds // interval
        window = Window("temperature", steps, ahead=steps)
        about = f"Mean temperature over what is known of the {span} after the target."
        yield Feature(f"temperature_mean_next_{span}", "weather", window, "°C", about)


def _at_target(
    project: Project, name: str, unit: str, now: Lag, lags: list[str], means: list[str], what: str
) -> Iterator[Feature]:
    yield Feature(name, "weather", now, unit, f"The {what} at the target.")
    for span in _spans(project, lags):
        lag = Lag("weather", now.measure, span, now.transform)
        yield Feature(f"{name}_lag_{span}", "weather", lag, unit, f"The {what} {_before(span)}.")
    for span in _spans(project, means):
        mean = Window(now.measure, span.seconds // project.interval.seconds, now.transform)
        about = f"Mean {what} over what is known of the {span} up to and including the target."
        yield Feature(f"{name}_mean_{span}", "weather", mean, unit, about)


def _energy(project: Project) -> Iterator[Feature]:
    unit = project.unit.of_energy
    states = {
        "latest": (State("energy", "energy", "latest"), "The energy of the newest day observed."),
        "mean_168h": (
            State("energy", "energy", "mean", 7),
            "Mean energy of the last 7 days known.",
        ),
        "std_168h": (
            State("energy", "energy", "std", 7),
            "Standard deviation of those days' energy.",
        ),
    }
    for name, (state, about) in states.items():
        yield Feature(f"energy_{name}", "load", state, unit, about)
    for span in day_lags(project):
        about = f"The energy of the day {span} before the target."
        yield Feature(f"energy_lag_{span}", "load", Lag("energy", "energy", span), unit, about)
    age = f"(epoch(asked.issued_at) - epoch(energy_state.valid_at) - {DAY}) / 3600"
    about = "Time from the end of the newest observed day to the issue."
    yield Feature("energy_age_hours", "load", Timing(age, False, "energy"), "h", about)


def _eve(project: Project) -> Iterator[Feature]:
    """How the day before went, which its total does not tell."""
    for span in _spans(project, _EVE_LAGS):
        lag, about = Lag("load", "load", span), f"The load {_before(span)}."
        yield Feature(f"load_lag_{span}", "load", lag, str(project.unit), about)


def _days_weather(project: Project) -> Iterator[Feature]:
    if not project.weather and not project.weather_forecast:
        return
    steps = DAY // project.interval.seconds
    for measure in ["temperature", *extras(project, "weather")]:
        unit = "°C" if measure == "temperature" else ""
        day = Window(measure, steps, ahead=steps - 1)
        about = f"{measure} over what is known of the 24h from"
        yield Feature(f"{measure}_day_mean", "weather", day, unit, f"Mean {about} the target.")
        if measure != "temperature":
            continue
        for statistic in ("min", "max"):
            extreme, name = replace(day, statistic=statistic), f"{measure}_day_{statistic}"
            yield Feature(
                name, "weather", extreme, unit, f"The {statistic}imum {about} the target."
            )
        for days in (1, 2, 7):
            earlier, name = (
                replace(day, ahead=day.ahead - days * steps),
                f"{measure}_day_mean_lag_{24 * days}h",
            )
            yield Feature(
                name, "weather", earlier, unit, f"Mean {about} {24 * days}h before the target."
            )


CALENDAR_COLUMNS = {
    "hour": "Hour of the local clock, 0 to 23.",
    "minute_of_day": "Minutes after midnight on the local clock.",
    "weekday": "Day of the week: 1 is Monday and 7 is Sunday.",
    "month": "Month, 1 to 12.",
    "quarter": "Quarter of the year, 1 to 4.",
    "year": "Year.",
    "day_of_year": "Day of the year, 1 to 366.",
    "season": "1 for December to February, 2 for March to May, then 3 and 4.",
    "is_weekend": "Whether the day is in the country's weekend; Saturday and Sunday by default.",
    "is_holiday": "Whether the local day is a public holiday.",
    "holiday_name": "The holiday's name, or null.",
    "is_bridge_day": "Whether this is a lone working day between a holiday and another day off.",
}


def _calendar(project: Project) -> Iterator[Feature]:
    lagged = {
        f"is_holiday_lag_{span}": f"Whether the day {span} earlier was a public holiday."
        for span in day_lags(project)
    }
    for name, description in (CALENDAR_COLUMNS | lagged).items():
        yield Feature(name, "calendar", Calendar(), "", description)
    lead = Timing("(epoch(asked.target_at) - epoch(asked.issued_at)) / 3600", needs_target=True)
    yield Feature("lead_hours", "calendar", lead, "h", "Time from the issue to the target.")


def _ahead(project: Project) -> Iterator[Feature]:
    for source in project.known_ahead.values():
        about = f'"{source.value}" at the target, as published by the issue time.'
        definition = Ahead(source.label, source.default)
        yield Feature(identifier(source.key), "known_ahead", definition, source.unit, about)


def _days_plans(project: Project) -> Iterator[Feature]:
    for source in project.known_ahead.values() if project.interval.seconds < DAY else []:
        about = f'Mean "{source.value}" over the target\'s day, as published by the issue time.'
        name, definition = identifier(source.key), DayAhead(source.label, source.default)
        yield Feature(f"{name}_day_mean", "known_ahead", definition, source.unit, about)


def state_features(features: list[Feature], subject: Subject) -> dict[str, State]:
    return {
        f.name: f.definition
        for f in features
        if isinstance(f.definition, State) and f.definition.subject == subject
    }
