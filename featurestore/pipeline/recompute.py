"""The one primitive behind every build: recompute these series, or regions, from this time on.

It reads `raw` back one lookback, and replaces the rows of `history` and `features` from then. The
one writer reads and writes; what lies between may run anywhere.
"""

from collections.abc import Iterator
from itertools import zip_longest

import polars as pl

from featurestore.compute.batches import parallel_map
from featurestore.compute.progress import track
from featurestore.features.catalog import extras
from featurestore.history.energy import energy_tracks
from featurestore.history.feeds import Feeds
from featurestore.history.grid import MICROSECONDS
from featurestore.history.station_mean import OFFSET_DAYS
from featurestore.history.suspects import DAYS_JUDGED_BY
from featurestore.history.versions import END_OF_TIME
from featurestore.pipeline.edges import Cut, cut_back, cut_back_stations
from featurestore.pipeline.inputs import Inputs, Since
from featurestore.pipeline.new_rows import NewRows, RegionBatch, SeriesBatch
from featurestore.pipeline.regions import Area
from featurestore.pipeline.tallies import Tallies
from featurestore.project import AHEAD_KINDS, DAY, Kind
from featurestore.storage.database import Connection, append

# The spare days hold the gap's other neighbour, and whole days at either end.
LOAD_LOOKBACK = (DAYS_JUDGED_BY + 4) * DAY * MICROSECONDS
WEATHER_LOOKBACK = LOAD_LOOKBACK + OFFSET_DAYS * DAY * MICROSECONDS


def recompute(
    db: Connection,
    inputs: Inputs,
    areas: list[Area],
    regions: Since,
    series: list[tuple[str, Since]],
) -> Tallies:
    """Replaces the regions' and the series' rows. `series` is in batches, each of one time zone."""
    sums = inputs.totals.sums

    def batches(are_sums: bool) -> list[tuple[str, Since]]:
        return [
            (zone, own)
            for zone, since in series
            if (own := {name: at for name, at in since.items() if (name in sums) == are_sums})
        ]

    tallies = _replace(db, inputs, areas, regions, batches(are_sums=False))
    if summed := batches(are_sums=True):  # They read what has just been written.
        tallies.add(_replace(db, inputs, areas, {}, summed))
    return tallies


def _replace(
    db: Connection,
    inputs: Inputs,
    areas: list[Area],
    regions: Since,
    series: list[tuple[str, Since]],
) -> Tallies:
    zones = {area.name: area.place.zone for area in areas}
    by_zone: dict[str, Since] = {}
    for name, at in regions.items():
        by_zone.setdefault(zones.get(name, "UTC"), {})[name] = at
    weather = cut_back(db, inputs, "weather", sorted(by_zone.items()))
    load = cut_back(db, inputs, "load", series)
    energy = cut_back(db, inputs, "energy", series if inputs.project.has_daily_task else [])

    def batches() -> Iterator[RegionBatch | SeriesBatch]:
        if regions:
            yield _region_batch(db, inputs, areas, regions, weather)
        for (_, since), intervals, days in zip_longest(series, load, energy):
            yield _series_batch(db, inputs, since, intervals, days)

    count, tallies = bool(regions) + len(series), Tallies()
    done: Iterator[NewRows] = parallel_map((batch.new_rows for batch in batches()), count)
    for found in track(done, "Computing features", count):
        for table, rows in found.tables:
            append(db, table, rows, enums=["measure", "quality"])
        tallies.add(found.tallies)
    return tallies


def series_feeds(db: Connection, inputs: Inputs, since: Since) -> dict[Kind, Feeds]:
    """The delivered values that recomputing these series needs, of each kind that has any."""
    read_from = _read_from(since)
    kinds: list[Kind] = ["load", *AHEAD_KINDS]
    return {kind: feeds for kind in kinds if (feeds := inputs.feeds(db, kind, read_from))}


def _read_from(since: Since) -> Since:
    return {name: at - LOAD_LOOKBACK for name, at in since.items()}


def station_feeds(
    db: Connection, inputs: Inputs, areas: list[Area], since: Since
) -> dict[Kind, Feeds]:
    """The values that recomputing these regions needs, of each kind that has any."""
    stations: Since = {}
    for area in areas:
        for name in area.weights if area.name in since else ():
            stations[name] = min(
                stations.get(name, END_OF_TIME), since[area.name] - WEATHER_LOOKBACK
            )
    kinds: list[Kind] = ["weather", "weather_forecast"]
    return {kind: feeds for kind in kinds if (feeds := inputs.feeds(db, kind, stations))}


def _series_batch(
    db: Connection, inputs: Inputs, since: Since, intervals: Cut, days: Cut | None
) -> SeriesBatch:
    feeds, are_sums = series_feeds(db, inputs, since), since.keys() <= inputs.totals.sums.keys()
    if are_sums:
        feeds["load"] = inputs.summed(db, _read_from(since))
    load = energy = None
    if "load" in feeds:
        load = intervals.edge(feeds["load"].tracks)
        energy = days.edge(energy_tracks(feeds["load"].tracks)) if days else None
    return SeriesBatch(
        inputs.project, inputs.build_id, inputs.events, feeds, load, energy, are_sums
    )


def _region_batch(
    db: Connection, inputs: Inputs, areas: list[Area], since: Since, cuts: list[Cut]
) -> RegionBatch:
    stations = [cut_back_stations(db, cut, areas) for cut in cuts]
    measures = pl.DataFrame({"measure": ["temperature", *extras(inputs.project, "weather")]})
    edges = []
    for cut in cuts:
        tracks = cut.starts.select("name").join(measures, how="cross")
        edges.append(cut.edge(tracks.sort("name", "measure").with_row_index("track")))
    members = pl.DataFrame(
        [(area.name, name, float(w)) for area in areas for name, w in area.weights.items()],
        schema={"region": pl.String, "name": pl.String, "weight": pl.Float64},
        orient="row",
    )
    feeds = station_feeds(db, inputs, areas, since)
    return RegionBatch(inputs.build_id, feeds, members, edges, stations)
