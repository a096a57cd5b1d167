"""The versions of each region's weather on its grid: observations, and forecasts until they come."""

import polars as pl

from featurestore.history.feeds import Feeds, as_runs, in_project_unit
from featurestore.history.grid import Grid
from featurestore.history.interpolation import with_gaps_filled
from featurestore.history.priority import merge_sources
from featurestore.history.resampling import instants_on_grid
from featurestore.history.station_mean import station_mean
from featurestore.history.suspects import TEMPERATURE_LIMITS, is_wild
from featurestore.history.versions import quality, superseded_at

_ABSOLUTE_ZERO = -273.15


def observed_at_stations(feeds: Feeds, grid: Grid) -> pl.DataFrame:
    values = _real(feeds.values, feeds)
    versions = _merged(instants_on_grid(values, grid, feeds.setting("delay")), feeds)
    wild = pl.lit(is_wild(versions, grid, TEMPERATURE_LIMITS)) & feeds.setting("is_main")
    return versions.filter(~wild)


def forecast_at_stations(feeds: Feeds, grid: Grid) -> pl.DataFrame:
    """Each run is put on the grid and interpolated as a track of its own."""
    values, runs = as_runs(feeds)
    values = _real(values, feeds).with_columns(feed="run")
    on_grid = instants_on_grid(values, grid, delay=None)
    tracks = on_grid.rename({"feed": "track"}).sort("track", "step").with_columns(suspect=False)
    filled = with_gaps_filled(tracks, grid).rename({"track": "run"}).join(runs, on="run")
    return _merged(filled, feeds)


def _real(values: pl.DataFrame, feeds: Feeds) -> pl.DataFrame:
    """In °C, without markers for no value: -999 and its kind are below absolute zero."""
    is_marker = (in_project_unit(feeds) < _ABSOLUTE_ZERO) | pl.col("value").is_in([999.9, 9999.9])
    real = values.filter(~(is_marker & feeds.setting("is_main")))
    return real.with_columns(value=in_project_unit(feeds))


def _merged(versions: pl.DataFrame, feeds: Feeds) -> pl.DataFrame:
    return merge_sources(
        versions.with_columns(track=feeds.setting("track"), priority=feeds.setting("priority"))
    )


def regional_means(
    versions: pl.DataFrame, members: pl.DataFrame, grid: Grid
) -> pl.DataFrame | None:
    """`members` is (region_track, track, weight). None where no station has a value."""
    of_station = versions.partition_by("track", as_dict=True)
    means = []
    for (track,), stations in members.sort("region_track", "track").group_by(
        "region_track", maintain_order=True
    ):
        weights = {t: w for t, w in stations.select("track", "weight").rows() if (t,) in of_station}
        if weights:
            mean = station_mean(pl.concat(of_station[t,] for t in weights), weights, grid)
            means.append(mean.with_columns(track=pl.lit(track, pl.UInt32)))
    return pl.concat(means) if means else None


def weather_history(
    observed: pl.DataFrame | None, forecast: pl.DataFrame | None, grid: Grid
) -> pl.DataFrame:
    """(track, step, available_at, superseded_at, value, stations, build_id, quality)."""
    history = pl.DataFrame(schema=_SCHEMA).with_columns(quality=quality("observed"))
    if observed is not None:
        history = with_gaps_filled(observed.with_columns(suspect=False), grid, "stations")
    if forecast is None:
        return history
    observed_at = history.group_by("track", "step").agg(observed_at=pl.min("available_at"))
    ends = pl.min_horizontal("superseded_at", "observed_at")
    forecast = (
        forecast.with_columns(superseded_at=superseded_at("track", "step"))
        .join(observed_at, on=["track", "step"], how="left", maintain_order="left")
        .with_columns(superseded_at=ends)
        # A run that came after the observation was never the best that anyone knew.
        .filter((ends > pl.col("available_at")).fill_null(True))
    )
    return pl.concat([history, forecast.select(*_SCHEMA, quality=quality("forecast"))])


_SCHEMA = pl.Schema(
    {
        "track": pl.UInt32,
        **dict.fromkeys(["step", "available_at", "superseded_at"], pl.Int64),
        "value": pl.Float64,
        **dict.fromkeys(["stations", "build_id"], pl.Int32),
    }
)
