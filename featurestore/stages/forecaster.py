"""One model on one series as of one cut-off. Backtests and live forecasts both go through it."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace

import numpy as np
import polars as pl

from featurestore.models.base import Fitted, Model, Rows
from featurestore.models.baselines import Persistence
from featurestore.models.threads import single_threaded
from featurestore.project import DAY
from featurestore.stages.catching_up import caught_up
from featurestore.stages.fallbacks import NO_LOAD, STALE_LOAD, Usual

FEWEST_DAYS, FEWEST_ROWS = 7, 14
SHORT_HISTORY, PERSISTENCE = "short_history", "persistence"


def is_enough(rows: Rows) -> bool:
    targets = rows.table["target_at"].n_unique()
    return targets >= FEWEST_ROWS and targets * rows.interval_seconds >= FEWEST_DAYS * DAY


@dataclass(frozen=True, order=True)
class FitFacts:
    """What one of a backtest's fits decided, on that many training rows."""

    series: str
    model: str
    rows: int
    facts: dict[str, float] = field(compare=False)

    @staticmethod
    def of(label: str, model: Model, fitted: Fitted | None, rows: Rows) -> list["FitFacts"]:
        facts = model.facts(fitted) if fitted else {}
        return [FitFacts(rows.table["series"][0], label, rows.table.height, facts)] if facts else []


@dataclass(frozen=True)
class Forecaster:
    """`fitted` is None where there was too little history to fit on."""

    model: Model
    usual: Usual
    fitted: Fitted | None

    @staticmethod
    @single_threaded()
    def fit(model: Model, rows: Rows) -> "Forecaster":
        usual = Usual.of(rows)
        return Forecaster(model, usual, _fit(model, usual, rows, lacks=""))

    @property
    def was_not_saved(self) -> bool:
        return self.fitted == {} and not self.model.is_saved

    @single_threaded()
    def predict(self, rows: Rows, wanted: pl.Expr, fit_rows: Callable[[], Rows]) -> pl.DataFrame:
        """(series, issued_at, target_at, forecast, quantiles, fallback) for the wanted rows.

        The other rows are those since the cut-off that the model may update itself on. A fit is a
        function of its cut-off, so one without some inputs is made from `fit_rows` when needed.
        """
        if self.model.learns and self.fitted is not None:
            rows = caught_up(rows, self.usual.load_age_hours)
        fallback, is_wanted = self.usual.lacks(rows), rows.table.select(wanted).to_series()
        marks = [fallback, is_wanted.alias("wanted"), pl.Series("row", np.arange(len(fallback)))]
        table = rows.table.hstack(marks)
        for answer in {"actual", "label"}.intersection(table.columns):
            table.drop_in_place(answer)
        rows = replace(rows, table=table)
        parts = []
        for lacks in sorted(set(fallback.filter(is_wanted))) if self.model.uses_features else [""]:
            usable = _without(self.usual, rows, lacks) if self.model.uses_features else rows
            refits = lacks or self.was_not_saved
            fitted = _fit(self.model, self.usual, fit_rows(), lacks) if refits else self.fitted
            own = usable.table["wanted"]
            if self.model.uses_features:
                own &= usable.table["fallback"] == lacks
            parts.append(self._predict(fitted, usable, own))
        predicted = pl.concat(parts, how="diagonal").sort("row") if parts[1:] else parts[0]
        return predicted[predicted.columns[1:]]

    def _predict(self, fitted: Fitted | None, rows: Rows, own: pl.Series) -> pl.DataFrame:
        """It is called for every series, so it keeps to what Polars does without planning a query."""
        if fitted is None:
            columns, reason = {"forecast": np.full(rows.table.height, np.nan)}, SHORT_HISTORY
        else:
            columns, reason = self.model.predict(fitted, rows), PERSISTENCE
        silent, labels = ~np.isfinite(columns["forecast"]), rows.table["fallback"]
        if silent.any():
            repeated = Persistence().predict({}, rows)["forecast"]
            columns["forecast"] = np.where(silent, repeated, columns["forecast"])
            labels = (
                (labels + f"+{reason}").str.strip_prefix("+").zip_with(pl.Series(silent), labels)
            )
        keys = (rows.table[name] for name in ("row", "series", "issued_at", "target_at"))
        values = (pl.Series(name, column, nan_to_null=True) for name, column in columns.items())
        found = [*keys, *values, labels.set(labels == "", None)]
        return pl.DataFrame([column.filter(own) for column in found])

    def to_arrays(self) -> Fitted:
        kept = self.fitted if self.fitted and self.model.is_saved else {}
        learned = {f"fitted/{key}": part for key, part in kept.items()}
        return {"usual": np.insert(astuple(self.usual), 3, self.fitted is not None), **learned}

    @staticmethod
    def from_arrays(model: Model, arrays: Fitted) -> "Forecaster":
        age, weather, lead, is_fitted, *more = np.asarray(arrays["usual"]).tolist()
        learned = {k.removeprefix("fitted/"): v for k, v in arrays.items() if k != "usual"}
        return Forecaster(
            model, Usual(age, bool(weather), lead, *more), learned if is_fitted else None
        )


def _fit(model: Model, usual: Usual, rows: Rows, lacks: str) -> Fitted | None:
    if model.uses_features:
        rows = replace(rows, table=rows.table.with_columns(fallback=usual.lacks(rows)))
        rows = _without(usual, rows, lacks)
    if model.learns and not is_enough(rows):
        return None
    return model.fit(rows)


def _without(usual: Usual, rows: Rows, lacks: str) -> Rows:
    """The features left without those inputs, on the rows that lack nothing else."""
    rows = usual.without_stale_weather(rows)
    spared = set(lacks.split("+")) | ({STALE_LOAD} if NO_LOAD in lacks else set()) | {""}
    found = rows.table["fallback"].unique()
    patterns = [pattern for pattern in found if set(pattern.split("+")) <= spared]
    if not lacks and len(patterns) == len(found):
        return rows
    features = usual.features_without(lacks, rows.features)
    return replace(rows.where(pl.col("fallback").is_in(patterns)), features=features)
