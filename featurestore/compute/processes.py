"""Worker processes on this machine. Unlike `multiprocessing`'s, they never rerun a user's script."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from multiprocessing import resource_tracker

from featurestore.compute.pool import Pool
from featurestore.errors import UserError

ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")


@contextmanager
def processes(count: int) -> Iterator[Pool]:
    from loky import ProcessPoolExecutor

    class Executor(ProcessPoolExecutor):  # type: ignore[misc]
        # Submitting starts the workers, which would print a traceback on Ctrl-C at first.
        submit = deaf_to_ctrl_c()(ProcessPoolExecutor.submit)

    executor = Executor(count, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD)
    try:
        yield Pool(executor, count)
    except BrokenExecutor as error:
        raise UserError(
            "A worker process was ended, as happens when memory runs out. Try again with a lower "
            "--memory, or with --threads 1."
        ) from error
    finally:
        executor.shutdown(kill_workers=True)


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
