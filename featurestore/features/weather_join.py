"""The part of the join that finds the weather around each target, once for all of a region."""

from dataclasses import dataclass

from featurestore.features.definitions import Degrees, Lag, RunAge, Window
from featurestore.features.lookups import Lookup, Versions, join_clauses, step_before
from featurestore.project import HOUR, Duration
from featurestore.sql import quoted, statement

AtTarget = Lag | Window | RunAge


@dataclass(frozen=True)
class WeatherJoin:
    """Reads the versions that meet the condition `usable`, as they stood at the time `known_at`."""

    interval: Duration
    usable: str
    known_at: str
    warmer_by: float

    def tables(self, wanted: dict[str, AtTarget], calendar: str) -> str:
        """Common table expressions that end in `weather`, which has a column for each name."""
        columns = {name: self._column(name, definition) for name, definition in wanted.items()}
        windows = {name: d for name, d in wanted.items() if isinstance(d, Window)}
        # Windows over the same quantity share one column of the path.
        quantities = dict.fromkeys(map(self._millionths, windows.values()))
        terms = {quantity: f"term_{n}" for n, quantity in enumerate(quantities)}
        spans = [d.span for d in wanted.values() if isinstance(d, Lag)]
        day_steps = {step_before(span, self.interval) for span in spans if span and span.in_days}
        return statement(
            "features/weather_at_targets",
            known_at=self.known_at,
            calendar=calendar,
            day_steps=", ".join(sorted(day_steps)),
            before=max([0, *(w.steps - 1 - w.ahead for w in windows.values())]),
            after=max([0, *(w.ahead for w in windows.values())]),
            terms=", ".join(f"{quantity.sql} as {term}" for quantity, term in terms.items()),
            term_joins=join_clauses(terms),
            windows=", ".join(
                f"{_over(window, terms[self._millionths(window)])} as {quoted(name)}"
                for name, window in windows.items()
            ),
            columns=", ".join(f"{c.sql} as {quoted(name)}" for name, c in columns.items()),
            joins=join_clauses(columns.values()),
        )

    def _column(self, name: str, definition: AtTarget) -> Lookup:
        match definition:
            case Lag(_, measure, span, degrees):
                version = self._version(measure, "target", step_before(span, self.interval))
                return Lookup(self._value(version.sql, degrees), version.joins)
            case Window():
                return Lookup(f"weather_windows.{quoted(name)}")
            case RunAge(measure):
                version = self._version(measure, "target", "target.step")
                hours = f"(epoch(target.known_at) - epoch({version.sql}.available_at)) / {HOUR}"
                return Lookup(
                    f"if({version.sql}.quality = 'forecast', {hours}, null)", version.joins
                )

    def _millionths(self, window: Window) -> Lookup:
        """What a window is taken over. Whole millionths add up to the same in any order."""
        version = self._version(window.measure, "span", "span.step")
        value = self._value(version.sql, window.degrees)
        return Lookup(f"try_cast({value} * 1e6 as bigint)", version.joins)

    def _version(self, measure: str, row: str, step: str) -> Lookup:
        versions = Versions("history.weather", measure, self.usable)
        return versions.known(f"region = {row}.region", step, f"{row}.known_at")

    def _value(self, version: str, degrees: Degrees | None) -> str:
        value = f"{version}.value"
        if self.warmer_by:
            is_shifted = f"{version}.quality = 'forecast' and {version}.measure = 'temperature'"
            value = f"({value} + if({is_shifted}, {self.warmer_by!r}::double, 0))"
        return degrees.of(value) if degrees else value


def _over(window: Window, term: str) -> str:
    first, last = _row(window.ahead - window.steps + 1), _row(window.ahead)
    return f"{window.statistic}({term}) over (path rows between {first} and {last}) / 1e6"


def _row(offset: int) -> str:
    return f"{offset} following" if offset > 0 else f"{-offset} preceding"
