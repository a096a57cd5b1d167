"""How much of the machine the work in hand may use."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from featurestore.errors import UserError

GB = 10**9
_UNITS = {"m": 10**6, "g": GB, "t": 10**12, "mi": 2**20, "gi": 2**30, "ti": 2**40}
_MEMORY_PER_WORKER = GB
_MEMORY_FOR_FULL_BATCHES = 3 * GB
_MOST_THREADS = 1024


@dataclass(frozen=True)
class Resources:
    """The limits on a piece of work. `memory` is in bytes, and `folder` is the warehouse's."""

    threads: int
    memory: int | None = None
    cluster: str | None = None
    folder: Path = Path()

    @staticmethod
    def of(
        threads: int | None, memory: str | None, cluster: str | None, folder: Path
    ) -> "Resources":
        if threads is not None and not 1 <= threads <= _MOST_THREADS:
            raise UserError(f"--threads takes a number from 1 to {_MOST_THREADS:,}.")
        return Resources(threads or cores(), _bytes(memory) if memory else None, cluster, folder)

    @property
    def workers(self) -> int:
        """How many batches are worked on at once."""
        return max(min(self.threads, (self.memory or _installed()) // _MEMORY_PER_WORKER), 1)

    @property
    def budget(self) -> int:
        """The memory that work is sized for."""
        return self.memory or max(self.workers, 2) * _MEMORY_PER_WORKER

    def fitting(self, rows: int) -> int:
        """A batch's usual number of rows, or fewer where memory is short."""
        return min(rows, rows * self.memory // _MEMORY_FOR_FULL_BATCHES) if self.memory else rows

    def for_one_worker(self) -> "Resources":
        return replace(
            self, threads=1, memory=self.memory and self.memory // self.workers, cluster=None
        )


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _installed() -> int:
    import psutil

    return int(psutil.virtual_memory().total)


def _bytes(written: str) -> int:
    found = re.fullmatch(r"(\d+\.?\d*) *([mgt]i?)b?", str(written).strip().lower())
    if not found:
        raise UserError(f'--memory "{written}" is not an amount. Write it like "4GB" or "1500MB".')
    if (count := int(float(found[1]) * _UNITS[found[2]])) < _MEMORY_PER_WORKER:
        raise UserError(f'--memory "{written}" is less than one batch needs. Give at least "1GB".')
    return count


_current: ContextVar[Resources] = ContextVar("resources")


def resources() -> Resources:
    """The limits in force: those of the enclosing `using`, or else the whole machine."""
    return _current.get(None) or Resources(cores())


@contextmanager
def using(given: Resources) -> Iterator[None]:
    token = _current.set(given)
    try:
        yield
    finally:
        _current.reset(token)
