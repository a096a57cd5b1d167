"""Operations on frames of versions that every step shares."""

import polars as pl

END_OF_TIME = 2**62  # A moment later than any other, in microseconds.
NEVER = END_OF_TIME
STEPS_PER_TRACK = 1 << 32
QUALITY = pl.Enum(["observed", "interpolated", "suspect", "forecast"])


def quality(name: str) -> pl.Expr:
    return pl.lit(name, QUALITY)


def position(track: str = "track", step: str = "step") -> pl.Expr:
    """One integer that sorts by track, then step."""
    return pl.col(track).cast(pl.Int64) * STEPS_PER_TRACK + pl.col(step)


def in_order(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Sorted by the columns. Most frames already are, and looking is far cheaper than sorting."""
    descends = pl.lit(False)
    for name in reversed(columns):
        here, before = pl.col(name), pl.col(name).shift()
        descends = (here < before) | ((here == before) & descends)
    return rows.sort(columns, maintain_order=True) if rows.select(descends.any()).item() else rows


def same_as(offset: int, *columns: str) -> pl.Expr:
    """Whether the row `offset` further on has the same values in these columns."""
    return pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift(-offset)) for c in columns)


def superseded_at(*key: str) -> pl.Expr:
    """When the next version of the key came, in a frame sorted by key and `available_at`."""
    return pl.when(same_as(1, *key)).then(pl.col("available_at").shift(-1))


def last_of_ties(rows: pl.DataFrame, *key: str) -> pl.DataFrame:
    """One version per key and `available_at`: the latest delivered."""
    rows = in_order(rows, *key, "available_at", "delivery_id")
    return rows.filter(~same_as(1, *key, "available_at"))


def exact(value: pl.Expr, scale: float) -> pl.Expr:
    """A value as a whole number of 1/scale.

    Sums of these can be added to and taken from forever without rounding, so a result depends
    only on the values in it, and not on when or beside what it was computed.
    """
    return (value * scale).round().cast(pl.Int128)
