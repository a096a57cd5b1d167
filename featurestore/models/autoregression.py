"""Least squares on the last known values, with a fit of its own for each number of steps ahead."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import polars as pl
from msgspec import Meta
from numpy.typing import NDArray

from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.rows import Floats, Rows
from featurestore.project import DAY, Target

_ROWS_PER_WEIGHT = 2


class Autoregression(Model, frozen=True):
    """A direct autoregression on `window` values: by default two days of them, from 30 to 96."""

    window: Annotated[int, Meta(ge=1, le=1000)] | None = None

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs(recent_values=self._window(interval_seconds))

    def _window(self, interval_seconds: int) -> int:
        return self.window or min(max(2 * DAY // interval_seconds, 30), 96)

    def fit(self, rows: Rows) -> Fitted:
        label, leads, weights = rows.column("label"), [], []
        for lead, index, inputs in self._by_lead(rows):
            # A short history supports fewer weights, so the oldest values go unused.
            width = min(inputs.shape[1], len(index) // _ROWS_PER_WEIGHT)
            if width > inputs.shape[1] - self._window(rows.interval_seconds):
                centre, level = inputs.mean(axis=0), label[index].mean()
                slopes = np.zeros(inputs.shape[1])
                slopes[:width] = _least_squares((inputs - centre)[:, :width], label[index] - level)
                leads.append(lead)
                weights.append(np.r_[level - centre @ slopes, slopes])
        return {"leads": np.array(leads), "weights": np.array(weights)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        weights = dict(zip(np.asarray(state["leads"]), np.asarray(state["weights"]), strict=True))
        forecast = np.full(len(rows), np.nan)
        for lead, index, inputs in self._by_lead(rows):
            if lead in weights:
                forecast[index] = weights[lead][0] + (inputs * weights[lead][1:]).sum(axis=1)
        return {"forecast": forecast}

    def _by_lead(self, rows: Rows) -> Iterator[tuple[int, NDArray[np.intp], Floats]]:
        """The rows with complete inputs, by steps from the newest known value to the target."""
        recent = rows.recent[:, : self._window(rows.interval_seconds)]
        issue, calendar = rows.table["issue"].to_numpy(), self._calendar(rows)
        groups = (
            pl.select(lead=pl.Series(rows.steps_ahead()).cast(pl.Int64, strict=False))
            .with_row_index()
            .filter(pl.Series(np.isfinite(recent.sum(axis=1))[issue]))
            .group_by("lead", maintain_order=True)
        )
        for (lead,), group in groups:
            index = group["index"].to_numpy().astype(np.intp)
            yield lead, index, np.hstack([calendar[index], recent[issue[index]]])

    def _calendar(self, rows: Rows) -> Floats:
        return np.empty((len(rows), 0))


class CalendarAutoregression(Autoregression, frozen=True):
    """The same, with the target's weekday (and so the weekend), holiday and bridge day."""

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs(["weekday", "is_holiday", "is_bridge_day"], self._window(interval_seconds))

    def _calendar(self, rows: Rows) -> Floats:
        weekdays = rows.column("weekday")[:, None] == np.arange(2, 8)
        return np.hstack([weekdays, rows.matrix(["is_holiday", "is_bridge_day"])])


def _least_squares(inputs: Floats, target: Floats) -> Floats:
    """Scaled normal equations: quick on long histories, and safe where columns repeat."""
    size = np.sqrt((inputs**2).sum(axis=0))
    size[size == 0] = 1.0
    gram = inputs.T @ inputs / np.outer(size, size)
    slopes: Floats = np.linalg.lstsq(gram, inputs.T @ target / size, rcond=1e-10)[0] / size
    return slopes
