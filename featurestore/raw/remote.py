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
    known = last_ledger(store).generations if sources else {}
    restated = [
        source
        for source in sources
        if source.label in known and known[source.label] != ledger.generations[source.label]
    ]
    if offline and restated:
        raise UserError(
            f"[{restated[0].label}] has to be read again to be restated. Leave out --offline."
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
            if source in restated:
                _require_whole(own, "Restating it needs all of its rows, so nothing was changed.")
            fetched.add(own)
        try:
            yield fetched
        except UserError as error:  # A series may only be missing since its source gave nothing.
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
        _require_whole(fetched, "Nothing was changed.")
        yield fetched.changes


def _has_remote_rows(source: Source) -> bool:
    return bool(source.database) or any(map(is_remote, as_list(source.path)))


def _require_whole(fetched: Fetched, consequence: str) -> None:
    if fetched.failures:
        raise UserError(f"{fetched.failures[0].removesuffix(Fetched.RETRY)}{consequence}")
