"""What earlier builds have seen. It imports no frame library, so an idle build stays quick."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path

import duckdb
import msgspec

from featurestore.project import CustomFeature, Project, parse_project
from featurestore.storage.database import Connection, fetch, open_store, value

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Generation:
    """A source since it was last restated. Deliveries before `build_id` are superseded."""

    build_id: int
    fingerprint: str


@dataclass(frozen=True)
class SeenFile:
    """How a file is known to be unchanged: quickly by its `stat`, or else by its content."""

    stat: str
    fingerprint: str


@dataclass(frozen=True)
class Ledger:
    """The record as it stood after one build."""

    build_id: int = 0
    built_at: datetime = _EPOCH
    project_text: str = ""
    recipe: str = ""
    generations: dict[str, Generation] = field(default_factory=dict)
    files: dict[tuple[str, str], SeenFile] = field(default_factory=dict)
    custom: tuple[CustomFeature, ...] = ()
    held_back: tuple[str, ...] = ()
    last_past_build: datetime = _EPOCH  # `built_at`, unless a clock that was ahead wrote that.
    clock_went_back: bool = False  # This build's time is before that of the last.

    @cached_property
    def project(self) -> Project:
        """The project as that build had it, with its users' features."""
        written = parse_project(self.project_text)
        return msgspec.structs.replace(written, custom=self.custom, held_back=self.held_back)


def read_ledger(db: Connection, build_id: int | None = None) -> Ledger:
    """The record after a build, by default the last."""
    query = """
        select build_id, epoch_us(built_at), project, recipe from meta.builds
        where build_id <= coalesce(:build_id, build_id) order by build_id desc limit 1"""
    builds = fetch(db, query, build_id=build_id)
    if not builds:
        return Ledger()
    last_id, microseconds, project_text, recipe = builds[0]
    query = """
        select source, max(build_id), arg_max(fingerprint, build_id) from meta.sources
        where build_id <= :last_id group by source"""
    generations = {source: Generation(*rest) for source, *rest in fetch(db, query, last_id=last_id)}
    query = """
        select source, file, max(build_id), arg_max(stat, build_id), arg_max(fingerprint, build_id)
        from meta.files where build_id <= :last_id group by source, file"""
    files = {
        (source, file): SeenFile(stat, fingerprint)
        for source, file, seen_by, stat, fingerprint in fetch(db, query, last_id=last_id)
        if seen_by >= generations[source].build_id
    }
    custom, held_back = _custom(db, last_id)
    query = "select epoch_us(arg_max(built_at, build_id)) from meta.builds where built_at <= now()"
    return Ledger(
        build_id=last_id,
        built_at=_EPOCH + timedelta(microseconds=microseconds),
        project_text=project_text,
        recipe=recipe,
        generations=generations,
        files=files,
        custom=custom,
        held_back=held_back,
        last_past_build=_EPOCH + timedelta(microseconds=value(db, query) or 0),
    )


def _custom(db: Connection, build_id: int) -> tuple[tuple[CustomFeature, ...], tuple[str, ...]]:
    """The users' features that a build published, and why it held others back."""
    query = """
        select problem, file, text, fingerprint, lookback, unit, description, columns
        from meta.custom_features where build_id = :build_id order by file"""
    rows = []
    with suppress(duckdb.CatalogException):  # The table comes with the first such feature.
        rows = fetch(db, query, build_id=build_id)
    published = (
        msgspec.structs.replace(CustomFeature(*fields), columns=tuple(columns))
        for problem, *fields, columns in rows
        if not problem
    )
    return tuple(published), tuple(problem for problem, *_ in rows if problem)


def last_ledger(store: Path) -> Ledger:
    if not store.exists():
        return Ledger()
    with open_store(store) as db:
        return read_ledger(db)


class IdleLog:
    """The times of builds that found nothing new, kept beside the store until a build moves them in.

    They prove that a value was still missing then, and so that it came late.
    """

    def __init__(self, store: Path, ledger: Ledger) -> None:
        self._path = store.with_name("idle_builds.log")
        # Each line names the build that it follows, so a log left by another store is ignored.
        self._prefix = f"{ledger.built_at.isoformat()} {ledger.build_id} "

    def times(self) -> list[datetime]:
        """Without any that a clock which was ahead wrote: those later than now, or than the next."""
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        times = [datetime.now(UTC)]
        for line in reversed(lines):
            is_whole = line.endswith("+00:00") and line.count("T") == 2
            if line.startswith(self._prefix) and is_whole:
                time = datetime.fromisoformat(line.removeprefix(self._prefix))
                if time <= times[-1]:
                    times.append(time)
        return sorted(times[1:])

    def add(self, at: datetime) -> None:
        with self._path.open("a") as log:
            log.write(f"\n{self._prefix}{at.isoformat()}")  # A torn line cannot spoil the next.

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
