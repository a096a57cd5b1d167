"""Appends what is new in a file to `raw`, and reads deliveries back."""

from datetime import UTC, datetime, timedelta

import polars as pl

from featurestore.errors import UserError
from featurestore.project import DAY, Kind, Project
from featurestore.raw.changes import Change, download_folder
from featurestore.raw.layout import RAW_VIEWS
from featurestore.raw.ledger import Ledger, record
from featurestore.sources.duplicates import KEY
from featurestore.sources.limits import MOST_YEARS
from featurestore.sql import literal, statement
from featurestore.storage.database import Connection, append, frame, value


def deliver(db: Connection, change: Change, build_id: int, ledger: Ledger) -> list[str]:
    """Stores the rows that differ from the file's previous reading. Returns the reader's notes."""
    label = change.source.label
    since_build = ledger.generations[label].build_id
    usual_seconds = value(
        db,
        "select arg_max(seconds, (last_at, delivery_id)) from meta.deliveries where "
        f"source = {literal(label)} and kind = {literal(change.kind)} and build_id >= {since_build}",
    )
    seen, notes = change.seen, list[str]()
    record(db, "meta.files", (label, change.file, build_id, seen.stat, seen.fingerprint))
    for reading in change.read(usual_seconds):
        rows = reading.rows
        if change.kind in ("load", "weather"):
            rows = _already_begun(rows, change, notes)
        if (label, change.file) in ledger.files and not rows.is_empty():
            rows = _differing(db, change, rows, since_build)
        if not rows.is_empty():
            _store(db, change, rows, build_id)
        notes += reading.notes
    return list(dict.fromkeys(notes))


def _already_begun(rows: pl.DataFrame, change: Change, notes: list[str]) -> pl.DataFrame:
    """Nothing has measured the future. Stored, a placeholder would pass for a value once due."""
    now = datetime.now(UTC)
    for moment in rows["valid_at"].filter(rows["valid_at"] > now + timedelta(days=366)).head(1):
        raise UserError(
            f"{change.file} has a measurement for {moment:%Y-%m-%d}, over a year from now. Look for "
            "a mistyped year."
        )
    is_future = rows["valid_at"] > now
    if count := is_future.sum():
        notes.append(
            f"{change.file}: {count:,} values are for times that have not begun, and are left out. "
            f"If they are real, check the timezone of [{change.source.label}]."
        )
    return rows.filter(~is_future)


def _differing(
    db: Connection, change: Change, rows: pl.DataFrame, since_build: int
) -> pl.DataFrame:
    query = statement(
        "raw/previous_reading",
        kind=change.kind,
        stated_at=RAW_VIEWS[change.kind].stated_at,
        source=literal(change.source.label),
        file=literal(change.file),
        since_build=since_build,
        first_at=literal(rows["valid_at"].min()),
    )
    previous = frame(db, query, names=rows.select(pl.col("name").unique().cast(pl.String)))
    previous = previous.cast({column: rows.schema[column] for column in KEY})
    return rows.join(previous, on=[*KEY, "value"], how="anti", nulls_equal=True)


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
    query = f"""
        select d.* replace (epoch_us(first_at) as first_at, epoch_us(last_at) as last_at)
        from meta.deliveries as d join in_project using (source, measure)
        where d.build_id between since_build and {ledger.build_id} and starts_with(d.file, folder)"""
    return frame(db, query, in_project=sources)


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
    for _, name, first_year, last_year, first_file, last_file, limit in too_long.rows():
        raise UserError(
            f'"{name}" runs from {first_year} in {first_file} to {last_year} in {last_file}, more '
            f"than the limit of {limit} years. Look for a mistyped year."
        )


def raw_values(db: Connection, kind: Kind, wanted: pl.DataFrame) -> pl.DataFrame:
    """The values of the wanted (delivery_id, feed, since)."""
    query = statement(
        "raw/raw_values",
        kind=kind,
        stated_at=RAW_VIEWS[kind].stated_at,
        first_id=wanted["delivery_id"].min() or 0,
        last_id=wanted["delivery_id"].max() or 0,
        since=f"({wanted['since'].min() or 0!s})",
    )
    return frame(db, query, wanted=wanted.select("delivery_id", "feed", "since"))
