"""Forecasts that `fs forecast` has stored. Serving never makes one."""

from featurestore.errors import suggest
from featurestore.serving.snapshots import Row, Snapshot, UnknownName
from featurestore.sql import statement
from featurestore.storage.database import attach, connect, fetch, within
from featurestore.storage.results import RESULTS


def newest_forecasts(
    snapshot: Snapshot, series: str, task: str | None, at: str | None
) -> list[Row]:
    snapshot.check([series])
    project, results = snapshot.project, snapshot.file.with_name(RESULTS.file_name)
    if task is not None and task not in project.task:
        raise UnknownName(f'There is no task "{task}". {suggest(task, project.task)}')
    asked = {
        "series": series,
        "tasks": [task] if task else list(project.task),
        "at": None if at is None else project.timezone.moment(at),
    }
    rows: list[Row] = []
    if results.exists():
        # The file changes apart from builds, so it is opened afresh.
        with within(snapshot.resources), connect() as db:
            attach(db, results, "results", RESULTS)
            db.execute("set enable_external_access = false")
            rows = [row for (row,) in fetch(db, statement("serving/newest_forecasts"), **asked)]
    if not rows:
        raise UnknownName(f'No such forecast of "{series}" is stored. `fs forecast` issues one.')
    return rows
