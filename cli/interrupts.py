"""Ctrl-C: Python's own KeyboardInterrupt, without its traceback. A second one ends the process.

Either is safe, since files are only ever replaced whole.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

INTERRUPTED = 130  # As shells report the signal.
_SECONDS_TO_NOTICE = 3.0
_FAREWELL = b"Interrupted. Nothing was left half-written.\n"

interrupted = threading.Event()


@contextmanager
def interruptible() -> Iterator[None]:
    """After Ctrl-C, Python ends by that signal, so that a shell's loop or script stops too."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signals, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    earlier = signal.set_wakeup_fd(wakeup.fileno())
    threading.Thread(target=_end_if_unnoticed, args=[signals], daemon=True).start()
    signal.signal(signal.SIGINT, _stop)
    try:
        yield
    except BaseException as error:
        # DuckDB and others turn the interruption into errors of their own. A server ends well.
        if not interrupted.is_set() or (isinstance(error, SystemExit) and not error.code):
            raise
        os.write(2, _FAREWELL)
        raise KeyboardInterrupt from None
    finally:
        signal.set_wakeup_fd(earlier)
        wakeup.close()
        if not interrupted.is_set():
            signal.signal(signal.SIGINT, signal.default_int_handler)


def _stop(*_: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever fails from here on fails because of the interruption.
    sys.excepthook, threading.excepthook, sys.unraisablehook = _ignore, _ignore, _ignore
    interrupted.set()
    raise KeyboardInterrupt


def _end_if_unnoticed(signals: socket.socket) -> None:
    """Python handles a signal only between its own steps, and one query can take hours."""
    with signals:
        while numbers := signals.recv(64):
            if signal.SIGINT in numbers and not interrupted.wait(_SECONDS_TO_NOTICE):
                show_cursor = (
                    b"\r\x1b[2K\x1b[?25h" if os.isatty(2) else b""
                )  # A progress bar hides it.
                os.write(2, show_cursor + _FAREWELL)
                os._exit(INTERRUPTED)


def _ignore(*_: object) -> None:
    pass
