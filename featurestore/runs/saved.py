"""A saved run as it is read back, and whether it still fits the warehouse."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import polars as pl

from featurestore.datasets.tasks import find_task
from featurestore.errors import UserError, suggest
from featurestore.features.catalog import catalog
from featurestore.models.registry import parse_model
from featurestore.project import Project, Task, WeatherMode
from featurestore.raw.ledger import read_ledger
from featurestore.runs.definitions import Form, stored_form
from featurestore.stages.problem import Problem, zones_of
from featurestore.storage.database import Connection, fetch
from featurestore.storage.fingerprints import file_hash
from featurestore.storage.results import Results

BACKTEST_FILE = "backtest.parquet"


@dataclass(frozen=True)
class ModelFile:
    """One of a run's models. `version` and `inputs` say what it was fitted with, and on."""

    path: Path
    checksum: str
    version: str | None
    inputs: dict[str, str]
    is_pruned: bool


@dataclass(frozen=True)
class Run:
    """One saved `fs train`. `features` has each one's definition; a text in its place is format 2's."""

    run_id: int
    task: str
    weather: WeatherMode
    build_id: int
    cut_off: datetime
    test_from: date
    test_to: date
    refit: str | None
    best_model: str
    unit: str
    features: dict[str, Form | str]
    schedule: str
    calendars: dict[str, str]
    models: dict[str, ModelFile]

    def problem(self, db: Connection, project: Project, model: str) -> Problem:
        """The problem as this run had it, for one of its models. Later features are left out."""
        if model not in self.models:
            raise UserError(
                f'Run {self.run_id} has no model "{model}". {suggest(model, self.models)}'
            )
        task = find_task(project, self.task)
        if change := self._changed_feature(db, project) or self._changed_task(db, task):
            raise UserError(
                f"Run {self.run_id} {change}. Undo that change to the project and run `fs build`, "
                "or make a new run with `fs train`."
            )
        by_name = {feature.name: feature for feature in catalog(project)}
        features = [by_name[name] for name in self.features]
        models = {model: parse_model(model)}
        return Problem(project, task, zones_of(db, task), self.weather, features, models)

    def _changed_feature(self, db: Connection, project: Project) -> str | None:
        now, then = _forms(project), self.features
        if any(isinstance(form, str) for form in then.values()):
            # Format 2 kept only a hash, but the store has the project as the run had it.
            then = {**then, **_forms(read_ledger(db, self.build_id).project)}
        for name in self.features:
            if name not in now:
                return f'uses the feature "{name}", which the warehouse does not have'
            if now[name] != then[name]:
                return f'uses the feature "{name}", which has changed its meaning'
        return None

    def _changed_task(self, db: Connection, task: Task) -> str | None:
        if schedule_of(task) != self.schedule:
            return f"was made for {self.schedule}, but the task has changed"
        for series, calendar in calendars_of(db).items():
            if (then := self.calendars.get(series, calendar)) != calendar:
                return f'knows "{series}" by the calendar "{then}", which is now "{calendar}"'
        return None

    def backtest(self, series: str) -> pl.DataFrame:
        """The best model's forecasts of a series' test targets, at every lead."""
        file = self.models[self.best_model].path.with_name(BACKTEST_FILE)
        try:
            return pl.scan_parquet(file, glob=False).filter(series=series).collect()
        except (OSError, pl.exceptions.PolarsError):
            raise _unusable(file, f"run {self.run_id}'s backtest") from None

    def checked_file(self, model: str) -> Path:
        """The model's file, once its checksum is right: a damaged LightGBM model aborts the process."""
        saved = self.models[model]
        if not saved.path.is_file() or file_hash(saved.path) != saved.checksum:
            raise _unusable(saved.path, f"run {self.run_id}'s {model}")
        return saved.path


def read_run(results: Results, task: str | None = None, run_id: int | None = None) -> Run:
    """The run with that number, or else the newest; of that task, if one is given."""
    found = results.run(task, run_id)
    if found is None:
        number = "" if run_id is None else f" {run_id}"
        of_task = f' of the task "{task}"' if task else ""
        fix = "Make one with `fs train`." if run_id is None else "`fs runs` lists them."
        raise UserError(f"There is no saved run{number}{of_task}. {fix}")
    record, models = found
    files = {
        model["model"]: ModelFile(
            path=results.folder / model["file"],
            checksum=model["checksum"],
            version=model["model_version"],
            inputs=json.loads(model["inputs"] or "{}"),
            is_pruned=model["pruned_at"] is not None,
        )
        for model in models
    }
    fields = {name: record.get(name) for name in Run.__dataclass_fields__}
    fields |= {name: json.loads(record[name]) for name in ("features", "calendars")}
    return Run(**fields | {"models": files})  # type: ignore[arg-type]


def schedule_of(task: Task) -> str:
    return f'issue "{task.issue}", horizon "{task.horizon}" and {task.target} as its target'


def calendars_of(db: Connection) -> dict[str, str]:
    return dict(fetch(db, "select series, calendar from meta.series"))


def _forms(project: Project) -> dict[str, Form]:
    return {feature.name: stored_form(feature, project) for feature in catalog(project)}


def _unusable(file: Path, what: str) -> UserError:
    return UserError(
        f"{file}, {what}, is {'damaged' if file.exists() else 'missing'}. Restore it from a backup, "
        "or make a new run with `fs train`."
    )
