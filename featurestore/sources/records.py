"""Picks a source's records out of its table: the columns that it names, the rows that are data."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from featurestore.errors import UserError
from featurestore.project import KnownAheadSource, LoadSource, Source, WeatherSource
from featurestore.project.schema import as_list
from featurestore.sources.files.formats import Opening
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.selection import matches
from featurestore.sources.times.periods import dividing_a_day, times_of_day
from featurestore.sources.times.stamps import UNREADABLE, Stamps

NAME, STATED, REGISTER, STATUS = "name", "stated_at", "register", "status"

ROWS_PER_PART = 2_000_000
_MOST_TOTALS, _FOOTER_LINES = 10, 50
_LIKE_A_TIME = r"^\W*\d|\d\D+\d"


@dataclass(frozen=True)
class Records:
    """A table's rows of data, with their cells still as they were written."""

    table: Table
    cells: pl.DataFrame  # ROW; `values` and `extras`; any of NAME, STATED, REGISTER and STATUS.
    stamps: Stamps
    values: dict[str, str]  # A column of `cells`, and the series that it is unless NAME says.
    extras: dict[str, str]  # A column of `cells`, and its measure.
    notes: list[str]
    period: int | None = None  # The length of the columns of a row-a-day table.
    headers: tuple[int, ...] = ()  # The ROW of each line that repeats the header.


def named_columns(source: Source) -> tuple[str | list[str], str | None, str | None]:
    """The columns of values, of names, and of the time at which a value was stated."""
    stated = source.available_at or getattr(source, "issued_at", None)
    if isinstance(source, LoadSource | KnownAheadSource):
        value = source.registers if isinstance(source.registers, list) else source.value
        return value, source.series, stated
    assert isinstance(source, WeatherSource)
    return source.temperature, source.station, stated


def open_parts(path: Path, source: Source) -> list[Table]:
    """The file's table; a large one in parts, each with all the rows of some series."""
    value, name, _ = named_columns(source)
    keys = list(_key_columns(source).values())
    table = _open(path, source, [*keys, *as_list(value)])
    if not name or source.kind != "load":
        return [table]
    numbers = [*table.expand(as_list(value)), *source.extras.values()]
    return table.parts(name, keys, numbers, ROWS_PER_PART)


def read_records(table: Table, source: Source) -> Records:
    value, name, stated = named_columns(source)
    keys = _key_columns(source)
    values = {f"value {i}": column for i, column in enumerate(table.expand(as_list(value)))}
    extras = {f"extra {measure}": column for measure, column in source.extras.items()}
    cells = table.read(keys | values | extras, coded=list(keys) if name or stated else [])
    cells, notes = _selected(cells, table, source)
    times = [key for key in keys if key.startswith("time ")]
    stamps = Stamps.read(table, cells, times, source.time_format)
    alone = source.name or source.key
    are_registers = isinstance(source.registers, list)
    are_series = not are_registers and (len(values) > 1 or isinstance(value, list))
    records = Records(
        table,
        cells,
        stamps,
        values if are_series else dict.fromkeys(values, alone),
        {f"extra {measure}": measure for measure in source.extras},
        [*table.notes, *notes],
    )
    records = _without_other_rows(records, values or extras)
    hours = times_of_day(list(values.values()))
    if hours and stamps.dates_only and not are_registers:
        return _a_row_per_hour(records, hours, alone)
    if name and len(values) > 1 and not are_registers:
        raise UserError(
            f'[{source.label}] takes its names from the column "{name}", so it can have only one '
            "column of values, or one for each hour of a day. List the others under `extra`, or "
            "all under `registers` to add them up."
        )
    return records


def _key_columns(source: Source) -> dict[str, str]:
    """The columns that hold no values, the times first, each under its key in `Records.cells`."""
    _, name, stated = named_columns(source)
    register = source.registers if isinstance(source.registers, str) else None
    roles = {NAME: name, STATED: stated, REGISTER: register, STATUS: source.status}
    return (
        {f"time {column}": column for column in as_list(source.time)}
        | {role: column for role, column in roles.items() if column}
        | {f"where {column}": column for column in source.where or {}}
    )


def _selected(cells: pl.DataFrame, table: Table, source: Source) -> tuple[pl.DataFrame, list[str]]:
    """The rows that the source's `where` matches."""
    for column, wanted in (source.where or {}).items():
        kept = cells.filter(matches(cells[f"where {column}"], as_list(wanted)))
        if kept.is_empty() and not cells.is_empty():
            return kept, [f'{table.label}: no row has the "{column}" that `where` asks for.']
        cells = kept
    return cells, []


def _open(path: Path, source: Source, columns: list[str]) -> Table:
    wanted = [] if source.query else [end for column in columns for end in column.split("..")]
    table = Table.open(path, Opening(wanted, source.sheet, source.encoding))
    if not source.query:
        return table
    from featurestore.sources.files.queries import run_query  # DuckDB is slow to import.

    return run_query(table, source.query, source)


def _without_other_rows(records: Records, headings: dict[str, str]) -> Records:
    """Drops blank rows, units, repeated headers and footers: no time, and no number to lose."""
    stamps = records.stamps
    if not stamps.positions.has_nulls() and not stamps.parts["local"].has_nulls():
        return records
    dated = stamps.each(pl.col("local").is_not_null()).fill_null(False)
    others = records.cells.with_columns(text=stamps.each(pl.col("text")).fill_null(""))
    others, text = others.filter(~dated), pl.col("text")
    cells = {
        heading: pl.col(key).cast(pl.String).str.strip_chars() for key, heading in headings.items()
    }
    is_header = pl.all_horizontal(cell == heading for heading, cell in cells.items())
    # A title between two blocks may hold a date, like "2024-01-15 00:00 for 1 day".
    is_number = (
        cell.str.contains(r"^\W*\d") & ~cell.str.contains(r"\d[-/.]\d+[-/.]\d+ ")
        for cell in cells.values()
    )
    numeric = pl.any_horizontal(is_number) & ~is_header.fill_null(False)
    # With no times at all, more than a line or two of text means that it is the wrong column.
    worded = text.str.contains(r"\w")
    misread = text.str.contains(r"\d") | (worded & (worded.sum() > 2))
    lost = others.filter(numeric if dated.any() else numeric | misread)
    wrong = lost
    if dated.any() and lost.height <= _MOST_TOTALS:
        end = max(stamps.rows.filter(dated)[-1], (records.table.last_row or 0) - _FOOTER_LINES)
        wrong = lost.filter((pl.col(ROW) <= end) | text.str.contains(_LIKE_A_TIME))
    if wrong.height:
        row, written = wrong.select(ROW, "text").row(0)
        blank = "this row has a value but no time. Fill it in, or remove the row."
        problem = f'"{written[:60]}" {UNREADABLE}' if written.strip() else blank
        raise records.table.refuse(row, problem)
    notes = [
        f"{records.table.place(row)} is left out as a total: it is last, and has no time."
        for row in lost[ROW].head(1)
    ]
    return replace(
        records,
        cells=records.cells.filter(dated),
        stamps=stamps.keep(dated),
        notes=records.notes + notes,
        headers=tuple(others.filter(is_header)[ROW]),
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
