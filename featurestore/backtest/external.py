"""External forecasts of the load, such as a vendor's, set beside ours on the same rows."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from featurestore.backtest.scores import quantile_columns
from featurestore.datasets.joining import joined
from featurestore.datasets.spines import ROW_KEY
from featurestore.features.definitions import Feature, Lag
from featurestore.features.join import Join
from featurestore.project import Source
from featurestore.stages.problem import Problem
from featurestore.storage.database import Connection

Counts = Counter[tuple[str, str]]
"""By source, its rows that were "found" and "lacking", and the series where it was too "sparse"."""


def with_external(
    db: Connection, problem: Problem, predictions: pl.DataFrame
) -> tuple[pl.DataFrame, Counts]:
    """Adds each `[load_forecast.NAME]` as it stood at our issue time, as the model NAME.

    Where one covers a series only in part, every model keeps only the rows that it has. If that
    is under half, it is left out instead: models are ranked on these rows.
    """
    project, counts = problem.project, Counts()
    for name, source in _sources(problem).items():
        theirs = Feature("forecast", "load", Lag("load", source.label), problem.unit, "")
        ours = predictions.filter(model="persistence").with_columns(
            *(
                pl.lit(None, predictions.schema[c]).alias(c)
                for c in ["fallback", *quantile_columns(predictions)]
            ),
            model=pl.lit(name),
        )
        found = joined(
            db, Join(project.interval, "past"), ours.select(ROW_KEY), [theirs]
        ).drop_nulls("forecast")
        shares = (
            found.group_by("series").len().join(ours.group_by("series").len("all"), on="series")
        )
        is_enough = 2 * pl.col("len") >= pl.col("all")
        counts[name, "sparse"] += shares.filter(~is_enough).height
        covered = pl.col("series").is_in(shares.filter(is_enough)["series"].implode())
        found = found.filter(covered)
        lacking = ours.filter(covered).join(found, on=ROW_KEY, how="anti")
        counts.update({(name, "found"): found.height, (name, "lacking"): lacking.height})
        theirs_rows = ours.drop("forecast").join(found, on=ROW_KEY, maintain_order="left")
        kept = predictions.join(lacking, on=ROW_KEY, how="anti", maintain_order="left")
        predictions = pl.concat([kept, theirs_rows.select(kept.columns)])
    return predictions, counts


def notes_on_external(problem: Problem, counts: Counts) -> Iterator[str]:
    for name, source in _sources(problem).items():
        if sparse := counts[name, "sparse"]:
            yield (
                f"[{source.label}] had under half of the rows of {sparse:,} series by their issue "
                "time, and is left out there. To compare, score only the days that it covers."
            )
        elif not counts[name, "found"]:
            yield f"[{source.label}] had nothing for these rows by their issue time."
        if lacking := counts[name, "lacking"]:
            yield (
                f"[{source.label}] had no forecast for {lacking:,} rows by their issue time, so no "
                "model is scored on those."
            )


def _sources(problem: Problem) -> Mapping[str, Source]:
    return {} if problem.task.resolution else problem.project.load_forecast
