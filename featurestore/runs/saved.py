"""Training runs as they are kept: scores in the results file, and each fitted model beside it."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from uuid import uuid4

import polars as pl

from featurestore.backtest.train import FinalFits, Training
from featurestore.compute.scratch import scratch
from featurestore.datasets.tasks import find_task
from featurestore.errors import UserError, suggest
from featurestore.features.catalog import Feature, catalog
from featurestore.models.registry import parse_model
from featurestore.project import Project, Task, WeatherMode
from featurestore.raw.ledger import record
from featurestore.sql import literal
from featurestore.stages.examples import Examples
from featurestore.stages.model_files import writing_models
from featurestore.storage.comments import comment_all
from featurestore.storage.database import Connection, append, attach, connect, newest_build, value
from featurestore.storage.fingerprints import file_hash, fingerprint
from featurestore.storage.publishing import disk_errors, publishing, sole_writer
from featurestore.storage.results import RESULTS

_BACKTEST_FILE = "backtest.parquet"


def save_run(results: Path, examples: Examples, train: Callable[[FinalFits], Training]) -> Training:
    """Has `train` fit on everything as well, and keeps the outcome as the next run."""
    cut_off = examples.newest_label(datetime.now(UTC))
    # The folder's name is not the run's number, so that fitting needs no lock.
    folder = Path("models") / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid4().hex[:6]}"
    files = {
        label: folder / f"{n}-{label.partition(':')[0]}.zip"
        for n, label in enumerate(examples.models, 1)
    }
    build_id = newest_build(examples.db)
    meanings = {f.name: meaning(f, examples.project) for f in examples.features}
    calendars = _calendars(examples.db)
    try:
        with disk_errors(results), scratch(results.parent) as draft:
            paths = {label: draft / file for label, file in files.items()}
            with writing_models(paths) as keep:
                training = train(FinalFits(cut_off, keep))
            _best_forecasts(training).sink_parquet(draft / folder / _BACKTEST_FILE)
            checksums = {label: file_hash(path) for label, path in paths.items()}
            (results.parent / folder.parent).mkdir(exist_ok=True)
            shutil.move(draft / folder, results.parent / folder)
        with sole_writer(results), publishing(results, RESULTS) as db:
            run_id: int = value(db, "select coalesce(max(run_id), 0) + 1 from runs")
            run = (run_id, training.task, training.weather, datetime.now(UTC), build_id, cut_off)
            tested = (training.test_from, training.test_to, training.refit, training.best_model)
            setting = (json.dumps(meanings), _schedule(examples.task), json.dumps(calendars))
            record(db, "runs", (*run, *tested, training.unit, *setting))
            append(db, "scores", training.scores.with_columns(run_id=pl.lit(run_id)))
            record(
                db,
                "models",
                *((run_id, m, f.as_posix(), checksums[m]) for m, f in files.items()),
            )
            comment_all(db, {}, {})
    except BaseException:
        shutil.rmtree(results.parent / folder, ignore_errors=True)
        raise
    training.run_id = run_id
    return training


def _best_forecasts(training: Training) -> pl.LazyFrame:
    """The best model's last forecast of each target; in a cold start, the one with past weather."""
    rows = training.scan_predictions().filter(model=training.best_model)
    rows = rows.filter(weather="past") if "weather" in rows.collect_schema() else rows
    return rows.unique(["series", "target_at"], keep="last", maintain_order=True)


def meaning(feature: Feature, project: Project) -> str:
    """Changes when the same name would stand for other numbers."""
    return fingerprint(feature.definition, feature.unit, project.interval.seconds)


def _schedule(task: Task) -> str:
    return f'issue "{task.issue}", horizon "{task.horizon}" and {task.target} as its target'


def _calendars(db: Connection) -> dict[str, str]:
    return dict(db.execute("select series, calendar from meta.series").fetchall())


