"""The one path from rows to forecasts, which backtests, classification and live forecasts share.

    rows (reader.py) ─▶ guard (case.py) ─▶ model or fallback (here) ─▶ bands and paths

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
from featurestore.stages.bands import is_unbelievable, persistence_quantiles, widened
from featurestore.stages.case import Case
from featurestore.stages.fallbacks import MISSING_INPUTS, NONE, Fallback, fallbacks_of, widening_of
from featurestore.stages.guard.levels import at_own_level
from featurestore.stages.norms import Norms
from featurestore.stages.paths import error_ranks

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
    return model.fit(rows) if is_enough(rows) or not model.needs_history else None


@single_threaded()
def forecast(
    model: Model, cases: Iterable[tuple[Case, Fitted | None]], paths: bool = False
) -> pl.DataFrame:
    """(series, issued_at, target_at, forecast, any quantiles, fallback) for the cases' asked rows.

    Each case comes with its `fit`. The rows are sorted by those first three columns. With
    `paths`, a model that has quantiles also gives `ranks`; see `paths.py`.
    """
    requests, for_model = tee(
        request for case, fitted in cases for request in _requests(model, case, fitted)
    )
    answers = model.predict_batch((r.state, r.rows) for r in for_model if r.state is not None)
    parts = []
    for request in requests:
        part = _finished(model, request, None if request.state is None else next(answers))
        if paths and model.quantile_levels:
            part.hstack([_ranks(model, request)], in_place=True)
        parts.append(part)
    if not parts:
        return pl.DataFrame()
    rows = pl.concat(parts, how="diagonal").sort(ROW_KEY, maintain_order=True)
    labels = {bits: Fallback(bits).label for bits in rows["fallback"].unique()}
    return rows.with_columns(pl.col("fallback").replace_strict(labels, return_dtype=pl.String))


@dataclass(frozen=True)
class _Request:
    """Rows that one fit of the model is to forecast. Without a fit, its `state` is None."""

    rows: Rows
    norms: Norms
    state: Any


def _requests(model: Model, case: Case, fitted: Fitted | None) -> Iterator[_Request]:
    """A request for each mix of inputs that the asked rows are missing.

    A fit is a function of its cut-off, so one without some inputs is made when it is needed.
    """
    asked = case.asked if model.learns else case.as_stored
    asked = replace(asked, table=asked.table.drop(_ANSWERS, strict=False))
    missing = fallbacks_of(asked) & (MISSING_INPUTS if model.uses_features else NONE)
    for inputs in map(Fallback, np.unique(missing).tolist()):
        rows = case.norms.profile.without(inputs, asked.where(missing == inputs))
        own = fit(model, case, inputs) if inputs else fitted
        if own is None:
            yield _Request(rows, case.norms, None)
            continue
        until: datetime = rows.table["issued_at"][-1]
        arrived = case.since.times("first_actual_at") <= rows.times("issued_at")[-1]
        since = _usable(model, case, case.since.where(arrived), inputs)
        yield _Request(rows, case.norms, model.update(own, since, until))


def _usable(model: Model, case: Case, rows: Rows, missing: Fallback) -> Rows:
    """What a fit without those inputs may learn from: sound rows that are missing nothing else."""
    allowed = missing | Fallback.OLD_WEATHER
    if Fallback.NO_LOAD in missing:
        allowed |= Fallback.STALE_LOAD
    if not model.uses_features:
        allowed = ~(Fallback.SUSPECT_LOAD | Fallback.NEW_LEVEL | Fallback.LATE_LOAD)
    return case.norms.profile.without(missing, rows.where(fallbacks_of(rows) & ~allowed.value == 0))


def _finished(model: Model, request: _Request, answer: Forecast | None) -> pl.DataFrame:
    """The request's forecasts, with persistence wherever the model has none that can be believed.

    It runs for every series, so it keeps to what Polars does without planning a query.
    """
    rows, reasons = request.rows, np.zeros(len(request.rows), np.int64)
    if answer is None:
        answer = {name: np.full(len(rows), np.nan) for name in ("forecast", *model.quantile_levels)}
        reasons[:] = Fallback.SHORT_HISTORY
    else:
        answer = widened(answer, widening_of(rows))
        if model.learns:
            reasons[is_unbelievable(answer["forecast"], rows, request.norms)] = (
                Fallback.OUT_OF_RANGE
            )
        reasons[~np.isfinite(answer["forecast"])] = Fallback.PERSISTENCE
    if reasons.any():
        stand_in = Persistence().predict({}, rows)
        stand_in |= persistence_quantiles(stand_in["forecast"], rows, model.quantile_levels)
        answer = {name: np.where(reasons, stand_in[name], own) for name, own in answer.items()}
    answer = at_own_level(answer, rows)
    columns = [
        *(rows.table[name] for name in ROW_KEY),
        *(pl.Series(name, values, nan_to_null=True) for name, values in answer.items()),
        pl.Series("fallback", fallbacks_of(rows) | reasons),
    ]
    return pl.DataFrame(columns)


def _ranks(model: Model, request: _Request) -> pl.Series:
    past = None if request.state is None else model.past_errors(request.state)
    return error_ranks(request.rows, past, request.norms.profile.longest_lead_hours)
