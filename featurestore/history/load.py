"""The versions of each series on its grid."""

import polars as pl

from featurestore.history.feeds import Feeds, as_runs, in_project_unit, merge_sources
from featurestore.history.grid import Grid
from featurestore.history.interpolation import with_gaps_filled
from featurestore.history.priority import best_known
from featurestore.history.resampling import spans_on_grid
from featurestore.history.suspects import MARKERS, NOT_BELOW_USUAL, is_wild, load_limits
from featurestore.history.versions import position, quality, with_lifetimes
from featurestore.project import HOUR, Project


def load_history(feeds: Feeds, grid: Grid, project: Project, events: pl.DataFrame) -> pl.DataFrame:
    """(track, step, available_at, superseded_at, value, quality, build_id)."""
    values = _with_units(feeds.values, feeds, project)
    versions = merge_sources(spans_on_grid(values, grid, feeds.setting("delay")), feeds)
    wild = pl.lit(is_wild(versions, grid, load_limits(project)))
    if versions["value"].lt(0).any():
        is_marker = (pl.col("value") * feeds.setting("divisor")).round(4).is_in(MARKERS)
        wild |= is_marker & pl.lit(is_wild(versions, grid, NOT_BELOW_USUAL))
    wild &= feeds.setting("is_main")
    excluded, vouched = (during(events, action, feeds, grid) for action in ("exclude", "vouch"))
    is_suspect = pl.col("value").is_not_null() & (excluded | (wild & ~vouched))
    return with_gaps_filled(versions.with_columns(suspect=is_suspect), grid)


def forecast_history(feeds: Feeds, grid: Grid, project: Project) -> pl.DataFrame:
    """Others' forecasts: (feed, step, available_at, superseded_at, value, quality, build_id)."""
    values, runs = as_runs(feeds)
    on_grid = spans_on_grid(
        _with_units(values, feeds, project).with_columns(feed="run"), grid, None
    )
    versions = on_grid.rename({"feed": "run"}).join(runs.select("run", "feed", "due_at"), on="run")
    newest = best_known(versions, ["feed", "step"], line="run", rank=["due_at"])
    history = with_lifetimes(newest, "feed", "step").drop("run", "due_at", "delivery_id")
    return history.with_columns(quality=quality("forecast"))


def _with_units(values: pl.DataFrame, feeds: Feeds, project: Project) -> pl.DataFrame:
    """Power is energy per hour, so converting either way is scaling from one length to another."""
    is_main = feeds.setting("is_main")
    return values.with_columns(
        value=in_project_unit(feeds),
        per_seconds=pl.when(is_main & feeds.setting("is_energy")).then("seconds").otherwise(HOUR),
        as_energy=(feeds.setting("measure") == "load") & project.unit.is_energy,
    )


def during(events: pl.DataFrame, action: str, feeds: Feeds, grid: Grid) -> pl.Expr:
    """Whether a version's interval overlaps such an event of its series."""
    periods = (
        events.filter(action=action)
        .join(feeds.tracks.filter("is_main"), how="cross")
        .filter(pl.col("series").is_null() | (pl.col("series") == pl.col("name")))
        .select(
            "track", first=grid.step(pl.col("starts_at")), last=grid.step(pl.col("ends_at") - 1)
        )
    )
    if periods.is_empty():
        return pl.lit(False)
    firsts, lasts = (
        pl.lit(periods.select(position("track", end).sort()).to_series())
        for end in ("first", "last")
    )
    return firsts.search_sorted(position(), "right") > lasts.search_sorted(position(), "left")
