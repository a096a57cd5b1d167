"""All that the derived tables are made from, as of one build."""

from dataclasses import dataclass

import polars as pl

from featurestore.features.catalog import catalog
from featurestore.features.definitions import Feature
from featurestore.features.totals import Totals, resolve_totals
from featurestore.history.build_times import BuildTimes
from featurestore.history.feeds import Feeds, read_feeds
from featurestore.history.grid import MICROSECONDS
from featurestore.history.sums import summed_feeds
from featurestore.project import DAY, SERIES_KINDS, Kind, Project
from featurestore.raw.deliveries import current_deliveries
from featurestore.raw.ledger import Ledger
from featurestore.storage.database import Connection, frame

BEGINNING = -200 * 365 * DAY * MICROSECONDS
OF_SERIES = pl.col("kind").is_in(SERIES_KINDS)  # Of deliveries; the others are stations'.

Since = dict[str, int]
"""By series or region, the time of its earliest new value."""


@dataclass(frozen=True)
class Inputs:
    """The project, and the deliveries and events that count. Values are read as they are needed."""

    project: Project
    features: list[Feature]
    build_id: int
    deliveries: pl.DataFrame
    times: BuildTimes
    events: pl.DataFrame
    totals: Totals

    def feeds(self, db: Connection, kind: Kind, since: Since) -> Feeds | None:
        """The values of these series or stations, each from its time on. None if they have none."""
        wanted = pl.DataFrame(
            list(since.items()), {"name": pl.String, "since": pl.Int64}, orient="row"
        )
        deliveries = self.deliveries.filter(kind=kind).join(wanted, on="name")
        if deliveries.is_empty():
            return None
        return read_feeds(db, self.project, kind, deliveries, self.times)

    def summed(self, db: Connection, since: Since) -> Feeds:
        """The values of these sums, each from its time on. Their parts' history must be stored."""
        terms = pl.DataFrame(
            [
                (name, *term, at)
                for name, at in since.items()
                for term in self.totals.sums[name].items()
            ],
            {"name": pl.String, "part": pl.String, "factor": pl.Float64, "since": pl.Int64},
            orient="row",
        )
        return summed_feeds(db, self.project, terms, self.deliveries)


def read_inputs(db: Connection, project: Project, ledger: Ledger) -> Inputs:
    query = (
        "select build_id, epoch_us(built_at) as built_at from meta.builds where build_id <= :last"
    )
    built = frame(db, query, last=ledger.build_id).sort("build_id")
    idle = frame(db, "select epoch_us(built_at) from meta.idle_builds").to_series()
    query = """
        select series, epoch_us(starts_at) as starts_at, epoch_us(ends_at) as ends_at, action
        from raw.events where build_id = :build_id order by all"""
    events = frame(db, query, build_id=ledger.build_id)
    deliveries = current_deliveries(db, project, ledger)
    series = delivered_series(deliveries)
    totals = resolve_totals(project, series)
    deliveries = _awaited(_shared_out(deliveries, project, [*sorted(series), *totals.sums]))
    times = BuildTimes.of(built, idle)
    return Inputs(project, catalog(project), ledger.build_id, deliveries, times, events, totals)


def delivered_series(deliveries: pl.DataFrame) -> set[str]:
    return set(deliveries.filter(kind="load", measure="load")["name"].unique())


def _awaited(deliveries: pl.DataFrame) -> pl.DataFrame:
    """Adds `awaited_by`: the first build that would have found more of the delivery's feed.

    That is its own, so that a new series is not late. But a list of plans rightly says nothing
    of a series until there is one, and is awaited for every series that has load.
    """
    has_load_from = pl.when(kind="load").then("build_id").min().over("name")
    listed_from = pl.max_horizontal("since_build", has_load_from).clip(upper_bound="build_id")
    return deliveries.with_columns(
        awaited_by=pl.when(kind="known_ahead").then(listed_from).otherwise("build_id")
    )


def _shared_out(deliveries: pl.DataFrame, project: Project, names: list[str]) -> pl.DataFrame:
    """An input that names no series is delivered to each. To all but the first, it `is_copy`."""
    labels = [source.label for source in project.known_ahead.values() if source.is_for_all_series]
    is_shared = pl.col("source").is_in(pl.Series(labels, dtype=pl.String).implode())
    series = pl.DataFrame({"name": names}, {"name": pl.String})
    copies = deliveries.filter(is_shared).drop("name")
    copies = copies.join(series.with_columns(is_copy=pl.int_range(pl.len()) > 0), how="cross")
    own = deliveries.filter(~is_shared).with_columns(is_copy=False)
    return pl.concat([own, copies.select(own.columns)])
