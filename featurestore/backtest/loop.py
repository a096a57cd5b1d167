"""The backtest loop: for each series, fold and model, fit as of the cut-off and forecast."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import polars as pl

from featurestore.backtest.periods import Fold
from featurestore.compute.batches import thread_map
from featurestore.datasets.spines import ROW_KEY
from featurestore.models.base import Model
from featurestore.models.rows import Rows
from featurestore.models.threads import single_threaded
from featurestore.stages.case import Case, case_as_of
from featurestore.stages.forecasting import fit, forecast
from featurestore.stages.model_files import Members, fit_members
from featurestore.stages.reader import Reader

_JOBS_AHEAD = 8  # So that a slow model's turn keeps no thread waiting.


@dataclass(frozen=True, order=True)
class FitFacts:
    """What one of a backtest's fits decided, on that many training rows."""

    series: str
    model: str
    rows: int
    facts: dict[str, float] = field(compare=False)


@dataclass
class Outcome:
    """What some of the loop's jobs gave.

    Each of `forecasts` is one model's for one case, with `model` and `actual`. `saved` has final
    fits, by model.
    """

    forecasts: list[pl.DataFrame] = field(default_factory=list)
    fits: list[FitFacts] = field(default_factory=list)
    saved: list[tuple[str, Members]] = field(default_factory=list)

    def sorted_forecasts(self, models: Iterable[str]) -> pl.DataFrame:
        """One frame by series and model, of the rows that every model could forecast."""
        rows = pl.concat(self.forecasts, how="diagonal")
        if rows["forecast"].has_nulls():
            rows = rows.join(
                rows.filter(pl.col("forecast").is_null()), ROW_KEY, "anti", maintain_order="left"
            )
        return rows.sort("series", pl.col("model").cast(pl.Enum(list(models))), maintain_order=True)


Job = Callable[[], Outcome]


def fold_cases(reader: Reader, series: str, rows: Rows, folds: list[Fold]) -> Iterator[Case]:
    """A series' case for each fold in which it has something to forecast."""
    for fold in folds:
        wanted = fold.holds(rows, reader.problem.zones[series])
        if rows.table.select(wanted.any()).item():
            yield case_as_of(reader, series, rows, fold.cut_off, wanted)


def backtest_jobs(models: dict[str, Model], case: Case, paths: bool = False) -> Iterator[Job]:
    # The last models are the slowest; starting them first leaves no core idle at the end.
    for name, model in reversed(models.items()):
        yield partial(_test, name, model, case, paths)


def final_jobs(reader: Reader, series: str, rows: Rows, cut_off: datetime) -> Iterator[Job]:
    """Jobs that fit each model as of that cut-off, for saving."""
    case = case_as_of(reader, series, rows, cut_off, wanted=pl.lit(False))
    for name, model in reversed(reader.problem.models.items()):
        yield partial(_final, name, model, case)


@single_threaded()
def run_jobs(jobs: Iterable[Job]) -> Outcome:
    total = Outcome()
    for outcome in thread_map(jobs, _JOBS_AHEAD):
        total.forecasts += outcome.forecasts
        total.fits += outcome.fits
        total.saved += outcome.saved
    return total


def _test(name: str, model: Model, case: Case, paths: bool) -> Outcome:
    fitted = fit(model, case)
    rows = forecast(model, [(case, fitted)], paths)
    outcome = Outcome([rows.with_columns(model=pl.lit(name), actual=case.asked.table["actual"])])
    if fitted and (facts := model.facts(fitted)):
        outcome.fits.append(FitFacts(case.series, name, len(case.training()), facts))
    return outcome


def _final(name: str, model: Model, case: Case) -> Outcome:
    return Outcome(saved=[(name, fit_members(model, case))])
