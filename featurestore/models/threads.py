"""Models compute on one thread each, and run side by side.

That makes a result the same on any number of cores, and a busy machine is not slowed further by
libraries whose threads spin while they wait for each other.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  (loads the BLAS that is to be limited)
from threadpoolctl import ThreadpoolController

# Made now: it lists the loaded libraries, which deadlocks if another thread is loading one.
_controller = ThreadpoolController()


@contextmanager
def single_threaded() -> Iterator[None]:
    """The limit is the whole process's, so a thread that starts others holds it for them too."""
    with _controller.limit(limits=1, user_api="blas"):
        yield
