"""The last values known at each issue, for models that read a series' own recent path."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from featurestore.datasets.joining import bounds_of
from featurestore.features.lookups import join_clauses, load_known
from featurestore.project import Target
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_VALUES_PER_QUERY = 500_000


def recent_values(
    db: Connection, issues: pl.DataFrame, target: Target, count: int
) -> NDArray[np.float64]:
    """A row for each issue, with `count` values from the newest observed one backwards.

    `issues` is (issue, series, issued_at), and `issue` numbers the rows from 0. A value in a long
    gap repeats the one after it. A series that has no fresh value gives a row of NaN.
    """
    recent = np.full((issues.height, count), np.nan)
    if not recent.size:
        return recent
    bounds = bounds_of(db, issues.select("series", "issued_at"))
    value = load_known(f"history.{target}", target, "asked.step - asked.back", bounds.among)
    query = statement(
        "datasets/recent_values",
        target=target,
        state=bounds.state_rows(target),
        count=count,
        value=value.sql,
        join=join_clauses([value]),
    )
    for part in issues.iter_slices(max(_VALUES_PER_QUERY // count, 1)):
        found = frame(db, query, issues=part)
        recent[found["issue"].to_numpy(), found["back"].to_numpy()] = found["value"]
    for back in range(1, count):
        np.copyto(recent[:, back], recent[:, back - 1], where=np.isnan(recent[:, back]))
    return recent
