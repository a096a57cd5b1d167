"""A user's feature as state: its value at the newest interval, each time that its inputs changed.

While values only arrive in order, one run over the whole stretch gives every moment's value of a
causal feature. A revision or a late value within the lookback starts a new piece, which the feature
sees as another series. A feature that is not known to be causal is given each moment's lookback
apart, cut from those pieces.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from featurestore.errors import UserError
from featurestore.features.custom.readings import known_readings, steps_back, uses_weather
from featurestore.features.custom.runner import CHANGING_COLUMNS, ROWS_PER_RUN, Runner
from featurestore.history.grid import MICROSECONDS, UTC_TIME
from featurestore.history.versions import in_order, same_as
from featurestore.project import CustomFeature, Project
from featurestore.sql import quoted, statement
from featurestore.storage.database import Connection, append, frame, run

_MOMENT = ["owner", "at"]


@dataclass(frozen=True)
class Replay:
    """Writes one feature's table. `is_causal` is what `inspection.py` found of it."""

    db: Connection
    project: Project
    runner: Runner
    feature: CustomFeature
    is_causal: bool = False

    @property
    def table(self) -> str:
        return f"features.{quoted(self.feature.name)}"

    def create_table(self) -> None:
        columns = "".join(f", {quoted(name)} double" for name in self.feature.columns)
        keys = "series varchar, valid_at timestamptz, available_at timestamptz"
        self.db.execute(f"create or replace table {self.table} ({keys}{columns})")

    def forget(self, since: dict[str, int]) -> None:
        run(
            self.db,
            f"delete from {self.table} as old using starts "
            "where old.series = starts.series and old.available_at >= starts.since_at",
            starts=_starts(since),
        )

    def recompute(self, since: dict[str, int]) -> None:
        """Replaces these series' rows, each from its time on."""
        self.forget(since)
        for starts in self._batches(since):
            moments = self._moments(starts).with_columns(
                series=pl.lit(starts["series"]).gather("owner"),
                available_at=pl.col("at").cast(UTC_TIME),
            )
            append(
                self.db, self.table, moments.filter(~pl.col("is_fresh"))["series", "available_at"]
            )
            for spans in self._spans(moments.filter("is_fresh")):
                append(self.db, self.table, self._state(spans))

    def _batches(self, since: dict[str, int]) -> Iterator[pl.DataFrame]:
        known = frame(self.db, "select series, region, first_at, last_at from meta.series")
        span = pl.col("last_at") - pl.max_horizontal("first_at", "since_at")
        interval = self.project.interval.seconds * MICROSECONDS
        steps = span.cast(pl.Int64).clip(0).fill_null(0) // interval
        starts = known.join(_starts(since), on="series").sort("series")
        numbered = starts.with_columns(batch=steps.cum_sum() // ROWS_PER_RUN)
        for batch in numbered.partition_by("batch"):
            yield batch.with_row_index("owner")

    def _moments(self, starts: pl.DataFrame) -> pl.DataFrame:
        """(owner, at, is_fresh, first, head, restarts), wherever steps first to head changed.

        `owner` numbers the series, and `head` is its newest observed step at the moment `at`. A
        moment `restarts` unless it only adds steps to what the one before it saw.
        """
        given = {
            "starts": starts,
            "earliest": starts["since_at"].min(),
            "latest": starts["since_at"].max(),
            "with_weather": uses_weather(self.feature, self.project),
        }
        heads = frame(self.db, statement("features/custom_heads"), **given)
        changes = frame(self.db, statement("features/custom_changes"), **given)
        head, first, step = pl.col("head"), pl.col("first"), pl.col("step")

        def before(column: str) -> pl.Expr:
            return pl.when(same_as(-1, "owner")).then(pl.col(column).shift())

        events = in_order(pl.concat([heads, changes], how="diagonal"), *_MOMENT)
        is_last = ~same_as(1, *_MOMENT)
        oldest = pl.when("is_load").then(step).cum_min().forward_fill().over("owner")
        moments = (
            events.with_columns(
                pl.col("head", "is_fresh").forward_fill().over("owner"), oldest=oldest
            )
            .filter(is_last)
            .select(
                *_MOMENT,
                "head",
                "is_fresh",
                first=pl.max_horizontal("oldest", head - steps_back(self.feature, self.project)),
            )
            .with_columns(head_before=before("head"))
        )
        own = moments.select("first", "head_before")[
            events.select(is_last.cum_sum() - is_last.cast(pl.UInt32)).to_series()
        ]
        revisions = events.hstack(own).filter(step.is_between(first, "head_before"))
        is_revised = pl.col("is_revised").fill_null(False) | (first < before("first"))
        since = pl.lit(starts["since_at"].cast(pl.Int64)).gather("owner")
        return (
            moments.join(
                revisions.select(*_MOMENT, is_revised=True).unique(),
                on=_MOMENT,
                how="left",
                maintain_order="left",
            )
            .with_columns(
                restarts=(is_revised | ~before("is_fresh") | (first > before("head"))).fill_null(
                    True
                )
            )
            .filter(
                head.is_not_null(),
                pl.col("at") >= since,
                pl.when("is_fresh")
                .then(pl.col("restarts") | (head > pl.col("head_before")))
                .otherwise(before("is_fresh")),
            )
        )

    def _spans(self, moments: pl.DataFrame) -> list[pl.DataFrame]:
        """Each moment adds to its piece the steps that are new, as known then."""
        restarts = pl.col("restarts") | ~same_as(-1, "owner")
        spans = moments.select(
            "series",
            "available_at",
            known_at="at",
            piece=restarts.cum_sum(),
            first=pl.when(restarts).then("first").otherwise(pl.col("head_before") + 1),
            last="head",
            back=pl.col("head") - pl.col("first"),
        ).with_columns(size=pl.col("last") - pl.col("first") + 1)
        rows_before = pl.when(~same_as(-1, "piece")).then(pl.col("size").cum_sum()).forward_fill()
        runs = spans.with_columns(run=rows_before // ROWS_PER_RUN).partition_by("run")
        return [run for run in runs if not run.is_empty()]

    def _state(self, spans: pl.DataFrame) -> pl.DataFrame:
        readings = known_readings(self.db, self.project, self.feature, spans)
        heads = spans["size"].cum_sum() - 1
        if self.is_causal:
            values = self.runner.run(self.feature, readings)[heads]
        else:
            cuts = pl.DataFrame({"first": heads - spans["back"], "last": heads})
            values = self.runner.run_on_each(self.feature, readings, cuts)
        if tuple(values.columns) != self.feature.columns:
            raise UserError(CHANGING_COLUMNS)
        valid_at = readings["valid_at"].gather(heads)
        return spans.select("series", "available_at", valid_at).hstack(values)


def _starts(since: dict[str, int]) -> pl.DataFrame:
    schema = {"series": pl.String, "since_at": pl.Int64}
    starts = pl.DataFrame(list(since.items()), schema, orient="row")
    return starts.cast({"since_at": UTC_TIME})
