"""Takes an `add` override out of past load again, so that an outage does not echo into later days."""

from dataclasses import replace

import numpy as np
import polars as pl

from featurestore.models.rows import Floats, Integers
from featurestore.stages.guard.versions import END_OF_TIME, Versions, combined_moments


def without_added(versions: Versions, amounts: pl.DataFrame) -> Versions:
    """The versions less the amounts, each as known at the time. Changed ones have `is_adjusted`.

    `amounts` is (step, value, known_from, known_until), with times in microseconds.
    """
    at, added, known_from, known_until = (amounts[name].to_numpy() for name in amounts.columns)
    steps, since, until = combined_moments(
        np.r_[versions.step, at],
        np.r_[versions.available, known_from],
        np.r_[versions.superseded, known_until],
    )
    places = versions.standing(steps, since)
    is_kept = places >= 0
    steps, since, until = steps[is_kept], since[is_kept], until[is_kept]
    totals: Floats = np.zeros(len(steps))
    for step, value, start, end in zip(at, added, known_from, known_until, strict=True):
        own = slice(*steps.searchsorted([step, step + 1]))
        totals[own] += value * ((since[own] >= start) & (since[own] < end))
    kept = versions[places[is_kept]]
    return replace(
        kept, available=since, superseded=until, value=kept.value - totals, is_adjusted=totals != 0
    )


def added_by_step(spans: pl.DataFrame, starts: Integers, first_step: int) -> pl.DataFrame:
    """The amounts for `without_added`, from overrides and the times at which a grid's steps start.

    An override that covers part of a step adds that share of its value.
    """
    parts = []
    for start, end, value, known_from, known_until in spans.iter_rows():
        places = np.arange(
            max(int(starts.searchsorted(start, "right")) - 1, 0),
            min(int(starts.searchsorted(end)), len(starts) - 1),
        )
        opens, closes = starts[places], starts[places + 1]
        share = (np.minimum(closes, end) - np.maximum(opens, start)) / (closes - opens)
        part = pl.DataFrame({"step": first_step + places, "value": value * share})
        until = END_OF_TIME + 1 if known_until is None else known_until
        parts.append(
            part.with_columns(
                known_from=pl.lit(known_from, pl.Int64), known_until=pl.lit(until, pl.Int64)
            )
        )
    return pl.concat(parts)
