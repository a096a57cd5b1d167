"""Classification tasks: is a day high? They are backtests whose labels are 1 and 0."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Literal

import polars as pl
from msgspec import structs

from featurestore.backtest.class_scores import best_first, class_scores, roc_auc
from featurestore.backtest.loop import FitFacts, Job, backtest_jobs, fold_cases, run_jobs
from featurestore.backtest.periods import Period, choose_period, folds
from featurestore.backtest.validation import Validation, as_known, tuned
from featurestore.compute.progress import track
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.tasks import task_spine
from featurestore.errors import UserError, some
from featurestore.models.rows import Rows
from featurestore.project import DAY, Duration, WeatherMode
from featurestore.stages.case import Case
from featurestore.stages.forecasting import FEWEST_ROWS, is_enough
from featurestore.stages.labels import known_labels
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame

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


def classify(reader: Reader, refit: Duration | None) -> Classification:
    problem, task, notes = reader.problem, reader.problem.task, []
    if task.threshold is None or problem.interval_seconds != DAY:
        raise UserError(
            f"[task.{task.key}] needs a threshold and whole days to classify. Give it "
            'threshold = "mean" (or a number) and resolution = "1d", and run `fs build`.'
        )
    test = choose_period(reader, task.test_from, task.test_to)
    if test.cold_start:
        reader = Reader(reader.db, replace(problem, weather="past"))
        notes.append("Too few weather forecast runs are stored to test on, so the mode is `past`.")
    cut_off = folds(reader, test, None)[0].cut_off
    thresholds = _thresholds(reader, cut_off, min(task.validate_from or test.first, test.first))

    def validation_scores(tried: Reader, period: Period) -> pl.DataFrame:
        probabilities, _ = _Classifier(tried, thresholds).backtest(period, refit)
        known = as_known(tried, probabilities, cut_off)
        if known.is_empty():
            raise _too_little_history(period)
        return best_first(class_scores(_verdicts(known, thresholds)))

    problem, validation = tuned(reader, test, validation_scores)
    classifier = _Classifier(Reader(reader.db, problem), thresholds)
    probabilities, fits = classifier.backtest(test, refit)
    predictions = _verdicts(probabilities, thresholds)
    if unscored := set(problem.series) - set(predictions["series"].unique()):
        notes.append(f"Too short to fit on, or with nothing to score: {some(unscored)}.")
    return Classification(
        task=task.key,
        timing="after the fact" if task.horizon.looks_back else "ahead of the day",
        weather=problem.weather,
        unit=problem.unit,
        test_from=test.first,
        test_to=test.last,
        refit=str(refit) if refit else None,
        scores=class_scores(predictions),
        predictions=predictions,
        fits=sorted(fits),
        validation=validation,
        notes=notes,
        warnings=[
            f"{name} nearly restates the label: alone, it sorts the training days with a ROC-AUC "
            f"of {auc:.3f}. The scores say little with it, so leave it out of the task's features."
            for name, auc in classifier.restating.items()
        ],
    )


def _thresholds(reader: Reader, cut_off: datetime, end: date) -> dict[str, float]:
    """Each series' threshold: as given, or from its days before `end` as known at the cut-off."""
    task, found = reader.problem.task, {}
    given = task.threshold
    for series, zone in sorted(reader.problem.zones.items()):
        threshold = given
        if isinstance(given, str):
            day = pl.col("target_at").dt.convert_time_zone(zone).dt.date()
            targets = frame(reader.db, task_spine(task, [series]))["target_at"].unique().sort()
            labels = known_labels(reader.history(series), task.target, targets, cut_off)
            days = pl.DataFrame([targets, labels]).filter(day < end)
            threshold = days.select(_LABEL.mean() if given == "mean" else _LABEL.median()).item()
        if threshold is not None:
            found[series] = float(threshold)
    return found


def _verdicts(forecasts: pl.DataFrame, thresholds: dict[str, float]) -> pl.DataFrame:
    threshold = pl.col("series").replace_strict(thresholds, return_dtype=pl.Float64)
    return forecasts.select(
        "series",
        "model",
        "issued_at",
        "target_at",
        probability="forecast",
        is_high=pl.col("forecast") > 0.5,
        was_high=pl.col("actual") >= threshold,
        actual="actual",
        threshold=threshold,
    )


def _too_little_history(period: Period) -> UserError:
    return UserError(
        f"There is too little history to classify {period.first} to {period.last}: "
        f"the models need {FEWEST_ROWS} observed days before those, and before any "
        "validation period. Add older load, or choose a later --test-from or --validate-from."
    )


@dataclass
class _Classifier:
    """Runs the backtest loop on labels of high and low. `restating` gathers give-away features."""

    reader: Reader
    thresholds: dict[str, float]
    restating: dict[str, float] = field(default_factory=dict)

    def backtest(
        self, period: Period, refit: Duration | None
    ) -> tuple[pl.DataFrame, list[FitFacts]]:
        """The forecasts, which are probabilities, and what the fits decided."""
        outcome = run_jobs(self._jobs(period, refit))
        if not outcome.forecasts:
            raise _too_little_history(period)
        # Persistence stands in with a load, which is no probability.
        rows = outcome.sorted_forecasts(self.reader.problem.models)
        stood_in = rows.filter(pl.col("fallback").str.contains("short_history|persistence"))
        return rows.join(stood_in, ROW_KEY, "anti", maintain_order="left"), outcome.fits

    def _jobs(self, period: Period, refit: Duration | None) -> Iterator[Job]:
        reader, problem = self.reader, self.reader.problem
        parts = folds(reader, period, refit)
        for series, rows in track(reader.each_series(), "Classifying", len(problem.series)):
            if series not in self.thresholds:
                continue
            for case in map(self._with_classes, fold_cases(reader, series, rows, parts)):
                if is_enough(case.training()):
                    self._find_restating(case.training())
                    yield from backtest_jobs(problem.models, case)

    def _with_classes(self, case: Case) -> Case:
        # After the fact, a day's label is known at its own issue, and must not be learned.
        earlier = case.training().where(pl.col("issued_at") < case.asked.table["issued_at"][0])
        training = earlier.with_columns(_LABEL.ge(self.thresholds[case.series]))
        norms = structs.replace(case.norms, label_range=None)  # A probability is no load.
        return replace(case, norms=norms, training=lambda: training)

    def _find_restating(self, rows: Rows) -> None:
        for feature in rows.numeric_features:
            values = rows.table[feature.name]
            auc = roc_auc(rows.table["label"], values) if values.count() > len(rows) / 2 else None
            if auc is not None and (auc := max(auc, 1 - auc)) >= _RESTATING_AUC:
                self.restating[feature.name] = max(auc, self.restating.get(feature.name, 0))
