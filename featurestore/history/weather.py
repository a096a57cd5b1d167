"""The versions of each region's weather on its grid: observations, and forecasts until they come."""

import polars as pl

from featurestore.history.feeds import Feeds, as_runs, in_project_unit, merge_sources
from featurestore.history.grid import Grid
from featurestore.history.interpolation import with_gaps_filled
from featurestore.history.priority import best_known
from featurestore.history.resampling import instants_on_grid
from featurestore.history.suspects import TEMPERATURE_LIMITS, is_wild
from featurestore.history.versions import quality, with_lifetimes, with_withdrawals

_ABSOLUTE_ZERO = -273.15


def observed_at_stations(feeds: Feeds, grid: Grid) -> pl.DataFrame:
    values = _real(feeds.values, feeds)
    versions = merge_sources(instants_on_grid(values, grid, feeds.setting("delay")), feeds)
    wild = pl.lit(is_wild(versions, grid, TEMPERATURE_LIMITS)) & feeds.setting("is_main")
    return versions.filter(~wild)


def forecast_at_stations(feeds: Feeds, grid: Grid) -> pl.DataFrame:
    """Each run is put on the grid and interpolated as a track of its own. The newest run wins."""
    values, runs = as_runs(feeds)
    on_grid = instants_on_grid(_real(values, feeds).with_columns(feed="run"), grid, delay=None)
    tracks = on_grid.rename({"feed": "track"}).sort("track", "step", "available_at")
    filled = with_gaps_filled(tracks.with_columns(suspect=False), grid)
    versions = with_withdrawals(filled, "track", "step").rename({"track": "run"})
    newest = best_known(
        versions.join(runs, on="run"), ["feed", "step"], line="run", rank=["due_at"]
    )
    ranked = _expiring(newest, feeds).with_columns(
        track=feeds.setting("track"), priority=feeds.setting("priority")
    )
    return best_known(ranked, ["track", "step"], line="feed", rank=["priority", "due_at"])


def _expiring(versions: pl.DataFrame, feeds: Feeds) -> pl.DataFrame:
    """Withdraws a run's values once it is older than its source's `max_age`."""
    if feeds.table["max_age"].is_null().all():
        return versions
    end = pl.min_horizontal("superseded_at", pl.col("stated_at") + feeds.setting("max_age"))
    lives = with_lifetimes(versions, "feed", "step").with_columns(superseded_at=end)
    fresh = lives.filter((pl.col("superseded_at") > pl.col("available_at")).fill_null(True))
    return with_withdrawals(fresh, "feed", "step")


def _real(values: pl.DataFrame, feeds: Feeds) -> pl.DataFrame:
    """In °C, without markers for no value: -999 and its kind are below absolute zero."""
    is_marker = (in_project_unit(feeds) < _ABSOLUTE_ZERO) | pl.col("value").is_in([999.9, 9999.9])
    real = values.filter(~(is_marker.fill_null(False) & feeds.setting("is_main")))
    return real.with_columns(value=in_project_unit(feeds))


def weather_history(observed: pl.DataFrame, forecast: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """(track, step, available_at, superseded_at, value, stations, build_id, quality).

    Both inputs are regional means. A forecast stands only while there is no observation.
    """
    history = with_gaps_filled(observed.with_columns(suspect=False), grid, "stations")
    if forecast.is_empty():
        return history
    measured = with_withdrawals(history, "track", "step")
    forecast = forecast.with_columns(quality=quality("forecast"))
    versions = pl.concat([measured, forecast.select(measured.columns)]).with_columns(
        is_measured=pl.col("quality") != "forecast", delivery_id="build_id"
    )
    best = best_known(versions, ["track", "step"], line="is_measured", rank=["is_measured"])
    return with_lifetimes(best, "track", "step").select(history.columns)
