"""Leaves one value for each name, measure and time."""

import polars as pl

from featurestore.project import Source
from featurestore.sources.files.tables import ROW, Table

KEY = ["name", "measure", "valid_at", "stated_at"]
_CLOSE_DEGREES = 2
_RARE = 0.05


def without_duplicates(
    rows: pl.DataFrame, table: Table, source: Source
) -> tuple[pl.DataFrame, list[str]]:
    """Equal values collapse, and others are refused.

    But a weather station may send a routine and a special report in the same minute. Where that
    is rare and they nearly agree, the later one is kept.
    """
    if rows.select(KEY).hash_rows().n_unique() == rows.height:  # Revisions alone repeat no key.
        return rows, []
    value = pl.col("value")
    clashes = (
        rows.filter(pl.struct(KEY).is_duplicated())
        .sort(ROW)
        .group_by(KEY, maintain_order=True)
        .agg(
            one=pl.col(ROW).first(),
            other=pl.col(ROW).filter(value != value.first()).first(),
            was=value.first(),
            now=value.filter(value != value.first()).first(),
            spread=value.max() - value.min(),
        )
        .filter(pl.col("spread") > 0)
    )
    wrong = clashes
    if source.kind == "weather" and clashes.height <= _RARE * rows.height:
        wrong = clashes.filter(
            pl.col("measure") == source.measure, pl.col("spread") > _CLOSE_DEGREES
        )
    for clash in wrong.head(1).iter_rows(named=True):
        names = "series" if source.has_intervals else "station"
        raise table.refuse(
            clash["other"],
            f'{clash["measure"]} of "{clash["name"]}" at {clash["valid_at"]:%Y-%m-%d %H:%M} UTC is '
            f"{clash['now']:.15g}, but {clash['was']:.15g} at {table.place(clash['one'])}. Remove "
            f"one, or say in [{source.label}] what tells them apart: a `{names}` column, an "
            "`available_at` column for revisions or, at a clock change, `timezone` or `dst`.",
        )
    notes = [
        f"{table.place(row)} is a second report for the same instant. The later one is kept."
        for row in clashes["other"].head(1)
    ]
    return rows.sort(ROW).unique(KEY, keep="last"), notes
