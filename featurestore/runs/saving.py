"""Saves a run: its record and scores in the results, and each model's fits in a file beside them."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import uuid4
from zipfile import ZipFile

import polars as pl

from featurestore.backtest.batches import FinalFits
from featurestore.backtest.train import Training
from featurestore.compute.scratch import scratch
from featurestore.models.base import Model
from featurestore.runs.definitions import stored_form
from featurestore.runs.inputs import input_fingerprints
from featurestore.runs.pruning import clear_unsaved, unsaved
from featurestore.runs.saved import BACKTEST_FILE, calendars_of, schedule_of
from featurestore.stages.model_files import STAGES_VERSION, add_members
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.stages.reconciling import bottom_level
from featurestore.storage.database import newest_build
from featurestore.storage.fingerprints import file_hash
from featurestore.storage.publishing import disk_errors
from featurestore.storage.results import Record, Results


def save_run(results: Results, reader: Reader, train: Callable[[FinalFits], Training]) -> Training:
    """Has `train` fit on everything as well, and keeps the outcome as the next run."""
    problem, cut_off = reader.problem, reader.newest_label(datetime.now(UTC))
    # The folder's name is not the run's number, so that fitting needs no lock.
    folder = Path("models") / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{uuid4().hex[:6]}"
    names = {
        model: f"{number}-{model.partition(':')[0]}.zip"
        for number, model in enumerate(problem.models, 1)
    }
    with disk_errors(results.path), scratch(results.folder) as work:
        clear_unsaved(results)
        (draft := work / "run").mkdir()
        with final_fits(cut_off, {model: draft / name for model, name in names.items()}) as final:
            training = train(final)
        _best_forecasts(training).sink_parquet(draft / BACKTEST_FILE)
        record = {
            "task": training.task,
            "weather": training.weather,
            "build_id": newest_build(reader.db),
            "cut_off": cut_off,
            "test_from": training.test_from,
            "test_to": training.test_to,
            "refit": training.refit,
            "best_model": training.best_model,
            "unit": training.unit,
            "features": feature_forms(problem),
            "schedule": schedule_of(problem.task),
            "calendars": json.dumps(calendars_of(reader.db)),
        }
        files = {model: (draft / name, folder / name) for model, name in names.items()}
        models = model_records(reader, files)
        with unsaved(results.folder / folder):
            shutil.move(draft, results.folder / folder)
            training.run_id = results.add_run(record, training.scores, models)
    return training


@contextmanager
def final_fits(cut_off: datetime, files: dict[str, Path]) -> Iterator[FinalFits]:
    """A request for fits as of the cut-off, each written to its model's file."""
    with ExitStack() as stack:
        archives = {model: stack.enter_context(ZipFile(file, "w")) for model, file in files.items()}
        yield FinalFits(cut_off, lambda model, members: add_members(archives[model], members))


def model_records(reader: Reader, files: dict[str, tuple[Path, Path]]) -> list[Record]:
    """Rows of the table `models`, from where each model's file is and where it is to be kept."""
    _, problem = bottom_level(reader.db, reader.problem)
    inputs = input_fingerprints(reader.db, problem.project)
    return [
        {
            "model": model,
            "file": kept_as.as_posix(),
            "checksum": file_hash(written),
            "model_version": version_of(problem.models[model]),
            "inputs": json.dumps({series: inputs[series] for series in problem.series}),
        }
        for model, (written, kept_as) in files.items()
    ]


def version_of(model: Model) -> str:
    return f"{STAGES_VERSION}.{model.version}"


def feature_forms(problem: Problem) -> str:
    """The problem's features and their definitions, as JSON."""
    return json.dumps({f.name: stored_form(f, problem.project) for f in problem.features})


def _best_forecasts(training: Training) -> pl.LazyFrame:
    """The best model's forecasts; in a cold start, those with past weather."""
    rows = training.scan_predictions().filter(model=training.best_model)
    return rows.filter(weather="past") if "weather" in rows.collect_schema() else rows
