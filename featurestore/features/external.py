"""The features of a `[load_forecast.NAME]` with `input = true`: its values and its recent error."""

from collections.abc import Iterator

from featurestore.features.definitions import External, ExternalError, Feature, Lag, LastDay, State
from featurestore.project import DAY, Duration, Project
from featurestore.project.durations import spell
from featurestore.project.schema import identifier

_DAY_LAGS = [Duration(span) for span in ("1d", "2d", "3d", "7d")]


def external_features(project: Project) -> Iterator[Feature]:
    for source in project.load_forecast.values():
        if source.input:
            yield from _of_intervals(project, identifier(source.key), source.label)
        if source.input and project.has_daily_task:
            yield from _of_days(project, identifier(source.key), source.label)


def _of_intervals(project: Project, name: str, source: str) -> Iterator[Feature]:
    interval, unit = project.interval.seconds, str(project.unit)
    at_target, latest = Lag("load", "load"), State("load", "load", "latest")
    times = {
        "": (External(source, at_target), "the target"),
        "_next": (External(source, at_target, ahead=1), "the interval after the target"),
        "_latest": (External(source, latest), "the newest interval observed"),
        "_last_day": (External(source, LastDay()), "the target's time on the latest day known"),
    }
    one_interval = [Duration(spell(interval))] if interval < DAY else []
    for span in (*one_interval, *_DAY_LAGS):
        lag = External(source, Lag("load", "load", span))
        times[f"_lag_{span}"] = lag, f"{span} before the target"
    for ending, (definition, when) in times.items():
        about = f"[{source}] for {when}, as published by then and by the issue."
        yield Feature(f"{name}_forecast{ending}", "external", definition, unit, about)
    error = ExternalError(source, DAY // interval)
    about = f"Mean of observed load less [{source}], over the last 24h known."
    yield Feature(f"{name}_error_mean_24h", "external", error, unit, about)


def _of_days(project: Project, name: str, source: str) -> Iterator[Feature]:
    unit = project.unit.of_energy
    for span in (None, *_DAY_LAGS):
        energy = External(source, Lag("energy", "energy", span), project.unit.is_energy)
        ending, day = (f"_lag_{span}", f"{span} before") if span else ("", "of")
        about = (
            f"The energy that [{source}] gives the day {day} the target, if it covers all of it."
        )
        yield Feature(f"{name}_energy{ending}", "external", energy, unit, about, daily=True)
