"""Checks on the daily operation: builds that stopped, missed issues, fallbacks, drift and outputs.

A project that forecasts live is held to the clock, since a scheduler that has died leaves no other
sign. One that only replays the past is held to the time of its last build, and to none if that
build read an old archive.
"""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl

from featurestore.checks.quality.findings import Finding, severity, when
from featurestore.datasets.schedule import issues
from featurestore.forecast import drift
from featurestore.forecast.scoring import scored_rows
from featurestore.history.grid import Grid
from featurestore.project import Project, Task
from featurestore.raw.ledger import IdleLog, Ledger, read_ledger
from featurestore.sql import statement
from featurestore.stages.problem import zones_of
from featurestore.storage.database import Connection, fetch, value

_GRACE, _WEEK = timedelta(hours=1), timedelta(days=7)
_BUILD_OVERDUE = timedelta(days=2)
_LONGEST_WAIT = timedelta(days=21)  # From the last day forecast back to the last with an actual.


def last_look(store: Path, ledger: Ledger) -> datetime:
    """When a build last read the sources, whether or not it found anything."""
    return max([ledger.built_at, *IdleLog(store, ledger).times()])


def operation(db: Connection, store: Path) -> Iterator[Finding]:
    """`db` has the results attached."""
    ledger, now = read_ledger(db), datetime.now(UTC)
    project, looked_at = ledger.project, last_look(store, ledger)
    tasks = [row for row in fetch(db, statement("checks/issuing_tasks")) if row[0] in project.task]
    if now - looked_at > _BUILD_OVERDUE:
        message = (
            f"No build has run since {when(looked_at)}. Run `fs build`, and check its schedule."
        )
        yield Finding("stale", severity(any(row[-1] for row in tasks)), "warehouse", message)
    newest_load = value(db, "select max(last_at) from meta.series") or looked_at
    is_archive = looked_at - newest_load > _WEEK
    for name, first_at, newest_id, last_day, is_live in tasks:
        task = project.task[name]
        if is_live or not is_archive:
            until = (now if is_live else looked_at) - _GRACE
            yield from _missed(db, project, task, (first_at, until))
        yield from _fallbacks(db, task, newest_id)
        yield from _drift(db, task, last_day)
    for name, output, tried_at, error in fetch(db, statement("checks/failed_outputs")):
        if name in project.task and output in project.output:
            message = f"It was not written at {when(tried_at)}. {error}"
            yield Finding("output", "serious", f"output {output}", message)


def _missed(
    db: Connection, project: Project, task: Task, due: tuple[datetime, datetime]
) -> Iterator[Finding]:
    """The scheduled issues of the last week, among those `due` in a span, that have no forecast."""
    since, until = max(due[0], due[1] - _WEEK), due[1]
    query = """
        select distinct scheduled_at from results.forecasts
        where task = :task and role = 'issued' and scheduled_at >= :since"""
    made = {at for (at,) in fetch(db, query, task=task.key, since=since)}
    missed, is_current = set(), False
    for zone in set(zones_of(db, task).values()):
        years = range((since - _WEEK).year, (until + _WEEK).year + 1)
        scheduled = issues(task, Grid(project.interval.seconds, zone), years).filter(
            pl.col("end_step") > pl.col("first_step"), pl.col("issued_at") >= since
        )["issued_at"]
        own = set(scheduled.filter(scheduled <= until)) - made
        missed |= own
        is_current |= bool(own) and made.isdisjoint(scheduled.filter(scheduled > max(own)))
    if missed:
        yield Finding(
            "missed_issue",
            severity(is_current),
            f"task {task.key}",
            f"No forecast was issued for the scheduled {when(max(missed))} (missed in the last week: "
            f"{len(missed):,}). "
            + ("Run `fs forecast`, and check its schedule." if is_current else "A later one was."),
        )


def _fallbacks(db: Connection, task: Task, forecast_id: int) -> Iterator[Finding]:
    found = fetch(db, statement("checks/newest_fallbacks"), forecast_id=forecast_id)
    for series, issued_at, fallbacks, rows, reasons in found:
        yield Finding(
            "fallback",
            "serious",
            series,
            f"{fallbacks:,} of the {rows:,} rows that {task.key} issued at {when(issued_at)} are "
            f"fallbacks: {', '.join(reasons)}. Mend that input, then build and forecast again.",
        )


def _drift(db: Connection, task: Task, last_day: date) -> Iterator[Finding]:
    first = last_day - _LONGEST_WAIT - timedelta(days=drift.DAYS)
    for found in drift.drifts(db, scored_rows(db, task, first, None).filter(role="issued")):
        message = f"Task {task.key}: {found.message}"
        yield Finding("drift", severity(found.sign != "coverage"), found.series, message)
