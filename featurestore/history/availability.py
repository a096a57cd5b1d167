"""When each delivered value could first have been known.

A value is due at the time that its source states, or else `delay` after it was measured. It is
available from then, unless a build saw otherwise: then it is available from the build that read it.
"""

import polars as pl

from featurestore.history.build_times import BuildTimes
from featurestore.history.grid import MICROSECONDS
from featurestore.history.priority import best_known
from featurestore.history.versions import END_OF_TIME, in_order, same_as
from featurestore.project import DAY

LATE_WITHIN = 7 * DAY * MICROSECONDS

_IS_STATED = pl.col("stated_at").is_not_null()


def stamp_values(
    values: pl.DataFrame, end: pl.Expr, delay: pl.Expr, deliveries: pl.DataFrame, times: BuildTimes
) -> pl.DataFrame:
    """Gives measurements that are over at `end` their `available_at`, and drops repetitions."""
    if wrong_clocks := [build_id for build_id, _ in times.corrections]:
        # A build whose clock was ahead took the zeros of hours to come for measurements.
        was_early = pl.col("build_id").is_in(wrong_clocks) & (end > times.of_build())
        values = values.filter(~(was_early & pl.col("value").eq_missing(0)))
    # Nothing is measured before it happens, whatever its source states.
    due_at = pl.when(_IS_STATED).then(pl.max_horizontal("stated_at", end)).otherwise(end + delay)
    values = _as_builds_saw(values.with_columns(due_at=due_at), deliveries, times)
    # A stated version that is late or edited does not displace one that was stated after it.
    ranked = values.with_columns(
        rank=pl.when(_IS_STATED).then("due_at").otherwise("available_at"),
        stated_as=pl.col("stated_at").fill_null(END_OF_TIME),
    )
    versions = best_known(ranked, ["feed", "valid_at"], line="stated_as", rank=["rank"])
    repeats = same_as(-1, "feed", "valid_at", "seconds", "value")
    return versions.drop("rank", "stated_as", "due_at").filter(~repeats)


def stamp_forecasts(
    values: pl.DataFrame, due_at: pl.Expr, deliveries: pl.DataFrame, times: BuildTimes
) -> pl.DataFrame:
    """Gives forecast values their `available_at`. Those of one feed and `due_at` are one run."""
    # A forecast is of no earlier time than those held: any that a build lacked is late.
    deliveries = deliveries.with_columns(first_at=pl.lit(-END_OF_TIME))
    values = _as_builds_saw(values.with_columns(due_at=due_at), deliveries, times)
    key = ["feed", "valid_at", "due_at"]
    return (
        in_order(values, *key, "available_at", "delivery_id")
        .filter(~same_as(1, *key, "available_at"))
        .filter(~same_as(-1, *key, "seconds", "value"))
    )


def _as_builds_saw(
    values: pl.DataFrame, deliveries: pl.DataFrame, times: BuildTimes
) -> pl.DataFrame:
    """Adds `available_at` and, for a late value, `missed_at`: the last build that lacked it."""
    due_at = pl.col("due_at")
    if deliveries.select(pl.min("awaited_by") == pl.max("build_id")).item():
        return values.with_columns(available_at=due_at, missed_at=pl.lit(None, pl.Int64))
    values = _with_revisions(values).with_columns(built_at=times.of_build())
    values = values.with_columns(missed_at=_missed_at(values, deliveries, times))
    is_seen = pl.col("revises") | pl.col("missed_at").is_not_null()
    return values.with_columns(
        available_at=pl.when(is_seen).then(pl.max_horizontal(due_at, "built_at")).otherwise(due_at)
    ).drop("built_at", "revises")


def _with_revisions(values: pl.DataFrame) -> pl.DataFrame:
    """A value `revises` one that an earlier build stored: under its stated time, if it has one."""

    def follows_a_build(*key: str) -> pl.Expr:
        build_id = pl.col("build_id")
        return build_id > pl.when(~same_as(-1, *key)).then(build_id).forward_fill()

    values = in_order(values, "feed", "valid_at", "delivery_id")
    values = values.with_columns(revises=follows_a_build("feed", "valid_at"))
    if values["stated_at"].is_null().all():
        return values
    key = ["feed", "valid_at", "stated_at"]
    return values.sort(key, maintain_order=True).with_columns(
        revises=pl.when(_IS_STATED).then(follows_a_build(*key)).otherwise("revises")
    )


def _missed_at(values: pl.DataFrame, deliveries: pl.DataFrame, times: BuildTimes) -> pl.Series:
    """The last build in the week after a value was due that held its feed, but not the value.

    Where that build held only later values, this one extends an archive and is not late.
    """
    deadline = pl.min_horizontal("built_at", pl.col("due_at") + LATE_WITHIN)
    look_before = pl.lit(times.looked.extend_constant(None, 1).shift())
    last_look = look_before.gather(pl.lit(times.looked).search_sorted(deadline, side="left"))
    held = deliveries.sort("awaited_by").select(
        "feed",
        looked_at=times.of_build("awaited_by"),
        held_from=pl.col("first_at").cum_min().over("feed"),
    )
    late = (
        values.with_row_index("row")
        .with_columns(looked_at=last_look)
        .filter(~pl.col("revises"), pl.col("looked_at") >= pl.col("due_at"))
        .sort("looked_at")
        .join_asof(held, on="looked_at", by="feed", check_sortedness=False)
        .filter(pl.col("held_from") <= pl.col("valid_at"))
    )
    on_time = pl.repeat(None, values.height, dtype=pl.Int64, eager=True)
    return on_time.scatter(late["row"], late["looked_at"])
