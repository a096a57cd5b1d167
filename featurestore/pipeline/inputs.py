"""All that the derived tables are made from, as of one build."""

from dataclasses import dataclass

import polars as pl

from featurestore.features.catalog import Feature, catalog
from featurestore.history.availability import BuildTimes
from featurestore.history.feeds import Feeds, read_feeds
from featurestore.history.grid import MICROSECONDS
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
    project: Project
    features: list[Feature]
    build_id: int
    deliveries: pl.DataFrame
    times: BuildTimes
    events: pl.DataFrame

    def feeds(self, db: Connection, kind: Kind, since: Since) -> Feeds | None:
        """The values of these series or stations, each from its time on. None if they have none."""
        wanted = pl.DataFrame(
            list(since.items()), {"name": pl.String, "since": pl.Int64}, orient="row"
        )
        deliveries = self.deliveries.filter(kind=kind).join(wanted, on="name")
        if deliveries.is_empty():
            return None
        return read_feeds(db, self.project, kind, deliveries, self.times)


def read_inputs(db: Connection, project: Project, ledger: Ledger) -> Inputs:
    built = frame(db, "select build_id, epoch_us(built_at) as built_at from meta.builds")
    idle = frame(db, "select epoch_us(built_at) as built_at from meta.idle_builds")
    events = frame(
        db,
        "select series, epoch_us(starts_at) as starts_at, epoch_us(ends_at) as ends_at, action "
        f"from raw.events where build_id = {ledger.build_id} order by all",
    )
    times = BuildTimes(built, pl.concat([built["built_at"], idle["built_at"]]).sort())
    deliveries = _shared_out(current_deliveries(db, project, ledger), project)
    return Inputs(project, catalog(project), ledger.build_id, deliveries, times, events)


def _shared_out(deliveries: pl.DataFrame, project: Project) -> pl.DataFrame:
    """An input that names no series is delivered to each. To all but the first, it `is_copy`."""
    labels = [source.label for source in project.known_ahead.values() if source.is_for_all_series]
    is_shared = pl.col("source").is_in(pl.Series(labels, dtype=pl.String).implode())
    series = deliveries.filter(kind="load", measure="load").select(pl.col("name").unique().sort())
    copies = deliveries.filter(is_shared).drop("name")
    copies = copies.join(series.with_columns(is_copy=pl.int_range(pl.len()) > 0), how="cross")
    own = deliveries.filter(~is_shared).with_columns(is_copy=False)
    return pl.concat([own, copies.select(own.columns)])
