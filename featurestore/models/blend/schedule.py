"""When the blend learns: in a fit's walk through the end of its history, and after the cut-off."""

from dataclasses import dataclass

import numpy as np

from featurestore.models.blend.timeline import DAY_MICROSECONDS, WEEK_MICROSECONDS, Timeline
from featurestore.models.rows import Integers

_REPLAYED_SHARE, _LONGEST_REPLAY, _REPLAY_UPDATES = 0.6, 52 * WEEK_MICROSECONDS, 13
_FEWEST_LABELS = 3


@dataclass(frozen=True)
class Replay:
    """A fit's walk forward through its last `rows`, which are issued from the first update on.

    The last update is when all of the fit's labels are known.
    """

    updates: Integers
    rows: slice

    @staticmethod
    def of(times: Timeline) -> "Replay":
        last, end = times.issued[-1], times.known.max()
        span = int(min(_REPLAYED_SHARE * (last - times.issued[0]), _LONGEST_REPLAY))
        # Where the horizon is long for the history, it waits for some labels to learn from.
        start = max(
            last - span, times.known[times.arrivals[min(_FEWEST_LABELS, len(times.known) - 1)]]
        )
        step = max(span // _REPLAY_UPDATES, DAY_MICROSECONDS)
        updates = np.append(np.arange(start, end, step), end)
        return Replay(updates, slice(int(times.issued.searchsorted(min(start, last))), None))

    @property
    def start(self) -> int:
        return int(self.updates[0])


def updates_after(cut_off: int, until: int, start: int) -> Integers:
    """From the cut-off on. The shorter the history since `start`, the more a new day teaches."""
    years = (cut_off - start) / (52 * WEEK_MICROSECONDS)
    days = 3 if years < 1 else 7 if years < 10 else 14
    return np.arange(cut_off, max(until, cut_off) + 1, days * DAY_MICROSECONDS)
