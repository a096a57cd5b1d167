"""Computes features again from the values of one measure that some issues know."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from featurestore.features.definitions import Definition, Degrees, Lag, LastDay, State, Window
from featurestore.models.rows import Floats, Integers, Rows
from featurestore.project import DAY
from featurestore.stages.guard.clock import Clock


@dataclass(frozen=True)
class KnownValues:
    """`values` has a row for each issue, of values a step apart from that issue's step `first` on.

    `newest` is the step at which its state features end. For daily energy, the steps are days.
    """

    values: Floats
    first: Integers
    newest: Integers
    step_seconds: int
    clock: Clock | None = None  # None where the steps are days.
    _totals: dict[Degrees | None, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    def at(self, issues: Integers, steps: Integers) -> Floats:
        places = steps - self.first[issues]
        is_inside = (places >= 0) & (places < self.values.shape[1])
        return np.where(is_inside, self.values[issues, np.where(is_inside, places, 0)], np.nan)

    def trailing(self, count: int) -> Floats:
        """For each issue its last values, the newest first."""
        issues = np.arange(len(self.first))[:, None]
        return self.at(issues, self.newest[:, None] - np.arange(count))

    def feature(self, definition: Definition, issues: Integers, targets: Integers) -> Floats:
        """A feature of this measure, for rows with those issues and target steps."""
        match definition:
            case State(statistic=statistic, steps=steps):
                return _statistic(self.trailing(steps), statistic)[issues]
            case Lag(span=None, degrees=degrees):
                return _in_degrees(self.at(issues, targets), degrees)
            case Lag(span=span, degrees=degrees) if span:
                earlier = targets - span.seconds // self.step_seconds
                if span.in_days and self.clock:
                    earlier = self.clock.days_before(targets, span.seconds // DAY)
                return _in_degrees(self.at(issues, earlier), degrees)
            case Window(statistic="mean", steps=steps, ahead=ahead, degrees=degrees):
                totals, counts = self._running_totals(degrees)
                end = targets + ahead + 1 - self.first[issues]
                last, before = (
                    (issues, at.clip(0, self.values.shape[1])) for at in (end, end - steps)
                )
                count = counts[last] - counts[before]
                means: Floats = (totals[last] - totals[before]) / np.where(count > 0, count, np.nan)
                return means
            case Window(steps=steps, ahead=ahead, statistic=statistic, degrees=degrees):
                spans = targets[:, None] + ahead - np.arange(steps)
                return _statistic(_in_degrees(self.at(issues[:, None], spans), degrees), statistic)
            case LastDay() if self.clock:
                clock, newest = self.clock, self.newest[issues]
                reached = clock.day(newest) - (clock.minute(newest) < clock.minute(targets))
                days = np.maximum(clock.day(targets) - reached, 1)
                return self.at(issues, clock.days_before(targets, days))
        raise NotImplementedError(definition)

    def _running_totals(self, degrees: Degrees | None) -> tuple[Floats, Floats]:
        """The sum and the count of each issue's values before each place."""
        if degrees not in self._totals:
            values = np.pad(
                _in_degrees(self.values, degrees), ((0, 0), (1, 0)), constant_values=np.nan
            )
            is_known = ~np.isnan(values)
            self._totals[degrees] = (
                np.where(is_known, values, 0).cumsum(axis=1),
                is_known.cumsum(axis=1),
            )
        return self._totals[degrees]


class Patch:
    """Changes to some of the rows' columns, gathered and then applied at once."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._columns: dict[str, Floats] = {}

    def column(self, name: str) -> Floats:
        """A column to write into."""
        if name not in self._columns:
            self._columns[name] = self.rows.column(name).copy()
        return self._columns[name]

    def recompute(
        self,
        definitions: dict[str, Definition],
        known: KnownValues,
        rows: "Selection",
        targets: Integers,
    ) -> None:
        for name, definition in definitions.items():
            column = self.column(name)
            values = known.feature(definition, rows.issues, targets)
            if isinstance(definition, State):  # State that is past its `max_age` stays unknown.
                values = np.where(np.isnan(column[rows.places]), np.nan, values)
            column[rows.places] = values

    def applied(self) -> Rows:
        columns = [
            pl.Series(name, column, nan_to_null=True) for name, column in self._columns.items()
        ]
        return (
            replace(self.rows, table=self.rows.table.with_columns(columns))
            if columns
            else self.rows
        )


@dataclass(frozen=True)
class Selection:
    """The rows of some issues: their `places` in the table, and each one's place among those issues."""

    places: Integers
    issues: Integers

    @staticmethod
    def of(issue_of_row: Integers, chosen: Integers) -> "Selection":
        places = np.flatnonzero(np.isin(issue_of_row, chosen))
        return Selection(places, chosen.searchsorted(issue_of_row[places]))


def last_known(values: Floats, until: Integers) -> Integers:
    """For each row, the place of its last value at or before `until`, or -1."""
    places = np.arange(values.shape[1])
    found: Integers = np.where(~np.isnan(values) & (places <= until[:, None]), places, -1).max(
        axis=1
    )
    return found


def _statistic(values: Floats, statistic: str) -> Floats:
    """A statistic of each row's known values, or NaN. NumPy's own would warn of empty rows."""
    if statistic == "latest":
        return values[:, 0]
    if statistic in ("min", "max"):
        extremes: Floats = (np.fmin if statistic == "min" else np.fmax).reduce(values, axis=1)
        return extremes
    counts = np.count_nonzero(~np.isnan(values), axis=1)
    means: Floats = np.nansum(values, axis=1) / np.where(counts > 0, counts, np.nan)
    if statistic == "mean":
        return means
    squares = np.nansum((values - means[:, None]) ** 2, axis=1)
    deviations: Floats = np.sqrt(squares / np.where(counts > 1, counts - 1, np.nan))
    return deviations


def _in_degrees(temperatures: Floats, degrees: Degrees | None) -> Floats:
    if degrees is None:
        return temperatures
    excess = temperatures - degrees.base
    return np.maximum(-excess if degrees.kind == "hdd" else excess, 0)
