"""LightGBM behind one interface: repeatable fits, on plain arrays, kept as text."""

import sys
from types import ModuleType

import numpy as np

from featurestore.errors import UserError
from featurestore.models.rows import Floats, Singles

_REPEATABLE = {
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "num_threads": 1,
    "verbosity": -1,
}


def library() -> ModuleType:
    """LightGBM, imported on first use because that takes over a second."""
    try:
        import lightgbm
    except OSError as error:
        raise UserError(
            f"LightGBM cannot load a system library that it needs: {error}. It uses OpenMP: install "
            "libgomp (`apt-get install libgomp1`, `dnf install libgomp`), or on macOS "
            "`brew install libomp`."
        ) from None
    return lightgbm


def import_without_wrappers() -> None:
    """Imports LightGBM as if scikit-learn and pandas were not installed, in a tenth of the time.

    Its wrappers for those two are then lost to this process, so only a program may ask for it.
    """
    hidden = [package for package in ("sklearn", "pandas") if package not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        library()
    finally:
        for package in hidden:
            del sys.modules[package]


def grow(inputs: Singles, target: Floats, rounds: int, **parameters: object) -> str:
    lightgbm = library()
    settings = {**_REPEATABLE, **parameters}
    booster = lightgbm.train(settings, lightgbm.Dataset(inputs, target), rounds)
    return str(booster.model_to_string())


def apply(model: str, inputs: Singles) -> Floats:
    booster = library().Booster(model_str=model)
    return np.asarray(booster.predict(inputs, num_threads=1), dtype=np.float64)
