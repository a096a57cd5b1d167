"""Copies a source's database rows or remote files to this computer, to be read as files are."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import partial
from pathlib import Path
from uuid import uuid4

from featurestore.errors import UserError, first_few
from featurestore.project import Duration, Project, Source
from featurestore.project.schema import as_list
from featurestore.raw.changes import Change, rereading_fingerprint
from featurestore.raw.deliveries import has_news
from featurestore.raw.fetched import Fetched
from featurestore.raw.layout import RAW_VIEWS
from featurestore.raw.ledger import Ledger, SeenFile
from featurestore.sources.files.paths import is_remote
from featurestore.sources.reading import Reading, read_in_parts
from featurestore.sources.remote.databases import check_repeated_hour, read_rows
from featurestore.sources.remote.locations import Location
from featurestore.sources.remote.objects import RemoteFile, files_at
from featurestore.sources.remote.selects import BEGINNING
from featurestore.sources.services.web import DownloadError, attempt_all
from featurestore.sql import statement
from featurestore.storage.database import open_store, value
from featurestore.storage.fingerprints import file_hash, fingerprint
from featurestore.storage.publishing import disk_errors

DATABASE = "database"  # Its name among the source's files.
USUAL_REREAD = Duration("7d")
_AT_ONCE = 8


@dataclass(frozen=True)
class Copier:
    """Fetches for one build. `copies` is the temporary folder that its changes read from."""

    folder: Path
    copies: Path
    project: Project
    ledger: Ledger
    store: Path | None  # None to read databases whole, whatever is stored.

    def fetch(self, source: Source) -> Fetched:
        return self._database(source) if source.database else self._addresses(source)

    def _database(self, source: Source) -> Fetched:
        assert source.database and source.select
        location, fetched = Location.of(f"[{source.label}]", source.database), Fetched()
        # Another query, or another extra, may give rows that the last reading did not.
        settings = rereading_fingerprint(source, self.project)
        stat = fingerprint(source.database, source.select.split(), settings)
        before = self.ledger.files.get((source.label, DATABASE))
        is_edited = before is not None and not before.stat.startswith(stat)
        store = self.store if before and not is_edited else None
        since = self._since(store, source) if store else BEGINNING
        try:
            rows = read_rows(location, source.select, since, self.folder)
        except DownloadError as error:
            fetched.fail(f"{location.owner}: {location.written} was not read", str(error))
            return fetched
        check_repeated_hour(rows, location, source, self.project)
        if is_edited:
            fetched.notes.append(
                f"{location.owner} has changed, so all its rows were read, and any that differ are "
                f"revisions. If the stored ones were wrong, run `fs build --restate {source.label}`."
            )
        if rows.is_empty():
            given = f" with $since as {since}" if "$since" in source.select else ""
            fetched.notes.append(f"{location.owner}: select gives no rows{given}.")
        with disk_errors(path := self._new_path()):
            rows.write_parquet(path, compression="lz4", statistics=False)
        read = partial(self._read, path, f"the select of {location.owner}", source)
        change = Change(source, source.kind, DATABASE, SeenFile(stat, file_hash(path)), read)
        if store:  # Most of these rows are stored, and a build that adds none is an idle one.
            with open_store(store) as db:
                if not has_news(db, change, self.ledger):
                    return fetched
        fetched.changes.append(change)
        return fetched

    def _since(self, store: Path, source: Source) -> date:
        """The day of the newest stored time less `reread`, on the earlier of its clock and UTC.

        So no row is missed, whichever of the two the database's column is in.
        """
        stated_at = RAW_VIEWS[source.kind].stated_at
        with open_store(store) as db:
            stored: datetime | None = value(
                db,
                statement("raw/newest_stored", kind=source.kind, stated_at=stated_at),
                is_forecast=source.is_forecast,
                source=source.label,
                since_build=self.ledger.generations[source.label].build_id,
            )
        if stored is None:
            return BEGINNING
        reread = timedelta(seconds=(source.reread or USUAL_REREAD).seconds)
        since = min(stored, self.ledger.built_at) - reread
        clocks = (UTC, self.project.zone_of(source).info)
        return max(min(since.astimezone(clock).date() for clock in clocks), BEGINNING)

    def _addresses(self, source: Source) -> Fetched:
        owner, fetched = f"[{source.label}]", Fetched()
        files: dict[str, RemoteFile] = {}
        failed: dict[str, list[str]] = defaultdict(list)
        for address in filter(is_remote, as_list(source.path)):
            try:
                files |= {file.name: file for file in files_at(Location.of(owner, address))}
            except DownloadError as error:
                failed[str(error)].append(address)
        downloads = [partial(self._download, source, file) for file in files.values()]
        outcomes = attempt_all(downloads, _AT_ONCE, f"Downloading {source.label}")
        for name, outcome in zip(files, outcomes, strict=True):
            if isinstance(outcome, DownloadError):
                failed[str(outcome)].append(name)
            else:
                fetched.changes += outcome
        for cause, names in failed.items():
            fetched.fail(f"{owner}, {first_few(names, 3)}: not downloaded", cause)
        return fetched

    def _download(self, source: Source, file: RemoteFile) -> list[Change]:
        """The change, if there is one. Its stat is the file's size, and then its version."""
        settings, path = rereading_fingerprint(source, self.project), self._new_path()
        before = self.ledger.files.get((source.label, file.name), SeenFile("", ""))
        was_read_alike = before.fingerprint.endswith(settings)
        version = file.download(before.stat.partition(" ")[2] if was_read_alike else "", path)
        if version is None:
            return []
        seen = SeenFile(f"{path.stat().st_size} {version}", f"{file_hash(path)} {settings}")
        if seen == before:
            return []
        if seen.fingerprint == before.fingerprint:  # Only its version is new, and worth recording.
            return [Change(source, source.kind, file.name, seen, lambda _: [])]
        read = partial(self._read, path, file.name, source)
        return [Change(source, source.kind, file.name, seen, read)]

    def _new_path(self) -> Path:
        return self.copies / uuid4().hex

    def _read(
        self, path: Path, name: str, source: Source, usual_seconds: int | None
    ) -> Iterator[Reading]:
        """Messages name where the rows came from, and not their copy."""
        try:
            for reading in read_in_parts(path, source, self.project, usual_seconds):
                yield replace(reading, notes=[n.replace(str(path), name) for n in reading.notes])
        except UserError as error:
            raise UserError(str(error).replace(str(path), name)) from None
