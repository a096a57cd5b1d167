"""Runs users' features in a worker process, where a crash or an endless loop harms no build."""

import os
import re
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from typing import Any, Self, TypeVar

import polars as pl

from featurestore.compute.processes import started_workers
from featurestore.compute.progress import track
from featurestore.errors import UserError
from featurestore.features.custom import worker
from featurestore.features.custom.concerns import Concern
from featurestore.project import CustomFeature

ROWS_PER_RUN = 1_000_000
_SECONDS_PER_RUN = 120.0
CHANGING_COLUMNS = "Its columns change with the data. Always return the same ones."
# A worker that has grown after a large run is no leak, and loky need not replace it.
_ENVIRONMENT = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}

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

    def run_on_each(
        self, feature: CustomFeature, readings: pl.DataFrame, cuts: pl.DataFrame
    ) -> pl.DataFrame:
        """Its columns at the last row of each cut, which it is given as a series of its own.

        `cuts` is (first, last): ranges of row numbers in `readings`, with both ends included.
        """
        first, last = pl.col("first"), pl.col("last")
        cuts = cuts.select(first, last, run=(last - first + 1).cum_sum() // ROWS_PER_RUN)
        results = []
        for run in track(cuts.partition_by("run"), f"Running {feature.file}"):
            names = readings["series"].gather(run["last"]) + " #" + run["last"].cast(pl.String)
            rows = run.select(last, name=names, row=pl.int_ranges(first, last + 1)).explode("row")
            pieces = readings[rows["row"]].with_columns(series=rows["name"])
            results.append(self.run(feature, pieces).filter(rows["row"] == rows["last"]))
        if any(result.columns != results[0].columns for result in results):
            raise UserError(CHANGING_COLUMNS)
        return pl.concat(results)

    def concerns(self, feature: CustomFeature, schema: pl.Schema) -> list[Concern]:
        """The steps in a Python feature's plan that do, or might, read later rows."""
        return self._call(worker.concerns, feature.file, feature.text, schema)

    def _call(self, function: Callable[..., Result], *arguments: object) -> Result:
        self._pool = self._pool or started_workers(1, worker.start, _ENVIRONMENT)
        limit = float(os.environ.get("FEATURESTORE_FEATURE_SECONDS", _SECONDS_PER_RUN))
        try:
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
