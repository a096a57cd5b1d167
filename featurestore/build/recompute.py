"""The one primitive behind every build: recompute these series, or regions, from this time on.

It reads `raw` back one lookback, and replaces the rows of `history` and `features` from then. The
one writer reads and writes; what lies between may run anywhere.
"""

from collections.abc import Iterator

import polars as pl

from featurestore.build.inputs import BEGINNING, Inputs
from featurestore.build.layout import Area
from featurestore.build.new_rows import OWNER, Edge, NewRows, RegionBatch, SeriesBatch
from featurestore.build.tables import measure_type
from featurestore.build.tallies import Tallies
from featurestore.compute.batches import farmed_out
from featurestore.compute.progress import track
from featurestore.features.catalog import Subject, extras, state_features
from featurestore.history.energy import energy_tracks
from featurestore.history.grid import SECOND, UTC_TIME, Grid
from featurestore.history.station_mean import OFFSET_DAYS
from featurestore.history.suspects import DAYS_JUDGED_BY
from featurestore.history.versions import NEVER, STEPS_PER_TRACK
from featurestore.project import AHEAD_KINDS, DAY
from featurestore.sql import literal, statement
from featurestore.storage.database import Connection, append, frame, run

# A new value changes the gap before it, and a weather reading the grid point nearest to it.
_REACHES_BACK = 8 * 3600 * SECOND
# The spare days hold the gap's other neighbour, and whole days at either end.
LOAD_LOOKBACK = (DAYS_JUDGED_BY + 4) * DAY * SECOND
WEATHER_LOOKBACK = LOAD_LOOKBACK + OFFSET_DAYS * DAY * SECOND

Since = dict[str, int]
"""By series or region, the time of its earliest new value."""


def recompute(
    db: Connection,
    inputs: Inputs,
    areas: list[Area],
    regions: Since,
    series: list[tuple[str, Since]],
) -> Tallies:
    """`series` are in batches, each of one time zone."""
    zones = {area.name: area.place.zone for area in areas}
    by_zone: dict[str, Since] = {}
    for name, at in regions.items():
        by_zone.setdefault(zones.get(name, "UTC"), {})[name] = at
    _delete(db, inputs, "weather", list(by_zone.items()))
    _delete(db, inputs, "load", series)
    if inputs.project.has_daily_task:
        _delete(db, inputs, "energy", series)

    def batches() -> Iterator[RegionBatch | SeriesBatch]:
        if regions:
            yield _region_batch(db, inputs, areas, by_zone)
        for zone, since in series:
            yield _series_batch(db, inputs, zone, since)

    count, tallies = bool(regions) + len(series), Tallies()
    done: Iterator[NewRows] = farmed_out((batch.new_rows for batch in batches()), count)
    for found in track(done, "Computing features", count):
        for table, rows in found.tables:
            append(db, table, rows, enums=["measure", "quality"])
        tallies.add(found.tallies)
    return tallies


def _series_batch(db: Connection, inputs: Inputs, zone: str, since: Since) -> SeriesBatch:
    read_from = {name: at - LOAD_LOOKBACK for name, at in since.items()}
    ahead = [feeds for kind in AHEAD_KINDS if (feeds := inputs.feeds(db, kind, read_from))]
    load = energy = None
    if feeds := inputs.feeds(db, "load", read_from):
        load = _edge(db, inputs, "load", zone, since, feeds.tracks)
        if inputs.project.has_daily_task:
            energy = _edge(db, inputs, "energy", zone, since, energy_tracks(feeds.tracks))
    return SeriesBatch(inputs.project, inputs.build_id, inputs.events, feeds, ahead, load, energy)


def _region_batch(
    db: Connection, inputs: Inputs, areas: list[Area], by_zone: dict[str, Since]
) -> RegionBatch:
    measures = pl.DataFrame({"measure": ["temperature", *extras(inputs.project, "weather")]})
    weights = {area.name: area.weights for area in areas}
    stations: Since = {}
    edges = []
    for zone, since in sorted(by_zone.items()):
        for region, at in since.items():
            for name in weights.get(region, ()):
                stations[name] = min(stations.get(name, NEVER), at - WEATHER_LOOKBACK)
        tracks = pl.DataFrame({"name": list(since)}).join(measures, how="cross")
        tracks = tracks.sort("name", "measure").with_row_index("track")
        edges.append(_edge(db, inputs, "weather", zone, since, tracks))
    members = pl.DataFrame(
        [(area.name, name, float(w)) for area in areas for name, w in area.weights.items()],
        schema={"region": pl.String, "name": pl.String, "weight": pl.Float64},
        orient="row",
    )
    observed = inputs.feeds(db, "weather", stations)
    forecast = inputs.feeds(db, "weather_forecast", stations)
    return RegionBatch(inputs.build_id, observed, forecast, members, edges)


def _grid(inputs: Inputs, subject: Subject, zone: str) -> Grid:
    return Grid(DAY if subject == "energy" else inputs.project.interval.seconds, zone)


def _starts(since: Since, grid: Grid) -> pl.DataFrame:
    """(name, since_step, since_at): where each one's rows are replaced from."""
    return (
        pl.DataFrame({"name": list(since), "at": list(since.values())})
        .select("name", since_step=grid.step(pl.col("at") - _REACHES_BACK))
        .with_columns(since_at=grid.start(pl.col("since_step")).cast(UTC_TIME))
    )


def _delete(
    db: Connection, inputs: Inputs, subject: Subject, batches: list[tuple[str, Since]]
) -> None:
    if batches:
        starts = pl.concat(_starts(since, _grid(inputs, subject, zone)) for zone, since in batches)
        parts = {"key": OWNER[subject], "earliest": literal(starts["since_at"].min())}
        run(db, statement("delete_recomputed", table=subject, **parts), starts=starts)


def _edge(
    db: Connection, inputs: Inputs, subject: Subject, zone: str, since: Since, tracks: pl.DataFrame
) -> Edge:
    grid, features = _grid(inputs, subject, zone), state_features(inputs.features, subject)
    tracks = tracks.join(_starts(since, grid), on="name").sort("track")
    reach = max((state.steps for state in features.values()), default=0)
    return Edge(
        subject,
        grid,
        measure_type(inputs.project),
        features,
        tracks,
        _earlier_versions(db, subject, tracks, reach, grid),
    )


def _earlier_versions(
    db: Connection, subject: Subject, tracks: pl.DataFrame, reach: int, grid: Grid
) -> pl.DataFrame:
    """The stored versions that the recomputed state depends on.

    They are nearly always recent, so only a track that has been silent needs all of history.
    """
    found = pl.DataFrame(schema=Edge.EARLIER)
    among = tracks.filter(pl.col("since_at").cast(pl.Int64) > BEGINNING)
    for back in (reach + 7 * grid.per_day, STEPS_PER_TRACK):
        if among.is_empty():
            break
        first, last = among.select(a=pl.min("since_step"), b=pl.max("since_step")).row(0)
        bounds = {"floor": f"({first - back})", "ceiling": f"({last})", "reach": reach}
        query = statement("state_inputs", table=subject, key=OWNER[subject], **bounds)
        rows = frame(db, query, recomputed=among).filter(
            pl.col("is_complete") | (back == STEPS_PER_TRACK)
        )
        found = pl.concat([found, rows.drop("is_complete")])
        among = among.join(rows, on="track", how="anti")
    return found
