"""The limit on a task's horizon. Each issue repeats most of the last one's targets, so rows pile up."""

from featurestore.errors import UserError
from featurestore.project import DAY, Project, Task

_MOST_DAYS, _MOST_DAILY_TARGETS = 62, 186


def check_horizon(project: Project, task: Task) -> None:
    """Refuses a horizon of months, before any of its rows are made."""
    days = (task.horizon.end - task.horizon.start) // DAY
    is_daily = task.resolution or project.interval.seconds == DAY
    most = _MOST_DAILY_TARGETS if is_daily else _MOST_DAYS
    if days > most:
        raise UserError(
            f"[task.{task.key}]: its horizon spans {days:,} days, and the limit is {most}. Recent "
            "load and weather forecasts say nothing so far ahead. Shorten it, and for the months "
            "and years ahead use `fs outlook --from DAY --to DAY`."
        )
