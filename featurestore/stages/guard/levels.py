"""Keeps a model at the level that it was fitted at, when the load has since changed its level.

The rows' load is divided by the change, and the model's forecasts are multiplied by it. So any
model follows at once, even one that cannot extrapolate, and none has to unlearn anything.
"""

from dataclasses import replace

import numpy as np
import polars as pl

from featurestore.features.definitions import (
    Definition,
    External,
    ExternalError,
    Lag,
    LastDay,
    State,
)
from featurestore.models.base import Forecast
from featurestore.models.rows import Floats, Integers, Rows

DAYS_NEW = 6  # For so long after a change, rows are labelled and no model learns from them.
_DAYS_TO_SETTLE = 8  # A change is judged again at each issue for so long, and then stands.
_LEVEL = "level against the fit"


def level_ratios(
    changes: dict[int, dict[int, float]], now: Integers, cut_off: int, steps_a_day: int
) -> Floats:
    """At each time, the load's level over the level that a fit as of the step `cut_off` learned.

    `now` has each time's step, and `changes` what was found at some of them: by the step at which
    it began, the log of each change.
    """
    logs, settled = np.zeros(len(now)), 0.0
    unsettled: dict[int, float] = {}
    for n in range(int(now.searchsorted(cut_off)), len(now)) if changes else []:
        oldest = max(now[n] - _DAYS_TO_SETTLE * steps_a_day, cut_off - DAYS_NEW * steps_a_day)
        settled += sum(log for step, log in unsettled.items() if step < oldest)
        unsettled = {step: log for step, log in changes.get(n, {}).items() if step >= oldest}
        logs[n] = settled + sum(unsettled.values())
    return np.exp(logs)


def at_fitted_level(rows: Rows, ratios: Floats, definitions: dict[str, Definition]) -> Rows:
    """The rows with all their load, labels included, divided by each one's ratio."""
    loads = [name for name, definition in definitions.items() if _is_load(definition)]
    issues = rows.table["issue"].to_numpy()
    first, of_issue = issues[0], np.ones(issues[-1] + 1 - issues[0])
    of_issue[issues - first] = ratios
    recent = rows.recent[first : issues[-1] + 1] / of_issue[:, None]
    level = pl.Series(_LEVEL, ratios)
    divided = pl.col(*loads, "label", "first_actual") / level
    return replace(rows.with_columns(divided, level, pl.col("issue") - first), recent=recent)


def at_own_level(forecast: Forecast, rows: Rows) -> Forecast:
    """A forecast of those rows, back at the level that the load has now."""
    if _LEVEL not in rows.table.columns:
        return forecast
    return {name: values * rows.column(_LEVEL) for name, values in forecast.items()}


def _is_load(definition: Definition) -> bool:
    if isinstance(definition, State | Lag):
        return definition.measure == definition.subject
    return isinstance(definition, LastDay | External | ExternalError)
