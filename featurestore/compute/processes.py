"""Worker processes on this machine. Unlike `multiprocessing`'s, they never rerun a user's script."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager

from featurestore.errors import UserError

ONE_THREAD = dict.fromkeys(["POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")


@contextmanager
def processes(count: int) -> Iterator[tuple[Executor, int]]:
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(count, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD)
    try:
        yield pool, count
    except BrokenExecutor as error:
        raise UserError(
            "A worker process was ended, as happens when memory runs out. Try again with a lower "
            "--memory, or with --threads 1."
        ) from error
    finally:
        pool.shutdown(kill_workers=True)


def _follow(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    if os.name != "nt":  # There a launcher stands between the two.
        end_with(parent)


def end_with(parent: int) -> None:
    """Ends this process when its parent ends, even by being killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
