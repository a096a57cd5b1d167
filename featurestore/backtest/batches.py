"""Shares out a forecasting backtest, and its final fits, by batches of series."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import polars as pl

from featurestore.backtest.loop import (
    FitFacts,
    Job,
    backtest_jobs,
    final_jobs,
    fold_cases,
    run_jobs,
)
from featurestore.backtest.periods import Fold
from featurestore.datasets.joining import series_batches
from featurestore.stages.batches import over_batches
from featurestore.stages.forecasting import is_enough
from featurestore.stages.model_files import Members
from featurestore.stages.reader import Reader


@dataclass(frozen=True)
class FinalFits:
    """Asks for every model fitted as of a cut-off. `keep` takes a model's name and one series' fit."""

    cut_off: datetime
    keep: Callable[[str, Members], None]


@dataclass
class Batch:
    """What a batch of series gave. `forecasts` is None where it had nothing to forecast."""

    forecasts: pl.DataFrame | None = None
    fits: list[FitFacts] = field(default_factory=list)
    saved: list[tuple[str, Members]] = field(default_factory=list)
    short: set[str] = field(default_factory=set)  # Series with too little to fit on.
    swapped: int = 0  # Training rows that were given observed weather.


def run_batches(reader: Reader, folds: list[Fold], final: FinalFits | None) -> Iterator[Batch]:
    work = partial(_run_batch, folds, final.cut_off if final else None)
    for batch in over_batches(
        reader, work, series_batches(reader.db, reader.problem.task), "Training"
    ):
        while final and batch.saved:
            final.keep(*batch.saved.pop(0))
        yield batch


def fit_all(reader: Reader, final: FinalFits) -> None:
    """Makes the final fits alone."""
    for _ in run_batches(reader, [], final):
        pass


def _run_batch(folds: list[Fold], final_cut_off: datetime | None, reader: Reader) -> Batch:
    batch, models = Batch(), reader.problem.models

    def jobs() -> Iterator[Job]:
        for series, rows in reader.each_series():
            last = None
            for last in fold_cases(reader, series, rows, folds):
                yield from backtest_jobs(models, last, reader.problem.paths)
            if last:
                batch.swapped += last.swapped
                if not is_enough(last.training()):
                    batch.short.add(series)
            if final_cut_off:
                yield from final_jobs(reader, series, rows, final_cut_off)

    outcome = run_jobs(jobs())
    batch.fits, batch.saved = outcome.fits, outcome.saved
    if outcome.forecasts:
        batch.forecasts = outcome.sorted_forecasts(models)
    return batch
