"""Settles a forecasting backtest's sweeps on the validation days."""

from functools import partial

import polars as pl

from featurestore.backtest.periods import Period, folds
from featurestore.backtest.scores import mean_scores, ranked, score, without_totals
from featurestore.backtest.train import backtest
from featurestore.backtest.validation import Validation, as_known, tuned
from featurestore.errors import UserError
from featurestore.project import Duration
from featurestore.stages.reader import Reader


def swept(reader: Reader, test: Period, refit: Duration | None) -> tuple[Reader, Validation | None]:
    """The problem with each sweep narrowed to the setting that has the lowest MAE."""
    if not any("," in written for written in reader.problem.asked):
        return reader, None
    problem, validation = tuned(reader, test, partial(_validation_scores, test, refit))
    return Reader(reader.db, problem), validation


def _validation_scores(
    test: Period, refit: Duration | None, tried: Reader, period: Period
) -> pl.DataFrame:
    try:
        predictions = backtest(tried, period, refit).predictions
    except UserError as error:
        raise UserError(
            f"In the validation period, {period.first} to {period.last} (--validate-from): {error}"
        ) from None
    known = as_known(tried, predictions, folds(tried, test, None)[0].cut_off)
    if known.is_empty():
        raise UserError(
            f"No load of the validation period, {period.first} to {period.last}, was known at the "
            "test's first issue. Choose an earlier --validate-from."
        )
    scores = without_totals(score(tried.db, known)).with_columns(
        weather=pl.lit(tried.problem.weather)
    )
    means = scores.group_by("model").agg(pl.sum("rows"), *mean_scores("mae", "rmse", "mape"))
    return means.sort(pl.col("model").cast(pl.Enum(ranked(scores.sort("model", "series")))))
