"""Guards a series' load: its features at each issue, and the labels that models may learn from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from featurestore.features.definitions import (
    Custom,
    Definition,
    External,
    ExternalError,
    Lag,
    LastDay,
    State,
)
from featurestore.models.rows import Flags, Floats, Integers, Rows
from featurestore.project import DAY, HOUR, Project
from featurestore.stages.fallbacks import SLACK_HOURS, Fallback, flagged
from featurestore.stages.guard.levels import DAYS_NEW, level_ratios
from featurestore.stages.guard.limits import Limits
from featurestore.stages.guard.recomputing import KnownValues, Patch, Selection, last_known
from featurestore.stages.guard.screening import (
    bridged_steps,
    chunks,
    context_steps,
    doubtful_windows,
    filled,
    reaches,
    screen,
)
from featurestore.stages.guard.versions import NO_VERSION
from featurestore.stages.history import SeriesHistory
from featurestore.stages.norms import Norms

AGE = "load_age_hours"
ADJUSTED = "is adjusted"  # A column, where any row has had an override taken out of its load.
_LONGEST_BUILT_IN_LAG = 14 * DAY
_DAY_COVERAGE = 0.9  # As the store asks of a day's energy.


@dataclass(frozen=True)
class Judgement:
    """What the guard made of a series' history at some `times`.

    A version `is_distrusted` if it was set aside at the first of those after it came. `level_since`
    is, at each time, the step at which the last change of level began, or -1. `level_ratios` has
    each row's level over the fit's.
    """

    times: Integers
    is_distrusted: Flags
    level_since: Integers
    level_ratios: Floats

    def level_at(self, times: Integers) -> Integers:
        """`level_since` as first judged at or after each time."""
        return self.level_since.take(self.times.searchsorted(times), mode="clip")


def window_steps(project: Project, recent_seconds: int = 0) -> int:
    """How many steps up to an issue the guard looks at: all that a row reads, and their context."""
    spans = (span.seconds for span in (*project.features.lags, *project.features.windows))
    reach = max(_LONGEST_BUILT_IN_LAG, recent_seconds, *spans) + 2 * DAY
    return reach // project.interval.seconds + context_steps(DAY // project.interval.seconds)


def guard_load(
    rows: Rows, history: SeriesHistory, norms: Norms, cut_off: int
) -> tuple[Rows, Judgement | None]:
    """The rows, repaired and flagged, and what the guard found, if it has limits to judge by."""
    if norms.load is None:
        return rows, None
    # Judging at every scheduled issue, and not just the rows', makes live and backtest agree.
    issues, schedule = (
        rows.times("issued_at").view(np.int64),
        history.batch.schedule(history.calendar),
    )
    scheduled = schedule[(schedule >= issues[0]) & (schedule <= max(issues[-1], cut_off))]
    times = np.unique(np.concatenate([issues, scheduled, [cut_off]]))
    guard = _LoadGuard(rows, history, norms.load, times)
    guard.run(norms.profile.load_age_hours)

    level_since = np.full(len(times), -1)
    for n, found in guard.changes.items():
        level_since[n] = max(found)
    ratios, now = np.ones(len(times)), history.clock.step_at(times)
    if norms.load.scale == "ratio":
        ratios = level_ratios(
            guard.changes, now, now[times.searchsorted(cut_off)], history.steps_a_day
        )
        ratios[times < cut_off] = 1
    judged = Judgement(
        times, guard.is_distrusted, np.maximum.accumulate(level_since), ratios[guard.time_of_row]
    )
    return guard.rows(), judged


class _LoadGuard:
    """Goes through the times at which something is doubtful or late, and gathers the changes."""

    def __init__(self, rows: Rows, history: SeriesHistory, limits: Limits, times: Integers) -> None:
        self.history, self.limits, self.times = history, limits, times
        self.patch, self.step_hours = Patch(rows), rows.grid_seconds / HOUR
        self.time_of_row = times.searchsorted(rows.times("issued_at").view(np.int64))
        # A forecast that is made early needs room for estimates beyond its own time.
        self.ends = history.clock.step_at(times) + bridged_steps(history.steps_a_day)
        self.width = window_steps(history.project, rows.recent.shape[1] * rows.interval_seconds)
        self.is_distrusted = np.zeros(len(history.load), bool)
        self.changes: dict[int, dict[int, float]] = {}
        self.is_suspect = np.zeros(len(times), bool)
        self.has_new_level = np.zeros(len(times), bool)
        self.is_adjusted = np.zeros(len(times), bool)
        self.estimated_hours = np.zeros(len(times))
        self.recent: list[tuple[Integers, Floats]] = []

    def run(self, usual_age: float | None) -> None:
        late = self._steps_late(usual_age)
        doubtful = doubtful_windows(
            self.history.load, self.limits, self.times, self.ends, self.width
        )
        adjusted = self.history.load.step[self.history.load.is_adjusted]
        doubtful |= reaches(adjusted, self.ends, self.width)
        for chunk in chunks(np.flatnonzero(doubtful | (late > 0)), self.width):
            repairs = {n: found for n in chunk if (found := self._repair(n, late[n]))}
            if repairs:
                self._patch(np.array(list(repairs)), list(repairs.values()))

    def rows(self) -> Rows:
        rows, estimated = self.patch.applied(), self.estimated_hours[self.time_of_row]
        if rows is self.patch.rows:
            return rows
        if self.recent:
            # `recent` may be a whole batch's, so only this series' part of it is copied.
            first, last = rows.table["issue"][0], rows.table["issue"][-1]
            recent = rows.recent[first : last + 1].copy()
            for issues, values in self.recent:
                recent[issues - first] = values
            rows = replace(rows.with_columns(pl.col("issue") - first), recent=recent)
        if self.is_adjusted.any():
            rows = rows.with_columns(pl.Series(ADJUSTED, self.is_adjusted[self.time_of_row]))
        is_suspect = self.is_suspect[self.time_of_row]
        reasons = {
            Fallback.SUSPECT_LOAD: is_suspect,
            Fallback.NEW_LEVEL: self.has_new_level[self.time_of_row],
            Fallback.LATE_LOAD: ~is_suspect & (estimated > SLACK_HOURS),
        }
        # An error grows with the time since the last real value.
        ahead = np.maximum(rows.column("lead_hours") + rows.column(AGE), 0) + self.step_hours
        widening = 1 + np.nan_to_num(estimated / ahead)
        return flagged(rows, reasons, widening)

    def _steps_late(self, usual_age: float | None) -> Integers:
        """At each time, by how many steps the load is later than usual, if estimates can bridge that."""
        rows, late = self.patch.rows, np.zeros(len(self.times), np.int64)
        if usual_age is not None and rows.target == "load":
            steps = np.round((rows.column(AGE) - usual_age) / self.step_hours)
            is_bridged = (steps > 0) & (steps <= bridged_steps(self.history.steps_a_day))
            is_bridged &= ~np.isnan(rows.column("load_latest"))
            late[self.time_of_row[is_bridged]] = steps[is_bridged]
        return late

    def _repair(self, n: int, late: int) -> "_Repair | None":
        """Judges the window at the nth time. None if its features can stay as they are."""
        versions, time, first = self.history.load, self.times[n], self.ends[n] + 1 - self.width
        places = versions.standing(np.arange(first, first + self.width), time)
        present = np.flatnonzero(places != NO_VERSION)
        if not len(present):
            return None
        values = versions.values_at(places)
        is_vouched = versions.is_vouched[places] & (places != NO_VERSION)
        vouched = self.history.vouched
        limits = self.limits.including(vouched.value[vouched.available <= time])
        verdict = screen(values, is_vouched, limits)
        set_aside = np.flatnonzero(verdict.is_set_aside)
        self.is_adjusted[n] = versions.is_adjusted[places[present]].any()
        if not (len(set_aside) or verdict.changes or late or self.is_adjusted[n]):
            return None

        is_new = versions.available[places[set_aside]] > (self.times[n - 1] if n else -1)
        self.is_distrusted[places[set_aside[is_new]]] = True
        if verdict.changes:
            self.changes[n] = {first + place: size for place, size in verdict.changes.items()}
        stored, steps_a_day = int(present[-1]), limits.steps_a_day
        self.has_new_level[n] = verdict.unexplained_since > stored - DAYS_NEW * steps_a_day
        of_last_day = np.count_nonzero(set_aside > stored - steps_a_day) * self.step_hours
        self.is_suspect[n] = verdict.is_set_aside[stored] or of_last_day > SLACK_HOURS

        # Estimates carry the values on to where they usually end, if that is not far.
        trusted = int(np.max(present[~verdict.is_set_aside[present]], initial=-1))
        usual = min(stored + late, self.width - 1)
        newest = usual if usual - trusted <= bridged_steps(steps_a_day) + 1 else trusted
        self.estimated_hours[n] = (newest - trusted) * self.step_hours
        repaired = limits.unscaled(filled(verdict.scaled, steps_a_day, self.width, newest))
        repaired = np.where(is_vouched & np.isnan(verdict.scaled), values, repaired)
        since_set_aside = stored - int(np.max(set_aside, initial=-self.width))
        return _Repair(repaired, first, first + stored, first + newest, since_set_aside)

    def _patch(self, chosen: Integers, repairs: list["_Repair"]) -> None:
        patch, history, rows = self.patch, self.history, self.patch.rows
        values, first, stored, newest, since_set_aside = map(np.array, zip(*repairs, strict=True))
        own = Selection.of(self.time_of_row, chosen)
        targets = history.clock.step_at(rows.times("target_at").view(np.int64)[own.places])
        known = KnownValues(values, first, newest, rows.grid_seconds, history.clock)
        patch.recompute(self._definitions("load"), known, own, targets)
        patch.column(AGE)[own.places] += ((stored - newest) * self.step_hours)[own.issues]
        # These cannot be computed again here, so they become unknown where their load was repaired.
        for name, definition in history.definitions.items():
            match definition:
                case Custom():
                    is_spoiled = since_set_aside * rows.grid_seconds <= history.lookback_of(
                        definition
                    )
                case ExternalError(steps=steps):
                    is_spoiled = since_set_aside < steps
                case External(like=State() | LastDay()):
                    is_spoiled = stored != newest
                case _:
                    continue
            patch.column(name)[own.places[is_spoiled[own.issues]]] = np.nan
        if rows.target == "energy":
            known = self._patch_energy(known, own, self.times[chosen], targets)
        if rows.recent.shape[1]:
            recent = known.trailing(rows.recent.shape[1])
            for back in range(1, recent.shape[1]):  # As `recent_values` fills a long gap.
                np.copyto(recent[:, back], recent[:, back - 1], where=np.isnan(recent[:, back]))
            numbers, one_row = np.unique(
                rows.table["issue"].to_numpy()[own.places], return_index=True
            )
            self.recent.append((numbers, recent[own.issues[one_row]]))

    def _patch_energy(
        self, load: KnownValues, own: Selection, times: Integers, targets: Integers
    ) -> KnownValues:
        """Adds up the repaired load by day, and computes the features of energy from that."""
        clock, (count, width) = self.history.clock, load.values.shape
        days = clock.day(load.first[:, None] + np.arange(width))
        first, size = days[:, 0], width // self.history.steps_a_day + 3
        cells = (np.arange(count)[:, None] * size + days - first[:, None]).ravel()
        sums, counts = (
            np.bincount(cells, weights.ravel(), count * size).reshape(count, size)
            for weights in (np.nan_to_num(load.values), ~np.isnan(load.values))
        )
        steps = clock.steps_in(first[:, None] + np.arange(size))
        per_step = 1 if self.history.project.unit.is_energy else self.step_hours
        is_covered = (counts > 0) & (counts >= _DAY_COVERAGE * steps)
        energy = per_step * steps * sums / np.where(is_covered, counts, np.nan)

        ages = self.patch.column("energy_age_hours")
        ended = times[own.issues] - np.nan_to_num(ages[own.places] + 12) * HOUR * 1e6
        stored = first.copy()
        stored[own.issues] = clock.day(clock.step_at(ended.astype(np.int64)))
        energy[np.arange(size) > (stored - first)[:, None]] = np.nan
        known = KnownValues(energy, first, first + last_known(energy, stored - first), DAY)
        self.patch.recompute(self._definitions("energy"), known, own, clock.day(targets))
        ages[own.places] += 24 * (stored - known.newest)[own.issues]
        return known

    def _definitions(self, measure: str) -> dict[str, Definition]:
        return {
            name: definition
            for name, definition in self.history.definitions.items()
            if (
                isinstance(definition, State | Lag)
                and definition.subject == definition.measure == measure
            )
            or (isinstance(definition, LastDay) and measure == "load")
        }


class _Repair(NamedTuple):
    """One window's repaired `values`, from step `first`. The store's newest step was `stored`."""

    values: Floats
    first: int
    stored: int
    newest: int
    steps_since_set_aside: int
