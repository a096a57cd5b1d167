"""State at the issue time: a row each time that what is known about a series changes or expires.

A version changes a window's sum by its difference from the version that it replaces, from when it
arrives until the window has moved past it. So the sum at any moment is what has arrived less what
has left: two running totals, whatever the number of revisions. A null value withdraws a version.
"""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from featurestore.features.definitions import State
from featurestore.history.grid import Grid
from featurestore.history.versions import (
    STEPS_PER_TRACK,
    exact,
    in_order,
    position,
    same_as,
    with_lifetimes,
)

_SCALE = 1e6


def state_rows(
    observed: pl.DataFrame, tracks: pl.DataFrame, features: dict[str, State], grid: Grid
) -> pl.DataFrame:
    """(name, available_at, step, features...) from observed (track, step, available_at, value).

    `tracks` is (track, name, measure, max_age, lasts), in order. A value `lasts` one step, or none
    if it is an instant's, and its age counts from then. The first feature's measure gives `step`.
    """
    parts = []
    for measure in dict.fromkeys(state.measure for state in features.values()):
        own = tracks.filter(measure=measure)
        wanted = {name: state for name, state in features.items() if state.measure == measure}
        versions = observed.filter(pl.col("track").is_in(own["track"].implode()))
        rows = _with_expiry(_statistics(versions, wanted), own, grid)
        parts.append(rows.with_columns(name=pl.lit(tracks["name"]).gather("track")).drop("track"))
    if len(parts) == 1:
        return parts[0]
    merged = pl.concat(part.select("name", "available_at") for part in parts).unique()
    merged = merged.sort("name", "available_at")
    for part in (parts[0], *(part.drop("step") for part in parts[1:])):
        merged = merged.join_asof(part, on="available_at", by="name", check_sortedness=False)
    return merged


def _statistics(versions: pl.DataFrame, features: dict[str, State]) -> pl.DataFrame:
    by_step = in_order(versions, "track", "step", "available_at").rechunk()
    by_step = by_step.with_columns(at=position()).with_row_index("row")
    at, head = pl.col("at"), pl.col("head")
    by_time = in_order(by_step, "track", "available_at", "step").with_columns(head=at.cum_max())
    reach = max(state.steps for state in features.values())
    arrivals = (
        by_time.with_row_index("arrived")
        .with_columns(
            latest=pl.when(at == head).then("value").forward_fill(),
            has_head=pl.when(at == head).then(pl.col("value").is_not_null()).forward_fill(),
        )
        .filter(~same_as(1, "track", "available_at"))
    )
    # Ties are sorted by step, so a moment matters if its last version is in some window.
    moments = arrivals.filter("has_head", at > head - reach)
    windows = _Windows(
        by_step, by_time, moments, any(s.statistic == "std" for s in features.values())
    )
    columns = dict.fromkeys(features, moments["latest"])
    for steps in {state.steps for state in features.values() if state.statistic != "latest"}:
        own = {n: s for n, s in features.items() if s.steps == steps and s.statistic != "latest"}
        found = windows.sums(steps).select(**{n: _STATISTICS[s.statistic] for n, s in own.items()})
        columns |= found.collect().to_dict()
    step = head - pl.col("track").cast(pl.Int64) * STEPS_PER_TRACK
    rows = moments.select("track", "available_at", step=step, **columns)
    headless = arrivals.filter(~pl.col("has_head")).with_row_index("moment")
    if headless.is_empty():
        return rows
    # With the newest value withdrawn, the windows move back, which running totals cannot do.
    afresh = _statistics(_standing(by_step, by_time, headless, reach), features)
    earlier_head = headless.select("moment", "track", "available_at", changed="step").join(
        afresh.drop("available_at"), left_on="moment", right_on="track", how="left"
    )
    matters = (pl.col("changed") > pl.col("step") - reach).fill_null(True)
    earlier_head = earlier_head.filter(matters).select(rows.columns)
    return pl.concat([rows, earlier_head]).sort("track", "available_at")


