"""The table from which any series is opened."""

import polars as pl

from featurestore.backtest.scores import without_totals
from featurestore.report.page import render
from featurestore.report.verdict import cautious_scores, relative_measure
from featurestore.report.view import Subject, View, forecasting_tasks
from featurestore.sql import statement
from featurestore.storage.database import fetch, frame, newest_build


def series_rows(subject: Subject) -> pl.DataFrame:
    """(series, size, peak, has_fallback, has_override, is_total, error).

    Those that were tested come first, and among them the totals and then the largest.
    """
    issue, run = subject.issue, subject.run
    rows = frame(subject.db, statement("report/series_sizes"), id=issue and issue.forecast_id)
    errors = cautious_scores(subject.scores).filter(
        pl.col("model") == (run.best_model if run else "")
    )
    errors = errors.select("series", error=_measure(subject), is_tested=True)
    return (
        rows.join(errors, on="series", how="left")
        .with_columns(is_total=pl.col("series").is_in(list(subject.totals.parts)))
        .sort(
            "is_tested", "is_total", "size", descending=True, nulls_last=True, maintain_order=True
        )
    )


def series_panel(view: View) -> str:
    return render_series(view.subject, series_rows(view.subject), left_out=None)


def render_series(subject: Subject, rows: pl.DataFrame, left_out: int | None) -> str:
    """`left_out` is how many series a file has no room for. Served pages have None."""
    task = subject.task.key if subject.task else ""
    query = "select run_id, best_model from results.runs where task = :task order by run_id desc"
    return render(
        "series",
        rows=rows.to_dicts(),
        left_out=left_out,
        task=task,
        tasks=forecasting_tasks(subject.project),
        run=subject.run.run_id if subject.run else "",
        runs=fetch(subject.db, query, task=task),
        build=newest_build(subject.db),
        measure=_measure(subject).upper(),
        size="peak" if subject.issue else "size",
        unit=subject.unit if subject.issue else subject.project.unit,
    )


def _measure(subject: Subject) -> str:
    return relative_measure(without_totals(subject.scores))
