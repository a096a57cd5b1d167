"""The rows that a model learns from and forecasts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from featurestore.errors import UserError
from featurestore.features.definitions import External, Feature, Lag
from featurestore.project import DAY, HOUR, Target

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

WEATHER_OBSERVED = "weather observed"
"""A column of rows to fit on: true where the weather observed stands in for a forecast."""


@dataclass(frozen=True)
class Rows:
    """One series' rows, a row for each issue and target, sorted by `issued_at` and `target_at`.

    `table` has those two times and the features. Rows to fit on also have `label`, the target's
    value as known at the cut-off. Rows to fit or update on have `first_actual`, its first version,
    which may affect only forecasts issued at or after `first_actual_at`.

    `features` are those that the model may use. `recent[table["issue"]]` holds the last values
    known at each row's issue, the newest first. `grid_seconds` is the project's interval, in which
    features count their steps. `target` is what is forecast.
    """

    table: pl.DataFrame
    features: list[Feature]
    recent: Floats
    grid_seconds: int
    target: Target = "load"

    def __len__(self) -> int:
        return self.table.height

    def __getitem__(self, rows: slice | Integers) -> "Rows":
        return replace(self, table=self.table[rows])

    @property
    def interval_seconds(self) -> int:
        """The length of a target."""
        return DAY if self.target == "energy" else self.grid_seconds

    def where(self, keep: pl.Expr | Flags) -> "Rows":
        if isinstance(keep, pl.Expr):
            keep = self.table.with_columns(_keep=keep.fill_null(False))["_keep"].to_numpy()
        kept = np.flatnonzero(keep)
        if len(kept) and kept[-1] - kept[0] + 1 == len(kept):  # A slice copies nothing.
            return replace(self, table=self.table.slice(kept[0], len(kept)))
        return replace(self, table=self.table[kept])

    def with_columns(self, *columns: pl.Expr | pl.Series) -> "Rows":
        return replace(self, table=self.table.with_columns(columns))

    def by_series(self) -> dict[str, "Rows"]:
        """Each series' rows, from rows that hold several series one after another."""
        runs = self.table["series"].rle().struct.unnest().with_columns(end=pl.col("len").cum_sum())
        return {
            name: replace(self, table=self.table.slice(end - count, count))
            for count, name, end in runs.rows()
        }

    def own(self, name: str) -> str:
        """The name of a feature of what is forecast: `latest` is `load_latest` or `energy_latest`."""
        return own_feature(self.target, name)

    def has(self, name: str) -> bool:
        """Whether the model may use that feature."""
        return name in self._names

    @cached_property
    def _names(self) -> set[str]:
        return {feature.name for feature in self.features}

    @property
    def numeric_features(self) -> list[Feature]:
        return [feature for feature in self.features if not feature.is_text]

    @property
    def external_forecasts(self) -> list[str]:
        """The features that are someone else's forecast of the target."""
        return [
            feature.name
            for feature in self.features
            if isinstance(feature.definition, External)
            and feature.definition.is_at_target
            and feature.definition.like == Lag(self.target, self.target)
        ]

    def holiday_names(self) -> pl.Series:
        """Each row's holiday, the one feature that is text. Null throughout if it may not be used."""
        name = next((feature.name for feature in self.features if feature.is_text), None)
        return (
            self.table[name]
            if name
            else pl.Series(dtype=pl.String).extend_constant(None, len(self))
        )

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
        matrix = np.empty((len(self), len(names)), order="F")
        for index, name in enumerate(names):
            matrix[:, index] = self.column(name)
        return matrix


def nears_zero(load: Floats) -> bool:
    """Whether load comes near zero or below. It then does not move in proportion to its level."""
    return bool(np.quantile(load, 0.01) < 0.25 * (np.abs(load).mean() or 1.0))


def own_feature(target: Target, name: str) -> str:
    # A day has no time of day to match, so its last day is simply the latest.
    return "energy_latest" if (target, name) == ("energy", "last_day") else f"{target}_{name}"
