"""One batch's share of a backtest: its series' forecasts and scores, and their final fits."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

import polars as pl

from featurestore.backtest.external import Counts, with_others
from featurestore.backtest.periods import Period, Stretch
from featurestore.backtest.scores import quantile_columns, score
from featurestore.compute.batches import thread_map
from featurestore.models.base import Model, Rows
from featurestore.models.threads import single_threaded
from featurestore.project import WeatherMode
from featurestore.stages.examples import Examples
from featurestore.stages.forecaster import FitFacts, Forecaster, is_enough
from featurestore.stages.model_files import members

_JOBS_AHEAD = 8  # So that a slow model's turn keeps no thread waiting.


@dataclass
class Trial:
    """A reading of the rows in one weather mode, and what came of it."""

    weather: WeatherMode
    scored: tuple[pl.DataFrame, pl.DataFrame] | None = None  # Predictions and scores, if any.
    fits: list[FitFacts] = field(default_factory=list)
    saved: list[pl.DataFrame] = field(default_factory=list)  # The final fits, as `members`.
    short: set[str] = field(default_factory=set)  # Series with too little to fit on.
    swapped: int = 0  # Training rows that were given observed weather.
    others: Counts = field(default_factory=Counts)


@dataclass(frozen=True)
class Plan:
    """With `final`, every model is also fitted as of that cut-off."""

    period: Period
    stretches: list[Stretch]
    final: datetime | None

    def modes(self, examples: Examples) -> list[WeatherMode]:
        return ["past", "perfect"] if self.period.cold_start else [examples.weather]

    def carry_out(self, examples: Examples) -> list[Trial]:
        with ThreadPoolExecutor(1) as importer:
            for model in examples.models.values():
                importer.submit(model.warm_up)
            return self._trials(examples)

    def _trials(self, examples: Examples) -> list[Trial]:
        if not self.period.cold_start:
            return [self._trial(examples)]
        tests = replace(self, final=None)
        trials = [tests._trial(replace(examples, weather=mode)) for mode in self.modes(examples)]
        return trials + ([replace(self, stretches=[])._trial(examples)] if self.final else [])

    @single_threaded()
    def _trial(self, examples: Examples) -> Trial:
        trial, models = Trial(examples.weather), examples.models
        done = thread_map(self._jobs(examples, trial), _JOBS_AHEAD)
        tested, parts = [part for part in done if part is not None], []
        for start in range(0, len(tested), len(models)):
            own = tested[start : start + len(models)]
            # Only the rows that all of them could forecast.
            everyone = pl.all_horizontal(pl.lit(part["forecast"]).is_not_null() for part in own)
            parts += [part.filter(everyone) for part in reversed(own)]
        if parts:
            rows = pl.concat(parts, how="diagonal")
            first = ["series", "model", "issued_at", "target_at", "forecast", "actual"]
            rows = rows.select(*first, *quantile_columns(rows), "fallback")
            rows, trial.others = with_others(examples, _by_series_and_model(rows))
            order = rows["model"].unique(maintain_order=True)
            trial.scored = rows, _by_series_and_model(score(examples.db, rows), order)
        return trial

    def _jobs(
        self, examples: Examples, trial: Trial
    ) -> Iterator[Callable[[], pl.DataFrame | None]]:
        # The last models are the slowest; starting them first leaves no core idle at the end.
        models = list(reversed(examples.models.items()))
        for name, rows in examples.each_series():
            swapped = 0
            for stretch in self.stretches:
                wanted = stretch.holds(self.period, examples.zones[name])
                if not rows.table.select(wanted.any()).item():
                    continue
                fit_rows, later, swapped = examples.split(rows, stretch.cut_off, wanted)
                (trial.short.discard if is_enough(fit_rows) else trial.short.add)(name)
                for label, model in models:
                    yield partial(_test, trial, label, model, fit_rows, later, wanted)
            trial.swapped += swapped
            if self.final:
                fit_rows = examples.fit_rows(rows, self.final)
                for label, model in models:
                    yield partial(_save, trial, name, label, model, fit_rows)


def _by_series_and_model(rows: pl.DataFrame, order: pl.Series | None = None) -> pl.DataFrame:
    models = pl.Enum(rows["model"].unique(maintain_order=True) if order is None else order)
    return rows.sort("series", pl.col("model").cast(models), maintain_order=True)


def _test(
    trial: Trial, label: str, model: Model, fit_rows: Rows, later: Rows, wanted: pl.Expr
) -> pl.DataFrame:
    forecaster = Forecaster.fit(model, fit_rows)
    trial.fits += FitFacts.of(label, model, forecaster.fitted, fit_rows)
    predicted = forecaster.predict(later, wanted, lambda: fit_rows)
    actual = later.table.select(pl.col("actual").filter(wanted)).to_series()
    return predicted.with_columns(model=pl.lit(label), actual=actual)


def _save(trial: Trial, series: str, label: str, model: Model, rows: Rows) -> None:
    trial.saved.append(members(series, label, Forecaster.fit(model, rows)))
