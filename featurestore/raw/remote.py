"""What the databases and addresses hold that the warehouse lacks, as changes to deliver.

A project with neither pays nothing for them: the work is in `raw.copies`, imported on demand.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from featurestore.errors import UserError
from featurestore.project import Project, Source
from featurestore.project.schema import as_list
from featurestore.raw.changes import Change
from featurestore.raw.fetched import Fetched
from featurestore.raw.ledger import Ledger, last_ledger
from featurestore.sources.files.paths import is_remote


@contextmanager
def fetching(
    folder: Path, store: Path, ledger: Ledger, *, full: bool, offline: bool
) -> Iterator[Fetched]:
    """`ledger` is the coming build's. The changes can be read until the block ends."""
    project, fetched = ledger.project, Fetched()
    sources = list(filter(_has_remote_rows, project.sources()))
    superseding = _superseding(sources, last_ledger(store), ledger) if sources else []
    if offline and superseding:
        raise UserError(
            f"[{superseding[0].label}] replaces what is stored, so it has to be read. Leave out "
            "--offline."
        )
    if offline or not sources:
        yield fetched
        return
    from featurestore.compute.scratch import scratch
    from featurestore.raw.copies import Copier

    with scratch(store.parent if store.parent.exists() else folder) as copies:
        copier = Copier(folder, copies, project, ledger, None if full else store)
        for source in sources:
            own = copier.fetch(source)
            if source in superseding:
                _require_whole(own, "It replaces what is stored, so it has to be read.")
            fetched.add(own)
        try:
            yield fetched
        except UserError as error:  # A series may only be missing because its source gave nothing.
            error.args = (" ".join([*fetched.failures, *fetched.notes, str(error)]),)
            raise


@contextmanager
def read_whole(folder: Path, source: Source, project: Project) -> Iterator[list[Change]]:
    """All that the source's database or addresses hold now."""
    if not _has_remote_rows(source):
        yield []
        return
    from featurestore.compute.scratch import scratch
    from featurestore.raw.copies import Copier

    with scratch(folder) as copies:
        fetched = Copier(folder, copies, project, Ledger(), None).fetch(source)
        _require_whole(fetched, "All of it is needed to compare it with what is stored.")
        yield fetched.changes


def _superseding(sources: list[Source], before: Ledger, ledger: Ledger) -> list[Source]:
    """The sources that are restated, or that are new as one of their kind leaves the project."""
    labels = {source.label for source in ledger.project.sources()}
    earlier = before.project.sources() if before.build_id else []
    left_kinds = {source.kind for source in earlier if source.label not in labels}
    return [
        source
        for source in sources
        if ledger.generations[source.label].build_id == ledger.build_id
        and (source.label in before.generations or source.kind in left_kinds)
    ]


def _has_remote_rows(source: Source) -> bool:
    return bool(source.database) or any(map(is_remote, as_list(source.path)))


def _require_whole(fetched: Fetched, consequence: str) -> None:
    if fetched.failures:
        raise UserError(f"{fetched.failures[0].removesuffix(Fetched.RETRY)}{consequence}")
