"""Has the worker process run a feature, within a time limit."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Self

import polars as pl

from featurestore.errors import UserError
from featurestore.features.custom import worker
from featurestore.project import CustomFeature

ROWS_PER_RUN = 1_000_000
_SECONDS_PER_RUN = 120.0


class Runner:
    """Starts the process when it is first needed, and again after a feature has ended it."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            with suppress(OSError), self._process:
                self._process.kill()
        self._process = None

    def run(self, feature: CustomFeature, readings: pl.DataFrame) -> pl.DataFrame:
        """The feature's columns, with a row for each of the readings."""
        process = self._process = self._process or subprocess.Popen(
            # With -P, no file in the working folder can pass for a module.
            [sys.executable, "-P", "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the build, which then ends the worker.
        )
        assert process.stdin and process.stdout
        limit = float(os.environ.get("FEATURESTORE_FEATURE_SECONDS", _SECONDS_PER_RUN))
        overran = threading.Event()

        def stop() -> None:
            overran.set()
            process.kill()

        timer = threading.Timer(limit, stop)
        timer.daemon = True
        timer.start()
        try:
            worker.send(process.stdin, {"file": feature.file, "text": feature.text}, readings)
            note, result = worker.receive(process.stdout)
        except (EOFError, OSError, ValueError):
            self.__exit__()
            raise UserError(
                f"It was still running after the limit of {limit:g} s. Make it quicker."
                if overran.is_set()
                else f"It ended the process that ran it (exit code {process.returncode})."
            ) from None
        finally:
            timer.cancel()
        if "error" in note:
            raise UserError(note["error"])
        return result
