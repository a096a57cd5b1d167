"""Bottom-up reconciliation: a total's forecast is the sum of its parts', and so are its paths.

It follows the batches, in the process that gathers them. Rows are added one by one in the order of
their series, so the sums do not depend on how the series were shared out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise, starmap

import numpy as np
import polars as pl
from msgspec import structs

from featurestore.features.totals import Factors, Totals, read_totals
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.paths import PATHS, bands_of, quantile_levels, sample_paths
from featurestore.stages.problem import Problem, zones_of
from featurestore.storage.database import Connection

_ROW = ["model", "issued_at", "target_at"]  # Those that a frame has tell a series' rows apart.
_SUMMED = ["forecast", "model_forecast"]
# The columns that list several things: what separates those, and the type that puts them in order.
_TEXTS: dict[str, tuple[str, pl.DataType]] = {
    "fallback": ("+", pl.Enum([str(reason.label) for reason in Fallback])),
    "override": ("; ", pl.String()),
}


def bottom_level(db: Connection, problem: Problem) -> tuple[Totals, Problem]:
    """The problem's totals, and what the models forecast: its other series, and the totals' parts."""
    totals = read_totals(db).among(problem.series)
    if not totals.parts:
        return totals, problem
    series = set(problem.series).union(*totals.parts.values()) - totals.parts.keys()
    task = structs.replace(problem.task, series=[*sorted(series)])
    return totals, replace(problem, task=task, zones=zones_of(db, task), paths=True)


def added_up(batches: Iterable[pl.DataFrame], totals: Totals) -> Iterator[pl.DataFrame]:
    """Each batch's forecasts, and the rows of each total once its last part has come.

    A total has a row where all its parts have one.
    """
    sums = {name: _Sum(name, factors) for name, factors in totals.bottom.items()}
    for rows in batches:
        yield rows
        if rows.is_empty() or not sums:
            continue
        series, finished = set(rows["series"].unique()), []
        for name in [name for name, own in sums.items() if not own.awaited.isdisjoint(series)]:
            sums[name].add(rows)
            if not sums[name].awaited:
                finished += sums.pop(name).rows()
        if finished:
            yield pl.concat(finished, how="diagonal")


class _Sum:
    """One total's forecasts by each model, while its parts come in."""

    def __init__(self, name: str, factors: Factors) -> None:
        self.name, self.awaited = name, set(factors)
        self.factors = pl.DataFrame({"series": list(factors), "factor": list(factors.values())})
        self.by_model: dict[object, _RunningSum] = {}

    def add(self, rows: pl.DataFrame) -> None:
        rows = rows.join(self.factors, on="series", maintain_order="left")
        self.awaited.difference_update(rows["series"].unique())
        models = rows.partition_by("model", as_dict=True) if "model" in rows.columns else {(): rows}
        for model, own in models.items():
            if model not in self.by_model:
                self.by_model[model] = _RunningSum(own.filter(series=own["series"][0]))
            self.by_model[model].add(own)

    def rows(self) -> list[pl.DataFrame]:
        found = (own.rows(self.factors.height) for own in self.by_model.values())
        return [rows.with_columns(series=pl.lit(self.name)) for rows in found if rows.height]


class _RunningSum:
    """One model's sums on the rows of the `first` part, whose other columns the total takes."""

    def __init__(self, first: pl.DataFrame) -> None:
        self.first, self.levels = first.drop("factor"), quantile_levels(first)
        self.slots = first.select(_key(first)).with_row_index("slot")
        self.counts = np.zeros(first.height, np.int64)
        self.sums = {name: np.zeros(first.height) for name in _SUMMED if name in first.columns}
        self.errors = np.zeros((first.height, PATHS if self.levels else 0))
        self.texts: dict[str, list[pl.DataFrame]] = {
            name: [] for name in _TEXTS if name in first.columns
        }

    def add(self, rows: pl.DataFrame) -> None:
        rows = rows.join(self.slots, on=_key(rows), maintain_order="left")
        if rows.is_empty():
            return
        slots, factors = rows["slot"].to_numpy(), rows["factor"].to_numpy()
        np.add.at(self.counts, slots, 1)
        for name, sums in self.sums.items():
            np.add.at(sums, slots, factors * rows[name].to_numpy())
        for name, texts in self.texts.items():
            texts.append(rows.select("slot", name).drop_nulls().unique())
        if self.levels:
            errors = sample_paths(rows) - rows["forecast"].to_numpy()[:, None]
            ends = rows["series"].rle().struct.field("len").cum_sum()
            for part in starmap(slice, pairwise([0, *ends])):
                self.errors[slots[part]] += factors[part, None] * errors[part]

    def rows(self, parts: int) -> pl.DataFrame:
        columns = [pl.Series(name, sums, nan_to_null=True) for name, sums in self.sums.items()]
        if self.levels:
            columns += bands_of(self.sums["forecast"][:, None] + self.errors, self.levels)
        rows = self.first.with_columns(*columns, *map(self._joined, self.texts))
        return rows.filter(self.counts == parts)

    def _joined(self, name: str) -> pl.Series:
        """For each row, all that its parts say in that column, each thing once."""
        separator, order = _TEXTS[name]
        text = pl.col(name)
        found = (
            pl.concat(self.texts[name])
            .with_columns(text.str.split(separator))
            .explode(name)
            .unique()
            .sort(text.cast(order))
            .group_by("slot")
            .agg(text.str.join(separator))
        )
        return self.slots.join(found, on="slot", how="left", maintain_order="left")[name]


def _key(rows: pl.DataFrame) -> list[str]:
    return [name for name in _ROW if name in rows.columns]
