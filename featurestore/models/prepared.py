"""Standardising, and then PCA, as a step before a model: `ridge:pca=0.9`."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import numpy as np
import polars as pl
from msgspec import Meta, Struct

from featurestore.features.definitions import Feature, State
from featurestore.models.base import Fitted, Forecast, Model, Needs, PastErrors
from featurestore.models.matrix import learn_columns, standardised
from featurestore.models.rows import Rows
from featurestore.project import Target

_INNER = "model/"


class Steps(Struct, frozen=True):
    """`pca` is a number of components or, below 1, the share of the variance that they must hold."""

    standardise: bool = False
    pca: Annotated[int, Meta(ge=1)] | Annotated[float, Meta(gt=0, lt=1)] | None = None


class Prepared(Model, frozen=True):
    """A model behind those steps. They learn from the rows of the fit alone."""

    uses_features = True

    steps: Steps
    model: Model

    @property
    def is_saved(self) -> bool:
        return self.model.is_saved

    @property
    def quantile_levels(self) -> dict[str, float]:
        return self.model.quantile_levels

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return self.model.needs(target, interval_seconds)

    def fit(self, rows: Rows) -> Fitted:
        fitted, pca = learn_columns(rows), self.steps.pca
        if pca and len(fitted["columns"]):
            from sklearn.decomposition import PCA  # It takes a second to import.

            count = min(pca, len(rows), len(fitted["columns"]))
            found = PCA(count, svd_solver="covariance_eigh").fit(standardised(fitted, rows))
            fitted["axes"] = found.components_.T
            fitted["variance"] = found.explained_variance_ratio_.cumsum()
        learned = self.model.fit(_transformed(fitted, rows))
        return fitted | {_INNER + key: part for key, part in learned.items()}

    def update(self, fitted: Fitted, rows: Rows, until: datetime) -> tuple[Fitted, Any]:
        return fitted, self.model.update(_inner(fitted), _transformed(fitted, rows), until)

    def predict(self, state: tuple[Fitted, Any], rows: Rows) -> Forecast:
        fitted, inner_state = state
        return self.model.predict(inner_state, _transformed(fitted, rows))

    def past_errors(self, state: tuple[Fitted, Any]) -> PastErrors | None:
        return self.model.past_errors(state[1])

    def facts(self, fitted: Fitted) -> dict[str, float]:
        facts = self.model.facts(_inner(fitted))
        if "variance" not in fitted:
            return facts
        return facts | {
            "features": len(fitted["columns"]),
            "components": len(fitted["variance"]),
            "variance": float(fitted["variance"][-1]),
        }


def _inner(fitted: Fitted) -> Fitted:
    return {k.removeprefix(_INNER): part for k, part in fitted.items() if k.startswith(_INNER)}


def _transformed(fitted: Fitted, rows: Rows) -> Rows:
    values = standardised(fitted, rows)
    if "axes" in fitted:
        # Unlike a matrix product, this gives a row the same bits whichever rows are beside it.
        values = np.einsum("rf,fc->rc", np.ascontiguousarray(values), np.asarray(fitted["axes"]))
    columns = [pl.Series(f"input {n}", column) for n, column in enumerate(values.T, 1)]
    # As measures that no model knows, they are taken for plain numbers.
    features = [
        Feature(c.name, "weather", State("weather", c.name, "latest"), "", "") for c in columns
    ]
    return replace(rows, table=rows.table.with_columns(columns), features=features)
