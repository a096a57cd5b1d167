"""Picks a source's records out of its table: the columns that it names, the rows that are data."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from featurestore.errors import UserError
from featurestore.project import KnownAheadSource, LoadSource, Source, WeatherSource
from featurestore.project.schema import as_list
from featurestore.sources.files.formats import Opening
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.times.periods import dividing_a_day, times_of_day
from featurestore.sources.times.stamps import UNREADABLE, Stamps

NAME, STATED = "name", "stated_at"

ROWS_PER_PART = 2_000_000
_MOST_TOTALS = 10
_LIKE_A_TIME = r"^\W*\d|\d\D+\d"


@dataclass(frozen=True)
class Records:
    table: Table
    cells: pl.DataFrame  # ROW; NAME and STATED if the file has them; `values` and `extras`.
    stamps: Stamps
    values: dict[str, str]  # A column of `cells`, and the series that it is unless NAME says.
    extras: dict[str, str]  # A column of `cells`, and its measure.
    notes: list[str]
    period: int | None = None  # The length of the columns of a row-a-day table.


def named_columns(source: Source) -> tuple[str | list[str], str | None, str | None]:
    """The columns of values, of names, and of the time at which a value was stated."""
    stated = source.available_at or getattr(source, "issued_at", None)
    if isinstance(source, LoadSource | KnownAheadSource):
        return source.value, source.series, stated
    assert isinstance(source, WeatherSource)
    return source.temperature, source.station, stated


def open_parts(path: Path, source: Source) -> list[Table]:
    """The file's table; a large one in parts, each with all the rows of some series."""
    value, name, stated = named_columns(source)
    times = [*as_list(source.time), *filter(None, [stated])]
    table = _open(path, source, [*times, *filter(None, [name]), *as_list(value)])
    if not name or source.kind != "load" or as_list(source.time)[1:]:
        return [table]
    numbers = [*table.expand(as_list(value)), *source.extras.values()]
    return table.parts(name, times, numbers, ROWS_PER_PART)


def read_records(table: Table, source: Source) -> Records:
    value, name, stated = named_columns(source)
    times = {f"time {i}": column for i, column in enumerate(as_list(source.time))}
    keys = times | {key: column for key, column in ((NAME, name), (STATED, stated)) if column}
    values = {f"value {i}": column for i, column in enumerate(table.expand(as_list(value)))}
    extras = {f"extra {measure}": column for measure, column in source.extras.items()}
    cells = table.read(keys | values | extras, coded=list(keys) if name or stated else [])
    stamps = Stamps.read(table, cells, list(times), source.time_format)
    listed = len(values) > 1 or isinstance(value, list)
    alone = source.name or source.key
    records = Records(
        table,
        cells,
        stamps,
        values if listed else dict.fromkeys(values, alone),
        {f"extra {measure}": measure for measure in source.extras},
        [],
    )
    records = _without_other_rows(records)
    if (hours := times_of_day(list(values.values()))) and stamps.dates_only:
        return _a_row_per_hour(records, hours, alone)
    if name and len(values) > 1:
        raise UserError(
            f'[{source.label}] takes its names from the column "{name}", so it can have only one '
            "column of values, or one for each hour of a day. List the others under `extra`."
        )
    return records


def _open(path: Path, source: Source, columns: list[str]) -> Table:
    wanted = [] if source.query else [end for column in columns for end in column.split("..")]
    table = Table.open(path, Opening(wanted, source.sheet, source.encoding))
    if not source.query:
        return table
    from featurestore.sources.files.queries import run_query  # DuckDB is slow to import.

    return run_query(table, source.query, source)


def _without_other_rows(records: Records) -> Records:
    """Drops blank rows, units, repeated headers and footers: no time, and no number to lose."""
    stamps = records.stamps
    if not stamps.positions.has_nulls() and not stamps.parts["local"].has_nulls():
        return records
    dated = stamps.each(pl.col("local").is_not_null()).fill_null(False)
    others = records.cells.with_columns(text=stamps.each(pl.col("text")).fill_null("")).filter(
        ~dated
    )
    numeric = pl.any_horizontal(
        pl.col(key).cast(pl.String).str.contains(r"^\W*\d")
        & (pl.col(key).cast(pl.String) != heading)
        for key, heading in records.values.items()
    )
    # With no times at all, more than a line or two of text means that it is the wrong column.
    worded = pl.col("text").str.contains(r"\w")
    misread = pl.col("text").str.contains(r"\d") | (worded & (worded.sum() > 2))
    lost = others.filter(numeric if dated.any() else numeric | misread)
    last = stamps.rows.filter(dated).max()
    is_total = (
        (pl.col(ROW) > last) & ~pl.col("text").str.contains(_LIKE_A_TIME) if last else pl.lit(False)
    )
    wrong = lost.filter(~is_total) if lost.height <= _MOST_TOTALS else lost
    for row, text in wrong.select(ROW, "text").head(1).rows():
        problem = f'"{text[:60]}" {UNREADABLE}'
        blank = "this row has a value but no time. Fill it in, or remove the row."
        raise records.table.refuse(row, problem if text.strip() else blank)
    notes = [
        f"{records.table.place(row)} is left out as a total: it is last, and has no time."
        for row in lost[ROW].head(1)
    ]
    return replace(
        records, cells=records.cells.filter(dated), stamps=stamps.keep(dated), notes=notes
    )


def _a_row_per_hour(records: Records, hours: list[str], name: str) -> Records:
    """From a row a day with a column for each hour."""
    days = records.stamps.each(pl.col("local").dt.to_string("%Y-%m-%d"))
    others = [column for column in records.cells.columns if column not in records.values]
    cells = (
        records.cells.with_columns(day=days)
        .unpivot(list(records.values), index=[*others, "day"], variable_name="hour")
        .with_columns(pl.col("hour").replace_strict(list(records.values), hours))
        # Which hours are blank shows how a day of 23 or 25 is numbered.
        .filter(pl.col("value").cast(pl.String).str.contains(r"\S"))
        .sort(ROW, maintain_order=True)
    )
    stamps = Stamps.read(records.table, cells, ["day", "hour"], None)
    stamps.forbid(pl.col("local").is_null(), UNREADABLE)
    return replace(
        records,
        cells=cells,
        stamps=stamps,
        values={"value": name},
        period=dividing_a_day(len(hours)),
    )
