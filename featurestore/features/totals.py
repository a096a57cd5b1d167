"""What each `[total.NAME]` is made of, once its patterns are matched against the series."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from featurestore.errors import UserError, suggest
from featurestore.project import PROJECT_FILE, Project, Total
from featurestore.storage.database import Connection, fetch, value

Factors = dict[str, float]


def rest_of(total: str) -> str:
    """The name of the series that holds what a metered total's parts leave unexplained."""
    return f"{total}.rest"


@dataclass(frozen=True)
class Totals:
    """`parts` has each total's own parts. A total that a source delivers has its rest among them."""

    parts: dict[str, Factors]

    @cached_property
    def names(self) -> list[str]:
        """Each total comes after those that are in it."""
        order = TopologicalSorter(self.parts).static_order()
        return [name for name in order if name in self.parts]

    @cached_property
    def metered(self) -> list[str]:
        return [name for name in self.names if rest_of(name) in self.parts[name]]

    @cached_property
    def derived(self) -> set[str]:
        """The totals and rests, which a mean over series leaves out."""
        return {*self.parts, *map(rest_of, self.metered)}

    @cached_property
    def bottom(self) -> dict[str, Factors]:
        """Each total in terms of series that are not totals. Their forecasts add up to its own."""
        return self._expanded(lambda name: True)

    @cached_property
    def sums(self) -> dict[str, Factors]:
        """The series that no source delivers, each in terms of those that one does."""
        metered = set(self.metered)
        sums = self._expanded(lambda name: name not in metered)
        for name in self.metered:
            explained = sums.pop(name)
            del explained[rest_of(name)]
            sums[rest_of(name)] = {name: 1.0} | {part: -f for part, f in explained.items()}
        return sums

    def among(self, series: Iterable[str]) -> "Totals":
        """The totals that are among these series, or are in one that is."""
        wanted = set(series)
        for name in reversed(self.names):
            if name in wanted:
                wanted.update(self.parts[name])
        return Totals({name: own for name, own in self.parts.items() if name in wanted})

    def _expanded(self, is_opened: Callable[[str], bool]) -> dict[str, Factors]:
        """Each total's parts, with some of the totals among them replaced by their own."""
        expanded: dict[str, Factors] = {}
        for name in self.names:
            terms: Factors = defaultdict(float)
            for part, factor in self.parts[name].items():
                inner = expanded[part] if part in expanded and is_opened(part) else {part: 1.0}
                for series, own in inner.items():
                    terms[series] += factor * own
            expanded[name] = dict(sorted(terms.items()))
        return expanded


def read_totals(db: Connection) -> Totals:
    """The totals as last built. A warehouse from before there were any lacks their table."""
    parts: dict[str, Factors] = {}
    query = (
        "select count(*) from duckdb_tables() where (schema_name, table_name) = ('meta', 'totals')"
    )
    if value(db, query):
        for total, part, factor in fetch(db, "from meta.totals order by all"):
            parts.setdefault(total, {})[part] = factor
    return Totals(parts)


def resolve_totals(project: Project, delivered: Collection[str]) -> Totals:
    """The project's totals over the series that its sources deliver."""
    plain = sorted(set(delivered) - project.total.keys())
    parts = {}
    for name, total in sorted(project.total.items()):
        if rest_of(name) in delivered or rest_of(name) in project.total:
            raise _refusal(name, f'"{rest_of(name)}" is the name of its rest. Rename that series.')
        rest = {rest_of(name): 1.0} if name in delivered else {}
        parts[name] = dict(sorted((_matched(total, plain, project.total) | rest).items()))
    try:
        TopologicalSorter(parts).prepare()
    except CycleError as error:
        circle = error.args[1][::-1]
        raise _refusal(
            circle[0], f"it is part of itself, in a circle: {' has '.join(circle)}. Take one out."
        ) from None
    totals = Totals(parts)
    for total in project.total.values():
        if isinstance(total.of, list):  # With factors, an overlap may be meant.
            _refuse_double_counting(total.key, totals)
    return totals


def _matched(total: Total, series: list[str], totals: Collection[str]) -> Factors:
    """A pattern matches no total, and a name that is written out has its own factor."""
    known = {*series, *totals}
    named = {name: factor for name, factor in total.factors.items() if name in known}
    matched: Factors = {}
    for written, factor in total.factors.items():
        if written in named:
            continue
        pattern = re.compile(".*".join(map(re.escape, written.split("*"))), re.DOTALL)
        names = list(filter(pattern.fullmatch, series))
        if not names:
            fault = "matches no series" if "*" in written else "is no series or total"
            raise _refusal(total.key, f'"{written}" {fault}. {suggest(written, sorted(known))}')
        for name in names:
            if name not in named and matched.setdefault(name, factor) != factor:
                raise _refusal(
                    total.key, f'two patterns give "{name}" different factors. Give it its own.'
                )
    return matched | named


def _refuse_double_counting(name: str, totals: Totals) -> None:
    """One part may take away what another adds, as in a net load and its solar."""
    through: dict[tuple[str, bool], str] = {}
    for part in totals.parts[name]:
        for series, factor in totals.bottom.get(part, {part: 1.0}).items():
            if factor and (other := through.setdefault((series, factor > 0), part)) != part:
                raise _refusal(
                    name,
                    f'"{series}" would count twice, through "{other}" and "{part}". Take one out, '
                    "or write factors if that is meant.",
                )


def _refusal(total: str, problem: str) -> UserError:
    return UserError(f"{PROJECT_FILE}, [total.{total}]: {problem}")
