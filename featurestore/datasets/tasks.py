"""A task's settings, with the project's defaults filled in."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from featurestore.errors import UserError, suggest
from featurestore.features.catalog import catalog
from featurestore.features.definitions import Custom, Feature
from featurestore.project import Project, Task, WeatherMode
from featurestore.sql import literal, literals, statement

WEATHER_MODES: tuple[WeatherMode, ...] = ("past", "forecast", "perfect")


def find_task(project: Project, name: str | None) -> Task:
    if not project.task:
        raise UserError(
            "The project has no task. Add one to featurestore.toml and run `fs build`:\n\n"
            '[task.day_ahead]\nissue = "10:00"\nhorizon = "tomorrow"'
        )
    if name is None and len(project.task) == 1:
        return next(iter(project.task.values()))
    if name is None:
        raise UserError(f"The project has several tasks, so name one. {suggest('', project.task)}")
    if name not in project.task:
        raise UserError(
            f'The warehouse has no task "{name}". {suggest(name, project.task)} '
            "A task that was just added needs `fs build` first."
        )
    return project.task[name]


def forecasting_task(project: Project, name: str | None) -> Task:
    task = find_task(project, name)
    if task.threshold is not None:
        raise UserError(
            f'The task "{task.key}" has a threshold, so it classifies days and has no runs or '
            "forecasts. Score its classifiers with `fs train` (in Python, `Store.classify`), or "
            "name a task without a threshold."
        )
    return task


def weather_mode(project: Project, task: Task | None, asked: str | None = None) -> WeatherMode:
    has_forecasts = project.has_weather_forecasts
    chosen = asked or (task and task.weather) or ("forecast" if has_forecasts else "past")
    mode = next((mode for mode in WEATHER_MODES if mode == chosen), None)
    if mode is None:
        raise UserError(f'"{chosen}" is not a weather mode. {suggest(chosen, WEATHER_MODES)}')
    if mode == "forecast" and not has_forecasts:
        raise UserError(
            "The weather mode `forecast` needs a [weather_forecast.NAME] source in "
            "featurestore.toml. Add one, or use `past`."
        )
    return mode


def chosen_features(
    project: Project, task: Task | None, asked: Sequence[str] = ()
) -> list[Feature]:
    """Those that match a name, a `*` pattern, a group or a file; by default the task's, or all."""
    patterns = asked or (task.features if task else [])
    features = [f for f in catalog(project) if not f.daily or (task and task.resolution)]

    def matches(feature: Feature, pattern: str) -> bool:
        file = feature.definition.table if isinstance(feature.definition, Custom) else None
        return pattern in (feature.group, file) or fnmatchcase(feature.name, pattern)

    # A task may name a column of a file that is held back, and must go on without it.
    for pattern in asked if project.held_back else patterns:
        if not any(matches(feature, pattern) for feature in features):
            raise UserError(
                f'No feature matches "{pattern}". {suggest(pattern, (f.name for f in features))}'
            )
    return [f for f in features if not patterns or any(matches(f, p) for p in patterns)]


def task_spine(task: Task, series: list[str] | None = None) -> str:
    """SQL for the task's (series, issued_at, target_at, actual), for its own or the given series."""
    chosen = one_of("s.series", series or task.chosen_series)
    return _spine("datasets/task_spine", task, chosen)


def regional_spine(task: Task) -> str:
    """SQL for the task's (series, issued_at, target_at), with one series for each region."""
    return _spine("datasets/regional_spine", task, one_of("s.series", task.chosen_series))


def _spine(name: str, task: Task, chosen: str) -> str:
    issues = statement("datasets/issue_steps", task=literal(task.key))
    return statement(name, issues=issues, target=task.target, chosen=chosen)


def one_of(column: str, names: list[str]) -> str:
    """SQL that keeps those series; with none given, all."""
    return f"{column} in ({literals(names)})" if names else "true"
