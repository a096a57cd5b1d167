"""The last stage of a forecast: the events file's `add`, `scale` and `set`, as known at each issue."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from featurestore.features.totals import read_totals
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.project import HOUR
from featurestore.sql import statement
from featurestore.stages.problem import Problem
from featurestore.storage.database import Connection, fetch, frame, value

NUMBERS = pl.col("forecast", r"^q\d+$")
"""The columns that an override changes."""

# So `add` is not scaled, and `set` has the last word. Of several alike, the one known last is last.
_ORDER = {"scale": 0, "add": 1, "set": 2}
_COLUMNS = {
    "series": pl.String(),
    "starts_at": UTC_TIME,
    "ends_at": UTC_TIME,
    "action": pl.String(),
    "value": pl.Float64(),
    "note": pl.String(),
    "known_from": UTC_TIME,
    "known_until": UTC_TIME,
}


def override_spans(db: Connection, build_id: int | None = None) -> pl.DataFrame:
    """Each override of a period, known from one time until another, or with a null until now."""
    query = "select count(*) from duckdb_tables() where table_name = 'overrides' and schema_name = 'raw'"
    if not value(db, query):  # No build has migrated the store yet.
        return pl.DataFrame(schema=_COLUMNS)
    spans = frame(db, statement("stages/override_spans"), build_id=build_id)
    return spans.select(pl.col(name).cast(kind) for name, kind in _COLUMNS.items())


def added_spans(db: Connection) -> pl.DataFrame:
    """(series, starts_at, ends_at, value, known_from, known_until) of each `add`, to take out again."""
    spans = override_spans(db).filter(action="add").drop("action", "note")
    for_all = spans.filter(pl.col("series").is_null()).drop("series")
    plain = frame(db, "select series from meta.series").filter(_is_plain(read_totals(db).derived))
    return pl.concat([spans.drop_nulls("series"), plain.join(for_all, how="cross")])


def _is_plain(derived: Iterable[str]) -> pl.Expr:
    """An event for all series leaves out totals and their rests, or it would count twice."""
    return ~pl.col("series").is_in(pl.Series(list(derived), dtype=pl.String).implode())


@dataclass(frozen=True)
class Overrides:
    """The overrides that may change a problem's forecasts. It is false if there are none."""

    spans: pl.DataFrame
    problem: Problem
    zones: dict[str, str]
    derived: frozenset[str]

    @staticmethod
    def read(db: Connection, problem: Problem, build_id: int | None = None) -> "Overrides":
        spans = override_spans(db, build_id)
        spans = spans.sort(
            pl.col("action").replace_strict(_ORDER, return_dtype=pl.Int8), maintain_order=True
        )
        zones = dict(fetch(db, "select series, timezone from meta.series"))
        return Overrides(
            spans.with_row_index("turn"), problem, zones, frozenset(read_totals(db).derived)
        )

    def __bool__(self) -> bool:
        return not self.spans.is_empty()

    def applied(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Forecasts, changed as was known at their `issued_at`, with `model_forecast` and `override`."""
        if rows.is_empty():
            return rows
        rows = rows.with_columns(model_forecast="forecast", override=pl.lit(None, pl.String))
        if not self:
            return rows
        changes = self._changes(rows)
        changed = rows.with_row_index("row").join(
            changes, on="row", how="left", maintain_order="left"
        )
        return changed.with_columns(
            NUMBERS * pl.col("factor").fill_null(1.0) + pl.col("shift").fill_null(0.0),
            override="note",
        ).select(rows.columns)

    def _changes(self, rows: pl.DataFrame) -> pl.DataFrame:
        """(row, factor, shift, note): all of a row's overrides, as one linear function."""
        targets = rows.select("series", "issued_at", "target_at").with_row_index("row")
        targets = targets.with_columns(
            pl.col("series").cast(pl.String), target_end=self._target_end()
        )
        overlaps = (
            pl.col("target_at") < pl.col("ends_at"),
            pl.col("target_end") > pl.col("starts_at"),
        )
        times = targets.select("target_at", "target_end").unique()
        touched = times.join_where(self.spans, *overlaps)
        for_all = touched.filter(pl.col("series").is_null()).drop("series")
        keys, issued_at = ["target_at", "target_end"], pl.col("issued_at")
        pairs = pl.concat(
            [
                targets.join(touched.drop_nulls("series"), on=["series", *keys]),
                targets.filter(_is_plain(self.derived)).join(for_all, on=keys),
            ],
            how="diagonal",
        ).filter(
            issued_at >= pl.col("known_from"), (issued_at < pl.col("known_until")).fill_null(True)
        )

        # An event that covers part of a target changes that share of it.
        covered = pl.min_horizontal("target_end", "ends_at") - pl.max_horizontal(
            "target_at", "starts_at"
        )
        length = (pl.col("target_end") - pl.col("target_at")).dt.total_seconds()
        share = covered.dt.total_seconds() / length
        amount = pl.col("value") * share * self._per_unit(length)
        factor = (
            pl.when(action="scale")
            .then(1 + (pl.col("value") - 1) * share)
            .when(action="set")
            .then(1 - share)
            .otherwise(1.0)
        )
        later_factors = pl.col("factor").cum_prod(reverse=True).shift(-1, fill_value=1.0)
        return (
            pairs.sort("row", "turn")
            .with_columns(factor=factor, shift=pl.when(action="scale").then(0.0).otherwise(amount))
            .group_by("row")
            .agg(
                pl.col("factor").product(),
                (pl.col("shift") * later_factors).sum(),
                pl.col("note").unique(maintain_order=True).str.join("; "),
            )
        )

    def _target_end(self) -> pl.Expr:
        """Intervals of over an hour follow their series' clock, so they differ in length."""
        usual = self.problem.project.timezone.text
        zone = pl.col("series").cast(pl.String).replace_strict(self.zones, default=usual)
        ends = []
        for name in sorted({usual, *self.zones.values()}):
            grid = Grid(self.problem.interval_seconds, name)
            end = grid.start(grid.step(pl.col("target_at").cast(pl.Int64)) + 1)
            ends.append(pl.when(zone == name).then(end))
        return pl.coalesce(ends).cast(UTC_TIME)

    def _per_unit(self, seconds: pl.Expr) -> pl.Expr:
        """What one of the project's units, held for a whole target, is in the forecast's unit."""
        project = self.problem.project
        if not self.problem.task.resolution:
            return pl.lit(1.0)
        return seconds / (project.interval.seconds if project.unit.is_energy else HOUR)
