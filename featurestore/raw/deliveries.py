"""Appends what is new in a file to `raw`, and reads deliveries back."""

from collections.abc import Iterator
from dataclasses import astuple

import polars as pl

from featurestore.errors import UserError
from featurestore.project import DAY, Kind, Project
from featurestore.raw.changes import Change, download_folder
from featurestore.raw.differences import Difference, difference
from featurestore.raw.layout import RAW_VIEWS, stored_format
from featurestore.raw.ledger import Ledger, SeenFile
from featurestore.raw.moves import Version
from featurestore.sources.limits import MOST_YEARS
from featurestore.sql import statement
from featurestore.storage.database import Connection, append, frame, insert, value
from featurestore.storage.formats import STORE


def deliver(db: Connection, change: Change, origin: Version | None, ledger: Ledger) -> list[str]:
    """Stores what differs from the file's previous reading, and returns notes for the user.

    `origin` is what the file was under another name, if it had one.
    """
    whose = {"source": change.source.label, "build_id": ledger.build_id}
    seen, notes = change.seen, list[str]()
    if origin:
        earlier = {"earlier_file": origin.file, "earlier_build": origin.build_id}
        insert(db, "meta.moves", whose | earlier | {"file": change.file})
    if not origin or origin.fingerprint != seen.fingerprint:
        for found in _differences(db, change, ledger, has_moved=origin is not None):
            if not found.rows.is_empty():
                _store(db, change, found.rows, ledger.build_id)
            labels = {name: pl.lit(label) for name, label in whose.items()}
            append(db, "meta.placeholders", found.screened.placeholders.with_columns(**labels))
            if found.screened.is_unfinished:  # No file looks like this, so it will be read again.
                seen = SeenFile(*(f"{part} unfinished" for part in astuple(change.seen)))
            notes += found.notes
    insert(db, "meta.files", whose | vars(seen) | {"file": change.file})
    return list(dict.fromkeys(notes))


def has_news(db: Connection, change: Change, ledger: Ledger) -> bool:
    """Whether `deliver` would store anything. It only reads the store."""
    return stored_format(db) < STORE.version or any(
        found.rows.height or found.screened.placeholders.height
        for found in _differences(db, change, ledger, has_moved=False)
    )


def _differences(
    db: Connection, change: Change, ledger: Ledger, *, has_moved: bool
) -> Iterator[Difference]:
    """One for each part in which the file is read."""
    label = change.source.label
    query = """
        select arg_max(seconds, (last_at, delivery_id)) from meta.deliveries
        where source = :source and kind = :kind and build_id >= :since_build"""
    since_build = ledger.generations[label].build_id
    usual_seconds = value(db, query, source=label, kind=change.kind, since_build=since_build)
    was_read = has_moved or (label, change.file) in ledger.files
    for reading in change.read(usual_seconds):
        yield difference(db, change, reading, ledger, was_read=was_read)


def _store(db: Connection, change: Change, rows: pl.DataFrame, build_id: int) -> None:
    """A delivery is one measure of one series or station from one file in one build."""
    last_id = value(db, "select coalesce(max(delivery_id), 0) from meta.deliveries")
    # Most files keep each series' rows together, so there are few runs of them to look up.
    name, measure = (pl.col(column).to_physical() for column in ("name", "measure"))
    opens = ((name != name.shift()) | (measure != measure.shift())).fill_null(True)
    runs, run = rows.select("name", "measure").filter(opens), opens.cum_sum() - 1
    deliveries = runs.unique().sort(pl.all()).with_row_index("delivery_id", offset=last_id + 1)
    ids = runs.join(deliveries, on=runs.columns, maintain_order="left")["delivery_id"]
    rows = rows.with_columns(delivery_id=pl.lit(ids).gather(run))
    if not rows["delivery_id"].is_sorted():
        rows = rows.sort("delivery_id", maintain_order=True)
    spans = rows.group_by(pl.col("delivery_id").set_sorted()).agg(
        first_at=pl.col("valid_at").min(),
        last_at=pl.col("valid_at").max(),
        seconds=pl.col("seconds").tail(50).max(),
        value_count=pl.len(),
    )
    described = deliveries.join(spans, on="delivery_id", maintain_order="left").with_columns(
        source=pl.lit(change.source.label),
        build_id=pl.lit(build_id),
        kind=pl.lit(change.kind),
        file=pl.lit(change.file),
    )
    append(db, "meta.deliveries", described)
    append(db, "raw.delivered", rows.drop("name", "measure"))


def current_deliveries(db: Connection, project: Project, ledger: Ledger) -> pl.DataFrame:
    """The deliveries that count after the ledger's build. Times are in microseconds."""
    sources = pl.DataFrame(
        [
            (source.label, ledger.generations[source.label].build_id, measure, folder)
            for source in project.sources()
            for measure in (source.measure, *source.extras)
            # A station that has left a service's list no longer counts.
            for folder in [download_folder(source, name) for name in source.places] or [""]
        ],
        schema={
            "source": pl.String,
            "since_build": pl.Int32,
            "measure": pl.String,
            "folder": pl.String,
        },
        orient="row",
    )
    query = """
        select d.* replace (epoch_us(first_at) as first_at, epoch_us(last_at) as last_at), since_build
        from meta.deliveries as d join in_project using (source, measure)
        where d.build_id between since_build and :build_id and starts_with(d.file, folder)"""
    return frame(db, query, in_project=sources, build_id=ledger.build_id)


def check_spans(deliveries: pl.DataFrame) -> None:
    """Refuses a series whose files, each within the limit, together span more."""
    first, last, file = pl.col("first_at"), pl.col("last_at"), pl.col("file")
    too_long = (
        deliveries.group_by("kind", "name")
        .agg(first.min(), last.max(), a=file.get(first.arg_min()), b=file.get(last.arg_max()))
        .with_columns(limit=pl.col("kind").replace_strict(MOST_YEARS, return_dtype=pl.Int64))
        .filter(last - first > pl.col("limit") * 366 * DAY * 1e6)
        .with_columns(pl.col("first_at", "last_at").cast(pl.Datetime("us")).dt.year())
    )
    if not too_long.is_empty():
        _, name, first_year, last_year, first_file, last_file, limit = too_long.row(0)
        raise UserError(
            f'"{name}" runs from {first_year} in {first_file} to {last_year} in {last_file}, more '
            f"than the limit of {limit} years. Look for a mistyped year."
        )


def raw_values(db: Connection, kind: Kind, wanted: pl.DataFrame) -> pl.DataFrame:
    """The values of the wanted (delivery_id, feed, since)."""
    return frame(
        db,
        statement("raw/raw_values", kind=kind, stated_at=RAW_VIEWS[kind].stated_at),
        first_id=wanted["delivery_id"].min() or 0,
        last_id=wanted["delivery_id"].max() or 0,
        since=wanted["since"].min() or 0,
        wanted=wanted.select("delivery_id", "feed", "since"),
    )
