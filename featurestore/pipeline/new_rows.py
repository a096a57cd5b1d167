"""A batch's new rows of `history` and `features`, from its values alone. It needs no warehouse."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import polars as pl

from featurestore.features.definitions import State, Subject
from featurestore.features.state import state_rows
from featurestore.history.energy import energy_history
from featurestore.history.feeds import Feeds, longest_max_age
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.history.load import forecast_history, load_history
from featurestore.history.station_mean import MEANS, regional_means
from featurestore.history.sums import summed_history
from featurestore.history.versions import with_withdrawals
from featurestore.history.weather import (
    forecast_at_stations,
    observed_at_stations,
    weather_history,
)
from featurestore.pipeline.tallies import Tallies
from featurestore.project import AHEAD_KINDS, Kind, Project

OWNER: dict[Subject, str] = {"load": "series", "energy": "series", "weather": "region"}

_AT_STATIONS: dict[Kind, Callable[[Feeds, Grid], pl.DataFrame]] = {
    "weather": observed_at_stations,
    "weather_forecast": forecast_at_stations,
}

Tables = list[tuple[str, pl.DataFrame]]


@dataclass
class NewRows:
    """What a batch gives: rows to append, by table, and its counts for the report."""

    tables: Tables = field(default_factory=list)
    tallies: Tallies = field(default_factory=Tallies)


@dataclass(frozen=True)
class SubjectTables:
    """How a subject's `history` and `features` tables are laid out, for one time zone."""

    subject: Subject
    grid: Grid
    measures: pl.Enum
    features: dict[str, State]


@dataclass(frozen=True)
class Edge(SubjectTables):
    """Where the stored rows end and the new ones begin.

    `tracks` is (track, name, measure, since_step, since_at), numbered from zero and in order.
    `earlier` has the stored versions that the new state still depends on.
    """

    EARLIER: ClassVar = pl.Schema(
        {
            "track": pl.UInt32,
            "step": pl.Int64,
            "available_at": pl.Int64,
            "superseded_at": pl.Int64,
            "value": pl.Float64,
        }
    )

    tracks: pl.DataFrame
    earlier: pl.DataFrame

    def tables(self, history: pl.DataFrame) -> Tables:
        """The rows to store for these versions. The tracks must have their `max_age`."""
        history = self.after(history)
        observed = history.filter(quality="observed").select(self.earlier.columns)
        versions = with_withdrawals(pl.concat([self.earlier, observed]), "track", "step")
        lasts = pl.lit(0 if self.subject == "weather" else 1)  # In steps; a reading is an instant.
        tracks = self.tracks.with_columns(_coded(self.tracks["name"]), lasts=lasts)
        starts = tracks.unique("name").sort("name")["since_at"]
        state = (
            state_rows(versions, tracks, self.features, self.grid)
            .with_columns(pl.col("available_at").cast(UTC_TIME), valid_at=self._valid_at)
            .filter(pl.col("available_at") >= pl.lit(starts).gather(pl.col("name").to_physical()))
            .rename({"name": OWNER[self.subject]})
        )
        return [self.history_table(history), (f"features.{self.subject}", state)]

    def after(self, history: pl.DataFrame) -> pl.DataFrame:
        return history.filter(pl.col("step") >= pl.lit(self.tracks["since_step"]).gather("track"))

    def history_table(self, history: pl.DataFrame) -> tuple[str, pl.DataFrame]:
        rows = history.with_columns(
            pl.col("available_at", "superseded_at").cast(UTC_TIME),
            pl.lit(_coded(self.tracks["name"])).gather("track").alias(OWNER[self.subject]),
            measure=pl.lit(self.tracks["measure"].cast(self.measures)).gather("track"),
            valid_at=self._valid_at,
        )
        return f"history.{self.subject}", rows.drop("track")

    @property
    def _valid_at(self) -> pl.Expr:
        return self.grid.start(pl.col("step")).cast(UTC_TIME)


def _coded(names: pl.Series) -> pl.Series:
    """As an enum in sorted order, which is far quicker to repeat for every row than text."""
    return names.cast(pl.Enum(names.unique().sort()))


