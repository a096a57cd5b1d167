"""Others' forecasts of the load, set beside ours on the same rows."""

from collections import Counter
from collections.abc import Iterator, Mapping

import polars as pl

from featurestore.features.catalog import Feature, Lag
from featurestore.features.join import Join
from featurestore.forecasting.examples import Examples
from featurestore.forecasting.scores import quantile_columns
from featurestore.project import Source
from featurestore.training.joining import joined

_KEY = ["series", "issued_at", "target_at"]

Counts = Counter[tuple[str, str]]
"""By source, its rows that were "found" and "lacking"."""


def with_others(examples: Examples, predictions: pl.DataFrame) -> tuple[pl.DataFrame, Counts]:
    """Adds each `[load_forecast.NAME]` as it stood at our issue time, as the model NAME.

    Where one covers a series only in part, every model keeps only the rows that it has.
    """
    project, counts = examples.project, Counts()
    for name, source in _sources(examples).items():
        theirs = Feature("forecast", "load", Lag("load", source.label), examples.unit, "")
        ours = predictions.filter(model="persistence").with_columns(
            *(
                pl.lit(None, predictions.schema[c]).alias(c)
                for c in ["fallback", *quantile_columns(predictions)]
            ),
            model=pl.lit(name),
        )
        found = joined(
            examples.db, Join(project.interval, "past"), ours.select(_KEY), [theirs]
        ).drop_nulls("forecast")
        covered = pl.col("series").is_in(found["series"].unique().implode())
        lacking = ours.filter(covered).join(found, on=_KEY, how="anti")
        counts.update({(name, "found"): found.height, (name, "lacking"): lacking.height})
        theirs_rows = ours.drop("forecast").join(found, on=_KEY, maintain_order="left")
        kept = predictions.join(lacking, on=_KEY, how="anti", maintain_order="left")
        predictions = pl.concat([kept, theirs_rows.select(kept.columns)])
    return predictions, counts


def notes_on_others(examples: Examples, counts: Counts) -> Iterator[str]:
    for name, source in _sources(examples).items():
        if not counts[name, "found"]:
            yield f"[{source.label}] had nothing for these rows by their issue time."
        elif lacking := counts[name, "lacking"]:
            yield (
                f"[{source.label}] had no forecast for {lacking:,} rows by their issue time, so no "
                "model is scored on those."
            )


def _sources(examples: Examples) -> Mapping[str, Source]:
    return {} if examples.task.resolution else examples.project.load_forecast
