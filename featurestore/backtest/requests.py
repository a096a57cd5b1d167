"""What a backtest was asked for: a task, with the command's options in place of its keys."""

from collections.abc import Sequence
from datetime import date
from typing import TypedDict

from msgspec import structs

from featurestore.backtest.periods import refit_span
from featurestore.datasets.horizons import check_horizon
from featurestore.datasets.tasks import chosen_features, weather_mode
from featurestore.errors import UserError
from featurestore.features.totals import read_totals
from featurestore.models.registry import chosen_models, settings
from featurestore.project import Duration, Project, Task
from featurestore.stages.periods import Periods
from featurestore.stages.problem import Problem, zones_of
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection


class BacktestOptions(TypedDict, total=False):
    """The options of `Store.train` and `Store.classify`. By default each is the task's own.

    With `refit`, such as "30d", the models are fitted again that often. A sweep such as
    "ar:window=7,14,30" is first settled on the days from `validate_from` up to the test. `by` and
    `above` ask `train` for each period's energy and peak.
    """

    models: Sequence[str]
    weather: str | None
    test_from: str | date | None
    test_to: str | date | None
    validate_from: str | date | None
    refit: str | None
    by: str | None
    above: float | str | None


def requested_periods(options: BacktestOptions) -> Periods | None:
    return Periods.of(options.get("by"), options.get("above"))


def requested(
    db: Connection, project: Project, task: Task, options: BacktestOptions
) -> tuple[Reader, Duration | None]:
    """A reader of the problem, and how often to refit."""
    if unknown := sorted(options.keys() - BacktestOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument '{unknown[0]}'")
    check_horizon(project, task)
    if task.threshold is not None and requested_periods(options):
        raise UserError(f'--by and --above need forecasts, and "{task.key}" classifies days.')
    refit, models = refit_span(options.get("refit")), options.get("models")
    asked = [models] if isinstance(models, str) else models or task.models
    if options.get("validate_from") and all(len(settings(written)) == 1 for written in asked):
        raise UserError(
            "--validate-from has nothing to choose among. Add a sweep, like --model ar:window=7,14,30."
        )
    days = {
        "test_from": options.get("test_from"),
        "test_to": options.get("test_to"),
        "validate_from": options.get("validate_from"),
    }
    task = structs.replace(task, **{k: project.timezone.day(day) for k, day in days.items() if day})
    if task.chosen_series and task.threshold is None:  # A total brings its parts along.
        parts = read_totals(db).among(task.chosen_series).parts.values()
        task = structs.replace(task, series=[*sorted(set(task.chosen_series).union(*parts))])
    problem = Problem(
        project=project,
        task=task,
        zones=zones_of(db, task),
        weather=weather_mode(project, task, options.get("weather")),
        features=chosen_features(project, task),
        models=chosen_models(asked, classifies=task.threshold is not None),
        asked=asked,
    )
    return Reader(db, problem), refit
