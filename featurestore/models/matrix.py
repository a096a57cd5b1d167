"""The task's features as a matrix without gaps, for models that take plain numbers."""

import numpy as np

from featurestore.features.definitions import Lag
from featurestore.models.base import Fitted
from featurestore.models.baselines import Persistence
from featurestore.models.rows import Floats, Rows


def learn_columns(rows: Rows) -> Fitted:
    """The numeric features that vary over these rows, with their means and spreads."""
    numeric = (feature.name for feature in rows.numeric_features)
    names = [name for name in numeric if rows.table[name].drop_nulls().n_unique() > 1]
    values = _with_stand_ins(names, rows)
    spreads = np.nanstd(values, axis=0)
    return {
        "columns": np.array(names, dtype=str),
        "means": np.nanmean(values, axis=0),
        "spreads": np.where(spreads > 0, spreads, 1.0),
    }


def filled(fitted: Fitted, rows: Rows) -> Floats:
    """A missing lag of the target is the persistence forecast; anything else, its training mean."""
    values = _with_stand_ins([str(name) for name in fitted["columns"]], rows)
    return np.where(np.isfinite(values), values, np.asarray(fitted["means"]))


def standardised(fitted: Fitted, rows: Rows) -> Floats:
    standard: Floats = filled(fitted, rows) - np.asarray(fitted["means"])
    return standard / np.asarray(fitted["spreads"], dtype=np.float64)


def _with_stand_ins(names: list[str], rows: Rows) -> Floats:
    values = rows.matrix(names)
    definitions = {feature.name: feature.definition for feature in rows.features}
    repeated = Persistence().predict({}, rows)["forecast"]
    for column, name in zip(values.T, names, strict=True):
        definition = definitions.get(name)
        if isinstance(definition, Lag) and definition.measure == rows.target:
            np.copyto(column, repeated, where=np.isnan(column))
    return values
