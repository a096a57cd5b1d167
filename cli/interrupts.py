"""Ctrl-C: Python's own KeyboardInterrupt, without its traceback. A second one ends the process.

Either is safe, since files are only ever replaced whole.
"""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from featurestore.storage.cancelling import cancel_queries

INTERRUPTED = 130  # As shells report the signal.

interrupted = threading.Event()


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C, Python ends by that signal, so that a shell's loop or script stops too."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, _stop)
    try:
        yield
    except BaseException as error:
        # DuckDB and others turn the interruption into errors of their own. A server ends well.
        if not interrupted.is_set() or (isinstance(error, SystemExit) and not error.code):
            raise
        print("Interrupted. Nothing was left half-written.", file=sys.stderr)
        raise KeyboardInterrupt from None
    finally:
        if not interrupted.is_set():
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever fails from here on fails because of the interruption.
    sys.excepthook, threading.excepthook, sys.unraisablehook = _ignore, _ignore, _ignore
    interrupted.set()
    cancel_queries()
    raise KeyboardInterrupt


def _ignore(*_: object) -> None:
    pass
