"""Refuses to restate a source where that would hide history that only `raw` still holds."""

from pathlib import Path

import polars as pl

from featurestore.errors import UserError
from featurestore.project import Project, Source, parse_project
from featurestore.raw.changes import changed_files
from featurestore.raw.layout import RAW_VIEWS
from featurestore.raw.ledger import Ledger, read_ledger
from featurestore.sources.duplicates import KEY
from featurestore.sql import literal, literals, statement
from featurestore.storage.database import Connection, frame, value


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
        in_files = _keys(folder, *before)
    except UserError:
        in_files = _keys(folder, source, project)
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
    labels = literals(source.label for source in new)
    query = statement(
        "raw/taken_over", kind=old.kind, stated_at=RAW_VIEWS[old.kind].stated_at, new=labels
    )
    in_files = frame(db, query)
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
    query = statement(
        "raw/hidden_history",
        kind=source.kind,
        stated_at=RAW_VIEWS[source.kind].stated_at,
        source=literal(source.label),
        measure=literal(source.measure),
        since_build=since_build,
        among="delivery.name in (select name from in_files)" if shared else "true",
    )
    dropped, revised = frame(db, query, in_files=in_files).row(0)
    return dropped, revised


def _as_last_read(db: Connection, source: Source, since_build: int) -> tuple[Source, Project]:
    label = literal(source.label)
    build_id = value(db, f"select max(build_id) from meta.files where source = {label}")
    project = parse_project(read_ledger(db, build_id or since_build).project_text)
    return next((old for old in project.sources() if old.label == source.label), source), project


def _keys(folder: Path, source: Source, project: Project) -> pl.DataFrame:
    files = changed_files(folder, source, project, Ledger())
    return pl.concat([part.rows.select(KEY) for file in files for part in file.read(None)])
