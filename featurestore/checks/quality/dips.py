"""Finds blackout-sized dips, anywhere in a series' history.

A storm leaves the load far below anything in the weeks around it. Load that is shed in a record
cold may still be higher than usual, but it falls at once. Both are measured in the guard's `jump`,
the series' own limit for a surprise, and on a log scale.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from featurestore.checks.quality.findings import Finding, span, when
from featurestore.checks.quality.timelines import Timeline
from featurestore.models.rows import Flags, Floats
from featurestore.project import HOUR
from featurestore.stages.guard.limits import Limits, take

_LONGEST_DAYS = 7  # What stays down for longer is a change of level.
_DAYS_AROUND = 28
_DEPTH_IN_JUMPS = 2
_ORDINARY_SHARE = 0.75  # Of a week's values, above the lowest of earlier weeks.
_SHORTEST = 2 * HOUR
_MOST_LINES = 10

Dip = tuple[int, int]  # Its first place, and the place after its last.


def dips(line: Timeline) -> Iterator[Finding]:
    limits, interval = line.limits, line.project.interval.seconds
    if limits is None or limits.scale != "ratio":
        return
    scaled = limits.scaled(line.load)
    before, after = _lowest_around(scaled, limits.steps_a_day)
    may_be_low = ~line.is_holiday & ~line.is_vouched
    # A holiday explains a low day, but no fall from one hour to the next.
    may_fall = may_be_low if limits.steps_a_day == 1 else ~line.is_vouched
    is_dip = np.zeros(len(scaled), bool)
    for first, end in [
        *_troughs(scaled - np.minimum(before, after), may_be_low, limits),
        *_falls(scaled, before, may_fall, limits),
    ]:
        is_dip[first:end] |= (end - first) * interval >= _SHORTEST
    found = sorted(_runs(is_dip), key=lambda dip: dip[0] - dip[1])
    if found:
        first, end = found[0]
        yield Finding(
            "dip",
            "warning",
            line.series,
            f"The load dips as in a blackout for {span((end - first) * interval)} from "
            f"{when(line.start(first))}, down to {np.nanmin(line.load[first:end]):,.6g} (such dips: "
            f"{len(found):,}). If supply was cut, check the times and exclude them in the events "
            "file, so that models do not learn them as demand.",
            tuple(line.event(*dip, "exclude") for dip in sorted(found[:_MOST_LINES])),
        )


def _lowest_around(scaled: Floats, steps_a_day: int) -> tuple[Floats, Floats]:
    """The lowest value at each time of day in four weeks before it and after it, a week apart."""
    reach = _LONGEST_DAYS + _DAYS_AROUND
    padding = (reach * steps_a_day, reach * steps_a_day + -len(scaled) % steps_a_day)
    days = np.pad(scaled, padding, constant_values=np.nan).reshape(-1, steps_a_day)
    lowest = np.fmin.reduce(sliding_window_view(days, _DAYS_AROUND, axis=0), axis=-1)
    after = lowest[reach + _LONGEST_DAYS + 1 :]
    return lowest.ravel()[: len(scaled)], after.ravel()[: len(scaled)]


def _troughs(above_lowest: Floats, may_start: Flags, limits: Limits) -> Iterator[Dip]:
    """The spells below the lowest of the weeks around that go far below it."""
    is_deep = (above_lowest < -_DEPTH_IN_JUMPS * limits.jump) & may_start
    # With less history, the weeks around may not hold every day of the week.
    if is_deep.any() and len(is_deep) > _DAYS_AROUND * limits.steps_a_day:
        yield from (dip for dip in _runs(above_lowest < 0) if is_deep[slice(*dip)].any())


def _falls(scaled: Floats, before: Floats, may_start: Flags, limits: Limits) -> Iterator[Dip]:
    """From each sudden fall until the load is back to what it was on the day before that."""
    day = limits.steps_a_day
    week = _LONGEST_DAYS * day
    is_fall = (np.diff(scaled, prepend=np.nan) < -limits.jump) & may_start
    is_fall[: week + 1] = False  # Without a week before it, every Saturday is a surprise.
    if not is_fall.any():
        return
    surprises = limits.surprises(scaled)
    for first in np.flatnonzero(is_fall & (surprises < -limits.jump)).tolist():
        if (surprises[max(first - 2 * week, 0) : first] > limits.jump).any():
            continue  # It is the end of a spike.
        places = np.arange(first, min(first + week, len(scaled)))
        expected = take(scaled, first - day + (places - first) % day)
        # The first day starts from where the load had got to.
        expected[:day] += np.nan_to_num(scaled[first - 1] - scaled[first - 1 - day])
        back = places[1:][(scaled[places] > expected - limits.jump / 2)[1:]]
        next_week = scaled[first + week : first + 2 * week]
        if len(back):
            yield first, int(back[0])
        elif (next_week > before[first : first + len(next_week)]).sum() > _ORDINARY_SHARE * week:
            # It fell from an unusual height, and not to a new level.
            yield first, first + week


def _runs(flags: Flags) -> list[Dip]:
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
