"""What is to be forecast, from which features and by which models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from featurestore.features.definitions import Feature
from featurestore.models.base import Model
from featurestore.project import DAY, Project, Task, WeatherMode
from featurestore.storage.database import Connection, fetch


@dataclass(frozen=True)
class Problem:
    """A task in one weather mode, with its features and models. It is small enough to send to workers.

    `zones` has the time zone of each of its series. `asked` are the models that the user named, if
    any; the others are baselines.
    """

    project: Project
    task: Task
    zones: dict[str, str]
    weather: WeatherMode
    features: list[Feature]
    models: dict[str, Model]
    asked: Sequence[str] = ()
    paths: bool = False  # Whether forecasts are to carry their sample paths.

    @property
    def series(self) -> list[str]:
        return sorted(self.zones)

    @property
    def unit(self) -> str:
        return self.project.unit.of_energy if self.task.resolution else str(self.project.unit)

    @property
    def interval_seconds(self) -> int:
        """The length of a target."""
        return DAY if self.task.resolution else self.project.interval.seconds

    def only(self, series: list[str]) -> "Problem":
        task = structs.replace(self.task, series=list(series))
        return replace(self, task=task, zones={name: self.zones[name] for name in series})


def zones_of(db: Connection, task: Task) -> dict[str, str]:
    """The time zone of each of the task's series."""
    zones = dict(fetch(db, "select series, timezone from meta.series"))
    return {name: zones[name] for name in task.chosen_series or zones if name in zones}
