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
    with_lifetimes,
)
from featurestore.project import HOUR

LONGEST_GAP = 6 * HOUR


def with_gaps_filled(versions: pl.DataFrame, grid: Grid, *carried: str) -> pl.DataFrame:
    """Sorted versions and their interpolations, each with its `quality` and `superseded_at`.

    A `suspect` version ends an interpolation, but leaves an observed one standing. `carried`
    columns are zero where a value is interpolated.
    """
    suspect = with_lifetimes(versions, "track", "step").filter("suspect")
    observed = with_lifetimes(versions.filter(~pl.col("suspect")), "track", "step")
    filled = _interpolate(versions, grid).with_columns(
        pl.lit(0, versions.schema[name]).alias(name) for name in carried
    )
    columns = ["track", "step", "available_at", "superseded_at", "value", *carried, "build_id"]
    parts = [
        observed.select(*columns, quality=quality("observed")),
        suspect.select(*columns, quality=quality("suspect")),
        filled.select(*columns, quality=quality("interpolated")),
    ]
    return pl.concat(parts)


def _interpolate(versions: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """A version of each missing interval whenever its nearest observed neighbours change."""
    reach = LONGEST_GAP // grid.seconds
    hole, at = pl.col("hole"), pl.col("at")
    pairs = _neighbours(versions.with_columns(at=position()), reach).with_columns(
        # Raising each spell's numbers above the last one's lets one running maximum serve all.
        floor=pl.col("spell").cast(pl.Int64) * (reach + 1)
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
        .filter(~same_as(1, "spell", "available_at"), width <= reach + 1)
        .with_columns(
            track=track.cast(pl.UInt32),
            step=hole - track * STEPS_PER_TRACK,
            value=pl.col("left_value") + rise * left / width,
            build_id=pl.max_horizontal("left_build_id", "right_build_id"),
        )
        .filter(~same_as(-1, "spell", "value"))
        .with_columns(superseded_at=pl.coalesce(superseded_at("spell"), "ends_at"))
    )


def _neighbours(versions: pl.DataFrame, reach: int) -> pl.DataFrame:
    """Each `spell` of a hole with the observed versions near it, in the order in which they came.

    A withdrawal near a hole starts a new spell, so within one its neighbours only draw closer.
    A spell also `ends_at` the arrival of a value for the hole itself.
    """
    hole, at, arrived = pl.col("hole"), pl.col("at"), pl.col("available_at")
    is_withdrawal = pl.col("value").is_null()
    withdrawals = versions.filter(is_withdrawal).select("at", starts_at="available_at")
    withdrawn_at = pl.when(is_withdrawal).then(arrived).when(~same_as(1, "at")).then(END_OF_TIME)
    values = versions.select(
        "at",
        "available_at",
        "value",
        "build_id",
        "suspect",
        withdrawn_at=withdrawn_at.backward_fill(),
    ).drop_nulls("value")
    holes = pl.concat([_holes(versions, reach), withdrawals.select(hole=at)]).unique()
    starts = [
        holes.with_columns(starts_at=pl.lit(-END_OF_TIME)),
        _within_reach(holes, withdrawals, reach).drop("at").unique(),
    ]
    spells = (
        pl.concat(starts)
        .sort("hole", "starts_at")
        .with_columns(ends_at=pl.when(same_as(1, "hole")).then(pl.col("starts_at").shift(-1)))
        .with_row_index("spell")
    )
    pairs = _within_reach(spells, values, reach).filter(
        pl.col("withdrawn_at") > pl.col("starts_at")
    )
    filled = pairs.filter(at == hole).group_by("spell").agg(arrived.min())
    filled_at = pl.col("spell").replace_strict(
        filled["spell"], filled["available_at"], default=None, return_dtype=pl.Int64
    )
    known_at = pl.max_horizontal(arrived, "starts_at")
    pairs = pairs.with_columns(ends_at=pl.min_horizontal("ends_at", filled_at)).filter(
        ~pl.col("suspect"), known_at < pl.col("ends_at").fill_null(END_OF_TIME)
    )
    return in_order(pairs, "spell", "available_at").with_columns(available_at=known_at)


def _within_reach(holes: pl.DataFrame, rows: pl.DataFrame, reach: int) -> pl.DataFrame:
    """A range join: each hole with the rows, sorted by `at`, that are so many steps from it."""
    positions, hole = pl.lit(rows["at"]), pl.col("hole")
    first = positions.search_sorted(hole - reach, side="left")
    end = positions.search_sorted(hole + reach, side="right")
    pairs = holes.with_columns(row=pl.int_ranges(first, end)).explode("row").drop_nulls("row")
    return pairs.drop("row").hstack(rows[pairs["row"]])


def _holes(versions: pl.DataFrame, reach: int) -> pl.DataFrame:
    """The intervals that may have been in a short gap: never observed, or observed late."""
    at, arrived = pl.col("at"), pl.col("available_at")
    observed = versions.filter(pl.col("value").is_not_null(), ~pl.col("suspect"))
    first = observed.select("track", "at", "available_at").filter(~same_as(-1, "at"))
    missing = (
        first.select(after=at, before=at.shift(-1))
        .filter((pl.col("before") - pl.col("after")).is_between(2, reach + 1))
        .select(hole=pl.int_ranges(pl.col("after") + 1, "before"))
        .explode("hole")
    )
    if not first.select((same_as(1, "track") & (arrived > arrived.shift(-1))).any()).item():
        return missing
    overtaken = arrived > arrived.cum_min(reverse=True).over("track")
    return pl.concat([missing, first.filter(overtaken).select(hole=at)])
