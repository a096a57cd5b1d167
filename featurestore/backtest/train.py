"""`fs train`: backtests the models, and fits them on everything."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property

import polars as pl

from featurestore.backtest.external import Counts, notes_on_others
from featurestore.backtest.fleet import over_batches
from featurestore.backtest.periods import Period, choose_period, stretches
from featurestore.backtest.scores import ranked
from featurestore.backtest.trials import Plan, Trial
from featurestore.backtest.validation import Validation
from featurestore.datasets.joining import series_batches
from featurestore.errors import UserError, some
from featurestore.project import Duration, WeatherMode
from featurestore.stages.examples import Examples
from featurestore.stages.forecaster import FEWEST_DAYS, FEWEST_ROWS, FitFacts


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
        """Of the models asked for."""
        return next(model for model in ranked(self.scores) if model in self.candidates)


@dataclass(frozen=True)
class FinalFits:
    """Asks for every (series, model) fitted as of a cut-off. `keep` takes them as `members`."""

    cut_off: datetime
    keep: Callable[[pl.DataFrame], None]


def backtest(
    examples: Examples,
    test_from: date | None,
    test_to: date | None,
    refit: Duration | None = None,
    final: FinalFits | None = None,
) -> Training:
    task = examples.task
    period = choose_period(examples, test_from or task.test_from, test_to or task.test_to)
    plan = Plan(period, stretches(examples, period, refit), final.cut_off if final else None)
    totals = {mode: _Total(examples, mode, period) for mode in plan.modes(examples)}
    batches = series_batches(examples.db, task)
    for trials in over_batches(examples, plan.carry_out, batches, "Training"):
        for trial in trials:
            if final and trial.saved:
                final.keep(pl.concat(trial.saved))
            if trial.weather in totals:
                totals[trial.weather].add(trial)
    notes = _weather_notes(examples, period) + [n for own in totals.values() for n in own.notes()]
    scores = pl.concat(part for own in totals.values() for part in own.scores)
    return Training(
        task.key,
        examples.weather,
        examples.unit,
        period.first,
        period.last,
        scores.sort("series", maintain_order=True),
        [part for own in totals.values() for part in own.packed],
        list(dict.fromkeys(notes)),
        str(refit) if refit else None,
        candidates=list(examples.asked or examples.models),
        fits=[fit for own in totals.values() for fit in sorted(own.fits)],
    )


def _weather_notes(examples: Examples, period: Period) -> list[str]:
    if period.cold_start:
        return [
            "Too few weather forecast runs are stored to backtest on, so the scores are bounds: "
            "`past` knows nothing of the coming weather, and `perfect` knows it exactly. The saved "
            "models are fitted on observations and run on forecasts. For forecasts since 2024, add "
            "a [weather_forecast.NAME] with open_meteo = [LAT, LON]."
        ]
    if examples.weather != "past" or examples.project.has_weather_forecasts:
        return []
    bound = "; `--weather perfect` shows the most that it could give" * bool(
        examples.project.weather
    )
    return [
        "These forecasts know nothing of the coming weather, which is often half of a day-ahead "
        "error. Add a [weather_forecast.NAME] source, or stations from `fs stations LAT,LON`, "
        f"to use it{bound}."
    ]


@dataclass
class _Total:
    """Every batch's trial in one weather mode."""

    examples: Examples
    weather: WeatherMode
    period: Period
    scores: list[pl.DataFrame] = field(default_factory=list)
    packed: list[bytes] = field(default_factory=list)
    fits: list[FitFacts] = field(default_factory=list)
    short: set[str] = field(default_factory=set)
    swapped: int = 0
    others: Counts = field(default_factory=Counts)

    def add(self, trial: Trial) -> None:
        mode = pl.lit(self.weather).alias("weather")
        if trial.scored:
            rows, scores = trial.scored
            self.scores.append(scores.with_columns(mode))
            labelled = rows.with_columns(mode) if self.period.cold_start else rows
            labelled.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
            self.packed.append(packed.getvalue())
        self.fits += trial.fits
        self.short |= trial.short
        self.swapped += trial.swapped
        self.others += trial.others

    def notes(self) -> Iterator[str]:
        examples, scored = self.examples, {name for part in self.scores for name in part["series"]}
        short = self.short if any(model.learns for model in examples.models.values()) else set()
        if scored <= short:
            raise UserError(
                f"There is too little history to train: the models need {FEWEST_DAYS} days of "
                f"observed load (and {FEWEST_ROWS} values) before the test period, which starts on "
                f"{self.period.first}. Add older load, or choose a later --test-from."
            )
        if short:
            yield f"Too short to fit on, so persistence stands in for: {some(short)}."
        if unscored := set(examples.series) - scored:
            yield f"Nothing to score in the test period for: {some(unscored)}."
        if self.swapped:
            yield (
                f"{self.swapped:,} training rows had no weather forecast, so the fit used the "
                "weather observed there. No such row is scored."
            )
        yield from notes_on_others(examples, self.others)
