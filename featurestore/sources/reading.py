"""Reads one file of a source into rows of name, measure, time and value."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl

from featurestore.compute.batches import thread_map
from featurestore.errors import UserError
from featurestore.project import DAY, HOUR, LoadSource, Project, Source
from featurestore.project.durations import spell
from featurestore.project.zones import Zone
from featurestore.sources.duplicates import KEY, without_duplicates
from featurestore.sources.files.cells import bare_name, tidy_names
from featurestore.sources.files.numbers import read_numbers
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.instants import Times, place_rows
from featurestore.sources.meters.coarser_rows import lengthen_coarser_rows
from featurestore.sources.records import (
    NAME,
    STATED,
    Records,
    named_columns,
    open_parts,
    read_records,
)
from featurestore.sources.times.cadence import (
    LONG_RUN,
    Timeline,
    by_the_clock,
    load_cadence,
    weather_cadence,
)
from featurestore.sources.times.clocks import INSTANT, single_instants
from featurestore.sources.times.stamps import Stamps

SCHEMA = pl.Schema(
    {
        "name": pl.Categorical(),  # The series or station.
        "measure": pl.Categorical(),
        "valid_at": INSTANT,  # The start of a load interval, or a weather reading's instant.
        "seconds": pl.Int32(),  # The interval's length, or the station's usual step.
        "stated_at": INSTANT,  # From the column `issued_at` or `available_at`.
        "value": pl.Float64(),  # In the file's unit.
    }
)


@dataclass(frozen=True)
class Reading:
    rows: pl.DataFrame  # SCHEMA, with one row for each name, measure, valid_at and stated_at.
    notes: list[str]
    # The KEY of each cell that has a time but no value: it is blank, a marker or marked invalid.
    blanks: pl.DataFrame = field(default_factory=lambda: SCHEMA.to_frame().select(KEY))


def read_file(
    path: Path, source: Source, project: Project, usual_seconds: int | None = None
) -> Reading:
    parts = list(read_in_parts(path, source, project, usual_seconds))
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    blanks = pl.concat(part.blanks for part in parts)
    return Reading(pl.concat(part.rows for part in parts), list(notes), blanks)


def read_in_parts(
    path: Path, source: Source, project: Project, usual_seconds: int | None
) -> Iterator[Reading]:
    """`usual_seconds` is the cadence to assume where the file is too short to show its own.

    No two parts have the same series. The next is read while the caller works on one.
    """
    tables = open_parts(path, source)
    jobs = (partial(_read, table, source, project, usual_seconds) for table in tables)
    return thread_map(jobs, threads=1) if tables[1:] else (job() for job in jobs)


def _read(table: Table, source: Source, project: Project, usual_seconds: int | None) -> Reading:
    records = read_records(table, source)
    if records.cells.is_empty():
        return Reading(SCHEMA.to_frame(), records.notes)
    table, zone = records.table, project.zone_of(source)
    usual = usual_seconds or project.interval.seconds

    rows = _numbers(records, source)
    valued = rows.select(pl.any_horizontal(pl.exclude(ROW).is_not_null())).to_series()
    groups = _groups(records, source, zone, valued)
    times = place_rows(records, source, zone, groups, valued, usual)
    rows = rows.with_columns(*groups, valid_at=times.instants)
    rows = rows.drop_nulls([name for name in ("valid_at", NAME) if name in rows.columns])
    notes = [*records.notes, *times.notes, *_lookalikes(rows, table)]
    if rows.is_empty():
        return Reading(SCHEMA.to_frame(), notes)

    has_repeats = True
    if source.kind == "known_ahead":
        rows = _as_plans(rows, times, project, zone)
    elif source.has_intervals:
        rows, has_repeats, changes = _as_intervals(rows, times, table, project, zone, usual)
        notes += changes
    rows = _long(rows, records, source)
    rows, blanks = rows.drop_nulls("value"), rows.filter(pl.col("value").is_null()).select(KEY)
    if not source.has_intervals:
        rows, has_repeats = _as_readings(rows, source, usual)
    elif isinstance(source, LoadSource) and (source.unit or project.unit).is_energy:
        keys = [NAME, "measure", STATED] if source.is_forecast else [NAME, "measure"]
        rows, coarser = lengthen_coarser_rows(rows, keys, zone, times.ending)
        notes += [
            f"{table.place(row)}: by its size, this is the energy of {spell(now)}, not {spell(was)}."
            for row, was, now in coarser.select(ROW, "was", "seconds").head(1).rows()
        ]
    if has_repeats:
        rows, clashes = without_duplicates(rows, table, source)
        notes += clashes
    return Reading(rows.select(SCHEMA.names()), notes, blanks)


def _numbers(records: Records, source: Source) -> pl.DataFrame:
    """ROW and the numbers. A measure's columns are read together, so they share a decimal mark."""
    cells, table = records.cells, records.table
    numbers = [cells[ROW]]

    def refuse(position: int, problem: str) -> UserError:
        return table.refuse(cells[ROW][position % cells.height], problem)

    for keys in (list(records.values), *([key] for key in records.extras)):
        together = pl.concat([cells[key].to_frame("cell") for key in keys], how="vertical_relaxed")
        read = read_numbers(together["cell"], source.decimal, table.separator, refuse)
        numbers += [read.slice(i * cells.height, cells.height).alias(k) for i, k in enumerate(keys)]
    return pl.DataFrame(numbers)


