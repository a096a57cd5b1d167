"""Operations on frames of versions: values of an interval, each with the time it became known."""

import polars as pl

END_OF_TIME = 2**62  # A moment later than any other, in microseconds.
STEPS_PER_TRACK = 1 << 32
QUALITY = pl.Enum(["observed", "interpolated", "suspect", "forecast"])


def quality(name: str) -> pl.Expr:
    return pl.lit(name, QUALITY)


def position(track: str = "track", step: str = "step") -> pl.Expr:
    """One integer that sorts by track, then step."""
    return pl.col(track).cast(pl.Int64) * STEPS_PER_TRACK + pl.col(step)


def descends(*columns: str) -> pl.Expr:
    """Whether a row would sort before the one above it, by these columns."""
    is_lower = pl.lit(False)
    for name in reversed(columns):
        here, before = pl.col(name), pl.col(name).shift()
        is_lower = (here < before) | ((here == before) & is_lower)
    return is_lower


def in_order(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Sorted by the columns. Most frames already are, and looking is far cheaper than sorting."""
    is_unsorted = rows.select(descends(*columns).any()).item()
    return rows.sort(columns, maintain_order=True) if is_unsorted else rows


def same_as(offset: int, *columns: str) -> pl.Expr:
    """Whether the row `offset` further on has the same values in these columns."""
    return pl.all_horizontal(pl.col(c).eq_missing(pl.col(c).shift(-offset)) for c in columns)


def superseded_at(*key: str) -> pl.Expr:
    """When the next version of the key came, in a frame sorted by key and `available_at`."""
    return pl.when(same_as(1, *key)).then(pl.col("available_at").shift(-1))


def with_lifetimes(versions: pl.DataFrame, *key: str) -> pl.DataFrame:
    """Sorted versions with their `superseded_at`, and without the withdrawals that end some."""
    return versions.with_columns(superseded_at=superseded_at(*key)).drop_nulls("value")


def with_withdrawals(versions: pl.DataFrame, *key: str) -> pl.DataFrame:
    """Undoes `with_lifetimes`: a version that ends with no successor is followed by a null."""
    versions, end = in_order(versions, *key, "available_at"), pl.col("superseded_at")
    withdrawn = versions.filter(end.is_not_null(), end.ne_missing(superseded_at(*key)))
    if not withdrawn.is_empty():
        withdrawals = withdrawn.with_columns(available_at=end, value=pl.lit(None, pl.Float64))
        versions = pl.concat([versions, withdrawals]).sort(*key, "available_at")
    return versions.drop("superseded_at")


def running_total(term: pl.Expr, *key: str) -> pl.Expr:
    """`term.cum_sum().over(key)` for integers, and far quicker as each key's rows are together."""
    total = term.cum_sum()
    return total - pl.when(~same_as(-1, *key)).then(total - term).forward_fill()


def exact(value: pl.Expr, scale: float) -> pl.Expr:
    """A value as a whole number of 1/scale.

    Sums of these can be added to and taken from forever without rounding, so a result depends
    only on the values in it, and not on when or beside what it was computed.
    """
    return (value * scale).round().cast(pl.Int128)
