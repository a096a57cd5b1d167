"""Reads the events file: periods that the user excludes or vouches for, and overrides of forecasts."""

from pathlib import Path

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.project import Project
from featurestore.sources.files.cells import as_text, tidy_names
from featurestore.sources.files.formats import Opening
from featurestore.sources.files.headers import plain
from featurestore.sources.files.numbers import read_numbers
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.times.clocks import single_instants
from featurestore.sources.times.stamps import Stamps

OVERRIDES = ["add", "scale", "set"]
ACTIONS = ["exclude", "vouch", *OVERRIDES]
IS_OVERRIDE = pl.col("action").is_in(OVERRIDES)

_REQUIRED, _OPTIONAL = ["series", "start", "end", "action"], ["value", "announced", "note"]
_TIMES = ["start", "end", "announced"]
_LARGEST_FACTOR = 5

_MISTAKES = {
    "an event needs a start, and an end after it. Correct them.": (
        (pl.col("starts_at") >= pl.col("ends_at")).fill_null(True)
    ),
    'this action needs a number in the column "value".': IS_OVERRIDE & pl.col("value").is_null(),
    f"scale takes a factor from 0 to {_LARGEST_FACTOR}, like 0.9 for a tenth less.": (
        (pl.col("action") == "scale") & ~pl.col("value").is_between(0, _LARGEST_FACTOR)
    ),
    "this repeats an earlier row, and would count twice. Remove it, or give each its own note.": (
        IS_OVERRIDE
        & ~pl.struct(
            "series", "starts_at", "ends_at", "action", "value", "note"
        ).is_first_distinct()
    ),
}


def read_events(path: Path, project: Project) -> pl.DataFrame:
    """`series` (null for all of them), `starts_at`, `ends_at` (exclusive), `action` and `note`.

    An override has a `value`, and may have been announced between `announced_at` and `announced_by`:
    those differ where the file gives only the day.
    """
    table = Table.open(path, Opening(_REQUIRED))
    cells = _cells(table)

    # Read as one column, so that a date in any settles the order of day and month.
    stamps = Stamps.read(table, cells.select(ROW, *_TIMES).unpivot(index=ROW), ["value"], None)
    firsts = single_instants(stamps, project.timezone, "first")
    lasts = single_instants(stamps.through_whole_days(), project.timezone)
    count = cells.height
    events = cells.select(
        ROW,
        series=tidy_names(cells["series"]).cast(pl.String),
        starts_at=firsts.head(count),
        ends_at=lasts.slice(count, count),
        action="action",
        value=read_numbers(
            cells["value"], None, table.separator, lambda at, why: table.refuse(cells[ROW][at], why)
        ),
        note=pl.col("note").replace("", None),
        announced_at=firsts.tail(count),
        announced_by=lasts.tail(count),
    )
    unknown = events.filter(~pl.col("action").is_in(ACTIONS))
    if unknown.height:
        row, action = unknown[ROW, "action"].row(0)
        raise table.refuse(row, f'"{action}" is not an action. {suggest(action, ACTIONS)}')
    first_wrong = events.select(
        pl.col(ROW).filter(wrong).min().alias(why) for why, wrong in _MISTAKES.items()
    )
    if found := [(row, why) for why, row in first_wrong.row(0, named=True).items() if row]:
        raise table.refuse(*min(found))
    return events.drop(ROW)


def _cells(table: Table) -> pl.DataFrame:
    """Every column as text, without blank rows. Only an override has a value or an announcement."""
    present = [*_REQUIRED, *(name for name in _OPTIONAL if name in map(plain, table.headings))]
    misspelt = [name for name in table.headings if "announc" in plain(name)]
    if misspelt and "announced" not in present:  # Left unread, its events would be seen too soon.
        raise UserError(f'{table.label}: name the column "{misspelt[0]}" just "announced".')
    cells = table.read({name: name for name in present})
    cells = cells.with_columns(
        as_text(cells[name]).str.strip_chars() if name in present else pl.lit("").alias(name)
        for name in (*_REQUIRED, *_OPTIONAL)
    )
    return (
        cells.filter(pl.any_horizontal(pl.col(_REQUIRED) != ""))
        .with_columns(pl.col("action").str.to_lowercase().fill_null(""))
        .with_columns(pl.when(IS_OVERRIDE).then(pl.col("value", "announced")).name.keep())
    )
