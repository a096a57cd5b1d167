"""Screens the values known at an issue: which to set aside, and what stands in for them.

Values that are out of range or stuck are set aside. So is all from a jump until the values come
back. A jump that does not come back in time is a change of level: its values are then believed,
and load before it is brought to the new level, so that every lag speaks of the same thing.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from featurestore.models.rows import Flags, Floats, Integers
from featurestore.project import DAY, HOUR
from featurestore.stages.guard.limits import LARGEST_RATIO, Limits, previous
from featurestore.stages.guard.versions import END_OF_TIME, Versions

BRIDGED_SECONDS = 6 * HOUR  # Up to this long, estimates serve better than doing without.
_DAYS_TO_BELIEVE = 2
_SPIKE_STEPS = 2
_LARGEST_MODERATE_RATIO = 1.6
_LARGEST_FRONT = 25.0  # Degrees by which real weather can suddenly cool.
_CELLS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Verdict:
    """`scaled` has the trusted values on the limits' scale, and NaN for the others.

    `changes` has the size of each change of level, by its place. `unexplained_since` is the last
    one's place, unless it was vouched for or undid another; or else it is -1.
    """

    scaled: Floats
    is_set_aside: Flags
    changes: dict[int, float]
    unexplained_since: int


def context_steps(steps_a_day: int) -> int:
    """How many values a window needs before the first whose jump can be judged."""
    return 7 * steps_a_day + bridged_steps(steps_a_day) + 1


def bridged_steps(steps_a_day: int) -> int:
    return BRIDGED_SECONDS * steps_a_day // DAY


def screen(values: Floats, is_vouched: Flags, limits: Limits) -> Verdict:
    """Judges one window of values. Those that are vouched for are never set aside."""
    is_invalid = limits.is_out_of_range(values) | _is_stuck(values, limits)
    scaled = limits.scaled(np.where(is_invalid & ~is_vouched, np.nan, values))
    changes: dict[int, float] = {}
    unexplained_since = -1
    judged = context_steps(limits.steps_a_day)
    while True:
        surprises = limits.surprises(scaled)
        jumps = judged + np.flatnonzero(limits.is_jump(scaled, surprises)[judged:])
        if not len(jumps):
            break
        start = int(jumps[0])
        # A small spike may pass, and then its end must not be taken for a jump.
        with_earlier = np.nancumsum(surprises[start - _SPIKE_STEPS : start + 1][::-1])
        if np.abs(with_earlier).min() <= limits.jump:
            judged = start + 1
            continue
        before = int(previous(scaled)[start])
        expected = _expected(scaled, limits.steps_a_day, before, np.arange(start, len(scaled)))
        offset, distances = float(scaled[start] - expected[0]), scaled[start:] - expected
        end = start + _steps_until_back(distances, surprises[start:], limits)
        present = np.flatnonzero(~np.isnan(scaled[start:end]))
        shifted_by = sum(changes.values())
        undoes_change = abs(shifted_by + offset) < abs(offset) / 2
        is_explained = undoes_change or is_vouched[start:end].any()
        if is_explained or present[-1] >= _patience(offset, limits):
            if limits.scale != "degrees" and (
                is_explained or _is_new_level(scaled, start, end, offset, limits.steps_a_day)
            ):
                offset = -shifted_by if undoes_change else offset
                scaled[:start] += offset
                changes[start] = offset
                unexplained_since = -1 if is_explained else start
            judged = start + 1
        else:
            scaled[start:end], judged = np.nan, end + 1
    return Verdict(
        scaled, np.isnan(scaled) & ~np.isnan(values) & ~is_vouched, changes, unexplained_since
    )


def _is_stuck(values: Floats, limits: Limits) -> Flags:
    """Whether each value is in a flat run that grew too long, from the run's first value on."""
    present = ~np.isnan(values)
    lengths = limits.flat_run(values[present])
    runs = np.cumsum(lengths == 0)
    is_stuck = np.zeros(len(values), bool)
    is_stuck[present] = np.isin(runs, runs[lengths >= limits.flat_steps])
    return is_stuck


def _steps_until_back(distances: Floats, surprises: Floats, limits: Limits) -> int:
    """How long after a jump the values have jumped back, or drifted back to what was expected."""
    offset = distances[0]
    has_jumped_back = np.abs(offset + surprises) < abs(offset) / 2
    has_drifted_back = np.sign(offset) * distances < limits.jump / 2
    if abs(offset) > 4 * limits.jump:  # So large an offset drifts across zero only by jumping it.
        has_drifted_back &= np.abs(distances) < abs(offset) / 2
    back = np.flatnonzero((has_jumped_back | has_drifted_back)[1:])
    return 1 + int(back[0]) if len(back) else len(distances)


