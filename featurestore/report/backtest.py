"""One series on the page "Backtest and data": its errors at a lead, its features, and its load."""

from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from featurestore.datasets.training_sets import Days, task_dataset
from featurestore.errors import UserError
from featurestore.forecast.explaining import importance
from featurestore.report import figures
from featurestore.report.error_figures import Backtest
from featurestore.report.feature_figures import importance_figures, overlap_figures, stations_figure
from featurestore.report.figures import BLUE, GREY, INK, Figure, axes, line
from featurestore.report.load_figures import load_figures
from featurestore.report.page import Section, render, render_sections
from featurestore.report.verdict import means_by_model, scores_table
from featurestore.report.view import View
from featurestore.runs.saved import Run
from featurestore.sql import statement
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

_MOST_LEADS, _MOST_ISSUE_TIMES = 7, 3


@dataclass(frozen=True)
class Leads:
    """A series' backtest. A row's `lead` is 0 for its target's last forecast, 1 for the one before.

    `labels` says when the forecasts of each lead on offer were issued, and how far ahead.
    """

    rows: pl.DataFrame
    labels: dict[int, str]

    @staticmethod
    def of(view: View) -> "Leads | None":
        run = view.subject.run
        if run is None or view.series not in view.subject.scores["series"]:
            return None
        rows = run.backtest(view.series).with_columns(
            lead=pl.col("issued_at").rank("dense", descending=True).over("target_at") - 1,
            hours=(pl.col("target_at") - pl.col("issued_at")).dt.total_minutes() / 60,
        )
        # A clock change gives a few targets one more forecast than the others have.
        usual = rows.filter(pl.len().over("lead") >= pl.len() / (pl.max("lead") + 1) / 4)
        longest = usual.select(pl.max("lead")).item() or 0
        offered = {round(n * longest / (_MOST_LEADS - 1)) for n in range(_MOST_LEADS)}
        return Leads(rows, {n: _label(rows.filter(lead=n), view.zone) for n in sorted(offered)})


def errors_panel(view: View) -> str:
    """By default at the longest lead, where the errors are largest."""
    subject, run, leads = view.subject, view.subject.run, Leads.of(view)
    if run is None or leads is None:
        return ""
    if run.unit != subject.unit:
        raise UserError(
            f"Run {run.run_id} is in {run.unit}, but its task now forecasts {subject.unit}."
        )
    lead = view.lead if view.lead in leads.labels else max(leads.labels)
    rows = frame(subject.db, statement("report/with_calendar"), rows=leads.rows.filter(lead=lead))
    section = Section(f"{run.best_model} on {view.series}")
    section.figures = list(Backtest(view, rows).figures())
    if subject.scores["series"].n_unique() > 1:
        own = means_by_model(subject.scores.filter(series=view.series))
        section.table = scores_table(own, run.unit)
    return render("errors", section=section, leads=leads.labels, lead=lead)


def importance_panel(view: View) -> str:
    subject, run, task = view.subject, view.subject.run, view.own_task
    if run is None or task is None or view.series not in subject.scores["series"]:
        return ""
    section = Section(f"Features of {view.series}")
    if view.series in subject.totals.parts:
        section.paragraphs = [
            "A total is the sum of its parts' forecasts. Open one for its features."
        ]
        return render_sections(section)
    problem = run.problem(subject.db, subject.project, run.best_model)
    found = importance(run, Reader(subject.db, problem), [view.series])
    last_year = Days(run.test_to - timedelta(days=365), run.test_to)
    rows = task_dataset(subject.db, subject.project, task, problem.features, run.weather, last_year)
    section.figures += importance_figures(found.table, run.best_model, run.unit)
    section.figures += overlap_figures(pl.concat(rows), found.table["feature"].to_list())
    if found.stations.height:
        section.figures.append(stations_figure(found.stations))
    return render_sections(section)


def load_panel(view: View) -> str:
    subject = view.subject
    query = "from readings where series = :name order by valid_at"
    readings = frame(subject.db, query, name=view.series)
    section = Section(f"Load of {view.series}")
    if not readings["load"].count():
        section.paragraphs = ["It has no load."]
        return render_sections(section)
    section.figures = [_split(view, subject.run, readings)] if subject.run else []
    section.figures += load_figures(readings, subject.project, view.zone)
    return render_sections(section)


def _label(rows: pl.DataFrame, zone: str) -> str:
    times = rows["issued_at"].dt.convert_time_zone(zone).dt.to_string("%R").unique().sort()
    when = " or ".join(times) if len(times) <= _MOST_ISSUE_TIMES else f"{len(times)} times of day"
    # The usual issue's shortest and longest lead: a clock change moves a few by an hour.
    spans = rows.group_by("issued_at").agg(low=pl.min("hours"), high=pl.max("hours"))
    hours = spans.select(pl.col("low", "high").quantile(0.5, "nearest")).row(0)
    return f"Issued at {when}, {' to '.join(dict.fromkeys(f'{h:g}' for h in hours))} h ahead"


def _split(view: View, run: Run, readings: pl.DataFrame) -> Figure:
    days = readings.group_by("local_date").agg(pl.mean("load")).sort("local_date")
    day = pl.col("local_date")
    parts = {
        "Training": (day < run.test_from, GREY),
        "Test": (day.is_between(run.test_from, run.test_to), BLUE),
        "Later": (day > run.test_to, INK),
    }
    traces = [
        line(own["local_date"], own["load"], name, color, width=1)
        for name, (part, color) in parts.items()
        if not (own := days.filter(part)).is_empty()
    ]
    caption = f"Daily mean load. The test runs from {run.test_from} to {run.test_to}."
    layout = axes(figures.time_axis(view.zone, True), f"Load ({view.subject.project.unit})")
    return Figure("The split", caption, traces, layout, 240, "whole")
