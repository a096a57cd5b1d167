"""Leaves one value for each name, measure and time."""

from typing import Any

import polars as pl

from featurestore.errors import UserError, utc_text
from featurestore.project import Source
from featurestore.sources.files.tables import ROW
from featurestore.sources.records import REGISTER, Records

KEY = ["name", "measure", "valid_at", "stated_at"]
_CLOSE_DEGREES = 2
_RARE = 0.05


def without_duplicates(
    rows: pl.DataFrame, records: Records, source: Source
) -> tuple[pl.DataFrame, list[str]]:
    """Equal values collapse, and others are refused.

    But a weather station may send a routine and a special report in the same minute. Where that
    is rare and they nearly agree, the later one is kept.
    """
    key = [*KEY, REGISTER] if REGISTER in rows.columns else KEY
    if rows.select(key).hash_rows().n_unique() == rows.height:  # Revisions alone repeat no key.
        return rows, []
    value = pl.col("value")
    clashes = (
        rows.filter(pl.struct(key).is_duplicated())
        .sort(ROW)
        .group_by(key, maintain_order=True)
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
    if wrong.height:
        raise _refusal(wrong.row(0, named=True), records, source)
    notes = [
        f"{records.table.place(row)} is a second report for the same instant. The later one is kept."
        for row in clashes["other"].head(1)
    ]
    return rows.sort(ROW).unique(key, keep="last"), notes


def _refusal(clash: dict[str, Any], records: Records, source: Source) -> UserError:
    table, names = records.table, "series" if source.has_intervals else "station"
    if headers := [row for row in records.headers if clash["one"] < row < clash["other"]]:
        fix = (
            f"The header comes again at {table.place(headers[-1])}, so the file holds two tables "
            "for the same times, such as import and export. Save each as a file of its own."
        )
    else:
        fix = (
            f"Remove one, or say in [{source.label}] what tells them apart: a `{names}` column, "
            "`where` to choose rows, an `available_at` column for revisions or, at a clock change, "
            "`timezone` or `dst`."
        )
    return table.refuse(
        clash["other"],
        f'{clash["measure"]} of "{clash["name"]}" at {utc_text(clash["valid_at"])} is '
        f"{clash['now']:.15g}, but {clash['was']:.15g} at {table.place(clash['one'])}. {fix}",
    )
