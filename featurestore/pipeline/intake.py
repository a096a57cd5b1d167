"""A build's first half: records it, and appends what its changed files deliver."""

from datetime import datetime
from pathlib import Path

import polars as pl

from featurestore.compute.progress import track
from featurestore.pipeline.report import BuildReport
from featurestore.project import Project, parse_project
from featurestore.raw.changes import Change
from featurestore.raw.deliveries import deliver
from featurestore.raw.ledger import Ledger, record
from featurestore.raw.restating import check_replaceable, check_restatable
from featurestore.storage.database import Connection, append


def take_in(
    db: Connection,
    folder: Path,
    project: Project,
    before: Ledger,
    ledger: Ledger,
    changes: list[Change],
    idle_times: list[datetime],
    report: BuildReport,
    *,
    force: bool,
) -> None:
    build_id = ledger.build_id
    for source in project.sources():
        generation = ledger.generations[source.label]
        if generation.build_id == build_id:
            if source.label in before.generations and not force:
                check_restatable(db, folder, source, project, before)
            if source.label in before.generations:
                report.notes.append(f"[{source.label}] is restated from its files as they are now.")
            record(db, "meta.sources", (source.label, build_id, generation.fingerprint))
    earlier = list(parse_project(before.project_text).sources()) if before.project_text else []
    gone = [source for source in earlier if source.label not in report.sources]
    report.notes += [
        f"[{source.label}] has left the project. Its values stay in raw, and return with it."
        for source in gone
    ]
    record(db, "meta.idle_builds", *((at,) for at in idle_times))
    record(db, "meta.builds", (build_id, ledger.built_at, ledger.project_text, ledger.recipe))
    if project.events:
        from featurestore.sources.events import read_events

        events = read_events(folder / project.events, project)
        named = events.rename({"start": "starts_at", "end": "ends_at"})
        append(db, "raw.events", named.with_columns(build_id=pl.lit(build_id)))
    deliver_all(db, changes, ledger, report)
    if not force and (new := [s for s in project.sources() if s.label not in before.generations]):
        for source in gone:
            check_replaceable(db, source, new, before)


def deliver_all(db: Connection, changes: list[Change], ledger: Ledger, report: BuildReport) -> None:
    # On equal keys the later delivery wins, so this order makes it the later file name.
    for change in track(sorted(changes, key=lambda change: change.file), "Reading files"):
        report.notes += deliver(db, change, ledger.build_id, ledger)
        report.sources[change.source.label].files_read += 1
