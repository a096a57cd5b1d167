"""Fills short gaps, each from the neighbours known at the time."""

import polars as pl

from featurestore.history.grid import Grid
from featurestore.history.versions import (
    END_OF_TIME,
    STEPS_PER_TRACK,
    in_order,
    position,
    quality,
    same_as,
    superseded_at,
)
from featurestore.project import HOUR

LONGEST_GAP = 6 * HOUR


def with_gaps_filled(versions: pl.DataFrame, grid: Grid, *carried: str) -> pl.DataFrame:
    """Sorted versions and their interpolations, each with its `quality` and `superseded_at`.

    A `suspect` version ends an interpolation, but leaves an observed one standing. `carried`
    columns are zero where a value is interpolated.
    """
    ends = superseded_at("track", "step")
    suspect = versions.with_columns(superseded_at=ends).filter("suspect")
    observed = versions.filter(~pl.col("suspect")).with_columns(superseded_at=ends)
    filled = _interpolate(observed, suspect, grid).with_columns(
        *(pl.lit(0, versions.schema[name]).alias(name) for name in carried),
        superseded_at=pl.coalesce(ends, "filled_at"),
    )
    columns = ["track", "step", "available_at", "superseded_at", "value", *carried, "build_id"]
    parts = [
        observed.select(*columns, quality=quality("observed")),
        suspect.select(*columns, quality=quality("suspect")),
        filled.select(*columns, quality=quality("interpolated")),
    ]
    return pl.concat(parts)


def _interpolate(observed: pl.DataFrame, taken: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """A version of each missing interval whenever its nearest observed neighbours change.

    `observed` is sorted by track, step and `available_at`. `taken` has the other versions
    (suspect ones) that end a gap. Each result lasts until `filled_at`, when a value came.
    """
    reach = LONGEST_GAP // grid.seconds
    observed = observed.with_columns(at=position())
    holes = _holes(observed, reach)
    if not taken.is_empty():
        ended = taken.group_by(hole=position()).agg(taken_at=pl.min("available_at"))
        holes = holes.join(ended, on="hole", how="left").select(
            "hole", filled_at=pl.min_horizontal("filled_at", "taken_at")
        )
    positions, hole, at = pl.lit(observed["at"]), pl.col("hole"), pl.col("at")
    pairs = (
        holes.with_columns(
            row=pl.int_ranges(
                positions.search_sorted(hole - reach, side="left"),
                positions.search_sorted(hole + reach, side="right"),
            )
        )
        .explode("row")
        .drop_nulls("row")
    )
    neighbours = observed.select("at", "available_at", "value", "build_id")[pairs["row"]]
    pairs = pairs.hstack(neighbours).filter(pl.col("available_at") < pl.col("filled_at"))
    pairs = in_order(pairs, "hole", "available_at").with_columns(
        # Raising each hole's numbers above the last one's lets one running maximum serve all.
        floor=hole.rle_id().cast(pl.Int64) * (reach + 1)
    )

    def nearest(side: str, distance: pl.Expr) -> list[pl.Expr]:
        closeness = pl.col("floor") + pl.when(distance > 0).then(reach + 1 - distance).otherwise(0)
        best = closeness.cum_max()
        columns = {"steps": distance, "value": pl.col("value"), "build_id": pl.col("build_id")}
        return [
            pl.when(best > pl.col("floor"))
            .then(pl.when(closeness == best).then(column).forward_fill())
            .alias(f"{side}_{name}")
            for name, column in columns.items()
        ]

    left, width = pl.col("left_steps"), pl.col("left_steps") + pl.col("right_steps")
    rise = pl.col("right_value") - pl.col("left_value")
    track = (hole + STEPS_PER_TRACK // 2) // STEPS_PER_TRACK
    return (
        pairs.with_columns(*nearest("left", hole - at), *nearest("right", at - hole))
        .filter(~same_as(1, "hole", "available_at"), width <= reach + 1)
        .select(
            "available_at",
            track=track.cast(pl.UInt32),
            step=hole - track * STEPS_PER_TRACK,
            value=pl.col("left_value") + rise * left / width,
            build_id=pl.max_horizontal("left_build_id", "right_build_id"),
            filled_at=pl.when(pl.col("filled_at") < END_OF_TIME).then("filled_at"),
        )
        .filter(~same_as(-1, "track", "step", "value"))
    )


def _holes(observed: pl.DataFrame, reach: int) -> pl.DataFrame:
    """The intervals that may ever have been in a short gap: never observed, or observed late."""
    at, arrived = pl.col("at"), pl.col("available_at")
    first = observed.select("track", "at", "available_at").filter(~same_as(-1, "at"))
    missing = (
        first.select(after=at, before=at.shift(-1))
        .filter((pl.col("before") - pl.col("after")).is_between(2, reach + 1))
        .select(hole=pl.int_ranges(pl.col("after") + 1, "before"), filled_at=pl.lit(END_OF_TIME))
        .explode("hole")
    )
    if not first.select((same_as(1, "track") & (arrived > arrived.shift(-1))).any()).item():
        return missing
    overtaken = arrived > arrived.cum_min(reverse=True).over("track")
    return pl.concat([missing, first.filter(overtaken).select(hole=at, filled_at=arrived)])
