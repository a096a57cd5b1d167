"""When each delivered value could first have been known."""

from dataclasses import dataclass

import polars as pl

from featurestore.history.grid import MICROSECONDS
from featurestore.history.versions import in_order, last_of_ties, same_as
from featurestore.project import DAY

LATE_WITHIN = 7 * DAY * MICROSECONDS
_NEVER_MISSED = pl.lit(None, pl.Int64)


@dataclass(frozen=True)
class BuildTimes:
    """`built`: (build_id, built_at). `looked`: the time of every build, idle ones included."""

    built: pl.DataFrame
    looked: pl.Series


def stamp_values(
    values: pl.DataFrame,
    delay: pl.Expr,
    deliveries: pl.DataFrame,
    times: BuildTimes,
    *,
    spans: bool,
) -> pl.DataFrame:
    """Gives measured values their `available_at`, and drops those that change nothing.

    With `spans` a value describes an interval and is due after its end, else an instant. A late
    value has `missed_at`, the last build that should have had it.
    """
    end = pl.col("valid_at") + (pl.col("seconds").cast(pl.Int64) * MICROSECONDS if spans else 0)
    values = in_order(values, "feed", "valid_at", "delivery_id").with_columns(
        available_at=pl.when(pl.col("stated_at").is_null())
        .then(end + delay)
        .otherwise(pl.max_horizontal("stated_at", end)),  # Nothing is measured before it happens.
        missed_at=_NEVER_MISSED,
    )
    if deliveries["build_id"].n_unique() > 1:
        values = _stamp_with_builds(values, deliveries, times)
    return last_of_ties(values, "feed", "valid_at").filter(
        ~same_as(-1, "feed", "valid_at", "seconds", "value")
    )


def stamp_runs(
    values: pl.DataFrame, delay: pl.Expr, is_download: pl.Expr, times: BuildTimes
) -> pl.DataFrame:
    """Gives forecast values their `available_at`. A download is known by the build that made it."""
    built_at = pl.col("build_id").replace_strict(times.built["build_id"], times.built["built_at"])
    known_at = pl.min_horizontal(pl.col("stated_at") + delay, pl.when(is_download).then(built_at))
    stamped = values.with_columns(available_at=known_at, missed_at=_NEVER_MISSED)
    return last_of_ties(stamped, "feed", "valid_at")


def _stamp_with_builds(
    values: pl.DataFrame, deliveries: pl.DataFrame, times: BuildTimes
) -> pl.DataFrame:
    """A value that revises a stored one, or came late, is known from the build that saw it."""
    due, build_id = pl.col("available_at"), pl.col("build_id")
    built_at = build_id.replace_strict(times.built["build_id"], times.built["built_at"])
    first_build = pl.when(~same_as(-1, "feed", "valid_at")).then(build_id).forward_fill()

    # Of the builds that could have missed the value, the last is the one that held the most.
    deadline = pl.min_horizontal(built_at, due + LATE_WITHIN)
    looked = pl.lit(times.looked)
    last_look = pl.lit(times.looked.extend_constant(None, 1).shift()).gather(
        looked.search_sorted(deadline, side="left")
    )
    values = values.with_row_index("row").with_columns(
        built_at=built_at, revises=build_id > first_build, looked_at=last_look
    )
    assumed = pl.col("stated_at").is_null()
    held = (
        deliveries.join(times.built, on="build_id")
        .sort("built_at")
        .select("feed", looked_at="built_at", held_from=pl.col("first_at").cum_min().over("feed"))
    )
    late_rows = (
        values.filter(assumed & ~pl.col("revises") & (pl.col("looked_at") >= due))
        .sort("looked_at")
        .join_asof(held, on="looked_at", by="feed", check_sortedness=False)
        .filter(pl.col("held_from") < pl.col("valid_at"))["row"]
    )
    late = pl.col("row").is_in(late_rows.implode())
    return values.with_columns(
        missed_at=pl.when(late).then("looked_at"),
        available_at=pl.when(assumed & (pl.col("revises") | late))
        .then(pl.max_horizontal(due, "built_at"))
        .otherwise(due),
    ).drop("row", "built_at", "revises", "looked_at")
