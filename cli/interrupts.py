"""Ctrl-C. The command gets a moment to clear up, and is then ended wherever it is.

That is safe, since files are only ever replaced whole and the next command clears what is left.
"""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

_SECONDS_TO_CLEAR_UP = 3.0

interrupted = threading.Event()


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends by the signal, so that a shell's loop or script stops too."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    deadline = threading.Timer(_SECONDS_TO_CLEAR_UP, os.kill, [os.getpid(), signal.SIGINT])
    deadline.daemon = True

    def stop(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # Whatever fails from here on fails because of the interruption.
        sys.excepthook, threading.excepthook, sys.unraisablehook = _ignore, _ignore, _ignore
        interrupted.set()
        deadline.start()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, stop)
    try:
        yield
    except BaseException as error:
        # Libraries turn the interruption into errors of their own.
        if not interrupted.is_set() or (isinstance(error, SystemExit) and not error.code):
            raise
        click.echo("Interrupted. Nothing was left half-written.", err=True)
        raise KeyboardInterrupt from None
    finally:
        if not interrupted.is_set():
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _ignore(*_: object) -> None:
    pass
