"""`fs train`: backtests the models, scores them, and fits them on everything."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import polars as pl

from featurestore.backtest.batches import Batch, FinalFits, fit_all, run_batches
from featurestore.backtest.external import Counts, notes_on_external, with_external
from featurestore.backtest.loop import (
    FitFacts,
)
from featurestore.backtest.periods import Period, folds
from featurestore.backtest.scores import quantile_columns, ranked, score
from featurestore.backtest.validation import Validation
from featurestore.errors import UserError, some
from featurestore.project import Duration, WeatherMode
from featurestore.stages.path import FEWEST_DAYS, FEWEST_ROWS
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader


@dataclass
class Training:
    """A backtest's outcome. `scores` has a row per series, model and weather mode."""

    task: str
    weather: WeatherMode
    unit: str
    test_from: date
    test_to: date
    scores: pl.DataFrame
    packed: list[bytes] = field(repr=False)  # The predictions as Parquet, a fifth of their size.
    notes: list[str] = field(default_factory=list)
    refit: str | None = None
    run_id: int | None = None
    candidates: list[str] = field(default_factory=list)  # The models asked for.
    fits: list[FitFacts] = field(default_factory=list)
    validation: Validation | None = None

    @cached_property
    def predictions(self) -> pl.DataFrame:
        return self.scan_predictions().collect()

    def scan_predictions(self) -> pl.LazyFrame:
        return pl.concat([pl.scan_parquet(part) for part in self.packed], how="diagonal")

    @property
    def best_model(self) -> str:
        """The best of the models asked for."""
        return next(model for model in ranked(self.scores) if model in self.candidates)


def backtest(
    reader: Reader, period: Period, refit: Duration | None, final: FinalFits | None = None
) -> Training:
    """In a cold start, the models are scored both without the coming weather and with all of it."""
    problem, parts = reader.problem, folds(reader, period, refit)
    modes: list[WeatherMode] = ["past", "perfect"] if period.cold_start else [problem.weather]
    totals = [_Total(reader, mode, period) for mode in modes]
    # Where the backtest reads the rows that the final fits need, one pass serves both.
    own_final = None if period.cold_start else final
    for total in totals:
        in_mode = Reader(reader.db, replace(problem, weather=total.weather))
        for batch in run_batches(in_mode, parts, own_final):
            total.add(batch)
    notes = _weather_notes(problem, period) + [note for total in totals for note in total.notes()]
    if final and period.cold_start:
        fit_all(reader, final)
    scores = pl.concat(part for total in totals for part in total.scores)
    return Training(
        task=problem.task.key,
        weather=problem.weather,
        unit=problem.unit,
        test_from=period.first,
        test_to=period.last,
        scores=scores.sort("series", maintain_order=True),
        packed=[part for total in totals for part in total.packed],
        notes=list(dict.fromkeys(notes)),
        refit=str(refit) if refit else None,
        candidates=list(problem.asked or problem.models),
        fits=[fit for total in totals for fit in sorted(total.fits)],
    )


def _weather_notes(problem: Problem, period: Period) -> list[str]:
    if period.cold_start:
        return [
            "Too few weather forecast runs are stored to backtest on, so the scores are bounds: "
            "`past` knows nothing of the coming weather, and `perfect` knows it exactly. The saved "
            "models are fitted on observations and run on forecasts. For forecasts since 2024, add "
            "a [weather_forecast.NAME] with open_meteo = [LAT, LON]."
        ]
    if problem.weather != "past" or problem.project.has_weather_forecasts:
        return []
    bound = "; `--weather perfect` shows the most that it could give"
    return [
        "These forecasts know nothing of the coming weather, which is often half of a day-ahead "
        "error. Add a [weather_forecast.NAME] source, or stations from `fs stations LAT,LON`, "
        f"to use it{bound if problem.project.weather else ''}."
    ]


@dataclass
class _Total:
    """The scores and notes of one weather mode, gathered as its batches come in."""

    reader: Reader
    weather: WeatherMode
    period: Period
    scores: list[pl.DataFrame] = field(default_factory=list)
    packed: list[bytes] = field(default_factory=list)
    fits: list[FitFacts] = field(default_factory=list)
    short: set[str] = field(default_factory=set)
    swapped: int = 0
    external: Counts = field(default_factory=Counts)

    def add(self, batch: Batch) -> None:
        self.fits += batch.fits
        self.short |= batch.short
        self.swapped += batch.swapped
        if batch.forecasts is None:
            return
        first = ["series", "model", "issued_at", "target_at", "forecast", "actual"]
        rows = batch.forecasts.select(*first, *quantile_columns(batch.forecasts), "fallback")
        rows, counts = with_external(self.reader.db, self.reader.problem, rows)
        self.external += counts
        mode = pl.lit(self.weather).alias("weather")
        self.scores.append(score(self.reader.db, rows).with_columns(mode))
        labelled = rows.with_columns(mode) if self.period.cold_start else rows
        labelled.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
        self.packed.append(packed.getvalue())

    def notes(self) -> Iterator[str]:
        problem = self.reader.problem
        scored = {name for part in self.scores for name in part["series"]}
        short = (
            self.short
            if any(model.learns and model.needs_history for model in problem.models.values())
            else set()
        )
        if scored <= short:
            raise UserError(
                f"There is too little history to train: the models need {FEWEST_DAYS} days of "
                f"observed load (and {FEWEST_ROWS} values) before the test period, which starts on "
                f"{self.period.first}. Add older load, or choose a later --test-from."
            )
        if short:
            yield f"Too short to fit on, so persistence stands in for: {some(short)}."
        if unscored := set(problem.series) - scored:
            yield f"Nothing to score in the test period for: {some(unscored)}."
        if self.swapped:
            yield (
                f"{self.swapped:,} training rows had no weather forecast, so the fit used the "
                "weather observed there. No such row is scored."
            )
        yield from notes_on_external(problem, self.external)
