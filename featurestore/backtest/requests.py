"""What a backtest was asked for: a task, with the command's options in place of its keys."""

from collections.abc import Sequence
from datetime import date

from msgspec import structs

from featurestore.datasets.tasks import chosen_features, weather_mode
from featurestore.errors import UserError
from featurestore.models.registry import chosen_models, settings
from featurestore.project import Project, Task
from featurestore.stages.examples import Examples
from featurestore.storage.database import Connection


def requested(
    db: Connection,
    project: Project,
    task: Task,
    models: Sequence[str],
    weather: str | None,
    days: dict[str, str | date | None],
) -> Examples:
    asked = [models] if isinstance(models, str) else models or task.models
    if days["validate_from"] and all(len(settings(written)) == 1 for written in asked):
        raise UserError(
            "--validate-from has nothing to choose among. Add a sweep, like --model ar:window=7,14,30."
        )
    task = structs.replace(task, **{k: project.timezone.day(day) for k, day in days.items() if day})
    mode, features = weather_mode(project, task, weather), chosen_features(project, task)
    found = chosen_models(asked, classifies=task.threshold is not None)
    return Examples(db, project, task, mode, features, found, asked)
