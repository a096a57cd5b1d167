"""XGBoost on the task's features."""

from typing import Annotated

import numpy as np
import xgboost
from msgspec import Meta

from featurestore.models.base import Fitted, Forecast, Model
from featurestore.models.matrix import filled, learn_columns
from featurestore.models.rows import Floats, Rows

_HELD_OUT = 0.2


class XGBoost(Model, frozen=True):
    """Stops early on the last fifth of its training rows, then grows that many trees on them all.

    `trees` is the most that it grows, and `patience` how many may pass without a gain.
    """

    uses_features = True

    trees: Annotated[int, Meta(ge=1, le=100_000)] = 1000
    depth: Annotated[int, Meta(ge=1, le=32)] = 6
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.05
    patience: Annotated[int, Meta(ge=1)] = 50

    def fit(self, rows: Rows) -> Fitted:
        fitted, label = learn_columns(rows), rows.column("label")
        inputs, split = _inputs(fitted, rows), int(len(label) * (1 - _HELD_OUT))
        settings = {"max_depth": self.depth, "eta": self.rate, "nthread": 1, "seed": 0}

        def part(which: slice) -> xgboost.DMatrix:
            return xgboost.DMatrix(inputs[which], label[which], nthread=1)

        trial = xgboost.train(
            settings,
            part(slice(split)),
            self.trees,
            evals=[(part(slice(split, None)), "held_out")],
            early_stopping_rounds=self.patience,
            verbose_eval=False,
        )
        count = trial.best_iteration + 1
        grown = xgboost.train(settings, part(slice(None)), count)
        return fitted | {"trees": grown.save_raw("json").decode(), "count": np.array(count)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        booster = xgboost.Booster(model_file=bytearray(str(state["trees"]), "utf-8"))
        booster.set_param("nthread", 1)
        return {"forecast": np.asarray(booster.inplace_predict(_inputs(state, rows)), np.float64)}

    def facts(self, fitted: Fitted) -> dict[str, float]:
        return {"trees": np.asarray(fitted["count"]).item()}


def _inputs(fitted: Fitted, rows: Rows) -> Floats:
    """XGBoost needs at least one column."""
    return filled(fitted, rows) if len(fitted["columns"]) else np.zeros((len(rows), 1))
