"""Models whose label is 1 for a high day and 0 otherwise, and whose forecast is a probability."""

from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from sklearn import ensemble, linear_model

from featurestore.models import trees
from featurestore.models.adapters.scikit import Count, Estimator, Penalty, RandomForest, Rate, Trees
from featurestore.models.base import Fitted, Forecast, Model
from featurestore.models.matrix import standardised
from featurestore.models.rows import Floats, Rows


class Majority(Model, frozen=True):
    """Always the commoner class of the training days."""

    def fit(self, rows: Rows) -> Fitted:
        return {"share": np.array(rows.column("label").mean())}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        return {"forecast": np.full(len(rows), state["share"])}


def _chance(estimator: Any, known: Floats, label: Floats, asked: Floats) -> Floats:
    return np.asarray(estimator.fit(known, label).predict_proba(asked)[:, 1], dtype=np.float64)


class Logistic(Estimator, frozen=True):
    """On the standardised features, with the ridge penalty `alpha`."""

    alpha: Penalty = 1.0

    def inputs(self, fitted: Fitted, rows: Rows) -> Floats:
        return standardised(fitted, rows)

    def answer(self, known: Floats, label: Floats, asked: Floats) -> Floats:
        estimator = linear_model.LogisticRegression(max_iter=2000)
        # scikit-learn 1.10 replaces C, and Python 3.11 gets only earlier releases.
        has_alpha = "alpha" in estimator.get_params()
        estimator.set_params(**{"alpha": self.alpha} if has_alpha else {"C": 1 / self.alpha})
        return _chance(estimator, known, label, asked)


class Forest(RandomForest, frozen=True):
    share: Rate = 0.33

    def answer(self, known: Floats, label: Floats, asked: Floats) -> Floats:
        return _chance(ensemble.RandomForestClassifier(**self.settings()), known, label, asked)


class Boosting(Estimator, frozen=True):
    trees: Trees = 200
    leaves: Annotated[int, Meta(ge=2, le=4096)] = 6
    leaf: Count = 10
    rate: Rate = 0.05

    def answer(self, known: Floats, label: Floats, asked: Floats) -> Floats:
        model = trees.grow(
            known.astype(np.float32),
            label,
            self.trees,
            objective="binary",
            num_leaves=self.leaves,
            min_data_in_leaf=self.leaf,
            learning_rate=self.rate,
        )
        return trees.apply(model, asked.astype(np.float32))
