"""`--by` and `--above`: a forecast's energy and peak in each local day, month or year.

Each sample path has its own energy and its own peak, and the quantiles are taken over those.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from featurestore.errors import UserError, some, suggest
from featurestore.history.grid import MICROSECONDS, UTC_TIME, Grid, moment_of
from featurestore.models.rows import Floats, Integers, Singles
from featurestore.project import HOUR
from featurestore.sql import statement
from featurestore.stages.paths import RANKS, path_quantiles, quantile_levels, sample_paths
from featurestore.stages.problem import Problem
from featurestore.storage.database import Connection, fetch, frame

_LENGTHS = {"day": "1d", "month": "1mo", "year": "1y"}
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Periods:
    """The length of the periods, and any load that their peaks are set against."""

    by: str
    above: float | Literal["record"] | None = None

    @staticmethod
    def of(by: str | None, above: float | str | None) -> "Periods | None":
        """From the options as typed. `above` alone is by day, and None stands for neither."""
        if by is None and above is None:
            return None
        if (by := by or "day") not in _LENGTHS:
            raise UserError(f'--by "{by}" is not a period. {suggest(by, _LENGTHS)}')
        if above is None:
            return Periods(by)
        if str(above).lower() == "record":
            return Periods(by, "record")
        with suppress(ValueError):
            if math.isfinite(load := float(above)):
                return Periods(by, load)
        raise UserError(f'--above "{above}" is not a load. Write it like 52000, or "record".')

    def check(self, problem: Problem) -> None:
        """Refuses a question that the problem's forecasts cannot answer."""
        if self.above is not None and problem.task.resolution:
            raise UserError(
                f'--above needs a peak, and the task "{problem.task.key}" forecasts whole days. '
                "Use a task without a resolution."
            )
        if self.above is not None and not any(m.quantile_levels for m in problem.models.values()):
            raise UserError(
                f"--above needs quantiles, which {some(problem.asked or problem.models)} cannot "
                "give. Use --model blend."
            )


def by_period(
    db: Connection,
    problem: Problem,
    rows: pl.DataFrame,
    periods: Periods,
    paths: Singles | None = None,
) -> pl.DataFrame:
    """A row for each series, model and period of some forecasts. `docs/peaks.md` has the columns.

    Where several issues forecast the same interval, each issue has rows of its own. The `paths`
    have a row for each forecast, and are by default read from its `ranks`.
    """
    periods.check(problem)
    zones = dict(fetch(db, "select series, timezone from meta.series"))
    keys = [name for name in ("series", "model") if name in rows.columns]
    rows = rows.with_row_index("row").with_columns(zone=pl.col("series").replace_strict(zones))
    rows = pl.concat(
        _with_periods(own, problem, periods, str(zone))
        for (zone,), own in rows.partition_by("zone", as_dict=True).items()
    )
    overlaps = rows.select(*keys, "target_at").is_duplicated().any()
    group = [*keys, *(["issued_at"] if overlaps else []), "period"]
    rows = rows.sort(*group, "target_at").with_columns(group=pl.struct(group).rle_id())

    found = rows.group_by("group", maintain_order=True).agg(
        pl.first(*keys, "period", "since", "until"),
        pl.min("issued_at"),
        *_point_figures(rows),
    )
    found = _with_thresholds(db, found, periods)
    # Whole periods of one model at a time: another's may have other quantiles, or none.
    part = pl.col("row").cum_count().min().over("group") // _ROWS_AT_ONCE
    parts = rows.with_columns(part=part).partition_by(*keys[1:], "part")
    spreads = [
        _path_figures(own, sample_paths(own) if paths is None else paths[own["row"]], found)
        for own in parts
        if paths is not None or (RANKS in own.columns and quantile_levels(own))
    ]
    if spreads:
        spread = pl.concat(spreads, how="diagonal")
        added = [name for name in spread.columns if name not in found.columns]
        found = found.with_columns(pl.lit(None, pl.Float64).alias(name) for name in added)
        found = found.update(spread, on="group", maintain_order="left")
    if problem.task.resolution:  # A day's energy says nothing of its peak.
        found = found.with_columns(pl.when(False).then(pl.col("^(actual_)?peak.*$")))
    order = ["issued_at", "period", "energy", "^energy_q.*$", "peak", "^peak_q.*$", "peak_at"]
    return found.select(*keys, *order, "^(p_)?above$", "^actual_.*$", "covered", "fallback")


