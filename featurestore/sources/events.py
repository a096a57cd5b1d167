"""Reads the events file: periods that the user excludes or vouches for."""

from pathlib import Path

import polars as pl

from featurestore.errors import suggest
from featurestore.project import Project
from featurestore.sources.files.cells import as_text, tidy_names
from featurestore.sources.files.formats import Opening
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.times.clocks import single_instants
from featurestore.sources.times.stamps import Stamps

ACTIONS = ["exclude", "vouch"]

_COLUMNS = ["series", "start", "end", "action"]


def read_events(path: Path, project: Project) -> pl.DataFrame:
    """`series` (null for all of them), `start`, `end` (exclusive) and `action`."""
    table = Table.open(path, Opening(_COLUMNS))
    cells = table.read({name: name for name in _COLUMNS})
    cells = cells.with_columns(as_text(cells[name]).str.strip_chars() for name in _COLUMNS)
    cells = cells.filter(pl.any_horizontal(pl.col(_COLUMNS) != ""))

    # Read as one column, so that a date in either settles the order of day and month.
    stamps = Stamps.read(table, cells.unpivot(["start", "end"], index=ROW), ["value"], None)
    starts = single_instants(stamps, project.timezone, "first").head(cells.height)
    events = cells.with_columns(
        pl.col("action").str.to_lowercase().fill_null(""),
        series=tidy_names(cells["series"]).cast(pl.String),
        start=starts,
        end=single_instants(stamps.through_whole_days(), project.timezone).tail(cells.height),
    )
    unknown = events.filter(~pl.col("action").is_in(ACTIONS))
    if unknown.height:
        row, action = unknown[ROW, "action"].row(0)
        raise table.refuse(row, f'"{action}" is not an action. {suggest(action, ACTIONS)}')
    empty = events.filter((pl.col("start") >= pl.col("end")).fill_null(True))
    if empty.height:
        problem = "an event needs a start, and an end after it. Correct them."
        raise table.refuse(empty[ROW][0], problem)
    return events.select(_COLUMNS)
