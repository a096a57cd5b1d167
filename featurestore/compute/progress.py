"""How long work tells its caller how far it is. The command line draws it; the default is silent."""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

listener: ContextVar[Listener] = ContextVar("listener", default=lambda *_: None)


def track(items: Iterable[Item], label: str, total: int = 0) -> Iterator[Item]:
    """Yields the items, reporting (label, done, total) as the caller gets through them."""
    report, total = listener.get(), len(items) if isinstance(items, Sized) else total
    report(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        report(label, done, total)
