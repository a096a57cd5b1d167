"""Classification tasks: is a day high? They read the same rows, through the same join."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial
from typing import Literal

import polars as pl

from featurestore.backtest.class_scores import best_first, class_scores, roc_auc
from featurestore.backtest.periods import Period, choose_period, stretches
from featurestore.backtest.validation import Validation, tuned
from featurestore.compute.batches import thread_map
from featurestore.compute.progress import track
from featurestore.errors import UserError, some
from featurestore.models.base import Model, Rows
from featurestore.models.threads import single_threaded
from featurestore.project import DAY, Duration, WeatherMode
from featurestore.stages.examples import Examples
from featurestore.stages.forecaster import FEWEST_ROWS, FitFacts, is_enough

_RESTATING_AUC = 0.98
_LABEL = pl.col("label")


@dataclass(frozen=True)
class Classification:
    """A backtest's outcome. `scores` has a row per series and model, with its threshold in `unit`."""

    task: str
    timing: Literal["ahead of the day", "after the fact"]
    weather: WeatherMode
    unit: str
    test_from: date
    test_to: date
    refit: str | None
    scores: pl.DataFrame
    predictions: pl.DataFrame
    fits: list[FitFacts]
    validation: Validation | None
    notes: list[str]
    warnings: list[str]

    @property
    def best_model(self) -> str:
        return str(best_first(self.scores)["model"][0])


def classify(examples: Examples, refit: Duration | None) -> Classification:
    task, notes = examples.task, []
    if task.threshold is None or examples.interval_seconds != DAY:
        raise UserError(
            f"[task.{task.key}] needs a threshold and whole days to classify. Give it "
            'threshold = "mean" (or a number) and resolution = "1d", and run `fs build`.'
        )
    test = choose_period(examples, task.test_from, task.test_to)
    if test.cold_start:
        examples = replace(examples, weather="past")
        notes.append("Too few weather forecast runs are stored to test on, so the mode is `past`.")
    cut_off = stretches(examples, test, None)[0].cut_off
    training_end = min(task.validate_from or test.first, test.first)

    def trial(tried: Examples, period: Period) -> pl.DataFrame:
        # The choice is part of the test's fit, so it sees only the labels known at its cut-off.
        own = _Pass(tried, period, refit, cut_off, training_end, truth="known then")
        return best_first(class_scores(own.predictions()))

    examples, validation = tuned(examples, test, trial)
    own = _Pass(examples, test, refit, cut_off, training_end, truth="actual")
    predictions = own.predictions()
    if unscored := set(examples.series) - set(predictions["series"].unique()):
        notes.append(f"Too short to fit on, or with nothing to score: {some(unscored)}.")
    return Classification(
        task.key,
        "after the fact" if task.horizon.looks_back else "ahead of the day",
        examples.weather,
        examples.unit,
        test.first,
        test.last,
        str(refit) if refit else None,
        class_scores(predictions),
        predictions,
        sorted(own.fits),
        validation,
        notes,
        [
            f"{name} nearly restates the label: alone, it sorts the training days with a ROC-AUC "
            f"of {auc:.3f}. The scores say little with it, so leave it out of the task's features."
            for name, auc in own.restating.items()
        ],
    )


@dataclass
class _Pass:
    """Thresholds come from the days before `training_end`, as known at the test's `cut_off`."""

    examples: Examples
    period: Period
    refit: Duration | None
    cut_off: datetime
    training_end: date
    truth: Literal["actual", "known then"]
    fits: list[FitFacts] = field(default_factory=list)
    restating: dict[str, float] = field(default_factory=dict)

    @single_threaded()
    def predictions(self) -> pl.DataFrame:
        parts = list(thread_map(self._jobs()))
        if not parts:
            raise UserError(
                f"There is too little history to classify {self.period.first} to {self.period.last}: "
                f"the models need {FEWEST_ROWS} observed days before those, and before any "
                "validation period. Add older load, or choose a later --test-from or --validate-from."
            )
        order = pl.col("model").cast(pl.Enum(list(self.examples.models)))
        return pl.concat(parts).sort("series", order, maintain_order=True)

    def _jobs(self) -> Iterator[Callable[[], pl.DataFrame]]:
        examples = self.examples
        parts = stretches(examples, self.period, self.refit)
        for name, rows in track(examples.each_series(), "Classifying", len(examples.series)):
            zone = examples.zones[name]
            rows = examples.labelled(rows, self.cut_off)
            threshold = self._threshold(rows, zone)
            if threshold is None:
                continue
            rows = replace(rows, table=rows.table.with_columns(_LABEL.alias("known then")))
            for stretch in parts:
                wanted = stretch.holds(self.period, zone) & pl.col(self.truth).is_not_null()
                asked = rows.where(wanted)
                # After the fact, a day's label is known at its own issue, and must not be learned.
                earlier = pl.col("issued_at").dt.epoch("s") < stretch.start.timestamp()
                known = examples.fit_rows(rows, stretch.cut_off).where(earlier)
                if asked.table.is_empty() or not is_enough(known):
                    continue
                known = replace(known, table=known.table.with_columns(threshold <= _LABEL))
                self._find_restating(known)
                for label, model in examples.models.items():
                    yield partial(self._test, label, model, known, asked, threshold)

    def _threshold(self, rows: Rows, zone: str) -> float | None:
        given = self.examples.task.threshold
        if not isinstance(given, str):
            return given
        day = pl.col("target_at").dt.convert_time_zone(zone).dt.date()
        days = rows.table.filter(day < self.training_end).unique("target_at", maintain_order=True)
        found: float | None = days.select(
            _LABEL.mean() if given == "mean" else _LABEL.median()
        ).item()
        return found

    def _find_restating(self, rows: Rows) -> None:
        names = [f.name for f in rows.features if f.name != "holiday_name"]
        aucs = rows.table.select(
            roc_auc(pl.col(name).cast(pl.Float64), _LABEL).alias(name)
            for name in names
            if rows.table[name].count() > rows.table.height / 2
        )
        for column in aucs:
            if column[0] is not None and (auc := max(column[0], 1 - column[0])) >= _RESTATING_AUC:
                self.restating[column.name] = max(auc, self.restating.get(column.name, 0))

    @single_threaded()
    def _test(
        self, label: str, model: Model, known: Rows, asked: Rows, threshold: float
    ) -> pl.DataFrame:
        fitted = model.fit(known)
        self.fits.extend(FitFacts.of(label, model, fitted, known))
        chance = pl.Series("probability", model.predict(fitted, asked)["forecast"])
        return asked.table.select(
            *("series", pl.lit(label).alias("model"), "issued_at", "target_at", chance),
            is_high=chance > 0.5,
            was_high=pl.col(self.truth) >= threshold,
            actual=self.truth,
            threshold=pl.lit(threshold, pl.Float64),
        )
