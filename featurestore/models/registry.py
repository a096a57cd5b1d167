"""Models by the names that `--model` takes."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import TypeVar

import msgspec

from featurestore.errors import UserError, suggest
from featurestore.models.autoregression import Autoregression, CalendarAutoregression
from featurestore.models.base import Model
from featurestore.models.baselines import LastWeek, Latest, Persistence
from featurestore.models.blend.model import Blend
from featurestore.models.boosting import Boosting
from featurestore.models.optional import BY_PATH, CLASSIFIERS, OPTIONAL, adapter
from featurestore.models.prepared import Prepared, Steps

MODELS: dict[str, type[Model]] = {
    "persistence": Persistence,
    "last_week": LastWeek,
    "latest": Latest,
    "ar": Autoregression,
    "ar_calendar": CalendarAutoregression,
    "lightgbm": Boosting,
    "blend": Blend,
}
BASELINES = ["persistence", "last_week", "latest"]
_MOST_SETTINGS = 200

Kind = TypeVar("Kind", bound=msgspec.Struct)


def parse_model(written: str, classifies: bool = False) -> Model:
    """A name with any parameters, such as `lightgbm:trees=200:leaves=31`."""
    name, *parts = written.split(":")
    parameters = dict(part.partition("=")[::2] for part in parts)
    steps = {key: parameters.pop(key) for key in Steps.__struct_fields__ if key in parameters}
    core, adapters = ({}, CLASSIFIERS) if classifies else (MODELS, OPTIONAL)
    if name in core or name in adapters:
        model = _with(parameters, core.get(name) or adapter(adapters[name]), written)
    elif "." in name and not classifies:
        model = msgspec.convert({"path": name, "parameters": parameters}, adapter(BY_PATH))
    else:
        what = "classifier" if classifies else "model"
        raise UserError(f'There is no {what} "{name}". {suggest(name, [*core, *adapters])}')
    if steps and not model.uses_features:
        raise UserError(
            f'"{written}": {name} takes no features to standardise or reduce. Remove '
            f"{' and '.join(steps)}."
        )
    asked = _with(steps, Steps, written)
    return model if asked == Steps() else Prepared(asked, model)


def _with(parameters: dict[str, str], kind: type[Kind], written: str) -> Kind:
    name, known = written.partition(":")[0], kind.__struct_fields__
    for key in parameters:
        if key not in known:
            raise UserError(f'The model {name} has no parameter "{key}". {suggest(key, known)}')
    try:
        return msgspec.convert(parameters, kind, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f'"{written}": {error}. Write parameters like ar:window=30.') from None


def settings(written: str) -> list[str]:
    """Every model that a sweep such as `ar:window=7,14,30` stands for."""
    name, *parts = written.split(":")
    choices = [
        [f"{key}{sign}{value}" for value in dict.fromkeys(values.split(","))]
        for key, sign, values in (part.partition("=") for part in parts)
    ]
    if (count := prod(map(len, choices))) > _MOST_SETTINGS:
        raise UserError(
            f'"{written}" has {count:,} settings, and the limit is {_MOST_SETTINGS}. Try fewer values.'
        )
    return [":".join([name, *chosen]) for chosen in product(*choices)]


def chosen_models(written: Sequence[str], classifies: bool = False) -> dict[str, Model]:
    """The baselines and then the models asked for; with none asked for, the usual ones."""
    baselines, usual = (["majority"], CLASSIFIERS) if classifies else (BASELINES, MODELS)
    names = [name for sweep in (*baselines, *(written or usual)) for name in settings(sweep)]
    return {name: parse_model(name, classifies) for name in names}