def _patience(offset: float, limits: Limits) -> float:
    """For how many steps a jump is set aside before it is believed."""
    if limits.scale == "degrees":
        # A cold front is sudden, and a wrong unit is always too warm.
        is_front = -_LARGEST_FRONT < offset < 0
        return bridged_steps(limits.steps_a_day) if is_front else np.inf
    is_wrong_unit = (
        limits.scale == "ratio" and abs(offset) > np.log(LARGEST_RATIO) - limits.jump / 2
    )
    if is_wrong_unit:
        return np.inf
    # Load shedding and transfers are seldom as large as a feed's faults, which halve or double.
    is_moderate = limits.scale == "ratio" and abs(offset) < np.log(_LARGEST_MODERATE_RATIO)
    return (
        bridged_steps(limits.steps_a_day) if is_moderate else _DAYS_TO_BELIEVE * limits.steps_a_day
    )


def _is_new_level(scaled: Floats, start: int, end: int, offset: float, steps_a_day: int) -> bool:
    """Whether the last day of a jump's values is also off the level of the week before the jump.

    If not, the jump has only ended a spell of unusual load, as when load is shed in a cold snap.
    """
    week, places = (
        7 * steps_a_day,
        start + np.flatnonzero(~np.isnan(scaled[start:end]))[-steps_a_day:],
    )
    weeks_back = (places - start) // week + 1
    differences = scaled[places] - scaled[places - weeks_back * week]
    differences = differences[~np.isnan(differences)]
    return not len(differences) or float(np.median(differences)) / offset > 1 / 3


def filled(scaled: Floats, steps_a_day: int, longest: int, until: int) -> Floats:
    """The values with estimates in their gaps of at most `longest` steps, and at the end `until`."""
    gaps: Integers = np.flatnonzero(np.isnan(scaled))
    before = previous(scaled)[gaps]
    after = len(scaled) - 1 - previous(scaled[::-1])[::-1][gaps]
    is_inside = after < len(scaled)
    is_filled = (before >= 0) & np.where(is_inside, after - before <= longest + 1, gaps <= until)
    gaps, before, after, is_inside = (
        gaps[is_filled],
        before[is_filled],
        after[is_filled],
        is_inside[is_filled],
    )
    # The estimates bend so as to meet the value after the gap.
    after = np.where(is_inside, after, before)
    misses = scaled[after] - _expected(scaled, steps_a_day, before, after)
    shares = (gaps - before) / np.maximum(after - before, 1)
    result = scaled.copy()
    result[gaps] = _expected(scaled, steps_a_day, before, gaps) + shares * misses
    return result


def _expected(scaled: Floats, steps_a_day: int, before: Integers | int, places: Integers) -> Floats:
    """A seasonal naive forecast: the value at `before`, moved on as a day, and some weeks, earlier."""
    padded = np.append(scaled, np.nan)
    total, count = np.zeros(len(places)), np.zeros(len(places))
    for period in (steps_a_day, 7 * steps_a_day, 14 * steps_a_day):
        cycles = np.maximum(-((before - places) // period), 1)
        then, start = np.maximum(places - cycles * period, -1), np.maximum(before - period, -1)
        moved = padded[then] - padded[start]
        total += np.nan_to_num(moved)
        count += ~np.isnan(moved)
    expected: Floats = scaled[before] + total / np.maximum(count, 1)
    return expected


def doubtful_windows(
    versions: Versions, limits: Limits, times: Integers, ends: Integers, width: int
) -> Flags:
    """Whether any value fails a test, in each window of `width` steps up to `ends`, known at `times`.

    Nearly all pass, so this first clears those that hold nothing but ordinary first versions.
    """
    found = np.zeros(len(times), bool)
    unclear = np.flatnonzero(reaches(_notable_steps(versions, limits), ends, width))
    for chunk in chunks(unclear, width):
        steps = ends[chunk, None] + np.arange(1 - width, 1)
        values = versions.values_at(versions.standing(steps, times[chunk, None]))
        is_doubtful = limits.is_doubtful(values)[:, context_steps(limits.steps_a_day) :]
        found[chunk] = is_doubtful.any(axis=1)
    return found


def reaches(steps: Integers, ends: Integers, width: int) -> Flags:
    """Whether each window holds any of these sorted steps."""
    return steps.searchsorted(ends, "right") > steps.searchsorted(ends - width, "right")


def chunks(issues: Integers, width: int) -> Iterator[Integers]:
    """The issues, few enough at a time for all their windows to fit in memory."""
    size = max(_CELLS_AT_ONCE // width, 1)
    return (issues[start : start + size] for start in range(0, len(issues), size))


def _notable_steps(versions: Versions, limits: Limits) -> Integers:
    """The steps that fail a test as first delivered, and those at which the test may then differ:
    steps that were revised, came out of order, or follow a long gap."""
    if not len(versions):
        return versions.step
    steps = np.arange(versions.step[0], versions.step[-1] + 1)
    is_doubtful = limits.is_doubtful(versions.values_at(versions.first(steps)))
    is_irregular = versions.superseded <= END_OF_TIME
    is_irregular[:-1] |= (
        versions.available[:-1] > np.minimum.accumulate(versions.available[::-1])[-2::-1]
    )
    is_irregular[1:] |= np.diff(versions.step) > bridged_steps(limits.steps_a_day) + 1
    is_doubtful[versions.step[is_irregular] - steps[0]] = True
    return steps[is_doubtful]
