"""The top of the report: which model did best, and by how much."""

from dataclasses import replace

import polars as pl

from featurestore.backtest.scores import mean_scores
from featurestore.report.error_figures import errors_across_series, models_compared
from featurestore.report.page import Section, shown
from featurestore.runs.saved import Run

MOST_ROWS = 20
_TERMS = (
    "Skill is how much lower RMSE is than persistence's. Coverage is the share of actuals inside "
    "the 10-90% band."
)
_WEATHER = {
    "past": "it knew only the weather observed by each issue",
    "forecast": "it had the weather forecasts known at each issue",
    "perfect": "it knew the coming weather exactly, as no real forecast can",
}


def verdict(run: Run, scores: pl.DataFrame) -> tuple[str, Section]:
    unit = run.unit
    modes, count = scores["weather"].unique().sort(), scores["series"].n_unique()
    label = pl.format("{} ({})", "model", "weather") if len(modes) > 1 else pl.col("model")
    means = (
        scores.group_by("model", "weather")
        .agg(mean_scores("mae", "rmse", "mape", "wape", "bias", "coverage", "skill"))
        .with_columns(label=label)
        .sort("mae", "model")
    )
    # Of a cold start's two bounds, lead with the one that promises less.
    errors = {row["model"]: row for row in means.filter(weather=modes[0]).iter_rows(named=True)}
    best = errors[run.best_model]
    relative = "wape" if means["mape"].has_nulls() else "mape"
    percent = "" if best[relative] is None else f" ({shown(best[relative])}%)"
    others = [
        name
        for name in errors
        if name != run.best_model
        and (name in ("persistence", "last_week") or errors[name]["mae"] < best["mae"])
    ]
    against = " and ".join(f"{shown(errors[name]['mae'])} for {name}" for name in others)
    text = (
        f"This run's best model is {run.best_model}. It misses by {shown(best['mae'])} {unit}"
        f"{percent} on average{f' over {count:,} series' if count > 1 else ''}, against {against}. "
        f"Weather mode {modes[0]}: {_WEATHER[modes[0]]}."
    )
    if len(modes) > 1:
        text += " With too few archived weather forecasts, past and perfect are only bounds."
    table = means.select(
        pl.col("label").alias("Model"),
        *(pl.col(name).alias(f"{name.upper()} ({unit})") for name in ("mae", "rmse")),
        pl.col(relative).alias(f"{relative.upper()} (%)"),
        pl.col("bias").alias(f"Bias ({unit})"),
        pl.col("skill").alias("Skill (%)"),
        pl.col("coverage").alias("Coverage (%)"),
    )
    compared = replace(models_compared(means, run.best_model, unit), is_wide=True)
    return text, Section("", [_TERMS], table=table, figures=[compared])


def series_section(run: Run, scores: pl.DataFrame) -> Section:
    unit = run.unit
    scores = scores.filter(pl.col("weather") == pl.min("weather"))
    own = scores.filter(model=run.best_model).sort("wape", "series", descending=[True, False])
    table = own.head(MOST_ROWS).select(
        pl.col("series").alias("Series"),
        pl.col("wape").alias("WAPE (%)"),
        pl.col("mae").alias(f"MAE ({unit})"),
        pl.col("skill").alias("Skill (%)"),
    )
    if own.height <= MOST_ROWS:
        return Section("Series", [f"The error of {run.best_model} on each."], table)
    text = f"The {MOST_ROWS} of {own.height:,} series on which {run.best_model} does worst."
    return Section("Series", [text], table, figures=[errors_across_series(scores, run.best_model)])