def _standing(
    by_step: pl.DataFrame, by_time: pl.DataFrame, moments: pl.DataFrame, reach: int
) -> pl.DataFrame:
    """Each `moment` as a track of its own: the recent versions that stood at it."""
    at, known_at = pl.col("at"), pl.col("known_at")
    # The head cannot move back past an interval that is never withdrawn.
    is_kept = ~at.is_in(at.filter(pl.col("value").is_null()).implode())
    lowest = pl.when(is_kept).then(at).otherwise(at - pl.col("step") - STEPS_PER_TRACK // 2)
    lowest_head = by_time.select(lowest.cum_max()).to_series().gather(moments["arrived"])
    versions = with_lifetimes(by_step, "at")
    rows = pl.int_ranges(
        versions["at"].search_sorted(lowest_head - reach),
        versions["at"].search_sorted(moments["head"]),
    )
    pairs = (
        moments.select("moment", known_at="available_at", index=rows).explode("index").drop_nulls()
    )
    return (
        pairs.hstack(versions[pairs["index"]])
        .filter(
            pl.col("available_at") <= known_at, (known_at < pl.col("superseded_at")).fill_null(True)
        )
        .select("step", "value", track="moment", available_at=known_at)
    )


@dataclass
class _Windows:
    """The same versions in order of step and of time, and those of the latter that make a row."""

    by_step: pl.DataFrame
    by_time: pl.DataFrame
    moments: pl.DataFrame
    needs_squares: bool

    def sums(self, steps: int) -> pl.LazyFrame:
        """For each moment: its window's count, sum and squares."""
        row = self.by_time["row"]
        if row.is_sorted():
            left = arrived = self._totals
        else:
            # A version that arrives after the window has passed never enters it.
            in_time = self.by_time["head"] - self.by_time["at"] < steps
            enters = in_time.clone().scatter(row, in_time)
            terms = self._terms.select(pl.when(enters).then(pl.all()).otherwise(0))
            left, arrived = _running(terms), _running(terms[row])
        gone = self.by_step["at"].search_sorted(self.moments["head"] - steps, "right")
        is_all = self.moments.height == self.by_time.height
        ends = arrived[1:] if is_all else arrived[self.moments["arrived"] + 1]
        both = ends.hstack(left[gone].rename(lambda name: f"{name} gone"))
        return both.lazy().select(pl.col(name) - pl.col(f"{name} gone") for name in ends.columns)

    @cached_property
    def _terms(self) -> pl.DataFrame:
        """What each version, by step, adds to a window."""
        value = self.by_step["value"]
        units = pl.select(exact(pl.lit(value.fill_null(0)), _SCALE)).to_series()
        terms = pl.DataFrame({"sum": units, "count": value.is_not_null().cast(pl.Int64)})
        if self.needs_squares:
            terms = terms.with_columns(squares=units * units)
        replaces = self.by_step.select(same_as(-1, "at")).to_series()
        if replaces.any():
            terms = terms.select(pl.all() - pl.when(replaces).then(pl.all().shift()).otherwise(0))
        return terms

    @cached_property
    def _totals(self) -> pl.DataFrame:
        return _running(self._terms)


def _running(terms: pl.DataFrame) -> pl.DataFrame:
    """Row N has the total of the first N."""
    return pl.concat([terms.clear(1).fill_null(0), terms], rechunk=True).select(pl.all().cum_sum())


_COUNT, _SUM = pl.col("count"), pl.col("sum")
_SPREAD = (_COUNT.cast(pl.Int128) * pl.col("squares") - _SUM * _SUM).cast(pl.Float64).clip(0.0)
_STATISTICS = {
    "mean": _SUM.cast(pl.Float64) / (_COUNT * _SCALE),
    "std": pl.when(_COUNT > 1).then((_SPREAD / (_COUNT * (_COUNT - 1))).sqrt() / _SCALE),
}


def _with_expiry(rows: pl.DataFrame, tracks: pl.DataFrame, grid: Grid) -> pl.DataFrame:
    """Adds a row of nulls where state outlives its `max_age`, and blanks state that came stale."""
    if tracks["max_age"].null_count() == tracks.height:
        return rows
    values = pl.exclude("track", "available_at", "step", "stale_at")
    stale_at, known_at = pl.col("stale_at"), pl.col("available_at")
    rows = (
        rows.join(tracks.select("track", "max_age", "lasts"), on="track", maintain_order="left")
        .with_columns(stale_at=grid.start(pl.col("step") + pl.col("lasts")) + pl.col("max_age"))
        .drop("max_age", "lasts")
    )
    next_at = pl.when(same_as(1, "track")).then(known_at.shift(-1))
    expired = rows.filter(stale_at > known_at, next_at.is_null() | (stale_at < next_at))
    rows = pl.concat([rows, expired.with_columns(available_at=stale_at)])
    fresh = stale_at.is_null() | (known_at < stale_at)
    return rows.with_columns(pl.when(fresh).then(values)).drop("stale_at").sort("track", known_at)
