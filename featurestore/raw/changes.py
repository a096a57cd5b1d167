"""Which files a build has to read."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.project import Kind, Project, Source, WeatherSource
from featurestore.raw.ledger import Ledger, SeenFile
from featurestore.sources.files.paths import find_files
from featurestore.storage.fingerprints import file_hash, fingerprint

if TYPE_CHECKING:
    from featurestore.sources.reading import Reading

# The keys that decide what a row means. The others apply after raw, so they can change freely.
_READING_KEYS = (
    "encoding",
    "decimal",
    "sheet",
    "query",
    "time",
    "time_format",
    "stamps",
    "dst",
    "name",
    "available_at",
    "value",
    "series",
    "temperature",
    "station",
    "issued_at",
    "where",
    "status",
    "registers",
    "cumulative",
)


@dataclass(frozen=True)
class Change:
    """A file, or a part of a download, that is new or differs from when it was last read."""

    source: Source
    kind: Kind
    file: str
    seen: SeenFile
    read: Callable[[int | None], Iterable[Reading]]  # Takes the usual seconds per row, if known.
    path: Path | None = None  # Of a local file.


def reading_fingerprint(source: Source, project: Project) -> str:
    """Changes when the same file would be read differently, which restates the source."""
    if source.service:
        return fingerprint(source.service.name)
    keys = {key: value for key in _READING_KEYS if (value := getattr(source, key, None))}
    return fingerprint(str(project.zone_of(source)), keys)


def counted_measure(source: Source) -> str:
    """The measure by which a source's deliveries are counted: its own, or else its first extra."""
    has_only_extras = isinstance(source, WeatherSource) and not (
        source.temperature or source.service
    )
    return next(iter(source.extras)) if has_only_extras else source.measure


def rereading_fingerprint(source: Source, project: Project) -> str:
    """Changes when the files must be read again, though what they gave before is not wrong."""
    settings = {
        "missing": source.missing,
        "energy": project.is_energy(source),
    }
    return fingerprint(source.extras, *((key, given) for key, given in settings.items() if given))


def download_folder(source: Source, station: str) -> str:
    """How the names of a station's downloads begin, where they are recorded as files."""
    return f"{station}@{source.places[station]}/"


def changed_files(folder: Path, source: Source, project: Project, ledger: Ledger) -> list[Change]:
    """The source's files that the ledger has not seen as they are. An empty ledger gives all."""
    settings = rereading_fingerprint(source, project)
    changes = []
    paths = find_files(folder, source)
    for previous, path in zip([None, *paths], paths, strict=False):
        inside = path.absolute().is_relative_to(folder.absolute())
        file = Path(os.path.relpath(path, folder) if inside else path).as_posix()
        status = path.stat()
        stat = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {settings}"
        before = ledger.files.get((source.label, file))
        if before and before.stat == stat:
            continue
        seen = SeenFile(stat, f"{file_hash(path)} {settings}")
        if not before or before.fingerprint != seen.fingerprint:
            read = partial(_read, path, previous, source, project)
            changes.append(Change(source, source.kind, file, seen, read, path))
    return changes


def _read(
    path: Path, previous: Path | None, source: Source, project: Project, usual_seconds: int | None
) -> Iterable[Reading]:
    """A running total needs the last reading of the `previous` file."""
    from featurestore.sources.reading import read_in_parts

    return read_in_parts(path, source, project, usual_seconds, previous)
