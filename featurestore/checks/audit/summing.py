"""Holds each stored sum to its parts as they stood at an issue, by other SQL than made it."""

import polars as pl

from featurestore.errors import utc_text
from featurestore.features.totals import Totals
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch


def unsummed(db: Connection, totals: Totals, cases: pl.DataFrame) -> list[str]:
    """A message for each audited sum that was known too early or too late, or has another value."""
    terms = [
        (name, part, factor)
        for name in totals.sums.keys() & set(cases["series"])
        for part, factor in (totals.sums[name] | {name: -1.0}).items()
    ]
    if not terms:
        return []
    found = fetch(
        db,
        statement("checks/unsummed_values"),
        cases=cases.select("series", "issued_at").unique(),
        terms=pl.DataFrame(terms, ["series", "part", "factor"], orient="row"),
    )
    return [
        f'"{series}" for {utc_text(valid_at)} is not the sum of its parts as they were known at '
        f"{utc_text(issued_at)}. `fs build --full` adds them up again."
        for series, issued_at, valid_at in found
    ]
