"""A backtest whose sweeps are first settled on the validation days."""

from functools import partial

import polars as pl

from featurestore.backtest.periods import Period, choose_period, stretches
from featurestore.backtest.scores import ranked, score
from featurestore.backtest.train import backtest
from featurestore.backtest.validation import Validation, tuned
from featurestore.errors import UserError
from featurestore.project import Duration
from featurestore.stages.examples import Examples


def swept(examples: Examples, refit: Duration | None) -> tuple[Examples, Validation | None]:
    """Each sweep's setting is the one with the lowest MAE."""
    if not any("," in written for written in examples.asked):
        return examples, None
    test = choose_period(examples, examples.task.test_from, examples.task.test_to)
    return tuned(examples, test, partial(_trial, test, refit))


def _trial(test: Period, refit: Duration | None, tried: Examples, period: Period) -> pl.DataFrame:
    try:
        predictions = backtest(tried, period.first, period.last, refit).predictions
    except UserError as error:
        raise UserError(
            f"In the validation period, {period.first} to {period.last} (--validate-from): {error}"
        ) from None
    # The choice is part of the test's fit, so it sees only the labels known at that fit's cut-off.
    cut_off = stretches(tried, test, None)[0].cut_off
    known = pl.concat(
        own.join(tried.labels(str(series), cut_off), "target_at", maintain_order="left")
        for (series,), own in predictions.partition_by("series", as_dict=True).items()
    )
    known = known.with_columns(actual="label").drop_nulls("actual")
    if known.is_empty():
        raise UserError(
            f"No load of the validation period, {period.first} to {period.last}, was known at the "
            "test's first issue. Choose an earlier --validate-from."
        )
    scores = score(tried.db, known).with_columns(weather=pl.lit(tried.weather))
    means = scores.group_by("model").agg(pl.sum("rows"), pl.mean("mae", "rmse", "mape"))
    return means.sort(pl.col("model").cast(pl.Enum(ranked(scores.sort("model", "series")))))
