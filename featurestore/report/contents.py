"""Gathers what the report shows, section by section."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from msgspec import structs

from featurestore.backtest.scores import without_totals
from featurestore.checks.quality.findings import Review
from featurestore.checks.quality.review import review
from featurestore.compute.progress import track
from featurestore.datasets.training_sets import Days, task_dataset
from featurestore.errors import UserError, suggest
from featurestore.features.totals import read_totals
from featurestore.forecast.explaining import importance
from featurestore.project import Project
from featurestore.report.error_figures import Backtest
from featurestore.report.feature_figures import importance_figures, overlap_figures
from featurestore.report.load_figures import coverage_figure, load_figures
from featurestore.report.page import Section, render
from featurestore.report.verdict import MOST_ROWS, series_section, verdict
from featurestore.runs.saved import Run
from featurestore.sql import statement
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection, frame, newest_build

_MOST_SERIES = 10


def write_up(
    db: Connection,
    store: Path,
    project: Project,
    run: Run | None,
    series: Sequence[str],
) -> str:
    """The page. It looks closely at the given series, by default the largest.

    `db` has the results attached.
    """
    sections, text = (
        [],
        "There is no run yet, so this page shows only the data. Make one with `fs train`.",
    )
    subtitle = f"Build {newest_build(db)}."
    scored: list[str] = []
    if run:
        scores = frame(db, "from results.scores where run_id = :run", run=run.run_id)
        scored = scores["series"].unique().to_list()
        scores = without_totals(scores)
        text, summary = verdict(run, scores)
        sections = [summary, *([series_section(run, scores)] if len(scored) > 1 else [])]
        subtitle = f"Run {run.run_id}, tested from {run.test_from} to {run.test_to}. {subtitle}"
    names = _chosen(db, series, scored)
    pictures = []
    for name in track(names, "Drawing"):
        readings = frame(db, "from readings where series = :name order by valid_at", name=name)
        if run and name in scored:
            sections += _backtest_sections(db, project, run, name, readings)
        sections.append(Section(f"Load of {name}", figures=list(load_figures(readings, project))))
        pictures.append(coverage_figure(readings, name))
    quality = _quality_section(review(db, store))
    quality.figures = pictures
    title = f"Forecast report: {run.task}" if run else "Data report"
    return render(title, subtitle, text, [*sections, quality])


def _chosen(db: Connection, asked: Sequence[str], scored: list[str]) -> list[str]:
    query = "select series from clean.load group by series order by median(abs(load)) desc, series"
    known = frame(db, query)["series"].to_list()
    if unknown := sorted(set(asked) - set(known)):
        name = unknown[0]
        raise UserError(f'There is no series "{name}". {suggest(name, known)}')
    if len(set(asked)) > _MOST_SERIES:
        raise UserError(f"A report looks closely at up to {_MOST_SERIES} series. Choose fewer.")
    fitted = set(scored) - read_totals(db).derived
    return list(dict.fromkeys(asked)) or sorted(known, key=lambda name: name not in fitted)[:1]


def _backtest_sections(
    db: Connection, project: Project, run: Run, series: str, readings: pl.DataFrame
) -> list[Section]:
    rows = frame(db, statement("report/with_calendar"), rows=run.backtest(series))
    is_daily = rows["local_date"].is_unique().all()
    backtest = Backtest(run, rows, str(project.unit), is_daily)
    errors = Section(f"{run.best_model} on {series}", figures=list(backtest.figures(readings)))
    if series in read_totals(db).parts:  # It has no fit of its own.
        return [errors]
    features = Section(f"Features of {series}")
    try:
        problem = run.problem(db, project, run.best_model)
        important = _add_importance(features, run, Reader(db, problem), series)
        task = structs.replace(problem.task, series=[series])
        own = pl.concat(
            task_dataset(db, project, task, problem.features, run.weather, Days(None, None))
        )
        features.figures += overlap_figures(own, important)
    except UserError as error:
        features.paragraphs.append(str(error))
    return [errors, features]


def _add_importance(section: Section, run: Run, reader: Reader, series: str) -> list[str]:
    table = importance(run, reader, [series]).table
    section.figures += importance_figures(table, run.best_model, run.unit)
    return table["feature"].to_list()


def _quality_section(found: Review) -> Section:
    table = (
        found.series.sort("coverage", "series")
        .head(MOST_ROWS)
        .select(
            pl.col("series").alias("Series"),
            pl.col("first_at").dt.date().alias("From"),
            pl.col("last_at").dt.date().alias("To"),
            pl.col("coverage").alias("Observed (%)"),
            *(
                pl.col(name).alias(name.capitalize())
                for name in ("interpolated", "missing", "suspect")
            ),
            pl.col("assumed").alias("Availability assumed (%)"),
        )
    )
    serious = sum(finding.severity == "serious" for finding in found.findings)
    text = f"Serious findings: {serious:,}. Warnings: {len(found.findings) - serious:,}."
    if max(found.series.height, len(found.findings)) > MOST_ROWS:
        text += f" These are the worst {MOST_ROWS}; `fs check --json` has all."
    return Section("Data quality", [text], table, found.findings[:MOST_ROWS])
