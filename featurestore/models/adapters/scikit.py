"""scikit-learn's regressors, on the task's features."""

import json
from contextlib import suppress
from functools import cache
from typing import Annotated, Any

import numpy as np
from msgspec import Meta
from sklearn import ensemble, linear_model
from sklearn.utils import all_estimators
from threadpoolctl import threadpool_limits

from featurestore.errors import UserError, suggest
from featurestore.models.base import Fitted, Forecast, Model
from featurestore.models.matrix import filled, learn_columns, standardised
from featurestore.models.rows import Floats, Rows

Trees = Annotated[int, Meta(ge=1, le=100_000)]
Count = Annotated[int, Meta(ge=1, le=100_000)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Penalty = Annotated[float, Meta(gt=0, le=1e12)]


class Linear(Model, frozen=True):
    """Least squares on the standardised features."""

    uses_features = True

    def estimator(self) -> Any:
        # Features such as temperature, hdd and cdd are collinear, which so slight a penalty settles.
        return linear_model.Ridge(alpha=1e-6)

    def fit(self, rows: Rows) -> Fitted:
        fitted, label = learn_columns(rows), rows.column("label")
        if not len(fitted["columns"]):
            return fitted | {"weights": np.array([label.mean()])}
        found = self.estimator().fit(standardised(fitted, rows), label)
        return fitted | {"weights": np.r_[found.intercept_, found.coef_]}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        weights = np.asarray(state["weights"])
        return {"forecast": weights[0] + (standardised(state, rows) * weights[1:]).sum(axis=1)}


class Ridge(Linear, frozen=True):
    alpha: Penalty = 1.0

    def estimator(self) -> Any:
        return linear_model.Ridge(alpha=self.alpha)


class Estimator(Model, frozen=True):
    """scikit-learn saves only pickles, so a fit is its training rows, and predicting learns them."""

    uses_features = True

    @property
    def is_saved(self) -> bool:
        return False

    def estimator(self) -> Any:
        raise NotImplementedError

    def inputs(self, fitted: Fitted, rows: Rows) -> Floats:
        return filled(fitted, rows)

    def answer(self, known: Floats, label: Floats, asked: Floats) -> Floats:
        return np.ravel(self.estimator().fit(known, label).predict(asked)).astype(np.float64)

    def fit(self, rows: Rows) -> Fitted:
        fitted = learn_columns(rows)
        return fitted | {"inputs": self.inputs(fitted, rows), "label": rows.column("label")}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        known, label = np.asarray(state["inputs"]), np.asarray(state["label"])
        if not known.size or not len(rows) or label.min() == label.max():
            return {"forecast": np.full(len(rows), label.mean())}
        with threadpool_limits(1, "openmp"):
            return {"forecast": self.answer(known, label, self.inputs(state, rows))}


class RandomForest(Estimator, frozen=True):
    """`leaf` is the fewest rows in a leaf, and `share` the share of features tried at each split."""

    trees: Trees = 200
    depth: Count | None = None
    leaf: Count = 3
    share: Rate = 1.0
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    def estimator(self) -> Any:
        return ensemble.RandomForestRegressor(**self.settings())

    def settings(self) -> dict[str, object]:
        return {
            "n_estimators": self.trees,
            "max_depth": self.depth,
            "min_samples_leaf": self.leaf,
            "max_features": self.share,
            "random_state": self.seed,
        }


class HistGradientBoosting(Estimator, frozen=True):
    trees: Trees = 300
    depth: Count | None = 8
    rate: Rate = 0.05

    def estimator(self) -> Any:
        # Its early stopping would hold out random rows, whose neighbours in time give them away.
        return ensemble.HistGradientBoostingRegressor(
            max_iter=self.trees,
            max_depth=self.depth,
            learning_rate=self.rate,
            early_stopping=False,
            random_state=0,
        )


class ByPath(Estimator, frozen=True):
    """Any regressor of scikit-learn, such as `sklearn.svm.SVR:C=10`, with its own parameters."""

    path: str
    parameters: dict[str, str]

    def __post_init__(self) -> None:
        self.estimator()

    def estimator(self) -> Any:
        kind = _regressor(self.path)
        try:
            estimator = kind()
        except TypeError:
            raise UserError(f"{self.path} is made of other estimators. Name a plain one.") from None
        known = estimator.get_params(deep=False)
        if unknown := sorted(self.parameters.keys() - known.keys()):
            key = unknown[0]
            raise UserError(f'{self.path} has no parameter "{key}". {suggest(key, known)}')
        seeded = {"random_state": 0} if "random_state" in known else {}
        return estimator.set_params(**seeded | {k: _read(v) for k, v in self.parameters.items()})

    def answer(self, known: Floats, label: Floats, asked: Floats) -> Floats:
        try:
            return super().answer(known, label, asked)
        except (ValueError, TypeError, MemoryError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise UserError(
                f"{self.path} cannot be fitted: {cause}. Change its parameters, or the model."
            ) from None


@cache
def _regressor(path: str) -> Any:
    """Looks the path up and never imports it, since it may come from someone else's run."""
    found = all_estimators(type_filter="regressor")
    kinds = {f"{kind.__module__.partition('._')[0]}.{name}": kind for name, kind in found}
    if path not in kinds:
        raise UserError(f'"{path}" is not a regressor of scikit-learn. {suggest(path, kinds)}')
    return kinds[path]


def _read(text: str) -> object:
    """A number, true, false or none, or else a word. `64/32` is a tuple."""
    if "/" in text:
        return tuple(_read(part) for part in text.split("/") if part)
    with suppress(ValueError):
        return json.loads(text.lower().replace("none", "null"))
    return text
