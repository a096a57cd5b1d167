"""Refuses to restate a source where that would hide history that only `raw` still holds."""

from pathlib import Path

import polars as pl
from msgspec import structs

from featurestore.errors import UserError
from featurestore.project import Project, Source, parse_project
from featurestore.raw.changes import changed_files, counted_measure, reading_fingerprint
from featurestore.raw.layout import RAW_VIEWS
from featurestore.raw.ledger import Ledger
from featurestore.raw.remote import read_whole
from featurestore.sources.duplicates import KEY
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch, frame, value


def reads_the_same(
    db: Connection, folder: Path, source: Source, project: Project, ledger: Ledger
) -> bool:
    """Whether at most `encoding` and `decimal` have changed, and what is stored still holds."""
    since_build = ledger.generations[source.label].build_id
    old, old_project = _as_last_read(db, source, since_build)
    was = reading_fingerprint(old, old_project)
    if reading_fingerprint(source, project) == was:
        return True
    decoded_as_before = structs.replace(source, encoding=old.encoding, decimal=old.decimal)
    if reading_fingerprint(decoded_as_before, project) != was:
        return False
    query, in_files = _query("raw/misread_values", source), _rows(folder, source, project)
    return not value(db, query, source=source.label, since_build=since_build, in_files=in_files)


def check_restatable(
    db: Connection, folder: Path, source: Source, project: Project, ledger: Ledger
) -> None:
    since_build = ledger.generations[source.label].build_id
    before = _as_last_read(db, source, since_build)
    if source.service or before[0].service:
        raise UserError(
            f"Restating [{source.label}] would hide all that it holds, and a weather service cannot "
            "give past forecasts and revisions again. To change where its weather comes from, add "
            "a source of another name. To go ahead, run `fs build --force`; the hidden values stay "
            "in raw."
        )
    try:
        # Read as they were before, the files' keys can be compared with the stored ones.
        in_files = _rows(folder, *before)
    except UserError:
        in_files = _rows(folder, source, project)
    dropped, revised = _hidden(db, source, since_build, in_files)
    if dropped or revised:
        raise UserError(
            f"Restating [{source.label}] would hide history that its files do not hold: "
            f"{dropped:,} values that have left them, and the earlier versions of {revised:,} "
            "revised ones. Put the missing files back, undo the change to its zone, stamps, columns "
            "or query, or add the new reading as a second source. To go ahead, run "
            "`fs build --force`; the hidden values stay in raw."
        )


def check_replaceable(db: Connection, old: Source, new: list[Source], before: Ledger) -> None:
    """A source that leaves as new ones take over its series is restated in all but name."""
    in_files = frame(db, _query("raw/taken_over", old), new=[source.label for source in new])
    dropped, revised = _hidden(
        db, old, before.generations[old.label].build_id, in_files, shared=True
    )
    if dropped or revised:
        raise UserError(
            f"[{old.label}] has left the project, and a new source has its series. That would hide "
            f"{dropped:,} values that the new one lacks, and the earlier versions of {revised:,} "
            f"revised ones. Keep the name [{old.label}], or keep it beside the new source. To go "
            "ahead, run `fs build --force`; the hidden values stay in raw."
        )


def _hidden(
    db: Connection, source: Source, since_build: int, in_files: pl.DataFrame, shared: bool = False
) -> tuple[int, int]:
    """How many values would be dropped, and lose earlier versions; if `shared`, of those names."""
    dropped, revised = frame(
        db,
        _query("raw/hidden_history", source),
        source=source.label,
        measure=counted_measure(source),
        since_build=since_build,
        only_shared=shared,
        in_files=in_files.select(KEY),
    ).row(0)
    return dropped, revised


def _query(name: str, source: Source) -> str:
    return statement(name, kind=source.kind, stated_at=RAW_VIEWS[source.kind].stated_at)


def _as_last_read(db: Connection, source: Source, since_build: int) -> tuple[Source, Project]:
    """The source and its project, as the last build that had the source had them."""
    query = """
        select project from meta.builds where build_id >= :since
        group by project order by max(build_id) desc"""
    projects = (parse_project(text) for (text,) in fetch(db, query, since=since_build))
    return next((old, p) for p in projects for old in p.sources() if old.label == source.label)


def _rows(folder: Path, source: Source, project: Project) -> pl.DataFrame:
    """All that the source holds now."""
    with read_whole(folder, source, project) as remote:
        files = changed_files(folder, source, project, Ledger()) + remote
        rows = pl.concat([part.rows for file in files for part in file.read(None)])
    return rows.with_columns(pl.col("name", "measure").cast(pl.String))
