"""Records the events file. Overrides are kept as changes, each with the time from which it was known."""

from datetime import UTC, datetime
from pathlib import Path

import polars as pl

from featurestore.errors import UserError, suggest, utc_text
from featurestore.project import Project
from featurestore.raw.ledger import Ledger
from featurestore.sources.events import IS_OVERRIDE, read_events
from featurestore.sql import statement
from featurestore.storage.database import Connection, append, fetch, frame, run


def record_events(db: Connection, folder: Path, before: Ledger, ledger: Ledger) -> list[str]:
    """Appends what the build of `ledger` finds in the file. Returns notes for its report."""
    project, had_file = ledger.project, bool(before.build_id and before.project.events)
    if project.events:
        events = read_events(folder / project.events, project)
        judged = events.filter(~IS_OVERRIDE).select("series", "starts_at", "ends_at", "action")
        append(db, "raw.events", judged.with_columns(build_id=pl.lit(ledger.build_id)))
        listed = events.filter(IS_OVERRIDE)
    elif had_file:  # Its overrides are cancelled.
        listed = frame(db, "select *, announced_at as announced_by from raw.overrides limit 0")
    else:
        return []
    changes = statement("raw/override_changes", standing=statement("raw/standing_overrides"))
    run(db, changes, listed=listed, build=ledger.build_id, now=ledger.built_at, had_file=had_file)
    return [
        f"{project.events} has an event that is announced for {utc_text(at)}, which is yet to come. "
        "No forecast sees it until then."
        for at in listed["announced_at"].drop_nulls().unique().sort()
        if at > datetime.now(UTC)
    ]


def check_overridden_series(db: Connection, project: Project) -> None:
    """Refuses an override of a total or of an unknown series, which would change nothing."""
    known = [name for (name,) in fetch(db, "select series from meta.series")]
    named = fetch(db, f"select series from ({statement('raw/standing_overrides')})")
    if totals := {name for (name,) in named} & project.total.keys():
        raise UserError(
            f'{project.events}: "{min(totals)}" is a total, which is forecast as the sum of its parts. '
            "Name the part whose load changes."
        )
    if unknown := {name for (name,) in named} - {None, *known}:
        name = min(unknown)
        raise UserError(f'{project.events}: there is no series "{name}". {suggest(name, known)}')
