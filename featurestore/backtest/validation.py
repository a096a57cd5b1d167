"""The days before the test on which a sweep such as `ar:window=7,14,30` picks its setting."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, timedelta

import polars as pl

from featurestore.backtest.periods import Period, choose_period
from featurestore.errors import UserError
from featurestore.models.registry import settings
from featurestore.stages.examples import Examples

Trial = Callable[[Examples, Period], pl.DataFrame]
"""Scores models over a period: a row for each, with `model` and its scores, the best first."""


@dataclass(frozen=True)
class Validation:
    """`scores` has a row per sweep and setting, averaged over series, with `is_chosen`."""

    first: date
    last: date
    scores: pl.DataFrame


def tuned(examples: Examples, test: Period, trial: Trial) -> tuple[Examples, Validation | None]:
    """The examples with each sweep narrowed to its best setting, which serves every series."""
    options = {written: settings(written) for written in examples.asked}
    sweeps = {written: names for written, names in options.items() if len(names) > 1}
    chosen = {written: names[0] for written, names in options.items()}
    swept = {name for names in sweeps.values() for name in names}
    validation = None
    if sweeps:
        period = _period_before(examples, test)
        tried = {n: model for n, model in examples.models.items() if n in swept or not model.learns}
        scores = trial(replace(examples, models=tried), period)
        tables = []
        for written, names in sweeps.items():
            own = scores.filter(pl.col("model").is_in(names))
            chosen[written] = own["model"][0]
            is_chosen = pl.col("model") == chosen[written]
            tables.append(own.select(pl.lit(written).alias("sweep"), pl.all(), is_chosen=is_chosen))
        validation = Validation(period.first, period.last, pl.concat(tables))
    beaten = swept - set(chosen.values())
    models = {name: model for name, model in examples.models.items() if name not in beaten}
    return replace(examples, models=models, asked=list(chosen.values())), validation


def _period_before(examples: Examples, test: Period) -> Period:
    """From the task's `validate_from`, or else the last fifth of the days before the test."""
    first = examples.task.validate_from
    if first and first >= test.first:
        raise UserError(
            f"The validation period would start on {first}, and the test starts on {test.first}. "
            "Choose a --validate-from before the test."
        )
    try:
        return choose_period(examples, first, test.first - timedelta(days=1))
    except UserError:
        raise UserError(
            f"A sweep is settled on the days before the test, which starts on {test.first}, and no "
            "load is observed on those. Choose a later --test-from or an earlier --validate-from."
        ) from None