@dataclass(frozen=True)
class Run:
    """`meanings` is by feature; `files` has each model's file and checksum."""

    run_id: int
    task: str
    weather: WeatherMode
    cut_off: datetime
    test_from: date
    test_to: date
    refit: str | None
    best_model: str
    unit: str
    meanings: dict[str, str]
    schedule: str
    calendars: dict[str, str]
    files: dict[str, tuple[Path, str]]

    def examples(self, db: Connection, project: Project, model: str) -> Examples:
        """The rows as this run read them, for one of its models. Later features are left out."""
        if model not in self.files:
            raise UserError(
                f'Run {self.run_id} has no model "{model}". {suggest(model, self.files)}'
            )
        now = {feature.name: feature for feature in catalog(project)}
        task = find_task(project, self.task)
        for change in self._changes(db, project, task, now):
            raise UserError(
                f"Run {self.run_id} {change}. Undo that change to the project and run `fs build`, "
                "or make a new run with `fs train`."
            )
        features = [now[name] for name in self.meanings]
        return Examples(db, project, task, self.weather, features, {model: parse_model(model)})

    def _changes(
        self, db: Connection, project: Project, task: Task, now: dict[str, Feature]
    ) -> Iterator[str]:
        """The ways in which its rows would mean something else today."""
        for name, then in self.meanings.items():
            if name not in now:
                yield f'uses the feature "{name}", which the warehouse does not have'
            elif meaning(now[name], project) != then:
                yield f'uses the feature "{name}", which has changed its meaning'
        if _schedule(task) != self.schedule:
            yield f"was made for {self.schedule}, but the task has changed"
        for series, calendar in _calendars(db).items():
            if (then := self.calendars.get(series, calendar)) != calendar:
                yield f'knows "{series}" by the calendar "{then}", which is now "{calendar}"'

    def backtest(self, series: str) -> pl.DataFrame:
        """The best model's last forecast of each of a series' test targets."""
        file = self.files[self.best_model][0].with_name(_BACKTEST_FILE)
        try:
            return pl.scan_parquet(file, glob=False).filter(series=series).collect()
        except (OSError, pl.exceptions.PolarsError):
            raise _unusable(file, f"run {self.run_id}'s backtest") from None

    def checked_file(self, model: str) -> Path:
        """A damaged LightGBM model can abort the process, so nothing is parsed before this."""
        file, checksum = self.files[model]
        if not file.is_file() or file_hash(file) != checksum:
            raise _unusable(file, f"run {self.run_id}'s {model}")
        return file


def _unusable(file: Path, what: str) -> UserError:
    return UserError(
        f"{file}, {what}, is {'damaged' if file.exists() else 'missing'}. Restore it from a backup, "
        "or make a new run with `fs train`."
    )


def read_run(results: Path, task: str | None = None, run_id: int | None = None) -> Run:
    """The run with that number, or else the newest; of that task, if one is given."""
    wanted = {"task": task, "run_id": run_id}
    where = (
        " and ".join(f"{k} = {literal(v)}" for k, v in wanted.items() if v is not None) or "true"
    )
    with connect() as db:
        if results.exists():
            attach(db, results, "results", RESULTS)
            newest = (
                "select run_id, task, weather, cut_off, test_from, test_to, refit, best_model, unit, "
                f"features, schedule, calendars from results.runs where {where} "
                "order by run_id desc limit 1"
            )
            for *facts, features, schedule, calendars in db.sql(newest).fetchall():
                models = (
                    f"select model, file, checksum from results.models where run_id = {facts[0]}"
                )
                files = {m: (results.parent / f, c) for m, f, c in db.sql(models).fetchall()}
                facts += [json.loads(features), schedule, json.loads(calendars), files]
                return Run(*facts)
    which = (f" {run_id}" if run_id is not None else "") + (
        f' of the task "{task}"' if task else ""
    )
    fix = "Make one with `fs train`." if run_id is None else "`fs runs` lists them."
    raise UserError(f"There is no saved run{which}. {fix}")
