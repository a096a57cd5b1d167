"""Cancels this process's queries. It imports no library, so a signal handler can use it."""

from contextlib import suppress
from typing import Any
from weakref import WeakSet

connections: WeakSet[Any] = WeakSet()


def cancel_queries() -> None:
    """On Ctrl-C alone, DuckDB waits for its other threads, which may have hours of work left."""
    with suppress(RuntimeError):  # Another thread has just connected.
        for db in list(connections):
            with suppress(Exception):  # It is closed.
                db.interrupt()
