"""The blend's experts, which fail in different ways. Each forecasts the change from the anchor.

An expert first auditions: it forecasts the end of a fit's history from what was known before. Only
if that earns it some weight is it fitted on everything, saved, updated and asked again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from featurestore.models.base import Fitted, Model
from featurestore.models.blend.design import Design
from featurestore.models.blend.network import Network
from featurestore.models.blend.profile import Profile, profile_matrix
from featurestore.models.blend.recursive import RecursiveRidge, replay_ridge
from featurestore.models.blend.schedule import Replay
from featurestore.models.blend.timeline import DAY_MICROSECONDS, Examples
from featurestore.models.rows import Floats, Integers

Forecaster = Callable[[Design], Floats]
"""An expert at every time since the cut-off. It forecasts each row as of its own issue."""


@dataclass(frozen=True)
class Audition:
    """An expert's forecasts of a fit's last rows, and the job that completes its fit."""

    forecasts: Floats
    fit: Callable[[], Fitted]


class Expert(ABC):
    @abstractmethod
    def audition(self, design: Design, replay: Replay) -> Audition:
        """Forecasts the replay's rows ahead of time."""

    @abstractmethod
    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        """Learns, at those times, from the rows whose labels came after the cut-off."""


class RidgeExpert(Expert):
    """A ridge regression for each hour and lead."""

    def audition(self, design: Design, replay: Replay) -> Audition:
        inputs, rows = design.matrices[0], replay.rows
        ridge, weights = replay_ridge(design.examples(inputs), replay.updates)
        forecasts = weights.predict(inputs[rows], design.times[rows])
        return Audition(forecasts, lambda: ridge.to_arrays("ridge"))

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        ridge = RecursiveRidge.from_arrays("ridge", fitted)
        weights = ridge.walk_forward(design.examples(design.matrices[0]), updates)
        return lambda asked: weights.predict(asked.matrices[0], asked.issues)


@dataclass(frozen=True)
class NetworkExpert(Expert):
    """It trains on what was known before the audition, and afterwards goes on with all rows."""

    seed: int

    def audition(self, design: Design, replay: Replay) -> Audition:
        examples = design.examples(design.matrices[1])
        is_known = examples.times.known <= replay.start
        network = Network.fit(examples, max(int(is_known.sum()), 1), self.seed)
        rows = replay.rows
        tuned = network.walk_forward(examples[rows], replay.updates[:-1])
        forecasts = tuned.predict(examples.inputs[rows], examples.times[rows])
        return Audition(forecasts, lambda: network.fitted_further(examples).to_arrays())

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        network = Network.from_arrays(fitted, self.seed)
        tuned = network.walk_forward(design.examples(design.matrices[1]), updates)
        return lambda asked: tuned.predict(asked.matrices[1], asked.issues)


class ProfileExpert(Expert):
    """One small ridge regression of load itself on the hour and the weather."""

    _WARM_UP = 180 * DAY_MICROSECONDS  # Older rows have faded.

    def audition(self, design: Design, replay: Replay) -> Audition:
        rows = design.rows.where(design.times.known > replay.start - self._WARM_UP)
        examples = self._examples(replace(design, rows=rows))
        profile, end = Profile.empty(examples, rows.interval_seconds), replay.updates[-1]
        days = np.append(np.arange(replay.start, end, DAY_MICROSECONDS), end)
        weights = profile.walk_forward(examples, days)
        last = examples[replay.rows.start - len(design.rows) :]
        mean, size = design.setup.encoding.levels[rows.target]
        load = mean + size * weights.predict(last.inputs, last.times)
        return Audition(_last_changes(design, load), profile.to_arrays)

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        profile = Profile.from_arrays(fitted)
        end = design.times.known.max(initial=profile.at) + DAY_MICROSECONDS
        days = np.arange(profile.at, end, DAY_MICROSECONDS)
        weights = profile.walk_forward(self._examples(design), days)
        mean, size = design.setup.encoding.levels[design.rows.target]

        def forecast(asked: Design) -> Floats:
            found = weights.predict(profile_matrix(asked.inputs), asked.issues.pooled())
            return asked.change(mean + size * found)

        return forecast

    @staticmethod
    def _examples(design: Design) -> Examples:
        mean, size = design.setup.encoding.levels[design.rows.target]
        labels = (design.rows.column(design.label) - mean) / size
        return Examples(profile_matrix(design.inputs), labels, design.times.pooled())


@dataclass(frozen=True)
class KnownLoad(Expert):
    """A load that is known at the issue, such as last week's or another's forecast, as it is."""

    feature: str

    def audition(self, design: Design, replay: Replay) -> Audition:
        return Audition(self._forecast(design)[replay.rows], dict)

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        return self._forecast

    def _forecast(self, design: Design) -> Floats:
        return design.inputs.loads[self.feature] - design.anchor


@dataclass(frozen=True)
class ModelExpert(Expert):
    """A model that learns only when it is fitted. It is fitted `fits` times in its audition."""

    model: Model
    fits: int

    def audition(self, design: Design, replay: Replay) -> Audition:
        rows, times = design.rows, design.times
        step = (times.issued[-1] - replay.start) // self.fits + 1
        cut_offs = replay.start + step * np.arange(self.fits + 1)
        parts = []
        for start, end in pairwise(cut_offs):
            asked = rows.where((start <= times.issued) & (times.issued < end))
            known = rows.where(times.known <= start)
            if len(known) > 1 and len(asked):
                parts.append(self.model.predict(self.model.fit(known), asked)["forecast"])
            else:  # With nothing to learn from, it has only the anchor to offer.
                parts.append(replace(design, rows=asked).load(np.zeros(len(asked))))
        return Audition(_last_changes(design, np.concatenate(parts)), lambda: self.model.fit(rows))

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        def forecast(asked: Design) -> Floats:
            if not len(asked.rows):
                return np.empty(0)
            return asked.change(self.model.predict(fitted, asked.rows)["forecast"])

        return forecast


def _last_changes(design: Design, load: Floats) -> Floats:
    """`Design.change` for a load of the design's last rows."""
    skipped = len(design.rows) - len(load)
    return design.change(np.r_[np.zeros(skipped), load])[skipped:]
