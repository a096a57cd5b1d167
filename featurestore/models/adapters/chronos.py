"""Chronos-2, a pretrained transformer that forecasts from a series' recent past, with no training.

Its covariates are the features that tell of the target itself, such as its weather. Their past
comes from the task's earlier rows, so a fit only keeps the last weeks of those.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from threading import Lock

import numpy as np
import torch
from chronos import Chronos2Pipeline
from transformers.utils.logging import disable_progress_bar

from featurestore.errors import UserError
from featurestore.features.definitions import Ahead, Calendar, Derived, Lag
from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.quantiles import USUAL_QUANTILES, Percentages, levels_of
from featurestore.models.rows import Floats, Integers, Rows, own_feature
from featurestore.project import DAY, HOUR, Target

_CONTEXT_DAYS, _SHORTEST_CONTEXT, _LONGEST_CONTEXT = 56, 512, 2688
_RECENT_DAYS = 3
_MOST_STEPS = 4096  # Beyond this, load is too stale to go on from.
_loading = Lock()

torch.set_num_threads(1)
disable_progress_bar()


@dataclass(frozen=True)
class Past:
    """For each past target: its time, when its load was `known`, and its load and covariates."""

    covariates: list[str]
    targets: Integers
    known: Integers
    values: Floats

    @staticmethod
    def of(rows: Rows, covariates: list[str], label: str) -> "Past":
        """From each target's last row, which has the best weather forecast."""
        _, from_end = np.unique(rows.times("target_at")[::-1], return_index=True)
        last = rows[len(rows) - 1 - from_end]
        targets, known = (last.times(n).view(np.int64) for n in ("target_at", "first_actual_at"))
        return Past(covariates, targets, known, last.matrix([label, *covariates]))


class Chronos(Model, frozen=True):
    """`checkpoint` is a model's name on the Hugging Face hub, or a folder that holds one."""

    needs_history = False
    uses_features = True

    checkpoint: str = "amazon/chronos-2"
    quantiles: Percentages = USUAL_QUANTILES

    @property
    def quantile_levels(self) -> dict[str, float]:
        return levels_of(self.quantiles)

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        features = ["lead_hours", own_feature(target, "age_hours")]
        return Needs(features, _RECENT_DAYS * DAY // interval_seconds)

    def fit(self, rows: Rows) -> Fitted:
        past, kept = self.past(rows), slice(-_context_length(rows), None)
        return {
            "chronos_covariates": np.array(past.covariates, dtype=str),
            "chronos_times": np.array([past.targets[kept], past.known[kept]]),
            "chronos_values": past.values[kept],
        }

    def past(self, rows: Rows) -> Past:
        """All of a fit's rows, from which any of their issues can be forecast again."""
        return Past.of(rows, _covariates(rows), "label")

    def update(self, fitted: Fitted, rows: Rows, until: datetime) -> Past:
        new = Past.of(rows, [str(name) for name in fitted["chronos_covariates"]], "first_actual")
        targets, known = np.hstack([fitted["chronos_times"], [new.targets, new.known]])
        return Past(
            new.covariates, targets, known, np.vstack([fitted["chronos_values"], new.values])
        )

    def predict(self, state: Past, rows: Rows) -> Forecast:
        """An issue at a time, since a batch would round each by the others."""
        levels = {"forecast": 0.5} | self.quantile_levels
        found = np.full((len(rows), len(levels)), np.nan)
        issued, steps = rows.times("issued_at"), rows.steps_ahead()
        can_say = (steps >= 0) & (steps < _MOST_STEPS)
        for issue in np.unique(issued[can_say]):
            own = np.flatnonzero(can_say & (issued == issue))
            context, future = _series(state, rows[own])
            if np.isfinite(context[:, 0]).any():
                paths = self._quantiles(context, future, list(levels.values()))
                found[own] = paths[steps[own].astype(np.intp)]
        return dict(zip(levels, [found[:, 0], *np.sort(found[:, 1:]).T], strict=True))

    def _quantiles(self, context: Floats, future: Floats, levels: list[float]) -> Floats:
        """A row for each step of the future, and a column for each level."""
        # A covariate that has never varied tells it nothing, and costs as much as any other.
        varied = [n for n in range(1, context.shape[1]) if _varies(context[:, n])]
        series = {
            "target": context[:, 0],
            "past_covariates": {str(n): context[:, n] for n in varied},
            "future_covariates": {str(n): future[:, n] for n in varied},
        }
        with _loading:
            pipeline = _pipeline(self.checkpoint)
        (quantiles,), _ = pipeline.predict_quantiles([series], len(future), levels)
        return np.asarray(quantiles[0], np.float64)


def _series(past: Past, issue: Rows) -> tuple[Floats, Floats]:
    """One issue's context and future: a row for each interval, with the load and the covariates."""
    length, steps = _context_length(issue), issue.steps_ahead().astype(np.intp)
    interval, day = issue.interval_seconds * 1e6, DAY // issue.interval_seconds
    issued_at = issue.times("issued_at").view(np.int64)[0]
    newest_end = issued_at - issue.column(issue.own("age_hours"))[0] * HOUR * 1e6
    series = np.full((length + steps.max() + 1, past.values.shape[1]), np.nan)

    places = length + np.round((past.targets - newest_end) / interval).astype(np.intp)
    is_past = (past.known <= issued_at) & (places >= 0) & (places < length)
    series[places[is_past]] = past.values[is_past]
    recent = issue.recent[issue.table["issue"][0], : _RECENT_DAYS * day]
    series[length - len(recent) : length, 0] = recent[::-1]

    # No row has the rest of today as its target, but tomorrow's rows have it as a lag.
    for column, name in enumerate(past.covariates, start=1):
        if issue.has(lag := f"{name}_lag_1d"):
            series[length + steps - day, column] = issue.column(lag)
    series[length + steps, 1:] = issue.matrix(past.covariates)
    first = np.isfinite(series[:length, 0]).argmax()
    return series[first:length], series[length:]


def _covariates(rows: Rows) -> list[str]:
    names = list(rows.external_forecasts)
    for feature in rows.features:
        match feature.definition:
            case Lag(subject="weather", span=None, degrees=None) | Ahead() | Derived():
                names.append(feature.name)
            case Calendar(field="is_holiday", span=None):
                names.append(feature.name)
    return names


def _context_length(rows: Rows) -> int:
    steps = _CONTEXT_DAYS * DAY // rows.interval_seconds
    recent = _RECENT_DAYS * DAY // rows.interval_seconds
    return max(min(steps, _LONGEST_CONTEXT), _SHORTEST_CONTEXT, recent)


def _varies(values: Floats) -> bool:
    return len(np.unique(values[np.isfinite(values)])) > 1


@cache
def _pipeline(checkpoint: str) -> Chronos2Pipeline:
    try:
        return Chronos2Pipeline.from_pretrained(checkpoint, device_map="cpu")
    except (OSError, ValueError, AssertionError) as error:
        raise UserError(
            f'Chronos-2 cannot be loaded from "{checkpoint}": {str(error).splitlines()[0]} Without '
            "the model hub, download amazon/chronos-2 elsewhere and give checkpoint=FOLDER."
        ) from None
