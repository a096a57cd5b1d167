"""Forecasts' errors, per series and model."""

import re

import polars as pl

from featurestore.sql import statement
from featurestore.storage.database import Connection, frame


def quantile_columns(predictions: pl.DataFrame) -> list[str]:
    return sorted(name for name in predictions.columns if re.fullmatch(r"q\d\d", name))


def score(db: Connection, predictions: pl.DataFrame) -> pl.DataFrame:
    """Scores of (series, model, issued_at, target_at, forecast, actual), and of any quantiles.

    They are sorted by series, with the models in the order that they come.
    """
    quantiles = quantile_columns(predictions)
    losses = [f"(actual - {q}) * ({int(q[1:]) / 100} - (actual < {q})::integer)" for q in quantiles]
    in_band = "actual between q10 and q90" if {"q10", "q90"} <= {*quantiles} else "null"
    query = statement("backtest/scores", losses=", ".join(losses), in_band=in_band)
    models = pl.Enum(predictions["model"].unique(maintain_order=True))
    return frame(db, query, predictions=predictions).sort("series", pl.col("model").cast(models))


def ranked(scores: pl.DataFrame) -> list[str]:
    """The models by their error relative to each series' best, so that large series do not decide."""
    error = pl.col("mae") + 1e-12
    relative = scores.with_columns(error / error.min().over("series", "weather"))
    means = relative.group_by("model", maintain_order=True).agg(pl.mean("mae"))
    return means.sort("mae", maintain_order=True)["model"].to_list()


def mean_scores(*names: str) -> list[pl.Expr]:
    """Scores averaged over series. A MAPE that some series have none of has no mean."""
    mape = pl.when(~pl.col("mape").has_nulls()).then(pl.mean("mape"))
    return [mape if name == "mape" else pl.mean(name) for name in names]
