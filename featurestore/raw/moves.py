"""Recognises a file that was moved, renamed or copied, so that it does not deliver its rows again."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import polars as pl

from featurestore.raw.changes import Change
from featurestore.raw.ledger import Ledger
from featurestore.storage.database import Connection, fetch


@dataclass(frozen=True)
class Version:
    """A file as one build read it: a row of `meta.files`."""

    file: str
    build_id: int
    stat: str
    fingerprint: str

    @property
    def size(self) -> int:
        return int(self.stat.split()[0])

    @property
    def sha256(self) -> str:
        return self.fingerprint.split()[0]


@dataclass
class KnownFiles:
    """What earlier builds read for one source. `changed` names the files that this one reads."""

    db: Connection
    folder: Path
    label: str
    ledger: Ledger
    changed: set[str]

    def origin(self, change: Change) -> Version | None:
        """The version, under another name, that the file is or has grown from."""
        same = self._by_content.get(change.seen.fingerprint)
        if (self.label, change.file) in self.ledger.files:
            # Logs rotate through the same names. Going back to older content is an edit.
            is_rotated = same and same.file != change.file and same == self._newest[same.file]
            return same if is_rotated else None
        if same or change.path is None:
            return same
        return self._grown_from(change.path) or self._namesake(change.path.name)

    def _grown_from(self, path: Path) -> Version | None:
        """Of the versions that have left their names, the longest with which the file begins."""
        found, digest, size = None, hashlib.sha256(), path.stat().st_size
        with path.open("rb") as content:
            for version in self._departed:
                if version.size <= size:
                    digest.update(content.read(version.size - content.tell()))
                    found = version if digest.hexdigest() == version.sha256 else found
        return found

    def _namesake(self, name: str) -> Version | None:
        """The last file that had this name in another folder, if it is there no more."""
        last = self._by_name.get(name)
        return last if last and not (self.folder / last.file).exists() else None

    @cached_property
    def _versions(self) -> list[Version]:
        query = (
            "select file, build_id, stat, fingerprint from meta.files where source = :source "
            "and build_id >= :first and build_id < :now order by build_id, file"
        )
        first, now = self.ledger.generations[self.label].build_id, self.ledger.build_id
        return [
            Version(*row) for row in fetch(self.db, query, source=self.label, first=first, now=now)
        ]

    @cached_property
    def _by_content(self) -> dict[str, Version]:
        return {version.fingerprint: version for version in self._versions}

    @cached_property
    def _newest(self) -> dict[str, Version]:
        return {version.file: version for version in self._versions}

    @cached_property
    def _by_name(self) -> dict[str, Version]:
        return {PurePosixPath(version.file).name: version for version in self._versions}

    @cached_property
    def _departed(self) -> list[Version]:
        """The files that have changed or gone, shortest first."""
        departed = [
            version
            for file, version in self._newest.items()
            if file != "database"
            and version.sha256 in self._with_values  # Any file begins with one of only a header.
            and (file in self.changed or not (self.folder / file).exists())
        ]
        return sorted(departed, key=lambda version: version.size)

    @cached_property
    def _with_values(self) -> set[str]:
        """The SHA-256 of each version whose file had delivered values by then."""
        query = "select file, min(build_id) from meta.deliveries where source = :source group by 1"
        first_delivery = dict(fetch(self.db, query, source=self.label))
        return {
            version.sha256
            for version in self._versions
            if first_delivery.get(version.file, math.inf) <= version.build_id
        }


def lineage(db: Connection, label: str, file: str, ledger: Ledger) -> pl.DataFrame:
    """(file, first_build, last_build): the names that a file has had, and during which builds."""
    since_build = ledger.generations[label].build_id
    query = (
        "select file, build_id, earlier_file, earlier_build from meta.moves "
        "where source = :source and build_id >= :since_build order by build_id desc"
    )
    names, last_build = [], ledger.build_id
    for moved, build_id, *earlier in fetch(db, query, source=label, since_build=since_build):
        if moved == file and build_id <= last_build:
            names.append((file, build_id, last_build))
            file, last_build = earlier
    names.append((file, since_build, last_build))
    return pl.DataFrame(names, ["file", "first_build", "last_build"], orient="row")
