"""Reads one file of a source into rows of name, measure, time and value."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl

from featurestore.compute.batches import thread_map
from featurestore.project import Project, Source
from featurestore.project.durations import spell
from featurestore.sources.duplicates import KEY, without_duplicates
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.instants import Times, place_rows
from featurestore.sources.lengths import load_lengths, plan_lengths, weather_steps
from featurestore.sources.meters.coarser_rows import lengthen_coarser_rows
from featurestore.sources.meters.registers import add_registers
from featurestore.sources.meters.running_totals import differences
from featurestore.sources.records import NAME, REGISTER, STATED, Records, open_parts, read_records
from featurestore.sources.times.clocks import INSTANT
from featurestore.sources.values import lookalikes, one_value_a_row, read_values

_EARLIER_READINGS = 3  # Enough to tell a glitch in the last of them.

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
    """What a file, or a part of one, delivers."""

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
    path: Path,
    source: Source,
    project: Project,
    usual_seconds: int | None,
    previous: Path | None = None,
) -> Iterator[Reading]:
    """No two parts have the same series. The next is read while the caller works on one.

    `usual_seconds` is the cadence to assume where the file is too short to show its own. A running
    total goes on from its last readings in the source's `previous` file.
    """
    reader = _Reader(source, project, usual_seconds or project.interval.seconds)
    if previous and source.cumulative:
        reader = replace(reader, earlier_totals=reader.last_totals(previous))
    tables = open_parts(path, source)
    jobs = (partial(reader.read, table) for table in tables)
    return thread_map(jobs, threads=1) if tables[1:] else (job() for job in jobs)


@dataclass(frozen=True)
class _Reader:
    """The steps from a table to a Reading: records, values, instants, lengths, then meters' rules."""

    source: Source
    project: Project
    usual_seconds: int
    earlier_totals: pl.DataFrame | None = None

    def read(self, table: Table) -> Reading:
        source, notes = self.source, list[str]()
        placed = self._placed(table, notes)
        if placed is None:
            return Reading(SCHEMA.to_frame(), notes)
        rows, blanks = self._measured(*placed, notes)
        if source.cumulative:
            rows = self._energy_between(rows)
        if source.registers:
            rows = add_registers(rows)
        if source.cumulative or source.registers:
            rows, unknown = _split_blanks(rows)
            blanks = pl.concat([blanks, unknown]).join(rows, on=KEY, how="anti", nulls_equal=True)
            notes += [
                f"{table.place(row)}: the load is unknown here and is left out, since {_why(source)}."
                for row in unknown[ROW].filter(unknown[ROW] >= 0).head(1)
            ]
        if not source.cumulative and self.project.is_energy(source):
            rows = self._with_coarser_rows(rows, placed[2], table, notes)
        return Reading(rows.select(SCHEMA.names()), notes, blanks.select(KEY))

    def last_totals(self, path: Path) -> pl.DataFrame | None:
        """Each counter's last readings in a file. They have no ROW in the file that is being read."""
        parts = filter(None, (self._placed(table, []) for table in open_parts(path, self.source)))
        totals = (self._measured(*placed, [])[0].sort("valid_at") for placed in parts)
        tails = [rows.group_by(_counter(rows)).tail(_EARLIER_READINGS) for rows in totals]
        return pl.concat(tails).with_columns(pl.lit(-1, pl.Int64).alias(ROW)) if tails else None

    def _placed(self, table: Table, notes: list[str]) -> tuple[pl.DataFrame, Records, Times] | None:
        """The table's numbers and names, each row with its instant; None if it has no rows."""
        records = read_records(table, self.source)
        notes += records.notes
        if records.cells.is_empty():
            return None
        zone = self.project.zone_of(self.source)
        values = read_values(records, self.source, zone)
        times = place_rows(records, values, self.source, zone, self.usual_seconds)
        rows = values.numbers.with_columns(*values.groups, valid_at=times.instants)
        rows = rows.drop_nulls([name for name in ("valid_at", NAME) if name in rows.columns])
        notes += [*times.notes, *lookalikes(rows, table)]
        return None if rows.is_empty() else (rows, records, times)

    def _measured(
        self, rows: pl.DataFrame, records: Records, times: Times, notes: list[str]
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A row with its length for each value, and one for each blank cell."""
        source, interval, has_repeats = self.source, self.project.interval, True
        if source.kind == "known_ahead":
            rows = plan_lengths(rows, times, interval)
        elif source.has_intervals:
            rows, has_repeats, changes = load_lengths(rows, times, records.table, interval)
            notes += changes
        rows, blanks = _split_blanks(one_value_a_row(rows, records, source))
        if not source.has_intervals:
            rows, has_repeats = weather_steps(rows, source, self.usual_seconds)
        if has_repeats:
            rows, clashes = without_duplicates(rows, records, source)
            notes += clashes
        return rows, blanks

    def _energy_between(self, rows: pl.DataFrame) -> pl.DataFrame:
        """From running totals. Extras are not totals, and stay as they are."""
        is_load, counter = pl.col("measure") == self.source.measure, _counter(rows)
        totals = rows.filter(is_load)
        if self.earlier_totals is not None:
            starts = totals.group_by(counter).agg(start=pl.min("valid_at"))
            earlier = self.earlier_totals.join(starts, on=counter)
            earlier = earlier.filter(pl.col("valid_at") < pl.col("start"))
            totals = pl.concat([earlier.select(totals.columns), totals])
        # Where a total was revised, its first publication counts: a later one was not known then.
        totals = totals.sort(STATED).unique([*counter, "valid_at"], keep="first")
        energy = differences(totals, counter, self.project.interval.seconds)
        is_earlier = pl.col(ROW) < 0
        leads_in = ~is_earlier.shift(-1, fill_value=False).over(counter)
        energy = energy.filter(~is_earlier | (leads_in & pl.col("value").is_not_null()))
        return pl.concat([energy.select(rows.columns), rows.filter(~is_load)])

    def _with_coarser_rows(
        self, rows: pl.DataFrame, times: Times, table: Table, notes: list[str]
    ) -> pl.DataFrame:
        keys = [NAME, "measure", STATED] if self.source.is_forecast else [NAME, "measure"]
        rows, coarser = lengthen_coarser_rows(rows, keys, times.zone, times.ending)
        notes += [
            f"{table.place(row)}: by its size, this is the energy of {spell(now)}, not {spell(was)}."
            for row, was, now in coarser.select(ROW, "was", "seconds").head(1).rows()
        ]
        return rows


def _split_blanks(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    return rows.drop_nulls("value"), rows.filter(pl.col("value").is_null()).select(ROW, *KEY)


def _counter(rows: pl.DataFrame) -> list[str]:
    """The columns that name one running total."""
    return [key for key in (NAME, "measure", REGISTER) if key in rows.columns]


def _why(source: Source) -> str:
    if source.cumulative:
        return "the running total falls, or its next reading is missing"
    return "one of the registers is missing"
