"""One build from start to finish. Until there is work to do, it imports no frame library."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from datetime import UTC, date, datetime
from importlib import import_module
from pathlib import Path

from featurestore.errors import UserError, suggest
from featurestore.features.custom.files import feature_files, keep_published
from featurestore.pipeline.report import BuildReport
from featurestore.project import Project, Source, parse_project, read_project_text
from featurestore.raw.changes import (
    Change,
    changed_files,
    reading_fingerprint,
)
from featurestore.raw.layout import lay_out_raw
from featurestore.raw.ledger import Generation, IdleLog, Ledger, last_ledger, read_ledger
from featurestore.storage.database import Connection, open_store
from featurestore.storage.fingerprints import file_hash, fingerprint
from featurestore.storage.formats import STORE
from featurestore.storage.publishing import publishing, sole_writer, temporary_copy

# Raise this when the same raw values would give other derived tables: the next build remakes them.
DERIVATION_VERSION = 3


def build(
    folder: Path,
    store: Path,
    *,
    full: bool,
    restate: Sequence[str],
    force: bool,
    at: str | date | None,
    dry_run: bool,
    offline: bool,
) -> BuildReport:
    text = read_project_text(folder)
    project = parse_project(text)
    if not project.load and not project.weather:
        raise UserError("featurestore.toml has no source. Add a [load.NAME], or run `fs init`.")
    restated = {_find_source(project, name).label for name in restate}
    with nullcontext() if dry_run else sole_writer(store):
        before = last_ledger(store)
        idle = IdleLog(store, before)
        now = _build_time(project, at, max([before.built_at, *idle.times()]))
        events = file_hash(folder / project.events) if project.events else None
        ledger = _next_ledger(before, project, restated)
        files = feature_files(folder)
        recipe = fingerprint(DERIVATION_VERSION, events, *files)
        ledger = replace(ledger, built_at=now, project_text=text, recipe=recipe)
        changes = [c for s in project.sources() for c in changed_files(folder, s, project, ledger)]
        same_project = (text, ledger.recipe) == (before.project_text, before.recipe)
        report = BuildReport.blank(project, ledger.build_id, now, dry_run=dry_run)
        must_download = not offline and any(source.service for source in project.sources())
        if not changes and not full and same_project:
            if must_download:  # The store need not be copied to learn that nothing is new.
                with open_store(store) as db:
                    changes, must_download = _downloads(db, project, ledger, report, at), False
            if not changes:
                if not dry_run:
                    idle.add(now)
                report.failures += before.held_back
                return replace(report, build_id=before.build_id, changed=False)

        with ExitStack() as stack:
            with ThreadPoolExecutor(1) as importer:  # That takes about as long as copying the file.
                importer.submit(import_module, "featurestore.pipeline.derive")
                draft = (temporary_copy if dry_run else publishing)(store, STORE)
                db = stack.enter_context(draft)
            from featurestore.pipeline.custom import Shelf
            from featurestore.pipeline.derive import derive
            from featurestore.pipeline.intake import deliver_all, take_in

            lay_out_raw(db)
            take_in(db, folder, project, before, ledger, changes, idle.times(), report, force=force)
            if must_download:  # Only now is the load's span known.
                deliver_all(db, _downloads(db, project, ledger, report, at), ledger, report)
            shelf = Shelf(folder, files, before.custom)
            built = derive(
                db, project, ledger, report, full=full, version=DERIVATION_VERSION, shelf=shelf
            )
        if not dry_run:
            keep_published(built.custom, folder)
            idle.clear()
        return report


@contextmanager
def as_built(store: Path, build_id: int) -> Iterator[tuple[Connection, Project]]:
    """A scratch warehouse as an earlier build left it, but for its users' features."""
    from featurestore.pipeline.derive import derive

    last = last_ledger(store).build_id
    if not 1 <= build_id <= last:
        raise UserError(f"There is no build {build_id}. The warehouse has builds 1 to {last}.")
    with temporary_copy(store, STORE) as db:
        ledger = read_ledger(db, build_id)
        project = parse_project(ledger.project_text)
        report = BuildReport.blank(project, build_id, ledger.built_at, dry_run=True)
        derive(db, project, ledger, report, full=True, version=DERIVATION_VERSION, shelf=None)
        yield db, ledger.project


def _downloads(
    db: Connection, project: Project, ledger: Ledger, report: BuildReport, at: str | date | None
) -> list[Change]:
    from featurestore.raw.downloads import download

    done = download(db, project, ledger, replaying=at is not None)
    report.notes += done.notes
    report.failures += done.failures
    return done.changes


def _find_source(project: Project, name: str) -> Source:
    found = [source for source in project.sources() if name in (source.label, source.key)]
    if len(found) != 1:
        labels = [source.label for source in found or project.sources()]
        raise UserError(f'"{name}" does not name one source. {suggest("", labels)}')
    return found[0]


def _build_time(project: Project, at: str | date | None, last: datetime) -> datetime:
    now = datetime.now(UTC)
    if at is None:
        return max(now, last)  # The computer's clock may have been set back.
    moment = project.timezone.moment(at)
    if moment > now:
        raise UserError(f"--at {at} is in the future. A build can only replay the past.")
    if moment < last:
        raise UserError(
            f"--at {at} is before the last build, at {last:%Y-%m-%dT%H:%M:%SZ}. Replay deliveries "
            "in order, from the warehouse's first build on."
        )
    return moment


def _next_ledger(before: Ledger, project: Project, restated: set[str]) -> Ledger:
    """Starts a generation for each source that is new or restated, and forgets its files."""
    build_id, generations = before.build_id + 1, dict(before.generations)
    for source in project.sources():
        reading, known = reading_fingerprint(source, project), generations.get(source.label)
        if source.label in restated or known is None or known.fingerprint != reading:
            generations[source.label] = Generation(build_id, reading)
    files = {k: v for k, v in before.files.items() if generations[k[0]].build_id < build_id}
    return Ledger(build_id, generations=generations, files=files)
