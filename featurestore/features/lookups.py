"""The pieces that the join is made of: SQL expressions, each with the joins that it reads from."""

from collections.abc import Iterable
from dataclasses import dataclass

from featurestore.features.definitions import Definition, Lag, Window
from featurestore.project import Duration
from featurestore.sql import literal, quoted, statement


@dataclass(frozen=True)
class Lookup:
    """A SQL expression, and the join clauses that must come with it, in order."""

    sql: str
    joins: tuple[str, ...] = ()

    def column(self, name: str) -> "Lookup":
        """A column of the row that this one names."""
        return Lookup(f"{self.sql}.{name}", self.joins)


def join_clauses(lookups: Iterable[Lookup]) -> str:
    """All their joins, each once, so that features of the same row share its look-up."""
    return "\n".join(dict.fromkeys(join for lookup in lookups for join in lookup.joins))


@dataclass(frozen=True)
class Versions:
    """One measure's rows in a table of `history` that meet the condition `usable`."""

    table: str
    measure: str
    usable: str

    def known(self, owner: str, step: str, known_at: str) -> Lookup:
        """The row that stood for a step at a time. `owner` is like `series = asked.series`."""
        alias = quoted(f"{self.measure} at {step} as of {known_at}")
        join = statement(
            "features/version_known",
            table=self.table,
            alias=alias,
            owner=owner,
            measure=literal(self.measure),
            usable=self.usable,
            step=step,
            known_at=known_at,
        )
        return Lookup(alias, (join,))


def load_known(table: str, measure: str, step: str, bound: str) -> Lookup:
    """The value of `asked.series` at a step, as known at `asked.issued_at`, unless it is suspect."""
    versions = Versions(table, measure, f"{bound} and quality != 'suspect'")
    return versions.known("series = asked.series", step, "asked.issued_at").column("value")


def step_before(span: Duration | None, interval: Duration) -> str:
    """SQL for the step that long before the calendar's row `target`. Days follow the local clock."""
    if span is None:
        return "target.step"
    if span.in_days:
        return f"target.step_lag_{span}"
    return f"target.step - {span.seconds // interval.seconds}"


def reach(definitions: Iterable[Definition], interval: Duration) -> int:
    """How many seconds from its target the furthest of these looks."""
    seconds = [0]
    for definition in definitions:
        match definition:
            case Lag(span=Duration() as span):
                seconds.append(span.seconds)
            case Window(steps=steps, ahead=ahead):
                seconds.append((steps + abs(ahead)) * interval.seconds)
    return max(seconds)
