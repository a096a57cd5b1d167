"""Runs the point-in-time join on rows in memory, a slice at a time, and keeps their order."""

from dataclasses import replace

import polars as pl

from featurestore.compute.batches import in_batches
from featurestore.compute.resources import resources
from featurestore.features.catalog import Feature
from featurestore.features.join import Join
from featurestore.history.versions import in_order
from featurestore.project import Task
from featurestore.sql import literal, quoted, statement
from featurestore.storage.database import Connection, frame, value

# What one query takes on. Its look-ups hash all the history that it spans.
ROWS_PER_BATCH = 300_000
_MOST_ROWS_PER_SERIES, _MOST_STATES = 50_000, 1_500_000
_MANY_ROWS = 20_000


def series_batches(db: Connection, task: Task) -> list[list[str]]:
    """A task's series, few enough at a time to keep memory bounded."""
    rows = dict(db.execute(statement("datasets/task_rows", task=literal(task.key))).fetchall())
    sizes = {name: rows.get(name, 0) for name in sorted(task.chosen_series or rows)}
    return in_batches(sizes, resources().fitting(ROWS_PER_BATCH))


def joined(
    db: Connection, join: Join, spine: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    """The spine's columns, and then the features."""
    has_targets = any(feature.kind != "state" for feature in features)
    keys = spine.select("series", "issued_at", *["target_at"][:has_targets]).with_row_index("_row")
    # The planner underrates many rows, and would hash them with all their columns at each join.
    is_dense = has_targets and keys.height > _MANY_ROWS and not late_start(db, keys)
    unwanted = "build_side_probe_side" if is_dense else ""
    db.execute(f"set disabled_optimizers = '{unwanted}'")
    found = pl.concat(_joined(db, join, part, features) for part in _slices(db, keys, has_targets))
    db.execute("reset disabled_optimizers")
    if not found["_row"].is_sorted():
        places = (
            found["_row"]
            .clone()
            .scatter(found["_row"], pl.int_range(found.height, dtype=pl.UInt32, eager=True))
        )
        found = found.rechunk()[places]
    return spine.hstack(found.drop("_row"))


def _joined(
    db: Connection, join: Join, rows: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    join = replace(join, among=range_of(rows["series"]), moment=late_start(db, rows), onward=True)
    if "target_at" in rows.columns and rows.height:
        first, last = rows.select(pl.min("target_at"), last=pl.max("target_at")).row(0)
        join = replace(join, targets=(first, last))
    columns = ", ".join(["_row", *(quoted(feature.name) for feature in features)])
    query = f"select {columns} from ({join.query('from spine_rows', features)})"
    return frame(db, query, spine_rows=rows)


def late_start(db: Connection, rows: pl.DataFrame) -> str | None:
    """SQL for the first issue time, if so much state comes before it that skipping that pays."""
    first = rows["issued_at"].min()
    moment = f"{literal(first)}::timestamptz"
    query = (
        f"select epoch({moment} - min(first_at)) > epoch(max(last_at) - {moment}) from meta.series"
    )
    return moment if value(db, query) else None


def range_of(series: pl.Series) -> str:
    """A condition that these series meet, and that lets a scan pass over most others."""
    return f"series between {literal(series.min())} and {literal(series.max())}"


def _slices(db: Connection, keys: pl.DataFrame, has_targets: bool) -> list[pl.DataFrame]:
    """Each has few series or, if they are long, few years."""
    if keys.is_empty():
        return [keys]
    if has_targets:
        size = resources().fitting(
            min(ROWS_PER_BATCH, _MOST_ROWS_PER_SERIES * keys["series"].n_unique())
        )
        return list(in_order(keys, "series", "issued_at").iter_slices(size))
    [(states, series)] = db.sql(
        "select count(*), (select count(*) from meta.series) from features.load"
    ).fetchall()
    names = keys["series"].unique().sort()
    part = pl.int_range(len(names), eager=True) // max(_MOST_STATES * series // max(states, 1), 1)
    return keys.with_columns(part=pl.col("series").replace_strict(names, part)).partition_by(
        "part", include_key=False
    )
