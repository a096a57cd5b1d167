"""State features of one build, with the newest held in memory. It imports no frame library."""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

from featurestore.compute.resources import Resources, resources
from featurestore.errors import UserError, suggest
from featurestore.features.bounds import Bounds, state_owner
from featurestore.features.catalog import catalog
from featurestore.features.definitions import Age, Custom, Feature, State
from featurestore.project import DAY, HOUR
from featurestore.raw.ledger import read_ledger
from featurestore.sql import literal, literals, quoted, statement
from featurestore.storage.database import Connection, fetch, open_store, within

Row = dict[str, Any]
Timelines = dict[str, list[tuple[Any, ...]]]
"""For each series or region: rows of (available_at, valid_at, features...), in order of time."""

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_KEEPS_FILE_OPEN = os.name != "nt"  # On Windows that would keep builds from replacing it.


class UnknownName(UserError):
    """A series, feature or task that the warehouse does not have."""


def moment(microseconds: int | None) -> datetime | None:
    return None if microseconds is None else _EPOCH + microseconds * _MICROSECOND


@dataclass
class _Part:
    """Some columns of a served row: a state table's features, or the age of one `measure`.

    `age` names the column for the time since the newest value, which itself `lasts` some seconds.
    """

    table: str
    columns: list[str] = field(default_factory=list)
    measure: str | None = None
    age: str | None = None
    lasts: int = 0

    def read(self, db: Connection, at: datetime, series: list[str] | None) -> Timelines:
        """These series' state at a time; or without any, every series' state from then on."""
        owner, onward = state_owner(self.table), not series
        among = f"series in ({literals(set(series))})" if series and owner == "series" else "true"
        if self.measure:
            parts = {"table": self.table, "owner": owner, "measure": literal(self.measure)}
            rows = f"({statement('serving/newest_observed', among=among, **parts)})"
        elif onward:
            rows = Bounds(among, issued_from=":moment").state_rows(self.table)
        else:
            rows = Bounds(among, issued_at=":moment").state_rows(self.table)
        query = (
            f"select {owner}, epoch_us(available_at), epoch_us(valid_at), "
            f"{', '.join(map(quoted, self.columns))} from {rows} order by available_at"
        )
        timelines: Timelines = {}
        for state in fetch(db, query, moment=at, onward=onward):
            timelines.setdefault(state[0], []).append(state[1:])
        return timelines


def _parts(features: list[Feature], interval: int) -> list[_Part]:
    tables: dict[str, _Part] = {}
    measures: dict[str, _Part] = {}
    lasts = {"load": interval, "energy": DAY, "weather": 0}
    for feature in features:
        match feature.definition:
            case State(table) | Custom(table):
                tables.setdefault(table, _Part(table)).columns.append(feature.name)
            case Age(table):
                part = tables.setdefault(table, _Part(table))
                part.age, part.lasts = feature.name, lasts[table]
        if isinstance(state := feature.definition, State):
            age = f"{state.measure}_age_hours"
            measures[age] = _Part(state.subject, [], state.measure, age, lasts[state.subject])
    # The catalog has ages only for load and energy. Any other would become an input of every model.
    names = {feature.name for feature in features}
    return [*tables.values(), *(part for age, part in measures.items() if age not in names)]


class Snapshot:
    """The warehouse as one build left it."""

    def __init__(self, file: Path, given: Resources | None = None) -> None:
        self.file, self.identity = file, identity(file)
        self.resources = replace(given or resources(), folder=file.parent)
        with within(self.resources):
            self._db = _sealed(file) if _KEEPS_FILE_OPEN else None
        with self.connection() as db:
            self.ledger = read_ledger(db)
            self.regions = dict(fetch(db, "select series, region from meta.series"))
        self.project = self.ledger.project
        self.features = catalog(self.project)
        self._parts = _parts(self.features, self.project.interval.seconds)
        states = [feature.name for feature in self.features if feature.kind == "state"]
        self._blank = dict.fromkeys([*states, *(part.age for part in self._parts if part.age)])

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        """A connection to this build, for the calling thread alone."""
        with within(self.resources), self._db.cursor() if self._db else _sealed(self.file) as db:
            db.execute("use store")
            yield db

    @cached_property
    def recent(self) -> tuple[datetime, list[Timelines]]:
        """A time, and all state from then on. Later rows are values not yet due, and expiries."""
        now = datetime.now(UTC)
        return now, self._read(now, None)

    def check(self, names: Sequence[str]) -> None:
        for name in names:
            if name not in self.regions:
                raise UnknownName(f'There is no series "{name}". {suggest(name, self.regions)}')

    def rows(self, series: Sequence[str], at: str | date | None = None) -> list[Row]:
        """For each series, the row that `features_as_of` gives, and the age of each measure."""
        names = [str(name) for name in series]
        self.check(names)
        if at is None:
            loaded_at, timelines = self.recent
            issued_at = max(datetime.now(UTC), loaded_at)
        else:
            issued_at = self.project.timezone.moment(at)
            timelines = self._read(issued_at, names) if names else []
        return [self._row(name, issued_at, timelines) for name in names]

    def _row(self, series: str, issued_at: datetime, timelines: list[Timelines]) -> Row:
        row: Row = {"series": series, "issued_at": issued_at, **self._blank}
        now = (issued_at - _EPOCH) // _MICROSECOND
        for part, by_owner in zip(self._parts, timelines, strict=True):
            owner = series if state_owner(part.table) == "series" else self.regions[series]
            timeline = by_owner.get(owner, [])
            if known := bisect_right(timeline, now, key=lambda state: state[0]):
                _, valid_at, *values = timeline[known - 1]
                row.update(zip(part.columns, values, strict=True))
                if part.age and valid_at is not None:
                    row[part.age] = (now / 1e6 - valid_at / 1e6 - part.lasts) / HOUR
        return row

    def _read(self, at: datetime, series: list[str] | None) -> list[Timelines]:
        with self.connection() as db:
            return [part.read(db, at, series) for part in self._parts]


class Reader:
    """Follows a warehouse from build to build. Threads may share one."""

    def __init__(self, file: Path, given: Resources | None = None) -> None:
        self.file, self._resources, self._lock = file, given, threading.Lock()
        self._snapshot: Snapshot | None = None

    def newest(self) -> Snapshot:
        with self._lock:
            if self._snapshot is None or self._snapshot.identity != identity(self.file):
                self._snapshot = Snapshot(self.file, self._resources)
            return self._snapshot

    def has_replaced(self, snapshot: Snapshot) -> bool:
        return snapshot.identity != identity(self.file)


def identity(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _sealed(file: Path) -> Connection:
    """A connection on which the file's own views, whatever they say, can read no other file."""
    db = open_store(file)
    db.execute("set global TimeZone = 'UTC'; set enable_external_access = false")
    return db
