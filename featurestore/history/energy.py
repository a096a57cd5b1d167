"""Each local day's energy, in versions, so that it too is right as of any moment."""

import polars as pl

from featurestore.history.feeds import Feeds
from featurestore.history.grid import MICROSECONDS, Grid
from featurestore.history.resampling import spans_on_grid
from featurestore.history.versions import in_order, quality, with_lifetimes, with_withdrawals
from featurestore.project import DAY, HOUR
from featurestore.project.units import LoadUnit


def energy_history(history: pl.DataFrame, feeds: Feeds, grid: Grid, unit: LoadUnit) -> pl.DataFrame:
    """From `load_history` on that grid, the same columns on a grid of days.

    Only observed load counts: a day that it covers well enough is its mean times the day's length.
    """
    step, main = pl.col("step"), feeds.tracks.filter("is_main")["track"]
    observed = history.filter(pl.col("track").is_in(main.implode()), quality="observed")
    values = with_withdrawals(observed, "track", "step").select(
        "available_at",
        "value",
        "build_id",
        feed="track",
        delivery_id="build_id",
        valid_at=grid.start(step),
        seconds=(grid.start(step + 1) - grid.start(step)) // MICROSECONDS,
    )
    delays = feeds.table.group_by("track").agg(pl.min("delay")).sort("track")["delay"]
    values = values.with_columns(per_seconds="seconds" if unit.is_energy else HOUR, as_energy=True)
    days = spans_on_grid(values, Grid(DAY, grid.zone), pl.lit(delays).gather("feed"))
    return with_lifetimes(in_order(days, "feed", "step", "available_at"), "feed", "step").select(
        "step",
        "available_at",
        "superseded_at",
        "value",
        "build_id",
        track="feed",
        quality=quality("observed"),
    )


def energy_tracks(tracks: pl.DataFrame) -> pl.DataFrame:
    """A day's energy stands until the next day's is overdue."""
    return tracks.with_columns(
        measure=pl.when("is_main").then(pl.lit("energy")).otherwise("measure"),
        max_age=pl.col("max_age") + DAY * MICROSECONDS,
    )
