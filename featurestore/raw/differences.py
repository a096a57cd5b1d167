"""What a reading of a file adds to its earlier readings: new values, revisions and withdrawals."""

from dataclasses import dataclass

import polars as pl

from featurestore.errors import utc_text
from featurestore.raw.changes import Change
from featurestore.raw.layout import RAW_VIEWS
from featurestore.raw.ledger import Ledger
from featurestore.raw.moves import lineage
from featurestore.raw.placeholders import Screened, screen
from featurestore.sources.duplicates import KEY
from featurestore.sources.reading import SCHEMA, Reading
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_INTERVAL = ["name", "measure", "valid_at"]


@dataclass(frozen=True)
class Difference:
    """The `rows` to append to raw, in which a null value is a withdrawal."""

    rows: pl.DataFrame
    screened: Screened
    notes: list[str]


def difference(
    db: Connection, change: Change, reading: Reading, ledger: Ledger, *, was_read: bool
) -> Difference:
    """`was_read` says that an earlier build has read this file, under this name or another."""
    screened = screen(db, change, reading.rows, ledger)
    rows, notes = screened.measured, [*screened.notes, *reading.notes]
    blanked = _blanked(db, change, reading, ledger)
    previous = SCHEMA.to_frame()
    if was_read and (rows.height or blanked.height):
        previous = _previous(db, change, pl.concat([rows, blanked]), ledger)
        # Energy over another length of time is another power, though the number is the same.
        length = ["seconds"] if ledger.project.is_energy(change.source) else []
        rows = rows.join(previous, on=[*KEY, "value", *length], how="anti", nulls_equal=True)

    # Only the file that gave a value can take it back. Corrections leave other cells blank.
    withdrawn = blanked.join(previous, on=[*KEY, "value"], how="semi", nulls_equal=True)
    kept = blanked.join(previous, on=KEY, how="anti", nulls_equal=True).join(
        reading.rows, on=_INTERVAL, how="anti"
    )
    if withdrawn.height:
        rows = pl.concat([rows, withdrawn.with_columns(value=pl.lit(None, pl.Float64))])
        notes.append(
            f"{change.file}: {withdrawn.height:,} values have turned blank, and are withdrawn from "
            f"now on. The first is {_first(withdrawn)}."
        )
    if kept.height:
        notes.append(
            f"{change.file}: {kept.height:,} cells are blank where another file gave a value, which "
            f"stays. The first is {_first(kept)}. To withdraw it, blank it in that file."
        )
    return Difference(rows, screened, notes)


def _blanked(db: Connection, change: Change, reading: Reading, ledger: Ledger) -> pl.DataFrame:
    """The source's stored values for which the reading has a blank cell, and no value."""
    since_build = ledger.generations[change.source.label].build_id
    if reading.blanks.is_empty() or since_build == ledger.build_id:
        return SCHEMA.to_frame()
    is_forecast = change.kind not in ("load", "weather")
    query = statement(
        "raw/stored_at_blanks",
        kind=change.kind,
        stated_at=RAW_VIEWS[change.kind].stated_at,
        # A blank is of one run, but of all the stated versions of a measurement.
        key=", ".join(KEY if is_forecast else _INTERVAL),
    )
    stored = frame(
        db,
        query,
        source=change.source.label,
        since_build=since_build,
        first_at=reading.blanks["valid_at"].min(),
        blanks=reading.blanks.with_columns(pl.col("name", "measure").cast(pl.String)),
    ).cast(SCHEMA)
    if stored.is_empty():
        return stored
    return stored.join(reading.rows, on=KEY, how="anti", nulls_equal=True)


def _previous(db: Connection, change: Change, wanted: pl.DataFrame, ledger: Ledger) -> pl.DataFrame:
    """What the file last delivered for the wanted rows' series, from their first time on."""
    label = change.source.label
    return frame(
        db,
        statement(
            "raw/previous_reading", kind=change.kind, stated_at=RAW_VIEWS[change.kind].stated_at
        ),
        source=label,
        first_at=wanted["valid_at"].min(),
        names=wanted.select(pl.col("name").unique().cast(pl.String)),
        lineage=lineage(db, label, change.file, ledger),
    ).cast(SCHEMA)


def _first(rows: pl.DataFrame) -> str:
    row = rows.sort("valid_at", "name", "measure").row(0, named=True)
    return (
        f'{row["measure"]} of "{row["name"]}" at {utc_text(row["valid_at"])}, {row["value"]:.15g}'
    )
