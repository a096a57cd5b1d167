"""The days before the test on which a sweep such as `ar:window=7,14,30` picks its setting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

import polars as pl

from featurestore.backtest.periods import Period, choose_period
from featurestore.errors import UserError
from featurestore.models.registry import settings
from featurestore.stages.labels import known_labels
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader

Scorer = Callable[[Reader, Period], pl.DataFrame]
"""Scores models over a period: a row for each, with `model` and its scores, the best first."""


@dataclass(frozen=True)
class Validation:
    """`scores` has a row per sweep and setting, averaged over series, with `is_chosen`."""

    first: date
    last: date
    scores: pl.DataFrame


def tuned(reader: Reader, test: Period, score: Scorer) -> tuple[Problem, Validation | None]:
    """The problem with each sweep narrowed to its best setting, which serves every series."""
    problem = reader.problem
    options = {written: settings(written) for written in problem.asked}
    sweeps = {written: names for written, names in options.items() if len(names) > 1}
    chosen = {written: names[0] for written, names in options.items()}
    swept = {name for names in sweeps.values() for name in names}
    validation = None
    if sweeps:
        period = _period_before(reader, test)
        tried = {n: model for n, model in problem.models.items() if n in swept or not model.learns}
        scores = score(Reader(reader.db, replace(problem, models=tried)), period)
        tables = []
        for written, names in sweeps.items():
            own = scores.filter(pl.col("model").is_in(names))
            chosen[written] = own["model"][0]
            is_chosen = pl.col("model") == chosen[written]
            tables.append(own.select(pl.lit(written).alias("sweep"), pl.all(), is_chosen=is_chosen))
        validation = Validation(period.first, period.last, pl.concat(tables))
    beaten = swept - set(chosen.values())
    models = {name: model for name, model in problem.models.items() if name not in beaten}
    return replace(problem, models=models, asked=list(chosen.values())), validation


def _period_before(reader: Reader, test: Period) -> Period:
    """From the task's `validate_from`, or else the last fifth of the days before the test."""
    first = reader.problem.task.validate_from
    if first and first >= test.first:
        raise UserError(
            f"The validation period would start on {first}, and the test starts on {test.first}. "
            "Choose a --validate-from before the test."
        )
    try:
        return choose_period(reader, first, test.first - timedelta(days=1))
    except UserError:
        raise UserError(
            f"A sweep is settled on the days before the test, which starts on {test.first}, and no "
            "load is observed on those. Choose a later --test-from or an earlier --validate-from."
        ) from None


def as_known(reader: Reader, predictions: pl.DataFrame, cut_off: datetime) -> pl.DataFrame:
    """The predictions whose label was known at the cut-off, with that as their `actual`.

    A sweep's choice is part of the test's fit, so it may see no more than that fit does.
    """
    target, parts = reader.problem.task.target, []
    for (series,), own in predictions.partition_by("series", as_dict=True).items():
        labels = known_labels(reader.history(str(series)), target, own["target_at"], cut_off)
        parts.append(own.with_columns(actual=labels).drop_nulls("actual"))
    return pl.concat(parts)
