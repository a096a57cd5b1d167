"""The top of the backtest's page: which model did best, by how much, and which one serves."""

from dataclasses import replace

import polars as pl

from featurestore.backtest.scores import mean_scores, ranked, without_totals
from featurestore.report.error_figures import errors_across_series, models_compared
from featurestore.report.page import Section, render_sections, shown
from featurestore.report.view import View
from featurestore.runs.saved import Run
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch, value

_MANY_SERIES = 20
_MEASURES = ("mae", "rmse", "mape", "wape", "bias", "coverage", "skill")
_TERMS = (
    "Skill is how much lower RMSE is than persistence's. Coverage is the share of actuals inside "
    "the 10-90% band."
)
_WEATHER = {
    "past": "it knew only the weather observed by each issue",
    "forecast": "it had the weather forecasts known at each issue",
    "perfect": "it knew the coming weather exactly, as no real forecast can",
}


def verdict_panel(view: View) -> str:
    run = view.subject.run
    if run is None:
        text = "There is no run yet, so this page shows only the data. Make one with `fs train`."
        return render_sections(Section("Backtest", [text]))
    scores = without_totals(view.subject.scores)
    means, cautious = means_by_model(scores), cautious_scores(scores)
    section = Section(
        f"Run {run.run_id}, tested from {run.test_from} to {run.test_to}",
        [_headline(run, scores), _TERMS],
        alerts=_other_serving(view.subject.db, run),
        table=scores_table(means, run.unit),
    )
    compared = models_compared(means, run.best_model, run.unit)
    if scores["series"].n_unique() > _MANY_SERIES:
        across = errors_across_series(cautious, run.best_model, relative_measure(scores))
        section.figures = [compared, across]
    else:
        section.figures = [replace(compared, width="whole")]
    return render_sections(section)


def relative_measure(scores: pl.DataFrame) -> str:
    """The error in percent by which `fs train` ranks series: MAPE, unless a series has none."""
    return "wape" if scores["mape"].has_nulls() else "mape"


def cautious_scores(scores: pl.DataFrame) -> pl.DataFrame:
    """Of a cold start's two bounds, the one that promises less."""
    return scores.filter(pl.col("weather") == pl.min("weather"))


def means_by_model(scores: pl.DataFrame) -> pl.DataFrame:
    """The means over series, the best model first, each with a `label`."""
    has_bounds = scores["weather"].n_unique() > 1
    return (
        scores.group_by("model", "weather")
        .agg(mean_scores(*_MEASURES))
        .with_columns(label=pl.format("{} ({})", "model", "weather") if has_bounds else "model")
        .sort("weather", pl.col("model").cast(pl.Enum(ranked(cautious_scores(scores)))))
    )


def scores_table(scores: pl.DataFrame, unit: str) -> pl.DataFrame:
    """Scores that have a `label`, under the headings that people read."""
    relative = relative_measure(scores)
    return scores.select(
        pl.col("label").alias("Model"),
        *(pl.col(name).alias(f"{name.upper()} ({unit})") for name in ("mae", "rmse")),
        pl.col(relative).alias(f"{relative.upper()} (%)"),
        pl.col("bias").alias(f"Bias ({unit})"),
        pl.col("skill").alias("Skill (%)"),
        pl.col("coverage").alias("Coverage (%)"),
    )


def _headline(run: Run, scores: pl.DataFrame) -> str:
    cautious, count = cautious_scores(scores), scores["series"].n_unique()
    best, *others = means_by_model(cautious).iter_rows(named=True)
    relative, mode = best[relative_measure(scores)], cautious["weather"][0]
    text = f"The best model is {best['model']}. It misses by {shown(best['mae'])} {run.unit}"
    if relative is not None:
        text += f" ({shown(relative)}%)"
    text += f" on average over {count:,} series" if count > 1 else " on average"
    named = (run.best_model, "persistence", "last_week")
    if rivals := [f"{shown(o['mae'])} for {o['model']}" for o in others if o["model"] in named]:
        text += f", against {' and '.join(rivals)}"
    text += "."
    if best["model"] != run.best_model:
        text += f" So it beat {run.best_model}, which this run forecasts with and the charts show."
    text += f" Weather mode {mode}: {_WEATHER[mode]}."
    if cautious.height < scores.height:
        text += " With too few archived weather forecasts, past and perfect are only bounds."
    return text


def _other_serving(db: Connection, run: Run) -> list[str]:
    [(run_id, model)] = fetch(db, statement("runs/serving"), task=run.task)
    model = model or value(db, "select best_model from results.runs where run_id = :n", n=run_id)
    if (run_id, model) == (run.run_id, run.best_model):
        return []
    return [
        f"Forecasts are issued by run {run_id}'s {model}, not by the {run.best_model} shown here."
    ]
