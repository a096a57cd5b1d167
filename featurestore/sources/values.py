"""Reads a source's numbers and names from its cells, and puts each value on a row of its own."""

from dataclasses import dataclass

import polars as pl

from featurestore.errors import UserError
from featurestore.project import Source
from featurestore.project.schema import as_list
from featurestore.project.zones import Zone
from featurestore.sources.files.cells import as_text, bare_name, tidy_names
from featurestore.sources.files.numbers import read_numbers
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.records import NAME, REGISTER, STATED, STATUS, Records, named_columns
from featurestore.sources.selection import EXPORT, says_invalid
from featurestore.sources.times.clocks import INSTANT, single_instants
from featurestore.sources.times.stamps import Stamps


@dataclass(frozen=True)
class Values:
    """What each record holds, apart from its time."""

    numbers: pl.DataFrame  # ROW, and the records' `values` and `extras`.
    groups: list[pl.Series]  # NAME, REGISTER and STATED, where the file has them.
    valued: pl.Series  # Whether the record has any number.


def read_values(records: Records, source: Source, zone: Zone) -> Values:
    numbers = _numbers(records, source)
    valued = numbers.select(pl.any_horizontal(pl.exclude(ROW).is_not_null())).to_series()
    groups = []
    if NAME in records.cells.columns:
        groups.append(tidy_names(records.cells[NAME]).alias(NAME))
        problem = "this row has a value but no name. Fill it in, or remove the row."
        _refuse_first(records, groups[-1].is_null() & valued, problem)
    _check_encoding(records, source, groups)
    if REGISTER in records.cells.columns:
        groups.append(tidy_names(records.cells[REGISTER]).alias(REGISTER))
        _check_registers(records, source, groups[-1])
    if STATED in records.cells.columns:
        groups.append(_stated_times(records, source, zone, valued))
    return Values(numbers, groups, valued)


def one_value_a_row(rows: pl.DataFrame, records: Records, source: Source) -> pl.DataFrame:
    """Blank cells included. An extra beside several columns of values belongs to each of them."""
    if STATED not in rows.columns:
        rows = rows.with_columns(pl.lit(None, INSTANT).alias(STATED))
    shared = rows.drop(*records.values, *records.extras)
    pieces = []
    # Weather may have extras alone.
    for key, name in records.values.items() or [("", source.name or source.key)]:
        labels = {} if NAME in shared.columns else {NAME: name}
        labels |= {REGISTER: key} if isinstance(source.registers, list) else {}
        measures = ({key: source.measure} if key else {}) | records.extras
        for column, measure in measures.items():
            texts = labels | {"measure": measure}
            piece = shared.hstack([rows[column].alias("value")]).lazy()
            pieces.append(
                piece.with_columns(**{k: pl.lit(v, pl.Categorical) for k, v in texts.items()})
            )
    return pl.concat(pieces).collect()


def lookalikes(rows: pl.DataFrame, table: Table) -> list[str]:
    """Notes on names that differ only in case or the like."""
    if NAME not in rows.columns:
        return []
    names = rows[NAME].unique().cast(pl.String).sort().to_frame()
    bare = bare_name(pl.col(NAME))
    return [
        f'{table.label} has both "{alike[0]}" and "{alike[1]}", which are kept apart. If they '
        "are one, spell them the same."
        for alike in names.group_by(bare.alias("bare")).agg(NAME).sort("bare")[NAME].to_list()
        if len(alike) > 1
    ][:3]


def _numbers(records: Records, source: Source) -> pl.DataFrame:
    """A measure's columns are read together, so they share a decimal mark."""
    cells, table = records.cells, records.table
    if STATUS in cells.columns:
        is_valid = pl.lit(~says_invalid(cells[STATUS]))
        cells = cells.with_columns(pl.when(is_valid).then(key).alias(key) for key in records.values)
    numbers = [cells[ROW]]

    def refuse(position: int, problem: str) -> UserError:
        return table.refuse(cells[ROW][position % cells.height], problem)

    for keys in filter(None, [list(records.values), *([key] for key in records.extras)]):
        columns = [_without_markers(cells[key], source).to_frame("cell") for key in keys]
        together = pl.concat(columns, how="vertical_relaxed")["cell"]
        read = read_numbers(together, source.decimal, table.separator, refuse)
        numbers += [read.slice(i * cells.height, cells.height).alias(k) for i, k in enumerate(keys)]
    return pl.DataFrame(numbers)


def _without_markers(cells: pl.Series, source: Source) -> pl.Series:
    """Blanks the source's `missing` markers. One that is a number matches however it is written."""
    if not source.missing:
        return cells
    markers = pl.Series(as_list(source.missing)).str.strip_chars().str.to_lowercase()
    text = as_text(cells).str.strip_chars().str.to_lowercase()

    def as_number(texts: pl.Series) -> pl.Series:
        return texts.str.replace(r",(\d\d?)$", ".${1}").cast(pl.Float64, strict=False)

    is_marker = text.is_in(markers.implode()) | as_number(text).is_in(as_number(markers).implode())
    return cells.set(is_marker.fill_null(False), None)


def _check_encoding(records: Records, source: Source, groups: list[pl.Series]) -> None:
    """Bytes that are not Unicode spell another name in each encoding, and a name is stored."""
    if not records.table.is_encoding_assumed:
        return
    names = groups[0].drop_nulls().unique() if groups else records.values.values()
    foreign = sorted(name for name in names if not name.isascii())
    if foreign and foreign[0] not in (source.name, source.key):
        raise UserError(
            f'{records.table.label} is not Unicode, so the name "{foreign[0]}" may be misread. '
            'If it is right, set encoding = "cp1252"; else name the encoding, like "cp1250", '
            '"cp1251" or "shift_jis".'
        )


def _check_registers(records: Records, source: Source, registers: pl.Series) -> None:
    """A meter's file gains an export register on the day that its house gets solar panels."""
    names = registers.drop_nulls().unique().cast(pl.String).sort()
    exports = names.filter(names.str.to_lowercase().str.contains(EXPORT))
    if 0 < len(exports) < len(names) and source.registers not in (source.where or {}):
        problem = (
            f'the register "{exports[0]}" would be added to the load. Choose the registers, like '
            f'where = {{ "{source.registers}" = ["Day", "Night"] }}.'
        )
        _refuse_first(records, registers == exports[0], problem)


def _stated_times(records: Records, source: Source, zone: Zone, valued: pl.Series) -> pl.Series:
    stamps = Stamps.read(records.table, records.cells, [STATED], source.time_format)
    if named_columns(source)[2] == source.available_at and not stamps.parts["timed"].any():
        stamps = stamps.through_whole_days()  # It may have been published late that day.
    stated = single_instants(stamps, zone).alias(STATED)
    if source.is_forecast:
        problem = "this forecast does not say when it was issued. Fill that in."
        _refuse_first(records, stated.is_null() & valued, problem)
    elif source.delay is None:
        problem = (
            f'"{source.available_at}" is blank. Fill it in, or give [{source.label}] a `delay` for '
            "such rows."
        )
        _refuse_first(records, stated.is_null() & valued, problem)
    return stated


def _refuse_first(records: Records, wrong: pl.Series, problem: str) -> None:
    if wrong.any():
        raise records.table.refuse(records.cells[ROW].filter(wrong)[0], problem)
