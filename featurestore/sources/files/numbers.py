"""Reads numbers as people and spreadsheets write them."""

from collections.abc import Callable

import polars as pl

from featurestore.errors import UserError
from featurestore.sources.limits import LARGEST_VALUE

# What publishers put where there is no value, in lower case; and spreadsheets' errors, like #N/A.
MARKER = (
    r"^(|[-\u2013\u2014?*.]+|n/?[ae]|n\.[ae]\.|nan|null|none|nil|m|missing|empty|no ?data|\\n"
    r"|<na>|#[a-z/0]+[!?]?)$"
)

_STYLES = {
    ".": r"^[+-]?(\d*|[1-9]\d{0,2}(,\d\d)*(,\d{3})+)(\.\d*)?(e[+-]?\d+)?$",
    ",": r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?(e[+-]?\d+)?$",
}
_EARLY_CELLS = 1000

Refuse = Callable[[int, str], UserError]


def read_numbers(
    cells: pl.Series, decimal: str | None, separator: str | None, refuse: Refuse
) -> pl.Series:
    """Floats, null where there is no value. `refuse` makes the error for a position."""
    if cells.dtype.is_numeric():
        values = cells.cast(pl.Float64)
    else:
        cells = cells.cast(pl.String)
        plain = cells.to_frame().lazy().cast(pl.Float64, strict=False)  # Lazy uses every core.
        values = plain.collect().to_series()
        if decimal == "," or (decimal is None and _may_group_by_points(cells, separator)):
            values = _spelled(cells, decimal, separator, refuse)
        elif values.null_count() > cells.null_count():
            # Mostly these are a few markers, and the rest of the column needs no second look.
            odd = cells.filter(values.is_null()).drop_nulls().unique()
            if not _tidy(odd).str.contains(MARKER).all():
                values = _spelled(cells, decimal, separator, refuse)
    values = values.fill_nan(None)
    position = (values.abs() > LARGEST_VALUE).index_of(True)
    if position is not None:
        raise refuse(
            position,
            f'"{cells[position]}" is beyond the limit of {LARGEST_VALUE:g}. Correct it, or leave '
            "the cell blank.",
        )
    return values


def _may_group_by_points(cells: pl.Series, separator: str | None) -> bool:
    """Whether 45.500 could be thousands. Mostly an early cell, such as 45.5, shows that it is not."""
    if separator in (",", None):
        return False
    return decimal_marks(cells.head(_EARLY_CELLS).drop_nulls()) != ["."]


def decimal_marks(cells: pl.Series) -> list[str]:
    """The decimal marks under which the most cells are numbers: both, if nothing tells."""
    texts = _tidy(cells.unique())
    fits = {mark: texts.str.contains(style).sum() for mark, style in _STYLES.items()}
    return [mark for mark in fits if fits[mark] == max(fits.values())]


def _spelled(
    cells: pl.Series, decimal: str | None, separator: str | None, refuse: Refuse
) -> pl.Series:
    written = cells.drop_nulls().unique(maintain_order=True)
    texts = _tidy(written)

    def first(wrong: pl.Series, problem: str) -> None:
        if wrong.any():
            text = written.filter(wrong)[0]
            raise refuse((cells == text).arg_true()[0], f'"{text[:60]}" {problem}')

    marks = [decimal] if decimal else decimal_marks(written)
    if len(marks) > 1 and separator != ",":
        doubtful = r"\d[.,]\d{3}$" if separator else r"\d,\d{3}$"
        first(
            texts.str.contains(doubtful) & texts.str.contains(_STYLES[","]),
            "could have a decimal mark or a thousands mark, and no other value tells which. Set "
            'decimal = "." or decimal = "," to name the decimal mark.',
        )
    grouping = "," if marks[0] == "." else "."
    bare = texts.str.replace_all(grouping, "", literal=True).str.replace(",", ".", literal=True)
    values = bare.cast(pl.Float64, strict=False)
    blank = texts.str.contains(MARKER)
    first(
        ~blank & (values.is_null() | ~texts.str.contains(f"{_STYLES[marks[0]]}|inf")),
        f'is not a number with "{marks[0]}" as its decimal mark. Correct it, or clean the column '
        'with `query`. If it stands for no value, list it like missing = ["mq"].',
    )
    return cells.replace_strict(written, values, default=None, return_dtype=pl.Float64)


def _tidy(cells: pl.Series) -> pl.Series:
    """Lower case, with plain digits and a leading minus, and no spaces between thousands."""
    return (
        cells.str.normalize("NFKC")
        .str.strip_chars(' \t\r\n"')
        .str.to_lowercase()
        .str.replace(r"^[\u2212\u2013]", "-")
        .str.replace(r"^\(([\d., ]+)\)$|^(\d[\d., ]*)-$", "-${1}${2}")
        .str.replace_all(r"[ '\u2019](\d{3})", "${1}")
    )
