"""A model takes its inputs by name."""

import numpy as np
import polars as pl
import pytest

from featurestore import UserError
from featurestore.features.definitions import Feature, Lag
from featurestore.models.registry import parse_model
from featurestore.models.rows import Rows

FEATURES = [Feature(name, "weather", Lag("weather", name), "", "") for name in ("temp", "lag")]


def rows(**columns):
    return Rows(pl.DataFrame(columns), FEATURES, np.empty((0, 0)), 3600)


def test_column_order_changes_nothing_and_a_missing_column_is_named():
    random = np.random.default_rng(0)
    temp, lag = random.uniform(-10, 30, 3000), random.uniform(500, 1500, 3000)
    model = parse_model("lightgbm")
    fitted = model.fit(rows(temp=temp, lag=lag, label=lag - 10 * temp))
    [one] = model.predict(fitted, rows(temp=[5.0], lag=[900.0]))["forecast"]
    [other] = model.predict(fitted, rows(lag=[900.0], temp=[5.0]))["forecast"]
    assert one == other == pytest.approx(850, abs=40)
    with pytest.raises(UserError, match='"temp"'):
        model.predict(fitted, rows(lag=[900.0]))
