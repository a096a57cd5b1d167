"""Merges competing versions of a value, from several sources or runs, into one line of versions."""

from collections.abc import Sequence

import polars as pl

from featurestore.history.versions import descends, in_order, same_as


def best_known(
    versions: pl.DataFrame, key: Sequence[str], *, line: str, rank: Sequence[str]
) -> pl.DataFrame:
    """A version of each key whenever the best one known changes. Sorted by key and time.

    Versions with the same `line` replace each other. Of those that stand, the best has the
    highest `rank`, and then came last. Where none stands, the result is a withdrawal.
    """
    versions = in_order(versions, *key, "available_at", *rank, "delivery_id")
    is_last_of_tie = ~same_as(1, *key, "available_at")
    # For nearly every key, each version simply beats those before it.
    is_upset = (same_as(-1, *key) & descends(*rank)) | pl.col("value").is_null()
    if not versions.select(is_upset.any()).item():
        return versions.filter(is_last_of_tie)
    versions = versions.with_columns(key=(~same_as(-1, *key)).cum_sum())
    is_contested = pl.col("key").is_in(pl.col("key").filter(is_upset).implode())
    parts = [
        versions.filter(~is_contested & is_last_of_tie),
        _winners(versions.filter(is_contested), line, rank),
    ]
    return pl.concat(parts).sort("key", maintain_order=True).drop("key")


def _winners(versions: pl.DataFrame, line: str, rank: Sequence[str]) -> pl.DataFrame:
    """Compares the newest version of each line, at each moment at which one came for the `key`."""
    numbered = versions.with_row_index("row")
    moments = numbered.filter(~same_as(1, "key", "available_at")).select(
        "key", "available_at", last="row"
    )
    candidates = numbered.select(
        "key", "row", "available_at", "value", rank=pl.struct(rank), line=line
    )
    best = (
        moments.join(candidates.select("key", "line").unique(), on="key")
        .sort("available_at")
        .join_asof(
            candidates.sort("available_at", "row"),
            on="available_at",
            by=["key", "line"],
            check_sortedness=False,
        )
        .drop_nulls("value")
        .sort("rank", "row")
        .unique("last", keep="last")
        .select("last", "row")
    )
    changes = moments.join(best, on="last", how="left", maintain_order="left")
    changes = changes.filter(~same_as(-1, "key", "row"))
    # A withdrawal has no winner, and takes its other columns from the last version that came.
    return versions[changes["row"].fill_null(changes["last"])].with_columns(
        available_at=changes["available_at"],
        value=pl.when(changes["row"].is_not_null()).then("value"),
    )
