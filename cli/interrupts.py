"""Ctrl-C. The command gets a moment to clear up, and is then ended wherever it is.

That is safe, since files are only ever replaced whole and the next command clears what is left.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

INTERRUPTED = 130  # As shells report the signal.
_SECONDS_TO_CLEAR_UP = 3.0
_NUDGE = getattr(signal, "SIGURG", None)  # Means nothing else here, and Windows needs none.

interrupted = threading.Event()


@contextmanager
def interruptible() -> Iterator[None]:
    """Ends by the signal, so that a shell's loop or script stops too."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signals, alarm = socket.socketpair()
    alarm.setblocking(False)
    earlier = signal.set_wakeup_fd(alarm.fileno())
    threading.Thread(target=_watch, args=[signals], daemon=True).start()
    signal.signal(signal.SIGINT, _stop)
    if _NUDGE:
        signal.signal(_NUDGE, _ignore)
    try:
        yield
    except BaseException as error:
        # Libraries turn the interruption into errors of their own. A server takes it as its end.
        if not interrupted.is_set() or (isinstance(error, SystemExit) and not error.code):
            raise
        _announce()
        raise KeyboardInterrupt from None
    finally:
        signal.set_wakeup_fd(earlier)
        alarm.close()
        if not interrupted.is_set():
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever fails from here on fails because of the interruption.
    sys.excepthook, threading.excepthook, sys.unraisablehook = _ignore, _ignore, _ignore
    interrupted.set()
    raise KeyboardInterrupt


def _watch(signals: socket.socket) -> None:
    """Hears of Ctrl-C even while the main thread is in a library or waits on the system."""
    while signal.SIGINT not in (numbers := signals.recv(64)):
        if not numbers:  # The command has ended.
            signals.close()
            return
    deadline = time.monotonic() + _SECONDS_TO_CLEAR_UP
    while time.monotonic() < deadline:
        # Polars has the system resume any wait that Ctrl-C breaks, but not one that this breaks.
        if _NUDGE and not interrupted.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, _NUDGE)
        time.sleep(0.05)
    try:
        _announce()
        os.kill(os.getpid(), signal.SIGINT)
    finally:
        os._exit(INTERRUPTED)


@cache
def _announce() -> None:
    """Once, and past the progress bar, which may still be hiding the cursor."""
    cursor = b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""
    os.write(2, cursor + b"Interrupted. Nothing was left half-written.\n")


def _ignore(*_: object) -> None:
    pass
