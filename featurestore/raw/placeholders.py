"""Tells measurements from placeholders: what a file holds for intervals that have not ended."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from featurestore.errors import UserError
from featurestore.raw.changes import Change
from featurestore.raw.ledger import Ledger
from featurestore.sources.duplicates import KEY
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_FEED = ["name", "measure"]
_CELL = [*KEY, "value"]


@dataclass(frozen=True)
class Screened:
    """A reading's `measured` rows, and the `placeholders` that no build has seen before.

    It `is_unfinished` if it has values that may yet prove to be measurements, unchanged.
    """

    measured: pl.DataFrame
    placeholders: pl.DataFrame
    is_unfinished: bool
    notes: list[str]


def screen(db: Connection, change: Change, rows: pl.DataFrame, ledger: Ledger) -> Screened:
    """Stored, a placeholder would pass for a value as soon as its interval was due."""
    if change.kind not in ("load", "weather") or rows.is_empty():
        return Screened(rows, rows.clear().select(_CELL), False, [])
    now = datetime.now(UTC)
    if (too_far := rows["valid_at"].filter(rows["valid_at"] > now + timedelta(days=366))).len():
        raise UserError(
            f"{change.file} has a measurement for {too_far[0]:%Y-%m-%d}, over a year from now. Look "
            "for a mistyped year."
        )
    early = _not_ended(rows, change, now, ledger.built_at)
    # A number for the running interval may be a first reading of it. Zero, or a filler, is not.
    is_filler = (pl.col("value") == 0) | (pl.col("valid_at") > now).any().over(*_FEED, "value")
    fillers = early.clear() if ledger.clock_went_back else early.filter(is_filler)
    known = _known_placeholders(db, change, rows, ledger)
    ended = _without(rows, early)
    unfilled = _unfilled(db, change, ended, known)
    notes = []
    if early.height:
        notes.append(
            f"{change.file}: {early.height:,} values are for times that have not begun or not ended, "
            f"and are left out. If they are real, check the timezone of [{change.source.label}]."
        )
    if unfilled.height:
        notes.append(
            f"{change.file}: {unfilled.height:,} values are unchanged from before their intervals "
            "ended. They are taken for placeholders, and left out."
        )
    new = _without(fillers, known).select(_CELL)
    return Screened(_without(ended, unfilled), new, fillers.height < early.height, notes)


def _not_ended(
    rows: pl.DataFrame, change: Change, now: datetime, built_at: datetime
) -> pl.DataFrame:
    """A replay may be given today's file, so after its own time only a tail of zeros counts."""
    if change.kind == "weather":
        return rows.filter(pl.col("valid_at") > now)
    end = pl.col("valid_at") + pl.duration(seconds="seconds")
    is_zero_tail = (pl.col("value") == 0).all().over(_FEED) & (pl.col("measure") == "load")
    return rows.filter(end > built_at).filter((end > now) | is_zero_tail)


def _known_placeholders(
    db: Connection, change: Change, rows: pl.DataFrame, ledger: Ledger
) -> pl.DataFrame:
    label = change.source.label
    since_build = ledger.generations[label].build_id
    if since_build == ledger.build_id:
        return rows.clear()
    query = (
        f"select {', '.join(_CELL)} from meta.placeholders "
        "where source = :source and build_id >= :since_build and valid_at >= :first_at"
    )
    first_at = rows["valid_at"].min()
    known = frame(db, query, source=label, since_build=since_build, first_at=first_at)
    return known.cast({column: rows.schema[column] for column in _CELL})


def _unfilled(
    db: Connection, change: Change, ended: pl.DataFrame, known: pl.DataFrame
) -> pl.DataFrame:
    """The placeholders that have outlasted their intervals.

    One is believed after all once the file has a measurement for a later time, if the series has
    measured that very number before: a solar park's night is as zero as its placeholder was.
    """
    if known.is_empty():
        return known
    stale = ended.join(known, on=_CELL, how="semi", nulls_equal=True)
    fresh = _without(ended, stale)
    filled_to = fresh.group_by(_FEED).agg(filled_to=pl.max("valid_at"))
    passed = stale.join(filled_to, on=_FEED).filter(pl.col("valid_at") < pl.col("filled_to"))
    if passed.is_empty():
        return stale
    numbers = passed.select(pl.col(_FEED).cast(pl.String), "value").unique()
    query = statement("raw/measured_before", kind=change.kind)
    stored = frame(db, query, source=change.source.label, numbers=numbers)
    stored = stored.cast({column: ended.schema[column] for column in _FEED})
    usual = pl.concat([stored, fresh.select(stored.columns)])
    return _without(stale, passed.join(usual, on=stored.columns, how="semi"))


def _without(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    if others.is_empty():
        return rows
    return rows.join(others, on=_CELL, how="anti", nulls_equal=True, maintain_order="left")
