"""The catalog: every feature that a project has, with its name, unit and description.

To add a built-in feature, yield it from the function of its group: `_load`, `_weather`, `_calendar`
and so on. If no class in `definitions.py` can say what it is, add one there and a case for it in
`join.py`. Then give it a slow twin in `tests/oracle.py`: a test fails until it has one.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from featurestore.errors import UserError
from featurestore.features.definitions import (
    Age,
    Ahead,
    Calendar,
    Custom,
    Degrees,
    Derived,
    External,
    ExternalError,
    Feature,
    Lag,
    LastDay,
    Lead,
    State,
    Subject,
    Window,
)
from featurestore.features.derived import derived_features
from featurestore.features.external import external_features
from featurestore.features.sun import sun_features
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


def catalog(project: Project) -> list[Feature]:
    features = [*_load(project), *_weather(project), *_calendar(project), *_ahead(project)]
    if project.has_daily_task:
        daily = [*_energy(project), *_eve(project), *_days_weather(project), *_days_plans(project)]
        known = {feature.definition for feature in features}
        features += [replace(f, daily=True) for f in daily if f.definition not in known]
    features += [*sun_features(project), *external_features(project)]
    features += [
        Feature(name, "custom", Custom(own.name, own.fingerprint), own.unit, own.description)
        for own in project.custom
        for name in own.columns
    ]
    features += list(derived_features(project, features))
    repeated = [name for name, uses in Counter(taken_names(project, features)).items() if uses > 1]
    if repeated:
        raise UserError(_name_taken(repeated[0], features))
    return features


def _name_taken(name: str, features: list[Feature]) -> str:
    definitions = [feature.definition for feature in features if feature.name == name]
    match definitions[-1:]:
        case [Ahead(source) | External(source) | ExternalError(source)]:
            return f'[{source}]: the name "{name}" is taken. Choose another.'
        case [Derived()]:
            return f'[features.derived]: the name "{name}" is taken. Choose another.'
    return (
        f'An extra column would be named "{name}", and that name is taken. Give it another, like '
        'extra = { my_name = "COLUMN" }.'
    )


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


def degree_days(base: float = DEGREE_DAY_BASE) -> list[Degrees]:
    return [Degrees("hdd", base), Degrees("cdd", base)]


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
    about = "Time from the end of the newest observed interval to the issue."
    yield Feature("load_age_hours", "load", Age("load"), "h", about)


def _weather_measures(project: Project) -> list[str]:
    sources = [*project.weather.values(), *project.weather_forecast.values()]
    main = ["temperature"] if any(s.temperature or s.service for s in sources) else []
    return [*main, *extras(project, "weather")]


def _weather(project: Project) -> Iterator[Feature]:
    interval = project.interval.seconds
    for measure in _weather_measures(project):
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
        yield from _around_target(project, Lag("weather", measure), lags, means)
    if "temperature" not in _weather_measures(project):
        return
    for base in dict.fromkeys([DEGREE_DAY_BASE, *project.features.degree_day_bases]):
        for degrees in degree_days(base):
            at_target = Lag("weather", "temperature", degrees=degrees)
            yield from _around_target(project, at_target, ["1d"], ["24h"])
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


def _around_target(
    project: Project, at_target: Lag, lags: list[str], means: list[str]
) -> Iterator[Feature]:
    """A quantity of the weather at the target, some spans before it, and its means up to it."""
    name = what = at_target.measure
    unit = "°C" if at_target.measure == "temperature" else ""
    if degrees := at_target.degrees:
        base = f"{degrees.base:g}".replace(".", "_").replace("-", "minus_")
        name = degrees.kind if degrees.base == DEGREE_DAY_BASE else f"{degrees.kind}_{base}"
        what = f"degrees {'below' if degrees.kind == 'hdd' else 'above'} {degrees.base:g} °C"
    yield Feature(name, "weather", at_target, unit, f"The {what} at the target.")
    for span in _spans(project, lags):
        lag = replace(at_target, span=span)
        yield Feature(f"{name}_lag_{span}", "weather", lag, unit, f"The {what} {_before(span)}.")
    for span in _spans(project, means):
        mean = Window(at_target.measure, span.seconds // project.interval.seconds, degrees=degrees)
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
    about = "Time from 24h after the start of the newest observed day to the issue."
    yield Feature("energy_age_hours", "load", Age("energy"), "h", about)


def _eve(project: Project) -> Iterator[Feature]:
    """How the day before went, which its total does not tell."""
    for span in _spans(project, _EVE_LAGS):
        lag, about = Lag("load", "load", span), f"The load {_before(span)}."
        yield Feature(f"load_lag_{span}", "load", lag, str(project.unit), about)


def _days_weather(project: Project) -> Iterator[Feature]:
    steps = DAY // project.interval.seconds
    for measure in _weather_measures(project):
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
    for name, about in CALENDAR_COLUMNS.items():
        yield Feature(name, "calendar", Calendar(name), "", about)
    for span in day_lags(project):
        earlier = Calendar("is_holiday", span)
        about = f"Whether the day {span} earlier was a public holiday."
        yield Feature(earlier.column, "calendar", earlier, "", about)
    yield Feature("lead_hours", "calendar", Lead(), "h", "Time from the issue to the target.")


def _ahead(project: Project) -> Iterator[Feature]:
    for source in project.known_ahead.values():
        about = f'"{source.value}" at the target, as published by the issue time.'
        definition = Ahead(source.label, source.default)
        yield Feature(identifier(source.key), "known_ahead", definition, source.unit, about)


def _days_plans(project: Project) -> Iterator[Feature]:
    for source in project.known_ahead.values() if project.interval.seconds < DAY else []:
        about = f'Mean "{source.value}" over the target\'s day, as published by the issue time.'
        name, definition = (
            identifier(source.key),
            Ahead(source.label, source.default, day_mean=True),
        )
        yield Feature(f"{name}_day_mean", "known_ahead", definition, source.unit, about)


def state_features(features: list[Feature], subject: Subject) -> dict[str, State]:
    return {
        f.name: f.definition
        for f in features
        if isinstance(f.definition, State) and f.definition.subject == subject
    }
