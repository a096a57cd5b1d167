"""A case: one series as of one cut-off, with its rows guarded, labelled and ready for any model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np
import polars as pl
from msgspec import structs

from featurestore.datasets.spines import ROW_KEY
from featurestore.features.definitions import WEATHER_AGE
from featurestore.features.derived import with_derived
from featurestore.models.baselines import Persistence
from featurestore.models.rows import WEATHER_OBSERVED, Rows
from featurestore.stages.bands import known_range
from featurestore.stages.fallbacks import (
    external_forecasts,
    flagged,
    target_weather,
)
from featurestore.stages.guard.levels import at_fitted_level, at_own_level
from featurestore.stages.guard.load import ADJUSTED, guard_load
from featurestore.stages.guard.versions import END_OF_TIME, microseconds
from featurestore.stages.guard.weather import Temperatures, guard_run_age, guard_temperature
from featurestore.stages.history import SeriesHistory
from featurestore.stages.labels import labelled
from featurestore.stages.learning import learn_norms
from featurestore.stages.norms import Norms
from featurestore.stages.reader import Reader

_HAS_LABEL = pl.col("label").is_not_null()


@dataclass(frozen=True)
class Case:
    """`asked` are the rows to forecast, and `since` those whose labels came after the cut-off.

    `as_stored` are the asked rows without the guard's repairs, which is how baselines take them.
    `training` gives the rows to fit on: a saved fit seldom needs them, so they are read on demand.
    `swapped` of those had no weather forecast, and were given the weather observed.
    """

    series: str
    norms: Norms
    training: Callable[[], Rows]
    since: Rows
    asked: Rows
    as_stored: Rows
    swapped: int = 0


def case_as_of(reader: Reader, series: str, rows: Rows, cut_off: datetime, wanted: pl.Expr) -> Case:
    """Learns the norms from a series' rows, and splits those at the cut-off."""
    issued_at = pl.col("issued_at")
    rows = rows.with_columns(wanted.alias("is_asked"))
    rows = rows.where((issued_at <= cut_off) | (issued_at <= issued_at.filter("is_asked").max()))
    history, moment = reader.history(series), microseconds(cut_off)
    norms = learn_norms(labelled(rows, history, moment, None).where(_HAS_LABEL), history, moment)

    guarded = guard(rows, history, norms, moment, _temperatures(reader, rows))
    training, swapped = _with_observed_weather(
        reader, history, norms, guarded.where(_HAS_LABEL), cut_off
    )
    labels = training.column("label")
    norms = structs.replace(
        norms,
        profile=norms.profile.with_weather_of(training),
        label_range=(float(labels.min()), float(labels.max())) if len(labels) else None,
    )
    training = norms.profile.checked(training)
    return replace(split(series, norms, rows, guarded, lambda: training), swapped=swapped)


def guard(
    rows: Rows, history: SeriesHistory, norms: Norms, cut_off: int, known: Temperatures
) -> Rows:
    """The rows as the guard leaves them, with the labels that it trusts."""
    if not len(rows):
        return labelled(rows, history, cut_off, None)
    guarded, judged = guard_load(rows, history, norms, cut_off)
    if WEATHER_AGE.name in rows.table.columns:
        guarded = guard_temperature(guarded, history, norms, known)
        guarded = guard_run_age(guarded, norms.profile.run_age_hours)
    guarded = _without_wild_externals(guarded, norms)
    if guarded is not rows:
        guarded = _derived_again(guarded)
    guarded = labelled(guarded, history, cut_off, judged)
    if judged and (judged.level_ratios != 1).any():
        guarded = _derived_again(at_fitted_level(guarded, judged.level_ratios, history.definitions))
    return guarded


def split(
    series: str, norms: Norms, stored: Rows, guarded: Rows, training: Callable[[], Rows]
) -> Case:
    """The case of a series' rows, as `stored` and as `guarded`. Those to forecast have `is_asked`."""
    is_asked = stored.table["is_asked"].fill_null(False).to_numpy()
    checked = norms.profile.checked(guarded)
    since = checked.where(checked.table["is_since"].to_numpy())
    asked = checked.where(is_asked)
    as_stored = _adjusted_as(stored.where(is_asked), asked)
    as_stored = flagged(as_stored, norms.profile.missing_inputs(as_stored))
    return Case(series, norms, training, since, asked, as_stored)


def _adjusted_as(stored: Rows, guarded: Rows) -> Rows:
    """The stored rows, with the guarded load that baselines repeat where an override was in it."""
    if ADJUSTED not in guarded.table.columns:
        return stored
    names = {stored.own(name) for name in Persistence.preferred}
    loads = at_own_level({name: guarded.column(name) for name in names}, guarded)
    adjusted = (pl.Series(name, values, nan_to_null=True) for name, values in loads.items())
    return stored.with_columns(
        *(own.zip_with(guarded.table[ADJUSTED], stored.table[own.name]) for own in adjusted)
    )


def _derived_again(rows: Rows) -> Rows:
    return replace(rows, table=with_derived(rows.table, rows.features))


def _without_wild_externals(rows: Rows, norms: Norms) -> Rows:
    """The rows without another's forecast where that is under half or over twice all their load."""
    if norms.load is None or norms.load.scale != "ratio":
        return rows
    for name in external_forecasts(rows.features):
        low, high = known_range(rows)
        theirs = rows.column(name)
        if (is_wild := (theirs < low / 2) | (theirs > 2 * high)).any():
            rows = rows.with_columns(pl.when(pl.Series(~is_wild)).then(pl.col(name)))
    return rows


def _temperatures(reader: Reader, rows: Rows) -> Temperatures:
    mode, known_at = reader.problem.weather, rows.times("issued_at").view(np.int64)
    if mode == "perfect":
        known_at = np.full(len(rows), END_OF_TIME)
    return Temperatures(mode == "forecast", known_at)


def _with_observed_weather(
    reader: Reader, history: SeriesHistory, norms: Norms, rows: Rows, cut_off: datetime
) -> tuple[Rows, int]:
    """For fitting: rows that had no weather forecast take what was observed by the cut-off.

    Also gives how many rows did.
    """
    key = target_weather(rows.features)
    if reader.problem.weather != "forecast" or key is None or not rows.table[key].has_nulls():
        return rows, 0
    lacking = rows.where(pl.col(key).is_null())
    observed = reader.observed_weather(lacking.table.select(ROW_KEY), cut_off)
    swapped = lacking.with_columns(*observed)
    known = Temperatures(
        with_forecasts=False, known_at=np.full(len(lacking), microseconds(cut_off))
    )
    swapped = guard_temperature(swapped, history, norms, known)
    swapped_in = swapped.table.select(observed.columns).drop_nulls(key)
    swapped_in = swapped_in.with_columns(pl.lit(True).alias(WEATHER_OBSERVED))
    table = rows.table.with_columns(pl.lit(False).alias(WEATHER_OBSERVED)).update(
        swapped_in, on=ROW_KEY, include_nulls=True, maintain_order="left"
    )
    return _derived_again(replace(rows, table=table)), swapped_in.height
