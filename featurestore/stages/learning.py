"""Learns a series' norms from what was known at a cut-off."""

from dataclasses import replace
from functools import partial

import numpy as np

from featurestore.features.definitions import WEATHER_AGE
from featurestore.models.rows import Rows
from featurestore.stages.fallbacks import TrainingProfile
from featurestore.stages.guard.limits import Limits
from featurestore.stages.history import SeriesHistory
from featurestore.stages.norms import Norms
from featurestore.stages.stations import MOST_DAYS, StationWeights, learn_weights

DAYS_OF_LIMITS = 730


def learn_norms(training: Rows, history: SeriesHistory, cut_off: int) -> Norms:
    """All but `label_range`, which has to wait for the guard to choose the labels."""
    steps_a_day, profile = history.steps_a_day, TrainingProfile.of(training)
    longest = DAYS_OF_LIMITS * steps_a_day
    load = Limits.of_load(history.load.path(cut_off, longest), steps_a_day)
    if WEATHER_AGE.name not in training.table.columns:
        return Norms(profile, load)
    stations = _station_weights(history, load, cut_off) if load else None
    history = replace(history, stations=stations)

    def temperature_limits() -> Limits | None:
        path = history.temperature(with_forecasts=True).path(cut_off, longest)
        return Limits.of_temperature(path, steps_a_day)

    temperature = history.of_region(("limits", cut_off), temperature_limits)
    return Norms(profile, load, temperature, stations)


def _station_weights(history: SeriesHistory, limits: Limits, cut_off: int) -> StationWeights | None:
    observed = history.batch.panel(history.region, with_forecasts=False)
    offsets = observed and history.of_region(
        ("offsets", cut_off), partial(observed.offsets, cut_off)
    )
    if not offsets or len(offsets) < 2 or not (panel := history.completed_panel(False, offsets)):
        return None
    load = history.load.path(cut_off, MOST_DAYS * history.steps_a_day)
    load = np.where(limits.is_doubtful(load), np.nan, load)
    last_step = int(history.load.step[history.load.available <= cut_off][-1])
    weights = learn_weights(load, last_step, panel, history.steps_a_day, cut_off)
    return StationWeights(weights, offsets) if weights else None
