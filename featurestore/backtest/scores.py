"""Forecasts' errors, per series and model."""

import re

import polars as pl

from featurestore.features.totals import read_totals
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame


def quantile_columns(predictions: pl.DataFrame) -> list[str]:
    return sorted(name for name in predictions.columns if re.fullmatch(r"q\d\d", name))


def score(db: Connection, predictions: pl.DataFrame) -> pl.DataFrame:
    """Scores of (series, model, issued_at, target_at, forecast, actual), and of any quantiles.

    They are sorted by series, with the models in the order that they come. `kind` is "series",
    "total" or "rest".
    """
    quantiles = quantile_columns(predictions)
    losses = [f"(actual - {q}) * ({int(q[1:]) / 100} - (actual < {q})::integer)" for q in quantiles]
    in_band = "actual between q10 and q90" if {"q10", "q90"} <= {*quantiles} else "null"
    query = statement("backtest/scores", losses=", ".join(losses), in_band=in_band)
    models = pl.Enum(predictions["model"].unique(maintain_order=True))
    scores = frame(db, query, predictions=predictions).with_columns(kind=_kind(db))
    return scores.sort("series", pl.col("model").cast(models))


def score_lead_days(db: Connection, predictions: pl.DataFrame) -> pl.DataFrame:
    """(series, model, lead_day, rows, mae, mape, wape, kind)."""
    query = statement("backtest/lead_scores")
    return frame(db, query, predictions=predictions).with_columns(kind=_kind(db))


def _kind(db: Connection) -> pl.Expr:
    totals = read_totals(db)
    kinds = dict.fromkeys(totals.derived, "rest") | dict.fromkeys(totals.parts, "total")
    return pl.col("series").replace_strict(kinds, default="series", return_dtype=pl.String)


def without_totals(scores: pl.DataFrame) -> pl.DataFrame:
    """The scores that a mean over series may use: a total would count its parts again.

    Where there are only totals and rests, it is the totals'. Runs from before totals have no kinds.
    """
    kinds = scores.get_column("kind", default=pl.Series([None] * scores.height, dtype=pl.String))
    for wanted in ("series", "total"):
        if (is_wanted := kinds.fill_null("series") == wanted).any():
            return scores.filter(is_wanted)
    return scores


def ranked(scores: pl.DataFrame) -> list[str]:
    """The models by their error relative to each series' best, so that large series do not decide."""
    error = pl.col("mae") + 1e-12
    relative = without_totals(scores).with_columns(error / error.min().over("series", "weather"))
    means = relative.group_by("model", maintain_order=True).agg(pl.mean("mae"))
    return means.sort("mae", maintain_order=True)["model"].to_list()


def mean_scores(*names: str) -> list[pl.Expr]:
    """Scores averaged over series. A MAPE that some series have none of has no mean."""
    mape = pl.when(~pl.col("mape").has_nulls()).then(pl.mean("mape"))
    return [mape if name == "mape" else pl.mean(name) for name in names]