def periods_notes(found: pl.DataFrame) -> Iterator[str]:
    """Says which periods a forecast covers only in part, and which have no record to beat."""
    partial = found.filter(pl.col("covered") < 1)["period"].unique().cast(pl.String)
    if len(partial):
        yield (
            f"Only a part is forecast of the period from: {some(partial)}. Its energy and peak are "
            "those of that part, whose share is in `covered`."
        )
    if "p_above" in found.columns and found.drop_nulls("p_above")["above"].has_nulls():
        yield "Where a month or year has no load yet, any peak is its record, and `p_above` is 1."


def _with_periods(
    rows: pl.DataFrame, problem: Problem, periods: Periods, zone: str
) -> pl.DataFrame:
    """One zone's rows with their `period`, the `share` of it that each lasts, and its `hours`.

    `hours` turns a value into energy. A record is sought from `since` to `until`.
    """
    grid, target = Grid(problem.interval_seconds, zone), pl.col("target_at")
    day = target.dt.convert_time_zone(zone).dt.date()

    def bounds(length: str) -> list[pl.Expr]:
        days = day.dt.truncate(length), day.dt.truncate(length).dt.offset_by(length)
        clocks = (one.cast(pl.Datetime("us")).cast(pl.Int64) for one in days)
        return [moment_of(clock, zone, if_skipped=HOUR) for clock in clocks]

    start, end = bounds(_LENGTHS[periods.by])
    since, until = bounds("1y" if periods.by == "year" else "1mo")
    length = grid.start(grid.step(target.dt.epoch("us")) + 1) - target.dt.epoch("us")
    is_energy = problem.task.resolution or problem.project.unit.is_energy
    times = rows.select(target.unique()).with_columns(
        period=day.dt.truncate(_LENGTHS[periods.by]),
        share=length / (end - start),
        hours=pl.lit(1.0) if is_energy else length / (HOUR * MICROSECONDS),
        since=since.cast(UTC_TIME),
        until=until.cast(UTC_TIME),
    )
    return rows.join(times, on="target_at")


def _point_figures(rows: pl.DataFrame) -> Iterator[pl.Expr]:
    forecast = pl.col("forecast")
    yield (forecast * pl.col("hours")).sum().alias("energy")
    yield forecast.max().alias("peak")
    yield pl.col("target_at").get(forecast.arg_max()).alias("peak_at")
    if "actual" in rows.columns:
        is_whole = ~pl.col("actual").has_nulls()
        yield pl.when(is_whole).then(pl.col("actual").dot("hours")).alias("actual_energy")
        yield pl.when(is_whole).then(pl.max("actual")).alias("actual_peak")
    yield pl.sum("share").round(6).alias("covered")
    reasons = pl.col("fallback").cast(pl.String).drop_nulls().unique().str.split("+")
    joined = reasons.explode().drop_nulls().unique().sort().str.join("+")
    yield joined.replace("", None).alias("fallback")


def _with_thresholds(db: Connection, found: pl.DataFrame, periods: Periods) -> pl.DataFrame:
    """The periods with the load that they are set against. Before any record there is none."""
    if periods.above is None:
        return found
    if periods.above != "record":
        return found.with_columns(above=pl.lit(periods.above, pl.Float64))
    key, names = ["series", "issued_at", "since"], found["series"]
    asked, query = found.select(*key, "until").unique(), statement("stages/records_so_far")
    records = frame(db, query, asked=asked, first=names.min(), last=names.max())
    return found.join(records, on=key, how="left", maintain_order="left")


def _path_figures(rows: pl.DataFrame, paths: Singles, found: pl.DataFrame) -> pl.DataFrame:
    """For each `group` of the rows: quantiles, the median peak, its likeliest time, and its odds."""
    groups, starts, group = np.unique(rows["group"], return_index=True, return_inverse=True)
    energies = np.add.reduceat(paths * rows["hours"].to_numpy()[:, None], starts)
    peaks = np.maximum.reduceat(paths, starts)
    levels = quantile_levels(rows)
    columns: dict[str, Floats | Integers] = {"group": groups}
    for name, values in (("energy", energies), ("peak", peaks)):
        quantiles = zip(levels, path_quantiles(values, levels), strict=True)
        columns |= {f"{name}_{level}": quantile for level, quantile in quantiles}
    columns["peak"] = np.median(peaks, axis=1).astype(np.float64)
    if "above" in found.columns:
        above = found["above"].fill_null(-np.inf).to_numpy()[groups]
        columns["p_above"] = (peaks > above[:, None]).mean(axis=1)
    times_highest = pl.Series((paths == peaks[group]).sum(axis=1))
    likeliest = (
        rows.select("group", "target_at", "forecast", times=times_highest)
        .sort("group", "times", "forecast")
        .unique("group", keep="last", maintain_order=True)
    )
    return pl.DataFrame(columns).with_columns(peak_at=likeliest["target_at"])
