"""The one path from rows to forecasts, which backtests, classification and live forecasts share.

    rows (reader.py) ─▶ guard (case.py) ─▶ model or fallback (here) ─▶ bands (here)

Work across series, such as scoring, and recording the outcome come after, on the frames that
`forecast` gives.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import tee
from typing import Any

import numpy as np
import polars as pl

from featurestore.datasets.spines import ROW_KEY
from featurestore.models.base import Fitted, Forecast, Model
from featurestore.models.baselines import Persistence
from featurestore.models.rows import Rows
from featurestore.models.threads import single_threaded
from featurestore.project import DAY
from featurestore.stages.case import Case
from featurestore.stages.fallbacks import MISSING_INPUTS, NONE, Fallback, fallbacks_of

FEWEST_DAYS, FEWEST_ROWS = 7, 14
_ANSWERS = ["actual", "label", "first_actual", "first_actual_at"]


def is_enough(rows: Rows) -> bool:
    """Whether there is enough history to fit on."""
    targets = rows.table["target_at"].n_unique()
    return targets >= FEWEST_ROWS and targets * rows.interval_seconds >= FEWEST_DAYS * DAY


@single_threaded()
def fit(model: Model, case: Case, missing: Fallback = NONE) -> Fitted | None:
    """The model's fit as of the case's cut-off, without some inputs. None with too little history."""
    if not model.learns:
        return {}
    rows = _usable(model, case, case.training(), missing)
    return model.fit(rows) if is_enough(rows) else None


@single_threaded()
def forecast(model: Model, cases: Iterable[tuple[Case, Fitted | None]]) -> pl.DataFrame:
    """(series, issued_at, target_at, forecast, any quantiles, fallback) for the cases' asked rows.

    Each case comes with its `fit`. The rows are sorted by those first three columns.
    """
    requests, for_model = tee(
        request for case, fitted in cases for request in _requests(model, case, fitted)
    )
    answers = model.predict_batch((r.state, r.rows) for r in for_model if r.state is not None)
    parts = [_finished(r, None if r.state is None else next(answers)) for r in requests]
    if not parts:
        return pl.DataFrame()
    rows = pl.concat(parts, how="diagonal").sort(ROW_KEY, maintain_order=True)
    labels = {bits: Fallback(bits).label for bits in rows["fallback"].unique()}
    return rows.with_columns(pl.col("fallback").replace_strict(labels, return_dtype=pl.String))


@dataclass(frozen=True)
class _Request:
    """Rows that one fit of the model is to forecast. Without a fit, its `state` is None."""

    rows: Rows
    state: Any


def _requests(model: Model, case: Case, fitted: Fitted | None) -> Iterator[_Request]:
    """A request for each mix of inputs that the asked rows are missing.

    A fit is a function of its cut-off, so one without some inputs is made when it is needed.
    """
    asked = case.asked if model.learns else case.as_stored
    asked = replace(asked, table=asked.table.drop(_ANSWERS, strict=False))
    missing = fallbacks_of(asked) & (MISSING_INPUTS if model.uses_features else NONE)
    for inputs in map(Fallback, np.unique(missing).tolist()):
        rows = case.profile.without(inputs, asked.where(missing == inputs))
        own = fit(model, case, inputs) if inputs else fitted
        if own is None:
            yield _Request(rows, None)
            continue
        until: datetime = rows.table["issued_at"][-1]
        arrived = case.since.times("first_actual_at") <= rows.times("issued_at")[-1]
        since = _usable(model, case, case.since.where(arrived), inputs)
        yield _Request(rows, model.update(own, since, until))


def _usable(model: Model, case: Case, rows: Rows, missing: Fallback) -> Rows:
    """What a fit without those inputs may learn from: the rows that are missing nothing else."""
    if not model.uses_features:
        return rows
    spared = missing | Fallback.STALE_LOAD if Fallback.NO_LOAD in missing else missing
    return case.profile.without(missing, rows.where(fallbacks_of(rows) & ~spared.value == 0))


def _finished(request: _Request, answer: Forecast | None) -> pl.DataFrame:
    """The request's forecasts, with persistence wherever the model has none.

    It runs for every series, so it keeps to what Polars does without planning a query.
    """
    rows, reason = request.rows, Fallback.PERSISTENCE
    if answer is None:
        answer, reason = {"forecast": np.full(len(rows), np.nan)}, Fallback.SHORT_HISTORY
    silent = ~np.isfinite(answer["forecast"])
    if silent.any():
        repeated = Persistence().predict({}, rows)["forecast"]
        answer["forecast"] = np.where(silent, repeated, answer["forecast"])
    keys = (rows.table[name] for name in ("series", "issued_at", "target_at"))
    values = (pl.Series(name, column, nan_to_null=True) for name, column in answer.items())
    fallback = pl.Series("fallback", fallbacks_of(rows) | np.where(silent, reason.value, 0))
    return pl.DataFrame([*keys, *values, fallback])
