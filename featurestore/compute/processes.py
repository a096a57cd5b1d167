"""Worker processes on this machine. Unlike `multiprocessing`'s, they never rerun a user's script."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from multiprocessing import resource_tracker
from typing import Any

from featurestore.compute.pool import Pool
from featurestore.errors import UserError

ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
_SAFE_PATH = "PYTHONSAFEPATH"


@contextmanager
def processes(count: int) -> Iterator[Pool]:
    executor = started_workers(count, _start_worker, ONE_THREAD)
    try:
        yield Pool(executor, count)
    except BrokenExecutor as error:
        raise UserError(
            "A worker process was ended, as happens when memory runs out. Try again with a lower "
            "--memory, or with --threads 1."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


def started_workers(count: int, start: Callable[[int], None], variables: dict[str, str]) -> Any:
    """A loky executor. Each worker gets the environment variables, and calls `start(our pid)`."""
    from loky import ProcessPoolExecutor

    # Loky starts its workers and their helpers with `python -m` and `-c`, for which a file like
    # random.py in the current folder would pass for the module. Its `env` misses the helpers.
    was_set = _SAFE_PATH in os.environ
    os.environ.setdefault(_SAFE_PATH, "1")
    try:
        environment = variables | {_SAFE_PATH: "1"}
        executor = ProcessPoolExecutor(
            count, initializer=start, initargs=(os.getpid(),), env=environment
        )
        with deaf_to_ctrl_c():  # Or a worker that is still starting would print a traceback.
            executor.submit(os.getpid)  # The first job starts them all.
        return executor
    finally:
        if not was_set:
            del os.environ[_SAFE_PATH]


@contextmanager
def deaf_to_ctrl_c() -> Iterator[None]:
    """Blocks Ctrl-C in this thread for a while, and for good in the processes that it starts."""
    if os.name == "nt":
        yield
        return
    resource_tracker.ensure_running()  # Starting it later would let the signal through again.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    if os.name != "nt":  # On Windows a worker's parent is a launcher, not this program.
        end_with(parent)


def end_with(parent: int) -> None:
    """Ends this process when its parent ends, even by being killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
