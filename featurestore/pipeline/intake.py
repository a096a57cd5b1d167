"""A build's first half: records it, and appends what its changed files deliver."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from featurestore.compute.progress import track
from featurestore.errors import utc_text
from featurestore.pipeline.report import BuildReport
from featurestore.raw.changes import Change
from featurestore.raw.deliveries import deliver
from featurestore.raw.events import record_events
from featurestore.raw.ledger import Ledger
from featurestore.raw.moves import KnownFiles
from featurestore.raw.restating import check_replaceable, check_restatable
from featurestore.storage.database import Connection, insert


@dataclass(frozen=True)
class Intake:
    """Writes `raw` and the ledger. `before` is the last build's ledger, and `ledger` this one's."""

    db: Connection
    folder: Path
    before: Ledger
    ledger: Ledger
    report: BuildReport

    def take_in(self, changes: list[Change], idle_times: list[datetime], *, force: bool) -> None:
        """Without `force`, it refuses to hide history behind a restated or renamed source."""
        before, project = self.before, self.ledger.project
        self._record_sources(force=force)
        self._record_build(idle_times)
        self.deliver(changes)
        new = [source for source in project.sources() if source.label not in before.generations]
        for source in before.project.sources() if before.build_id else ():
            if source.label not in self.report.sources:
                self.report.notes.append(
                    f"[{source.label}] has left the project. Its values stay in raw, and return with it."
                )
                if new and not force:
                    check_replaceable(self.db, source, new, before)

    def deliver(self, changes: list[Change]) -> None:
        changed = {change.file for change in changes}
        known = {
            label: KnownFiles(self.db, self.folder, label, self.ledger, changed)
            for label in self.report.sources
        }
        # On equal keys the later delivery wins, so this order makes it the later file name.
        for change in track(sorted(changes, key=lambda change: change.file), "Reading files"):
            label = change.source.label
            # A service's downloads are named by what they hold, so equal ones are not copies.
            origin = None if change.source.service else known[label].origin(change)
            self.report.notes += deliver(self.db, change, origin, self.ledger)
            self.report.sources[label].files_read += 1

    def _record_sources(self, *, force: bool) -> None:
        project = self.ledger.project
        for source in project.sources():
            generation = self.ledger.generations[source.label]
            if generation.build_id < self.ledger.build_id:
                continue
            if source.label in self.before.generations:
                if not force:
                    check_restatable(self.db, self.folder, source, project, self.before)
                self.report.notes.append(
                    f"[{source.label}] is restated from its files as they are now."
                )
            insert(self.db, "meta.sources", {"source": source.label, **vars(generation)})

    def _record_build(self, idle_times: list[datetime]) -> None:
        db, ledger = self.db, self.ledger
        if ledger.clock_went_back:
            self.report.notes.append(
                f"The last build is dated {utc_text(self.before.built_at)}, which is later than now. "
                "Builds whose times are out of order count from the next build's. Check the clock."
            )
        insert(db, "meta.idle_builds", *({"built_at": at} for at in idle_times))
        build = {"build_id": ledger.build_id, "built_at": ledger.built_at}
        insert(db, "meta.builds", build | {"project": ledger.project_text, "recipe": ledger.recipe})
        self.report.notes += record_events(db, self.folder, self.before, ledger)
