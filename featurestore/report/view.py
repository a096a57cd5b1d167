"""What a panel is asked to show, with the facts that several panels share."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import polars as pl
from msgspec import structs

from featurestore.checks.quality.findings import Review
from featurestore.datasets.tasks import forecasting_task
from featurestore.features.totals import Totals, read_totals
from featurestore.project import DAY, Project, Task
from featurestore.runs.saved import Run
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch, frame


@dataclass(frozen=True)
class Issue:
    """A task's newest forecast of record."""

    forecast_id: int
    issued_at: datetime


@dataclass(frozen=True)
class Subject:
    """An open warehouse, with its results attached, and the task and run that the pages are about.

    `review` gives what `fs check` finds. It is slow, so whoever supplies it remembers the result.
    """

    db: Connection
    project: Project
    task: Task | None
    run: Run | None
    review: Callable[[], Review]

    @cached_property
    def zones(self) -> dict[str, str]:
        return dict(fetch(self.db, "select series, timezone from meta.series"))

    @cached_property
    def totals(self) -> Totals:
        return read_totals(self.db)

    @cached_property
    def scores(self) -> pl.DataFrame:
        """The run's. Without a run there are no rows."""
        query = "from results.scores where run_id = :run"
        return frame(self.db, query, run=self.run and self.run.run_id)

    @cached_property
    def issue(self) -> Issue | None:
        found = fetch(self.db, statement("report/newest_issue"), task=self.task and self.task.key)
        return Issue(*found[0]) if found else None

    @property
    def is_daily(self) -> bool:
        """Whether a forecast's targets are whole days."""
        return self.target_seconds >= DAY

    @property
    def target_seconds(self) -> int:
        return DAY if self.task and self.task.resolution else self.project.interval.seconds

    @property
    def unit(self) -> str:
        """That of the forecasts."""
        unit = self.project.unit
        return unit.of_energy if self.task and self.task.resolution else str(unit)

    @property
    def axis(self) -> str:
        return f"{'Energy' if self.unit.endswith('h') else 'Load'} ({self.unit})"


@dataclass(frozen=True)
class View:
    """A subject, with the series and the lead that the reader chose."""

    subject: Subject
    series: str = ""
    lead: int | None = None

    @property
    def zone(self) -> str:
        return self.subject.zones[self.series]

    @property
    def own_task(self) -> Task | None:
        """The task for this series alone, if it is one of the task's."""
        task = self.subject.task
        if task is None or self.series not in (task.chosen_series or self.subject.zones):
            return None
        return structs.replace(task, series=[self.series])


def forecasting_tasks(project: Project) -> list[str]:
    return [key for key, task in project.task.items() if task.threshold is None]


def task_to_show(project: Project, name: str | None) -> Task | None:
    """The one named, or else the first that forecasts."""
    name = name or next(iter(forecasting_tasks(project)), None)
    return forecasting_task(project, name) if name else None
