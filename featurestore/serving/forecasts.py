"""Forecasts that `fs forecast` has issued, and their scores. Serving never makes one."""

from collections.abc import Iterator
from contextlib import contextmanager
from zoneinfo import ZoneInfo

from featurestore.datasets.tasks import forecasting_task
from featurestore.datasets.training_sets import Days
from featurestore.errors import suggest
from featurestore.forecast.scoring import NothingScored, issued_scores
from featurestore.serving.snapshots import Row, Snapshot, UnknownName
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch, open_store, within
from featurestore.storage.results import RESULTS, attach_results


@contextmanager
def with_results(snapshot: Snapshot) -> Iterator[Connection]:
    """The store and its results, opened afresh since the results change apart from builds."""
    with within(snapshot.resources), open_store(snapshot.file) as db:
        attach_results(db, snapshot.file.with_name(RESULTS.file_name))
        db.execute("set enable_external_access = false")
        yield db


def newest_forecasts(
    snapshot: Snapshot, series: list[str], task: str | None, at: str | None
) -> list[Row]:
    """Of those series, or without any of all."""
    snapshot.check(series)
    _check_task(snapshot, task)
    project, wanted = snapshot.project, set(series or snapshot.regions)
    asked = {
        "first": min(wanted, default=""),
        "last": max(wanted, default=""),
        "tasks": [task] if task else list(project.task),
        "at": None if at is None else project.timezone.moment(at),
    }
    with with_results(snapshot) as db:
        found = fetch(db, statement("serving/newest_forecasts"), **asked)
    rows = [row for (row,) in found if row["series"] in wanted]
    if not rows:
        of_series = f' of "{series[0]}"' if len(series) == 1 else ""
        raise UnknownName(f"No such forecast{of_series} is stored. `fs forecast` issues one.")
    with snapshot.connection() as db:
        zones = dict(fetch(db, "select series, timezone from meta.series"))
    for row in rows:
        local = row["target_at"].astimezone(ZoneInfo(zones[row["series"]]))
        row["local_time"] = local.isoformat(timespec="minutes")
    return rows


def scores(snapshot: Snapshot, task: str | None, first: str | None, last: str | None) -> Row:
    """The issued forecasts' scores, beside the baselines' and others' forecasts."""
    _check_task(snapshot, task)
    project = snapshot.project
    chosen, days = forecasting_task(project, task), Days.of(project, first, last)
    with with_results(snapshot) as db:
        try:
            card = issued_scores(db, project, chosen, days)
        except NothingScored as error:
            raise UnknownName(str(error)) from None
    about = {name: getattr(card, name) for name in ("task", "unit", "first", "last", "notes")}
    return about | {
        name: getattr(card, name).to_dicts() for name in ("scores", "days", "overrides")
    }


def _check_task(snapshot: Snapshot, task: str | None) -> None:
    if task is not None and task not in snapshot.project.task:
        raise UnknownName(f'There is no task "{task}". {suggest(task, snapshot.project.task)}')
