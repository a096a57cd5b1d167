"""What the guard has set aside in the last week, and the new levels that it has adopted.

The guard's own screening is run on the newest values, with limits learned as a fit learns them,
so no task or run is needed.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from featurestore.checks.quality.findings import Finding, severity, span, when
from featurestore.checks.quality.timelines import Timeline, learned
from featurestore.models.rows import Integers
from featurestore.project import DAY
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.load import window_steps
from featurestore.stages.guard.screening import doubtful_windows, screen
from featurestore.stages.guard.versions import END_OF_TIME, Versions
from featurestore.stages.guard.weather import repaired
from featurestore.stages.history import History

_MOST_LINES = 10


def guarded_load(line: Timeline) -> Iterator[Finding]:
    if line.limits is None:
        return
    width = window_steps(line.project)
    first, week = len(line.load) - width, 7 * line.limits.steps_a_day
    padding = (max(-first, 0), 0)
    load = np.pad(line.load[-width:], padding, constant_values=np.nan)
    limits = line.limits.including(line.load[line.is_vouched & ~np.isnan(line.load)])
    verdict = screen(load, np.pad(line.is_vouched[-width:], padding), limits)

    set_aside = first + np.flatnonzero(verdict.is_set_aside)
    runs = np.split(set_aside, 1 + np.flatnonzero(np.diff(set_aside) > 1))
    runs = [run for run in runs if len(run) and run[-1] >= len(line.load) - week]
    if runs:
        places = np.concatenate(runs)
        is_current = places[-1] == len(line.load) - 1
        yield Finding(
            "set_aside",
            severity(is_current),
            line.series,
            f"The guard sets aside {span(len(places) * line.project.interval.seconds)} of load, from "
            f"{line.load[places[0]]:,.10g} at {when(line.start(places[0]))}"
            f"{', up to the newest value' if is_current else ''}. Correct the file, or say in the "
            "events file that the load is wrong (exclude) or real (vouch).",
            tuple(
                line.event(run[0], run[-1] + 1, action)
                for action in ("exclude", "vouch")
                for run in runs[-_MOST_LINES:]
            ),
        )
    if verdict.unexplained_since >= width - week:
        start = first + verdict.unexplained_since
        before = line.load[:start][~np.isnan(line.load[:start])][-1]
        yield Finding(
            "new_level",
            "serious",
            line.series,
            f"The load jumped from {before:,.10g} to {line.load[start]:,.10g} at "
            f"{when(line.start(start))} and stayed, so forecasts follow the new level. Say in the "
            "events file that it is wrong (exclude) or real (vouch).",
            tuple(line.event(start, len(line.load), action) for action in ("exclude", "vouch")),
        )


def guarded_temperature(history: History, region: str) -> Iterator[Finding]:
    """Each weather run of the last week is judged as it came, though a later one has replaced it."""
    versions = history.temperature(region, with_forecasts=True)
    if not len(versions):
        return
    steps_a_day = DAY // history.project.interval.seconds
    limits = learned(Limits.of_temperature, versions.path(END_OF_TIME, END_OF_TIME), steps_a_day)
    if limits is None:
        return
    newest = versions.available.max()
    is_recent = versions.available > newest - 7 * DAY * 1_000_000
    times = np.unique(np.append(versions.available[is_recent & versions.is_forecast], newest))
    # An archive may come all at once, so the last week is told by the steps too.
    observed = versions.step[~versions.is_forecast]
    since = (observed if len(observed) else versions.step)[-1] - 7 * steps_a_day
    steps = np.arange(since - window_steps(history.project), versions.step[-1] + 1)
    doubtful = doubtful_windows(versions, limits, times, np.full(len(times), steps[-1]), len(steps))
    by_time = {time: _set_aside(versions, limits, steps, time) for time in times[doubtful]}
    places = np.unique(np.concatenate([np.empty(0, np.int64), *by_time.values()]))
    places = places[versions.step[places] > since]
    if not len(places):
        return
    standing = versions.step[by_time.get(newest, places[:0])]
    wildest = places[np.abs(versions.value[places] - np.median(versions.value)).argmax()]
    kind = "forecast" if versions.is_forecast[wildest] else "observed"
    came = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(
        microseconds=int(versions.available[wildest])
    )
    yield Finding(
        "set_aside",
        severity(bool((standing >= since + 7 * steps_a_day).any())),
        f"region {region}",
        f"Temperatures that the guard set aside in the last week: {len(places):,}. The wildest is "
        f"{versions.value[wildest]:.1f} °C, {kind} and known from {when(came)}. Check the feed "
        "and its `unit`.",
    )


def _set_aside(versions: Versions, limits: Limits, steps: Integers, at: int) -> Integers:
    """The places of the versions that stood for those steps at a time, and were not trusted."""
    places = versions.standing(steps, at)
    set_aside: Integers = places[repaired(versions, places, limits)[1] != places]
    return set_aside
