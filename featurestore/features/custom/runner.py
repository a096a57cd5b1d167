"""Runs users' features in a worker process, where a crash or an endless loop harms no build."""

import os
import re
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any, Self, TypeVar

import polars as pl

from featurestore.compute.processes import deaf_to_ctrl_c
from featurestore.errors import UserError
from featurestore.features.custom import worker
from featurestore.features.custom.concerns import Concern
from featurestore.project import CustomFeature

ROWS_PER_RUN = 1_000_000
_SECONDS_PER_RUN = 120.0
_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # No file in the working folder can pass for a module.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # A worker that has grown after a large run is no leak.
}

Result = TypeVar("Result")


class Runner:
    """One worker, started when it is first needed, and again after a feature has ended it."""

    def __init__(self) -> None:
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def run(self, feature: CustomFeature, readings: pl.DataFrame) -> pl.DataFrame:
        """The feature's columns, with a row for each of the readings."""
        return self._call(worker.columns, feature.file, feature.text, readings)

    def concerns(self, feature: CustomFeature, schema: pl.Schema) -> list[Concern]:
        """The steps in a Python feature's plan that do, or might, read later rows."""
        return self._call(worker.concerns, feature.file, feature.text, schema)

    def _call(self, function: Callable[..., Result], *arguments: object) -> Result:
        from loky import ProcessPoolExecutor

        self._pool = self._pool or ProcessPoolExecutor(
            1, initializer=worker.start, initargs=(os.getpid(),), env=_ENVIRONMENT
        )
        limit = float(os.environ.get("FEATURESTORE_FEATURE_SECONDS", _SECONDS_PER_RUN))
        try:
            with deaf_to_ctrl_c():  # Submitting starts the worker. Ctrl-C is for the build.
                future = self._pool.submit(function, *arguments)
            result: Result = future.result(timeout=limit)
            return result
        except TimeoutError:
            problem = f"It was still running after the limit of {limit:g} s. Make it quicker."
        except BrokenExecutor as error:
            code = re.search(r"\((-?\d+)\)", str(error))  # Loky writes it like {EXIT(9)}.
            problem = (
                f"It ended the process that ran it (exit code {code[1] if code else 'unknown'})."
            )
        self._stop()
        raise UserError(problem)

    def _stop(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None
