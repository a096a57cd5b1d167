"""Runs the point-in-time join on rows in memory, a slice at a time, and keeps their order."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import polars as pl

from featurestore.compute.batches import in_batches
from featurestore.compute.resources import resources
from featurestore.datasets.spines import ISSUE_KEY, ROW_KEY
from featurestore.features.bounds import Bounds
from featurestore.features.definitions import Feature
from featurestore.features.join import Join
from featurestore.history.versions import in_order
from featurestore.project import Task
from featurestore.sql import literal, quoted, statement
from featurestore.storage.database import Connection, fetch, frame, value

# What one query takes on. Its look-ups hash all the history that it spans.
ROWS_PER_BATCH = 300_000
_MOST_ROWS_PER_SERIES, _MOST_STATES = 50_000, 1_500_000
_MANY_ROWS = 20_000


def series_batches(db: Connection, task: Task) -> list[list[str]]:
    """A task's series, few enough at a time to keep memory bounded."""
    rows = dict(fetch(db, statement("datasets/task_rows"), task=task.key))
    sizes = {name: rows.get(name, 0) for name in sorted(task.chosen_series or rows)}
    return in_batches(sizes, resources().fitting(ROWS_PER_BATCH))


def joined(
    db: Connection, join: Join, spine: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    """The spine's columns, and then the features."""
    has_targets = any(feature.kind != "state" for feature in features)
    keys = spine.select(ROW_KEY if has_targets else ISSUE_KEY).with_row_index("_row")
    slices = _target_slices(keys) if has_targets else _state_slices(db, keys)
    is_dense = has_targets and keys.height > _MANY_ROWS and not late_start(db, keys)
    with _spine_never_hashed(db) if is_dense else nullcontext():
        found = pl.concat(_joined(db, join, part, features) for part in slices or [keys])
    return spine.hstack(_in_spine_order(found))


def _joined(
    db: Connection, join: Join, rows: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    columns = ", ".join(["_row", *(quoted(feature.name) for feature in features)])
    query = join.query("from spine_rows", features, bounds_of(db, rows))
    return frame(db, f"select {columns} from ({query})", spine_rows=rows)


@contextmanager
def _spine_never_hashed(db: Connection) -> Iterator[None]:
    """The planner underrates a long spine, and would hash it with all its columns at each join."""
    before = value(db, "select current_setting('disabled_optimizers')")
    db.execute("set disabled_optimizers = 'build_side_probe_side'")
    try:
        yield
    finally:
        db.execute(f"set disabled_optimizers = {literal(before)}")


def _in_spine_order(found: pl.DataFrame) -> pl.DataFrame:
    """`_row` is a permutation, so inverting it does the work of a sort in linear time."""
    rows = found["_row"]
    if not rows.is_sorted():
        places = rows.clone().scatter(rows, pl.int_range(len(rows), dtype=pl.UInt32, eager=True))
        found = found.rechunk()[places]
    return found.drop("_row")


def bounds_of(db: Connection, rows: pl.DataFrame) -> Bounds:
    """The scan bounds that hold for a spine's rows."""
    targets = None
    if "target_at" in rows.columns and rows.height:
        targets = rows.select(pl.min("target_at"), last=pl.max("target_at")).row(0)
    return Bounds(range_of(rows["series"]), targets, issued_from=late_start(db, rows))


def late_start(db: Connection, rows: pl.DataFrame) -> str | None:
    """SQL for the first issue time, if so much state comes before it that skipping that pays."""
    first = rows["issued_at"].min()
    query = (
        "select epoch(:first::timestamptz - min(first_at)) > epoch(max(last_at) - :first::timestamptz) "
        "from meta.series"
    )
    return f"{literal(first)}::timestamptz" if value(db, query, first=first) else None


def range_of(series: pl.Series) -> str:
    """A condition that these series meet, and that lets a scan pass over most others."""
    return f"series between {literal(series.min())} and {literal(series.max())}"


def _target_slices(keys: pl.DataFrame) -> list[pl.DataFrame]:
    """Each has few series or, if they are long, few years."""
    if keys.is_empty():
        return []
    size = min(ROWS_PER_BATCH, _MOST_ROWS_PER_SERIES * keys["series"].n_unique())
    return list(in_order(keys, "series", "issued_at").iter_slices(resources().fitting(size)))


def _state_slices(db: Connection, keys: pl.DataFrame) -> list[pl.DataFrame]:
    """Each has so few series that all their state can be sorted at once."""
    if keys.is_empty():
        return []
    [(states, series)] = db.sql(
        "select count(*), (select count(*) from meta.series) from features.load"
    ).fetchall()
    names = keys["series"].unique().sort()
    series_per_slice = max(_MOST_STATES * series // max(states, 1), 1)
    numbers = pl.int_range(len(names), eager=True) // series_per_slice
    numbered = keys.with_columns(slice=pl.col("series").replace_strict(names, numbers))
    return numbered.partition_by("slice", include_key=False)
