"""The series that are sums of others: totals, and the rests of those that a source delivers."""

import polars as pl

from featurestore.history.feeds import Feeds, longest_max_age, source_settings, tracks_of
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.history.interpolation import with_gaps_filled
from featurestore.history.load import during
from featurestore.project import Project
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame


def summed_feeds(
    db: Connection, project: Project, terms: pl.DataFrame, deliveries: pl.DataFrame
) -> Feeds:
    """A feed for each sum, from its parts' stored history. `terms` is (name, part, factor, since).

    A sum is due when its slowest part is, and stale as soon as any part is.
    """
    parts = (
        deliveries.filter(kind="load", measure="load")
        .join(source_settings(project, "load"), on="source")
        .group_by(part="name")
        .agg(pl.min("delay"), longest_max_age())
    )
    table = (
        terms.join(parts, on="part")
        .group_by("name")
        .agg(pl.max("delay"), pl.min("max_age"), parts=pl.len())
        .sort("name")
        .with_row_index("feed")
        .with_columns(track="feed", measure=pl.lit("load"), source=pl.lit("total"), is_main=True)
    )
    values = frame(
        db,
        statement("pipeline/summed_versions"),
        terms=terms.join(table.select("name", "feed", "parts"), on="name"),
        earliest=terms["since"].cast(UTC_TIME).min(),
    )
    return Feeds(table, tracks_of(table), values)


def summed_history(feeds: Feeds, grid: Grid, events: pl.DataFrame) -> pl.DataFrame:
    """As `load_history`. The parts have been judged already, so only an event makes a sum suspect."""
    is_suspect = pl.col("value").is_not_null() & during(events, "exclude", feeds, grid)
    versions = feeds.values.with_columns(track="feed").with_columns(suspect=is_suspect)
    return with_gaps_filled(versions, grid)
