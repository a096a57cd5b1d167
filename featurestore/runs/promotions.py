"""Which run and model serve a task's forecasts."""

from dataclasses import dataclass

from featurestore.project import Project
from featurestore.runs.refitting import current_fits
from featurestore.runs.saved import Run, read_run
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection
from featurestore.storage.results import Results


@dataclass(frozen=True)
class Choice:
    """A run and one of its models. It `is_pinned` by a promotion, or by being asked for."""

    run: Run
    model: str
    is_pinned: bool


def serving(results: Results, task: str, run_id: int | None, model: str | None) -> Choice:
    """The run asked for, or else the promoted one, or else the newest with weather that can be had."""
    is_pinned = run_id is not None
    if not is_pinned and (found := results.serving(task)):
        run_id, promoted_model = found
        model, is_pinned = model or promoted_model, promoted_model is not None
    run = read_run(results, task, run_id)
    return Choice(run, model or run.best_model, is_pinned)


def promote(
    db: Connection, results: Results, project: Project, run_id: int, model: str | None
) -> str:
    """Pins a run, and returns its model. One that could not forecast fails now, not tomorrow morning."""
    run = read_run(results, run_id=run_id)
    model = model or run.best_model
    current_fits(results, run, Reader(db, run.problem(db, project, model)))
    results.promote(run.task, run_id, model)
    return model
