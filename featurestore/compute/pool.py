"""What threads, processes and a cluster have in common."""

from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pool:
    """An executor, and how many jobs keep it busy. `check` raises if it can no longer work."""

    executor: Executor
    size: int
    check: Callable[[], None] = lambda: None

    def result(self, future: Future[Result]) -> Result:
        # Once Polars is imported, Ctrl-C does not break a wait that has no time limit.
        while not wait([future], timeout=1).done:
            self.check()
        return future.result()
