"""The progress bar."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from featurestore.compute.progress import listener


@contextmanager
def showing() -> Iterator[None]:
    """Draws a bar for the library's long loops, in a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        bar = bars.add_task("Working", total=None)
        token = listener.set(
            lambda label, done, total: bars.update(
                bar, description=label, completed=done, total=total
            )
        )
        try:
            yield
        finally:
            listener.reset(token)
