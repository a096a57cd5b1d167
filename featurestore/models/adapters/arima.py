"""statsmodels' ARIMA: estimated at the cut-off, and run at each issue on the values known then."""

import warnings
from threading import Lock
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta
from statsmodels.tsa.arima.model import ARIMA

from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.rows import Floats, Rows
from featurestore.project import Target

_LONGEST_FIT = 10_000  # Intervals. A handful of parameters gains nothing from more.
_quiet = Lock()  # Warning filters are the whole process's.


class Arima(Model, frozen=True):
    """ARIMA(p, d, q), whose state at an issue comes from the last `window` known values."""

    p: Annotated[int, Meta(ge=0, le=48)] = 1
    d: Annotated[int, Meta(ge=0, le=2)] = 1
    q: Annotated[int, Meta(ge=0, le=48)] = 1
    window: Annotated[int, Meta(ge=50, le=1000)] = 96

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs(recent_values=self.window)

    def fit(self, rows: Rows) -> Fitted:
        seconds = pl.col("target_at").dt.epoch("s")
        back = ((seconds.max() - seconds) / rows.interval_seconds).round().cast(pl.Int64)
        known = rows.table.select("label", back=back).filter(pl.col("back") < _LONGEST_FIT)
        steps, label = known["back"].to_numpy(), known["label"].to_numpy()
        # Centred and scaled, since the filter's start assumes values of a modest size.
        level, values = label.mean(), np.full(steps.max() + 1, np.nan)
        values[steps] = (label - level) / (label.std() or 1.0)
        with _quiet, warnings.catch_warnings(action="ignore"):  # About its starting values.
            parameters = self._model(values[::-1]).fit(return_params=True)
        return {"parameters": np.asarray(parameters), "level": np.array(level)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        """A forecast is linear in the window, so each value's weight is found once for all issues."""
        steps = np.nan_to_num(rows.steps_ahead()).clip(0).astype(np.intp)
        weights = np.array(
            [
                self._model(pulse[::-1])
                .filter(state["parameters"], cov_type="none")
                .forecast(int(steps.max(initial=0)) + 1)
                for pulse in np.eye(self.window)
            ]
        )
        level, issue = np.asarray(state["level"]), rows.table["issue"].to_numpy()
        terms = (
            (rows.recent[issue, back] - level) * weights[back, steps] for back in range(self.window)
        )
        return {"forecast": level + sum(terms)}

    def _model(self, values: Floats) -> Any:
        return ARIMA(values, order=(self.p, self.d, self.q), trend="n")
