"""Gives each row the `seconds` that it stands for, and moves an interval's stamp to its start."""

import polars as pl

from featurestore.errors import UserError
from featurestore.project import DAY, HOUR, Duration, Source
from featurestore.project.durations import spell
from featurestore.sources.files.tables import ROW, Table
from featurestore.sources.instants import Times
from featurestore.sources.records import NAME, STATED
from featurestore.sources.times.cadence import (
    LONG_RUN,
    Spacing,
    by_the_clock,
    load_cadence,
    weather_cadence,
)


def load_lengths(
    rows: pl.DataFrame, times: Times, table: Table, interval: Duration
) -> tuple[pl.DataFrame, bool, list[str]]:
    """The rows, whether any two share a time, and notes. Blank rows count: they show the cadence."""
    names = [rows[NAME]] if NAME in rows.columns else []
    spacing = Spacing.of(rows["valid_at"], names, times.ending)
    runs = load_cadence(spacing.runs, interval.seconds, times.period or times.usual)
    _check_fine_enough(runs, times, table, interval)
    changes = runs.with_columns(
        was=pl.col("cadence").shift().over("group"), row=rows[ROW].gather(spacing.first_rows)
    ).filter(pl.col("was") != pl.col("cadence"))
    notes = [
        f"{table.place(row)}: the resolution changes from {spell(was)} to {spell(now)}."
        for row, was, now in changes.sort("row")
        .unique(["was", "cadence"], maintain_order=True)
        .select("row", "was", "cadence")
        .head(3)
        .rows()
    ]
    seconds = by_the_clock(spacing, runs, rows["valid_at"], times.zone, times.ending)
    return _from_start(rows.with_columns(seconds=seconds), times), spacing.has_repeats, notes


def plan_lengths(rows: pl.DataFrame, times: Times, interval: Duration) -> pl.DataFrame:
    """Plans list only the times that they concern, so a row never lasts until the next one."""
    stamp = pl.col("valid_at")
    if times.whole_days:
        local = stamp.dt.convert_time_zone(times.zone.text)
        other_end = local.dt.offset_by("-1d" if times.ending else "1d").dt.convert_time_zone("UTC")
        seconds = (other_end - stamp).dt.total_seconds().abs()
    else:
        closest = stamp.unique().sort().diff().dt.total_seconds().min()
        usual = pl.min_horizontal(closest, max(HOUR, interval.seconds))
        seconds = pl.lit(times.period) if times.period else usual
    return _from_start(rows.with_columns(seconds=seconds.cast(pl.Int32)), times)


def weather_steps(rows: pl.DataFrame, source: Source, usual: int) -> tuple[pl.DataFrame, bool]:
    """The rows, each with its station's usual step, and whether any two share a time."""
    if rows.is_empty():
        return rows.with_columns(seconds=pl.lit(usual, pl.Int32)), False
    keys = [NAME, *(["measure"] if source.extras else [])]
    keys += [STATED] if source.is_forecast else []
    spacing = Spacing.of(rows["valid_at"], rows.select(keys).get_columns(), ending=False)
    seconds = weather_cadence(spacing.runs, usual)["seconds"].gather(spacing.steps)
    return rows.with_columns(seconds=seconds), spacing.has_repeats


def _from_start(rows: pl.DataFrame, times: Times) -> pl.DataFrame:
    start = pl.col("valid_at") - pl.duration(seconds="seconds")
    return rows.with_columns(start) if times.ending else rows


def _check_fine_enough(runs: pl.DataFrame, times: Times, table: Table, interval: Duration) -> None:
    gaps = runs.drop_nulls("gap")
    if times.period or gaps.is_empty() or (gaps["gap"] <= max(HOUR, interval.seconds)).any():
        return
    is_daily = times.whole_days and interval.seconds < DAY
    step, count = gaps.group_by("gap").agg(pl.sum("length")).sort("length", "gap").row(-1)
    # Scattered corrections are far apart too, but not evenly.
    if is_daily or count >= max(LONG_RUN, gaps["length"].sum() / 2):
        step = DAY if is_daily else step
        apart = f"{step // DAY}d" if step % DAY == 0 else spell(step)
        fix = f'Set interval = "{apart}"' if step <= DAY else 'The longest interval is "1d"'
        raise UserError(
            f'{table.label} has rows {apart} apart, but the interval is "{interval}". {fix}, or '
            "bring finer data."
        )
