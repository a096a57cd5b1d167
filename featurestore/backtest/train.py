"""`fs train`: backtests the models, scores them, and fits them on everything."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import polars as pl

from featurestore.backtest.batches import Batch, FinalFits, fit_all, run_batches
from featurestore.backtest.external import Counts, notes_on_external, with_external
from featurestore.backtest.loop import FitFacts
from featurestore.backtest.periods import Period, folds
from featurestore.backtest.scores import quantile_columns, ranked, score, score_lead_days
from featurestore.backtest.validation import Validation
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.tasks import task_spine
from featurestore.errors import UserError, some
from featurestore.features.totals import Totals
from featurestore.project import DAY, Duration, WeatherMode
from featurestore.stages.forecasting import FEWEST_DAYS, FEWEST_ROWS
from featurestore.stages.overrides import Overrides
from featurestore.stages.paths import RANKS
from featurestore.stages.periods import Periods, by_period, periods_notes
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.stages.reconciling import added_up, bottom_level
from featurestore.storage.database import frame

_SEVERAL_DAYS = 3 * DAY


@dataclass
class Training:
    """A backtest's outcome. `scores` has a row per series, model and weather mode.

    `lead_scores` splits those by lead day, if the task reaches several days ahead. `periods` has
    each period's energy and peak, if they were asked for.
    """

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
    lead_scores: pl.DataFrame | None = None
    periods: pl.DataFrame | None = None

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
    reader: Reader,
    period: Period,
    refit: Duration | None,
    final: FinalFits | None = None,
    by: Periods | None = None,
) -> Training:
    """In a cold start, the models are scored both without the coming weather and with all of it."""
    db, problem, parts = reader.db, reader.problem, folds(reader, period, refit)
    if by:
        by.check(problem)
    totals, modelled = bottom_level(db, replace(problem, paths=by is not None))
    modes: list[WeatherMode] = ["past", "perfect"] if period.cold_start else [problem.weather]
    passes = [_Pass(reader, mode, period, totals, by) for mode in modes]
    # Where the backtest reads the rows that the final fits need, one pass serves both.
    own_final = None if period.cold_start else final
    for one in passes:
        one.gather(
            run_batches(Reader(db, replace(modelled, weather=one.weather)), parts, own_final)
        )
    notes = _weather_notes(problem, period) + [note for one in passes for note in one.notes()]
    if final and period.cold_start:
        fit_all(Reader(db, modelled), final)
    scores = pl.concat(part for one in passes for part in one.scores)
    periods = _by_series([part for one in passes for part in one.periods])
    if periods is not None:
        notes += periods_notes(periods)
    return Training(
        task=problem.task.key,
        weather=problem.weather,
        unit=problem.unit,
        test_from=period.first,
        test_to=period.last,
        scores=scores.sort("series", maintain_order=True),
        packed=[part for one in passes for part in one.packed],
        notes=list(dict.fromkeys(notes)),
        refit=str(refit) if refit else None,
        candidates=list(problem.asked or problem.models),
        fits=[fit for one in passes for fit in sorted(one.fits)],
        lead_scores=_by_series([part for one in passes for part in one.lead_scores]),
        periods=periods,
    )


def _by_series(parts: list[pl.DataFrame]) -> pl.DataFrame | None:
    return pl.concat(parts, how="diagonal").sort("series", maintain_order=True) if parts else None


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
class _Pass:
    """The scores and notes of one weather mode, gathered as its batches come in."""

    reader: Reader
    weather: WeatherMode
    period: Period
    totals: Totals
    by: Periods | None
    scores: list[pl.DataFrame] = field(default_factory=list)
    lead_scores: list[pl.DataFrame] = field(default_factory=list)
    periods: list[pl.DataFrame] = field(default_factory=list)
    packed: list[bytes] = field(default_factory=list)
    fits: list[FitFacts] = field(default_factory=list)
    short: set[str] = field(default_factory=set)
    swapped: int = 0
    external: Counts = field(default_factory=Counts)

    def gather(self, batches: Iterable[Batch]) -> None:
        for rows in added_up(self._forecasts(batches), self.totals):
            if rows["series"][0] in self.totals.parts:
                rows = self._with_own_actuals(rows)
            if not rows.is_empty():
                self._score(rows)

    def _forecasts(self, batches: Iterable[Batch]) -> Iterator[pl.DataFrame]:
        overrides = Overrides.read(self.reader.db, self.reader.problem)
        for batch in batches:
            self.fits += batch.fits
            self.short |= batch.short
            self.swapped += batch.swapped
            if batch.forecasts is not None and not batch.forecasts.is_empty():
                yield overrides.applied(batch.forecasts)

    def _with_own_actuals(self, totals: pl.DataFrame) -> pl.DataFrame:
        spine = task_spine(self.reader.problem.task, sorted(totals["series"].unique()))
        actuals = frame(self.reader.db, spine)
        return totals.drop("actual").join(actuals, on=ROW_KEY, maintain_order="left")

    def _score(self, rows: pl.DataFrame) -> None:
        db, problem = self.reader.db, self.reader.problem
        first = ["series", "model", "issued_at", "target_at", "forecast", "actual"]
        rows = rows.select(*first, *quantile_columns(rows), "fallback", f"^{RANKS}$")
        rows, counts = with_external(db, problem, rows)
        self.external += counts
        mode = pl.lit(self.weather).alias("weather")
        label = [mode] if self.period.cold_start else []
        if self.by:
            self.periods.append(by_period(db, problem, rows, self.by).with_columns(label))
        rows = rows.drop(RANKS, strict=False)
        self.scores.append(score(db, rows).with_columns(mode))
        if problem.task.horizon.end >= _SEVERAL_DAYS:
            self.lead_scores.append(score_lead_days(db, rows).with_columns(mode))
        packed = io.BytesIO()
        rows.with_columns(label).write_parquet(packed, compression="lz4", statistics=False)
        self.packed.append(packed.getvalue())

    def notes(self) -> Iterator[str]:
        problem = self.reader.problem
        scored = {name for part in self.scores for name in part["series"]}
        short = (
            self.short
            if any(model.learns and model.needs_history for model in problem.models.values())
            else set()
        )
        if scored - self.totals.parts.keys() <= short:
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
        if any(source.input for source in problem.project.load_forecast.values()) and (
            summed := self.totals.names
        ):
            yield (
                f"Another's forecast is no input for a total ({some(summed)}), which is the sum of "
                "its parts' forecasts."
            )
        yield from notes_on_external(problem, self.external)