@dataclass(frozen=True)
class SeriesBatch:
    """Series of one time zone. Without a `load` edge they have left the project, and get no rows.

    Either sources deliver them all, or they `are_sums`.
    """

    project: Project
    build_id: int
    events: pl.DataFrame
    feeds: dict[Kind, Feeds]
    load: Edge | None
    energy: Edge | None
    are_sums: bool

    def new_rows(self) -> NewRows:
        found, edge = NewRows(), self.load
        if edge is None:
            return found
        feeds = self.feeds["load"]
        delivered = {k: own for k, own in self.feeds.items() if k != "load" or not self.are_sums}
        found.tallies.count_values(delivered, self.build_id)
        starts = edge.tracks.select("name", "since_step").unique()
        for own in (self.feeds[kind] for kind in AHEAD_KINDS if kind in self.feeds):
            versions = forecast_history(own, edge.grid, self.project).rename({"feed": "track"})
            tracks = own.table.select("name", measure="source")
            ahead = replace(edge, tracks=tracks.join(starts, "name", "left", maintain_order="left"))
            found.tables.append(ahead.history_table(ahead.after(versions)))
        if self.are_sums:
            history = summed_history(feeds, edge.grid, self.events)
        else:
            history = load_history(feeds, edge.grid, self.project, self.events)
        found.tallies.count_suspects(history, feeds.tracks, self.build_id)
        found.tables += edge.tables(history)
        if self.energy:
            days = energy_history(history, feeds, edge.grid, self.project.unit)
            found.tables += self.energy.tables(days)
        return found


@dataclass(frozen=True)
class RegionBatch:
    """Regions' weather. `members` is (region, name, weight).

    For each time zone there is an edge, and (track, name, since_step) of the `stations` whose own
    temperature is kept.
    """

    build_id: int
    feeds: dict[Kind, Feeds]
    members: pl.DataFrame
    edges: list[Edge]
    stations: list[pl.DataFrame]

    def new_rows(self) -> NewRows:
        found = NewRows()
        found.tallies.count_values(self.feeds, self.build_id)
        if not self.feeds:
            return found
        for edge, stations in zip(self.edges, self.stations, strict=True):
            grid, tracks = edge.grid, edge.tracks
            versions = {kind: _AT_STATIONS[kind](feeds, grid) for kind, feeds in self.feeds.items()}
            members = self.members.join(
                tracks.select("measure", region="name", region_track="track"), on="region"
            )
            max_ages = pl.DataFrame(schema={"track": pl.UInt32, "max_age": pl.Int64})
            if observed := self.feeds.get("weather"):
                own = members.join(observed.tracks, on=["name", "measure"])
                found.tallies.count_silences(versions["weather"], own, self.build_id)
                max_ages = own.group_by(track="region_track").agg(longest_max_age())
            aging = replace(
                edge, tracks=tracks.join(max_ages, "track", "left", maintain_order="left")
            )
            found.tables += aging.tables(self._history(versions, members, grid))
            if not stations.is_empty():
                found.tables.append(("history.stations", self._own_rows(versions, stations, grid)))
        return found

    def _history(
        self, versions: dict[Kind, pl.DataFrame], members: pl.DataFrame, grid: Grid
    ) -> pl.DataFrame:
        """From the stations' versions, the history of each `region_track` of the members."""
        means = dict.fromkeys(_AT_STATIONS, MEANS.to_frame())
        for kind, feeds in self.feeds.items():
            own = members.join(feeds.tracks, on=["name", "measure"])
            means[kind] = regional_means(versions[kind], own, grid)
        return weather_history(means["weather"], means["weather_forecast"], grid)

    def _own_rows(
        self, versions: dict[Kind, pl.DataFrame], stations: pl.DataFrame, grid: Grid
    ) -> pl.DataFrame:
        """A station's history is that of a region which has only that station."""
        alone = stations.select(
            "name", region_track="track", measure=pl.lit("temperature"), weight=1.0
        )
        return (
            self._history(versions, alone, grid)
            .join(stations, on="track", maintain_order="left")
            .filter(pl.col("step") >= pl.col("since_step"))
            .select(
                "step",
                "value",
                "quality",
                "build_id",
                pl.col("available_at", "superseded_at").cast(UTC_TIME),
                valid_at=grid.start(pl.col("step")).cast(UTC_TIME),
                station="name",
                timezone=pl.lit(grid.zone),
            )
        )
