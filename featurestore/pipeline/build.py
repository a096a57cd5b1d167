"""One build from start to finish. Until there is work to do, it imports no frame library."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

from featurestore.errors import UserError, suggest, utc_text
from featurestore.features.custom.files import feature_files, keep_published
from featurestore.pipeline.report import BuildReport
from featurestore.project import Project, Source, parse_project, read_project_text
from featurestore.raw.changes import Change, changed_files, reading_fingerprint
from featurestore.raw.fetched import Fetched
from featurestore.raw.layout import migrate
from featurestore.raw.ledger import Generation, IdleLog, Ledger, last_ledger, read_ledger
from featurestore.raw.remote import fetching
from featurestore.sql import statement
from featurestore.storage.database import Connection, open_store, value
from featurestore.storage.fingerprints import file_hash, fingerprint
from featurestore.storage.formats import DERIVATION_VERSION, STORE
from featurestore.storage.publishing import publishing, sole_writer, temporary_copy


@dataclass(frozen=True)
class BuildOptions:
    """The options of `fs build`."""

    full: bool = False
    restate: Sequence[str] = ()
    force: bool = False
    at: str | date | None = None
    dry_run: bool = False
    offline: bool = False


def build(folder: Path, store: Path, options: BuildOptions) -> BuildReport:
    """Brings the store up to date with the project in the folder."""
    text = read_project_text(folder)
    project = parse_project(text)
    if not project.load and not project.weather:
        raise UserError("featurestore.toml has no source. Add a [load.NAME], or run `fs init`.")
    with nullcontext() if options.dry_run else sole_writer(store):
        return _Build(folder, store, text, project, options).run()


class _Build:
    """A build in progress. `before` is the ledger as the last build left it; `ledger` is its own."""

    def __init__(
        self, folder: Path, store: Path, text: str, project: Project, options: BuildOptions
    ) -> None:
        self.folder, self.store, self.project, self.options = folder, store, project, options
        self.before = before = last_ledger(store)
        self.idle = IdleLog(store, before)
        self.feature_files = feature_files(folder)
        now, generations = self._time(), self._generations(text)
        events = file_hash(folder / project.events) if project.events else None
        self.ledger = Ledger(
            build_id=before.build_id + 1,
            built_at=now,
            project_text=text,
            recipe=fingerprint(DERIVATION_VERSION, events, *self.feature_files),
            generations=generations,
            files={
                (label, file): seen
                for (label, file), seen in before.files.items()
                if generations[label] == before.generations[label]
            },
            clock_went_back=now < before.built_at,
        )
        self.report = BuildReport.blank(project, self.ledger.build_id, now, dry_run=options.dry_run)
        self.must_download = not options.offline and any(s.service for s in project.sources())

    def run(self) -> BuildReport:
        folder, ledger, options = self.folder, self.ledger, self.options
        changes = [
            change
            for source in self.project.sources()
            for change in changed_files(folder, source, self.project, ledger)
        ]
        with fetching(
            folder, self.store, ledger, full=options.full, offline=options.offline
        ) as got:
            changes += self._reported(got)
            if got.failures and not changes and not self.before.build_id:  # Nothing to publish yet.
                return replace(self.report, build_id=0, changed=False)
            if not changes and self._is_up_to_date():
                if self.must_download:  # The store need not be copied to learn that nothing is new.
                    with open_store(self.store) as db:
                        changes = self._download(db)
                if not changes:
                    return self._idle()
            return self._write(changes)

    def _is_up_to_date(self) -> bool:
        """Whether, without new deliveries, the store would come out as it is."""
        before, ledger = self.before, self.ledger
        return (
            not self.options.full
            and not ledger.clock_went_back
            and ledger.project_text == before.project_text
            and ledger.recipe == before.recipe
            and ledger.generations == before.generations
        )

    def _idle(self) -> BuildReport:
        if not self.options.dry_run:
            self.idle.add(self.ledger.built_at)
        self.report.failures += self.before.held_back
        return replace(self.report, build_id=self.before.build_id, changed=False)

    def _write(self, changes: list[Change]) -> BuildReport:
        from featurestore.pipeline.custom import Shelf
        from featurestore.pipeline.derive import count_deliveries, derive
        from featurestore.pipeline.intake import Intake
        from featurestore.pipeline.plan import make_plan
        from featurestore.raw.events import check_overridden_series

        options, report = self.options, self.report
        with (temporary_copy if options.dry_run else publishing)(self.store, STORE) as db:
            migrate(db)
            intake = Intake(db, self.folder, self.before, self.ledger, report)
            intake.take_in(changes, self.idle.times(), force=options.force)
            if self.must_download:  # Only now is the load's span known.
                intake.deliver(self._download(db))
            plan = make_plan(db, self.project, self.ledger, full=options.full)
            plan.tell(report)
            if options.dry_run:
                count_deliveries(db, plan).tell(report)
                return report
            shelf = Shelf(self.folder, self.feature_files, self.before.custom)
            built = derive(db, plan, shelf, report)
            check_overridden_series(db, self.project)
        keep_published(built.custom, self.folder)
        self.idle.clear()
        return report

    def _download(self, db: Connection) -> list[Change]:
        from featurestore.raw.downloads import download

        self.must_download = False
        replaying = self.options.at is not None
        return self._reported(download(db, self.project, self.ledger, replaying=replaying))

    def _reported(self, fetched: Fetched) -> list[Change]:
        self.report.notes += fetched.notes
        self.report.failures += fetched.failures
        return fetched.changes

    def _time(self) -> datetime:
        now, at = datetime.now(UTC), self.options.at
        if at is None:
            return now
        moment = self.project.timezone.moment(at)
        if moment > now:
            raise UserError(f"--at {at} is in the future. A build can only replay the past.")
        last = max([self.before.last_past_build, *self.idle.times()])
        if moment < last:
            raise UserError(
                f"--at {at} is before the last build, at {utc_text(last)}. Replay deliveries in "
                "order, from the warehouse's first build on."
            )
        return moment

    def _generations(self, text: str) -> dict[str, Generation]:
        """Starts a generation for each source that is new or restated."""
        before, project = self.before, self.project
        restated = {_find_source(project, name).label for name in self.options.restate}
        generations = dict(before.generations)
        for source in project.sources():
            if source.label in restated or not self._reads_as_before(source, text):
                reading = reading_fingerprint(source, project)
                generations[source.label] = Generation(before.build_id + 1, reading)
        return generations

    def _reads_as_before(self, source: Source, text: str) -> bool:
        known = self.before.generations.get(source.label)
        if known is None:
            return False
        is_unchanged = known.fingerprint == reading_fingerprint(source, self.project)
        if is_unchanged or text == self.before.project_text:
            return True
        from featurestore.raw.restating import reads_the_same

        with open_store(self.store) as db:
            return reads_the_same(db, self.folder, source, self.project, self.before)


def _find_source(project: Project, name: str) -> Source:
    found = [source for source in project.sources() if name in (source.label, source.key)]
    if len(found) != 1:
        labels = [source.label for source in found or project.sources()]
        raise UserError(f'"{name}" does not name one source. {suggest("", labels)}')
    return found[0]


@contextmanager
def as_built(store: Path, build_id: int) -> Iterator[tuple[Connection, Project]]:
    """A scratch warehouse as an earlier build left it, but for its users' features."""
    from featurestore.pipeline.derive import derive_tables
    from featurestore.pipeline.plan import make_plan

    last = last_ledger(store).build_id
    if not 1 <= build_id <= last:
        raise UserError(f"There is no build {build_id}. The warehouse has builds 1 to {last}.")
    with temporary_copy(store, STORE) as db:
        ledger = read_ledger(db, build_id)
        derive_tables(db, make_plan(db, parse_project(ledger.project_text), ledger, full=True))
        yield db, ledger.project


def past_has_changed(db: Connection, build_id: int, moment: datetime) -> bool:
    """Whether only `as_built` still shows what a reader of that build knew at the moment."""
    return bool(value(db, statement("pipeline/past_has_changed"), build_id=build_id, moment=moment))
