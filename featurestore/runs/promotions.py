"""Which run and model serve a task's forecasts."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from featurestore.project import Project
from featurestore.raw.ledger import record
from featurestore.runs.saved import Run, read_run
from featurestore.sql import literal
from featurestore.storage.database import Connection, attach, connect, value
from featurestore.storage.publishing import publishing, sole_writer
from featurestore.storage.results import RESULTS


@dataclass(frozen=True)
class Choice:
    run: Run
    model: str
    is_pinned: bool  # By a promotion, or by being asked for.


def serving(results: Path, task: str, run_id: int | None, model: str | None) -> Choice:
    """The run asked for, or else the promoted one, or else the newest with weather that can be had."""
    newest = None
    if run_id is None and results.exists():
        with connect() as db:
            attach(db, results, "results", RESULTS)
            last = db.execute(
                f"select run_id, model from results.promotions where task = {literal(task)} "
                "order by promotion_id desc limit 1"
            ).fetchall()
            newest = value(
                db,
                "select arg_max(run_id, (weather != 'perfect', run_id)) from results.runs "
                f"where task = {literal(task)}",
            )
        for promoted_run, promoted_model in last:
            run_id, model = promoted_run, model or promoted_model
    run = read_run(results, task, newest if run_id is None else run_id)
    return Choice(run, model or run.best_model, is_pinned=run_id is not None)


def promote(db: Connection, results: Path, project: Project, run_id: int, model: str | None) -> str:
    """Refuses a run that could not forecast, so that it fails now and not tomorrow morning."""
    run = read_run(results, run_id=run_id)
    model = model or run.best_model
    run.examples(db, project, model)
    run.checked_file(model)
    with (
        sole_writer(results),
        publishing(results, RESULTS) as draft,
    ):
        number = value(draft, "select count(*) + 1 from promotions")
        record(draft, "promotions", (number, datetime.now(UTC), run.task, run_id, model))
    return model
