"""Which run and model serve a task's forecasts, and which forecast in their shadow."""

from dataclasses import dataclass

from featurestore.errors import UserError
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

    @property
    def key(self) -> tuple[int, str]:
        return self.run.run_id, self.model


def serving(results: Results, task: str, run_id: int | None, model: str | None) -> Choice:
    """The run asked for, or else the promoted one, or else the newest with weather that can be had."""
    is_pinned = run_id is not None
    if not is_pinned and (found := results.serving(task)):
        run_id, promoted_model = found
        model, is_pinned = model or promoted_model, promoted_model is not None
    run = read_run(results, task, run_id)
    return Choice(run, model or run.best_model, is_pinned)


def usable(
    db: Connection, results: Results, project: Project, run_id: int, model: str | None
) -> Choice:
    """A run's model, by default its best. One that cannot forecast fails now, not tomorrow."""
    run = read_run(results, run_id=run_id)
    model = model or run.best_model
    current_fits(results, run, Reader(db, run.problem(db, project, model)))
    return Choice(run, model, is_pinned=True)


def start_shadow(results: Results, choice: Choice) -> None:
    champion = serving(results, choice.run.task, None, None)
    if choice.key == champion.key:
        why = "is promoted" if champion.is_pinned else "is the newest, and none is promoted"
        raise UserError(
            f"Run {choice.run.run_id} serves, since it {why}, so it cannot be a shadow. First pin the "
            "run that is to serve, with `fs runs promote N`."
        )
    results.start_shadow(choice.run.task, *choice.key)


def retire(results: Results, run_id: int) -> None:
    if run_id not in dict(results.shadows(read_run(results, run_id=run_id).task)):
        raise UserError(
            f"Run {run_id} is not a shadow. To take a run out of service, promote another one."
        )
    results.retire(run_id)
