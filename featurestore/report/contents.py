"""`fs report`: the pages as one file, with the panels of as many series as fit."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import polars as pl

from featurestore.checks.quality.review import review
from featurestore.compute.progress import track
from featurestore.errors import UserError, suggest
from featurestore.project import Project
from featurestore.report.backtest import Leads
from featurestore.report.page import clock, render
from featurestore.report.panels import PANELS, frame_html
from featurestore.report.series_table import render_series, series_rows
from featurestore.report.view import Subject, View, task_to_show
from featurestore.runs.saved import Run
from featurestore.storage.database import Connection

MOST_BYTES = 10_000_000
_FOR_THE_TABLE = 100_000
_MOST_NAMED = 10


def write_up(
    db: Connection, store: Path, project: Project, run: Run | None, series: Sequence[str]
) -> str:
    """The file on the run's task. `db` has the results attached.

    Panels that fit a model are made only for the given series, by default the largest.
    """
    from plotly.offline import get_plotlyjs

    if run and run.task not in project.task:
        run = None  # Its task has since been removed.
    task = task_to_show(project, run.task if run else None)
    subject = Subject(db, project, task, run, cache(lambda: review(db, store)))
    rows = series_rows(subject)
    named = _named(subject, rows, series)
    parts = [
        _stored(name, View(subject))
        for name, panel in PANELS.items()
        if not panel.varies and name != "series"
    ]
    written, plotly = clock(datetime.now(UTC), str(project.timezone)), get_plotlyjs()
    room = MOST_BYTES - _FOR_THE_TABLE - len(frame_html(written, plotly, "".join(parts)).encode())
    worst_first = rows.sort(
        "is_total", "error", descending=True, nulls_last=True, maintain_order=True
    )
    held: list[str] = []
    for name in track(list(dict.fromkeys([*named, *worst_first["series"]])), "Drawing"):
        own = "".join(_of_series(View(subject, name), is_named=name in named))
        room -= len(own.encode())
        if room < 0 and held:
            break
        parts.append(own)
        held.append(name)
    # The file opens on the table's first row.
    rows = rows.sort(~pl.col("series").is_in(named if series else []), maintain_order=True)
    table = render_series(
        subject, rows.filter(pl.col("series").is_in(held)), rows.height - len(held)
    )
    parts.append(render("stored", name="series", series="", lead=None, html=table))
    return frame_html(written, plotly, "".join(parts))


def _named(subject: Subject, rows: pl.DataFrame, asked: Sequence[str]) -> list[str]:
    if unknown := sorted(set(asked) - set(subject.zones)):
        name = unknown[0]
        raise UserError(f'There is no series "{name}". {suggest(name, subject.zones)}')
    if len(set(asked)) > _MOST_NAMED:
        raise UserError(f"A report looks closely at up to {_MOST_NAMED} series. Choose fewer.")
    own = [name for name in rows["series"] if name not in subject.totals.derived]
    return list(asked) or own[:1]


def _of_series(view: View, is_named: bool) -> Iterator[str]:
    is_total = view.series in view.subject.totals.parts  # It has no fit to explain.
    for name, panel in PANELS.items():
        is_quick = panel.work != "fit" or (name == "importance" and is_total)
        if "series" in panel.varies and (is_named or is_quick):
            yield _stored(name, view)
    for lead in _shorter_leads(view):
        yield _stored("errors", View(view.subject, view.series, lead))


def _shorter_leads(view: View) -> list[int]:
    try:
        leads = Leads.of(view)
    except UserError:  # The panel has said what is wrong.
        return []
    return sorted(leads.labels)[:-1] if leads else []


def _stored(name: str, view: View) -> str:
    html = PANELS[name].html(view)
    return render("stored", name=name, series=view.series, lead=view.lead, html=html)
