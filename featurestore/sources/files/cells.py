"""A column's cells as text and as names, with the work done once for each distinct one."""

import polars as pl


def distinct(column: pl.Series) -> tuple[pl.Series, pl.Series]:
    """A column's cells as text, each once if they repeat, and each row's position among them."""
    if isinstance(column.dtype, pl.Categorical):
        codes = column.to_physical()
        count = codes.to_frame().select(pl.first().max() + 1).item() or 0
        return _positions(count).cat.to(column.dtype).cast(pl.String), codes
    if 2 * pl.select(pl.lit(column).hash().approx_n_unique()).item() > len(column):
        return as_text(column).fill_null(""), _positions(len(column))
    values = column.drop_nulls().unique(maintain_order=True).sort()  # Else it sorts them all.
    known = values.to_physical(), _positions(len(values))
    return as_text(values), column.to_physical().replace_strict(*known, default=None).cast(
        pl.UInt32
    )


def _positions(count: int) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True)


def as_text(column: pl.Series) -> pl.Series:
    """Cells as a person would type them: whole numbers have no ".0", zoned times are in UTC."""
    if isinstance(column.dtype, pl.Datetime):
        if column.dtype.time_zone:
            return column.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
        return column.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    if isinstance(column.dtype, pl.Duration):
        return column.dt.to_string("polars")
    text = column.cast(pl.String)
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def bare_name(name: pl.Expr) -> pl.Expr:
    """What is the same in names that may be meant for one."""
    return name.str.normalize("NFKC").str.to_lowercase().str.strip_chars_end(".")


def tidy_names(column: pl.Series) -> pl.Series:
    """Series or station names, null where blank, without the marks that nobody can see."""
    names, positions = distinct(column)
    visible = names.str.normalize("NFC").str.replace_all(r"[\s\p{Cc}\u200b\ufeff]+", " ")
    return visible.str.strip_chars().replace("", None).cast(pl.Categorical).gather(positions)