def _groups(records: Records, source: Source, zone: Zone, valued: pl.Series) -> list[pl.Series]:
    """NAME and STATED, where the file has them."""
    cells, table = records.cells, records.table
    groups = []

    def require(column: pl.Series, problem: str) -> None:
        for row in cells[ROW].filter(column.is_null() & valued).head(1):
            raise table.refuse(row, problem)

    if NAME in cells.columns:
        groups.append(tidy_names(cells[NAME]).alias(NAME))
        require(groups[-1], "this row has a value but no name. Fill it in, or remove the row.")
    if STATED in cells.columns:
        stamps = Stamps.read(table, cells, [STATED], source.time_format)
        if named_columns(source)[2] == source.available_at and not stamps.parts["timed"].any():
            stamps = stamps.through_whole_days()  # It may have been published late that day.
        groups.append(single_instants(stamps, zone).alias(STATED))
        if source.is_forecast:
            require(groups[-1], "this forecast does not say when it was issued. Fill that in.")
        elif source.delay is None:
            require(
                groups[-1],
                f'"{source.available_at}" is blank. Fill it in, or give [{source.label}] a `delay` '
                "for such rows.",
            )
    return groups


def _lookalikes(rows: pl.DataFrame, table: Table) -> list[str]:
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


def _as_intervals(
    rows: pl.DataFrame, times: Times, table: Table, project: Project, zone: Zone, usual: int
) -> tuple[pl.DataFrame, bool, list[str]]:
    """Load's starts and lengths. Blank rows still count here, since they show the cadence."""
    names = [rows[NAME]] if NAME in rows.columns else []
    timeline = Timeline.of(rows["valid_at"], names, times.ending)
    runs = load_cadence(timeline.runs, project.interval.seconds, times.period or usual)
    _check_fine_enough(runs, times, table, project)
    changes = runs.with_columns(
        was=pl.col("cadence").shift().over("group"), row=rows[ROW].gather(timeline.first_rows)
    ).filter(pl.col("was") != pl.col("cadence"))
    notes = [
        f"{table.place(row)}: the resolution changes from {spell(was)} to {spell(now)}."
        for row, was, now in changes.sort("row")
        .unique(["was", "cadence"], maintain_order=True)
        .select("row", "was", "cadence")
        .head(3)
        .rows()
    ]
    seconds = by_the_clock(timeline, runs, rows["valid_at"], zone, times.ending)
    rows = rows.with_columns(seconds=seconds)
    if times.ending:
        rows = rows.with_columns(pl.col("valid_at") - pl.duration(seconds="seconds"))
    return rows, timeline.has_repeats, notes


def _as_plans(rows: pl.DataFrame, times: Times, project: Project, zone: Zone) -> pl.DataFrame:
    """Plans list only the times that they concern, so a row never lasts until the next one."""
    start = pl.col("valid_at")
    if times.whole_days:
        other_end = start.dt.convert_time_zone(str(zone)).dt.offset_by(
            "-1d" if times.ending else "1d"
        )
        seconds = (other_end.dt.convert_time_zone("UTC") - start).dt.total_seconds().abs()
    else:
        closest = start.unique().sort().diff().dt.total_seconds().min()
        usual = pl.min_horizontal(closest, max(HOUR, project.interval.seconds))
        seconds = pl.lit(times.period) if times.period else usual
    rows = rows.with_columns(seconds=seconds.cast(pl.Int32))
    return rows.with_columns(start - pl.duration(seconds="seconds")) if times.ending else rows


def _check_fine_enough(runs: pl.DataFrame, times: Times, table: Table, project: Project) -> None:
    gaps = runs.drop_nulls("gap")
    is_daily = times.whole_days and project.interval.seconds < DAY
    if (
        times.period
        or gaps.is_empty()
        or (gaps["gap"] <= max(HOUR, project.interval.seconds)).any()
    ):
        return
    step, count = gaps.group_by("gap").agg(pl.sum("length")).sort("length", "gap").row(-1)
    # Scattered corrections are far apart too, but not evenly.
    if is_daily or count >= max(LONG_RUN, gaps["length"].sum() / 2):
        step = DAY if is_daily else step
        apart = f"{step // DAY}d" if step % DAY == 0 else spell(step)
        fix = f'Set interval = "{apart}"' if step <= DAY else 'The longest interval is "1d"'
        raise UserError(
            f'{table.label} has rows {apart} apart, but the interval is "{project.interval}". '
            f"{fix}, or bring finer data."
        )


def _as_readings(rows: pl.DataFrame, source: Source, usual: int) -> tuple[pl.DataFrame, bool]:
    if rows.is_empty():
        return rows.with_columns(seconds=pl.lit(usual, pl.Int32)), False
    keys = [NAME, *(["measure"] if source.extras else [])]
    keys += [STATED] if source.is_forecast else []
    timeline = Timeline.of(rows["valid_at"], rows.select(keys).get_columns(), ending=False)
    seconds = weather_cadence(timeline.runs, usual)["seconds"].gather(timeline.steps)
    return rows.with_columns(seconds=seconds), timeline.has_repeats


def _long(rows: pl.DataFrame, records: Records, source: Source) -> pl.DataFrame:
    """A row for each cell. An extra beside several columns of values belongs to each of them."""
    if STATED not in rows.columns:
        rows = rows.with_columns(pl.lit(None, INSTANT).alias(STATED))
    shared = rows.drop(*records.values, *records.extras)
    pieces = []
    for key, name in records.values.items():
        for column, measure in {key: source.measure, **records.extras}.items():
            labels = {"measure": measure} | ({} if NAME in shared.columns else {NAME: name})
            piece = shared.hstack([rows[column].alias("value")]).lazy()
            piece = piece.with_columns(**{k: pl.lit(v, pl.Categorical) for k, v in labels.items()})
            pieces.append(piece)
    return pl.concat(pieces).collect()
