"""The optional models, which run only when they are named. Their adapters are imported then."""

from importlib import import_module
from importlib.util import find_spec

from featurestore.errors import UserError
from featurestore.models.base import Model

# Each one's place under `adapters`.
OPTIONAL = {
    "linear": "scikit.Linear",
    "ridge": "scikit.Ridge",
    "random_forest": "scikit.RandomForest",
    "hist_gradient_boosting": "scikit.HistGradientBoosting",
    "xgboost": "xgboost.XGBoost",
    "prophet": "prophet.Prophet",
    "arima": "arima.Arima",
    "lstm": "lstm.Lstm",
    "chronos": "chronos.Chronos",
}
CLASSIFIERS = {
    "majority": "classifiers.Majority",
    "logistic": "classifiers.Logistic",
    "random_forest": "classifiers.Forest",
    "lightgbm": "classifiers.Boosting",
}
BY_PATH = "scikit.ByPath"
# The library behind each adapter that is an extra of the same name.
_EXTRAS = {
    "xgboost": "xgboost",
    "prophet": "prophet",
    "arima": "statsmodels",
    "lstm": "torch",
    "chronos": "chronos",
}


def adapter(place: str) -> type[Model]:
    module, _, name = place.partition(".")
    if module in _EXTRAS and find_spec(_EXTRAS[module]) is None:
        raise UserError(
            f"The model {module} needs {_EXTRAS[module]}, which is not installed. Install it with "
            f"`pip install '.[{module}]'` or `uv sync --extra {module}`, in a clone."
        )
    kind: type[Model] = getattr(import_module(f"featurestore.models.adapters.{module}"), name)
    return kind
