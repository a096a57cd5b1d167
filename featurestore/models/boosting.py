"""One direct LightGBM model on the training set."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from featurestore.features.definitions import External, Lag, LastDay, State
from featurestore.models import trees
from featurestore.models.base import Fitted, Forecast, Model
from featurestore.models.rows import Floats, Rows, Singles, nears_zero


class Boosting(Model, frozen=True):
    """Gradient-boosted trees. They cannot extrapolate, so they see load relative to its last week."""

    version = 2
    uses_features = True

    trees: Annotated[int, Meta(ge=1, le=100_000)] = 250
    leaves: Annotated[int, Meta(ge=2, le=4096)] = 28
    rate: Annotated[float, Meta(gt=0, le=1)] = 0.1

    def fit(self, rows: Rows) -> Fitted:
        label = rows.column("label")
        names = [f.name for f in rows.numeric_features if rows.table[f.name].count()]
        holidays = rows.holiday_names().drop_nulls().unique().sort()
        fitted: Fitted = {
            "names": np.array(names, dtype=str),
            "holidays": np.array(holidays, dtype=str),
            "usual": np.array([label.mean(), max(np.abs(label).mean(), 1e-9)]),
            "nears_zero": np.array(nears_zero(label)),
        }
        inputs, level, size = _relative(fitted, rows)
        target = (label - level) / size
        # The change from a known value is easier to learn, where it is far smaller than the value.
        changes = target - _anchors(inputs, names, rows)
        sizes = np.abs(changes).mean(axis=1)
        anchor = np.r_[sizes[0], 2 * sizes[1:]].argmin()
        wanted = changes[anchor]
        model = trees.grow(
            inputs,
            wanted,
            self.trees,
            objective="huber",
            alpha=max(0.5 * float(wanted.std()), 1e-9),
            num_leaves=self.leaves,
            learning_rate=self.rate,
            feature_fraction=0.35,
            bagging_fraction=0.5,
            bagging_freq=5,
            min_data_in_leaf=int(np.clip(len(label) // 200, 3, 100)),
            max_bin=63,
        )
        return fitted | {"trees": model, "anchor": np.array(anchor)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        inputs, level, size = _relative(state, rows)
        relative = trees.apply(str(state["trees"]), inputs)
        relative += _anchors(inputs, list(state["names"]), rows)[int(state["anchor"])]
        return {"forecast": level + size * relative}


def _relative(fitted: Fitted, rows: Rows) -> tuple[Singles, Floats, Floats]:
    """The inputs, and each row's level and size: its load is level + size * (relative load)."""
    names = [str(name) for name in fitted["names"]]
    usual_level, usual_size = np.asarray(fitted["usual"])
    level, size = (np.full(len(rows), usual) for usual in (usual_level, usual_size))
    # Net load that follows the wind or the sun has no level of the week to be relative to.
    if (week := rows.own("mean_168h")) in names and not fitted["nears_zero"]:
        level = np.nan_to_num(rows.column(week), nan=usual_level)
        size = np.maximum(np.abs(level), 0.25 * usual_size)
    levels: dict[str, tuple[Floats, Floats]] = {rows.target: (level, size)}
    if "load_mean_168h" in names:  # Beside daily energy, load has a level of its own.
        load = rows.column("load_mean_168h")
        levels.setdefault("load", (load, np.abs(load).clip(1e-9)))

    inputs = np.empty((len(rows), len(names) + 1), np.float32, order="F")
    definitions = {feature.name: feature.definition for feature in rows.features}
    for column, name in enumerate(names):
        values = rows.column(name)
        match definitions.get(name):
            case State(measure=measure, statistic="std") if measure in levels:
                values = values / levels[measure][1]
            case State(measure=measure) | Lag(measure=measure) if (
                measure in levels and name != week
            ):
                values = (values - levels[measure][0]) / levels[measure][1]
            case External(like=Lag(subject="energy")) if "energy" in levels:
                values = (values - level) / size
            case LastDay() | External() if "load" in levels:
                values = (values - levels["load"][0]) / levels["load"][1]
        inputs[:, column] = values
    codes = {str(name): code for code, name in enumerate(fitted["holidays"], start=1)}
    inputs[:, -1] = rows.holiday_names().replace_strict(codes, default=0) if codes else 0
    return inputs, level, size


def _anchors(inputs: Singles, names: list[str], rows: Rows) -> Floats:
    """A row each for the week's mean, the latest value, the same time in the last two weeks, and
    each forecast by others."""
    latest, week, fortnight, *theirs = (
        np.nan_to_num(inputs[:, names.index(name)]) if name in names else np.zeros(len(inputs))
        for name in (*map(rows.own, ("latest", "lag_7d", "lag_14d")), *rows.external_forecasts)
    )
    return np.array([np.zeros(len(inputs)), latest, (week + fortnight) / 2, *theirs])
