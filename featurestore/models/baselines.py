"""Naive forecasts, which repeat a known value. Any model worth running has to beat them."""

from typing import ClassVar

import numpy as np

from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.rows import Rows, own_feature
from featurestore.project import Target

SAME_TIME_OF_DAY = ["last_day", *(f"lag_{days}d" for days in (1, 2, 3, 7, 14))]


class Baseline(Model, frozen=True):
    """Repeats the first known of its `preferred` features, named as for `Rows.own`."""

    learns = False
    preferred: ClassVar[list[str]]

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs([own_feature(target, name) for name in self.preferred])

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        forecast = np.full(len(rows), np.nan)
        for name in self.preferred:
            np.copyto(forecast, rows.column(rows.own(name)), where=np.isnan(forecast))
        return {"forecast": forecast}


class Persistence(Baseline, frozen=True):
    """The same local time on the latest day known."""

    preferred: ClassVar[list[str]] = [*SAME_TIME_OF_DAY, "latest"]


class LastWeek(Baseline, frozen=True):
    """The same local time a week before."""

    preferred: ClassVar[list[str]] = ["lag_7d", "lag_14d", *Persistence.preferred]


class Latest(Baseline, frozen=True):
    """The latest value known."""

    preferred: ClassVar[list[str]] = ["latest", *SAME_TIME_OF_DAY]
