"""What a model is given, and what it must do."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl
from msgspec import Struct
from numpy.typing import NDArray

from featurestore.errors import UserError
from featurestore.features.catalog import Feature
from featurestore.project import HOUR, Target

Floats = NDArray[np.float64]
Fitted = dict[str, NDArray[Any] | str]
"""All that a fit learned. It is saved as it is, so it holds no objects."""


@dataclass(frozen=True)
class Rows:
    """One series' forecasts to learn from or to make, by `issued_at` and then `target_at`.

    `table` has those two times and the features. Rows to fit on also have `label`, as known at the
    cut-off. All rows have `first_actual` and `first_actual_at`: a model may learn from
    such a value only for rows issued at that time or later.

    `features` are those that the model may use. `recent[table["issue"]]` holds the last values
    known at each row's issue, the newest first. `target` is what is forecast.
    """

    table: pl.DataFrame
    features: list[Feature]
    recent: Floats
    interval_seconds: int
    target: Target = "load"

    def where(self, keep: pl.Expr | pl.Series) -> "Rows":
        kept = self.table.select(keep).to_series().arg_true()
        if len(kept) and kept[-1] - kept[0] + 1 == len(kept):  # A slice copies nothing.
            return replace(self, table=self.table.slice(kept[0], len(kept)))
        return replace(self, table=self.table[kept])

    def by_series(self) -> dict[str, "Rows"]:
        """Of rows that are several series', one after another."""
        runs = self.table["series"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        return {
            name: replace(self, table=self.table.slice(end - count, count))
            for count, name, end in runs.rows()
        }

    def own(self, name: str) -> str:
        """The name of a feature of what is forecast: `latest` is `load_latest` or `energy_latest`."""
        return own_feature(self.target, name)

    def has(self, name: str) -> bool:
        return name in self._names

    @cached_property
    def _names(self) -> set[str]:
        return {feature.name for feature in self.features}

    def column(self, name: str) -> Floats:
        """A column as numbers, with NaN where it is null."""
        column = self.table.get_column(name, default=None)
        if column is None:
            raise UserError(f'The model needs the feature "{name}", which its rows lack.')
        is_boxed = column.dtype == pl.Boolean and column.has_nulls()
        return np.asarray((column.cast(pl.Float64) if is_boxed else column).to_numpy(), np.float64)

    def times(self, name: str) -> NDArray[np.datetime64]:
        """A column of times in microseconds, with NaT where it is null."""
        return self.table[name].to_numpy().astype("datetime64[us]", copy=False)

    def steps_ahead(self) -> Floats:
        """How many intervals lie between the newest known value and the target."""
        hours = self.column("lead_hours") + self.column(self.own("age_hours"))
        return np.round(hours * HOUR / self.interval_seconds)

    def matrix(self, names: list[str]) -> Floats:
        matrix = np.empty((self.table.height, len(names)), order="F")
        for index, name in enumerate(names):
            matrix[:, index] = self.column(name)
        return matrix


def own_feature(target: Target, name: str) -> str:
    # A day has no time of day to match, so its last day is simply the latest.
    return "energy_latest" if (target, name) == ("energy", "last_day") else f"{target}_{name}"


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """A model's fields are its parameters, as in `ar:window=30`."""

    learns: ClassVar[bool] = True
    # A model that uses the task's features is fitted again without those that a row lacks.
    uses_features: ClassVar[bool] = False

    @property
    def is_saved(self) -> bool:
        """Whether a run keeps its fit. If not, the fit is made again from the store when needed."""
        return True

    def facts(self, fitted: Fitted) -> dict[str, float]:
        """What a fit decided that is worth reporting, such as its number of components."""
        return {}

    def recent_values(self, interval_seconds: int) -> int:
        """How many of the last known values it needs in `Rows.recent`."""
        return 0

    def warm_up(self) -> None:
        """Imports what it needs, in a thread of its own while the rows are read. It never raises."""

    def fit(self, rows: Rows) -> Fitted:
        return {}

    def predict(self, fitted: Fitted, rows: Rows) -> dict[str, Floats]:
        """`forecast` and any quantiles (`q10`, ...) for every row; NaN where it cannot say."""
        raise NotImplementedError
