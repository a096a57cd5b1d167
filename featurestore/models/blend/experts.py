"""The blend's experts, which fail in different ways. Each forecasts the change from the anchor.

An expert first auditions: it forecasts the end of a fit's history from what was known before. Only
if that earns it some weight is it fitted on everything, saved, updated and asked again.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.design import Design
from featurestore.models.blend.network import Network, NetworkHistory
from featurestore.models.blend.profile import Profile, profile_matrix
from featurestore.models.blend.recursive import RecursiveRidge, replay_ridge
from featurestore.models.blend.ridge import WeightHistory, huber_weighted, likeliest_ridge
from featurestore.models.blend.schedule import Replay
from featurestore.models.blend.stacking import LEAST_WEIGHT
from featurestore.models.blend.timeline import DAY_MICROSECONDS, Examples
from featurestore.models.boosting import Boosting
from featurestore.models.rows import Floats, Integers

Forecaster = Callable[[Design], Floats]
"""An expert as it stood at each time of a walk forward. It forecasts a row as of its own issue."""


@dataclass(frozen=True)
class Audition:
    """An expert through a fit's replay, and the job that completes its fit."""

    forecaster: Forecaster
    fit: Callable[[], Fitted]


class Expert(ABC):
    """One way to forecast. The experts' fits are saved together, so their keys must differ."""

    # With less at every lead it is left out. It is lower for those that gain most from more labels.
    least_weight = LEAST_WEIGHT

    @abstractmethod
    def audition(self, design: Design, replay: Replay) -> Audition:
        """Walks forward through the end of a fit's rows."""

    @abstractmethod
    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        """Learns, at those times, from the rows whose labels came after the cut-off."""


class RidgeExpert(Expert):
    """A robust ridge regression for each hour and lead."""

    least_weight = 0.0

    def audition(self, design: Design, replay: Replay) -> Audition:
        examples = design.examples(design.matrices[0])
        plain = likeliest_ridge(examples)
        robust = huber_weighted(examples, plain.solve())
        ridge, weights = replay_ridge(robust, replay.updates, plain.penalty)
        return Audition(partial(self._forecast, weights), partial(ridge.to_arrays, "ridge"))

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        ridge = RecursiveRidge.from_arrays("ridge", fitted)
        # New rows count in full: a large error may be the first sign of a change.
        weights = ridge.walk_forward(design.examples(design.matrices[0]), updates)
        return partial(self._forecast, weights)

    @staticmethod
    def _forecast(weights: WeightHistory, asked: Design) -> Floats:
        return weights.predict(asked.matrices[0], asked.issues)


@dataclass(frozen=True)
class NetworkExpert(Expert):
    """One network for all hours and leads. Half of its training is on what came before the replay."""

    least_weight = 0.02

    seed: int

    def audition(self, design: Design, replay: Replay) -> Audition:
        examples = design.examples(design.matrices[1])
        network = Network.begun(examples, replay.start, self.seed)
        tuned = network.walk_forward(examples[replay.rows], replay.updates[:-1])
        return Audition(
            partial(self._forecast, tuned), lambda: network.finished(examples).to_arrays()
        )

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        network = Network.from_arrays(fitted, self.seed)
        tuned = network.walk_forward(design.examples(design.matrices[1]), updates)
        return partial(self._forecast, tuned)

    @staticmethod
    def _forecast(networks: NetworkHistory, asked: Design) -> Floats:
        return networks.predict(asked.matrices[1], asked.issues)


class ProfileExpert(Expert):
    """One small ridge regression of load itself on the hour and the weather."""

    least_weight = 0.15  # Its daily updates take time.
    _WARM_UP = 180 * DAY_MICROSECONDS  # Older rows have faded.

    def audition(self, design: Design, replay: Replay) -> Audition:
        rows = design.rows.where(design.times.known > replay.start - self._WARM_UP)
        examples = self._examples(replace(design, rows=rows))
        profile, end = Profile.empty(examples, rows.interval_seconds), replay.updates[-1]
        days = np.append(np.arange(replay.start, end, DAY_MICROSECONDS), end)
        weights = profile.walk_forward(examples, days)
        return Audition(partial(self._forecast, weights), profile.to_arrays)

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        profile = Profile.from_arrays(fitted)
        end = design.times.known.max(initial=profile.at) + DAY_MICROSECONDS
        days = np.arange(profile.at, end, DAY_MICROSECONDS)
        return partial(self._forecast, profile.walk_forward(self._examples(design), days))

    @staticmethod
    def _examples(design: Design) -> Examples:
        mean, size = design.setup.encoding.levels[design.rows.target]
        labels = (design.rows.column(design.label) - mean) / size
        return Examples(profile_matrix(design.inputs), labels, design.times.pooled())

    @staticmethod
    def _forecast(weights: WeightHistory, asked: Design) -> Floats:
        mean, size = asked.setup.encoding.levels[asked.rows.target]
        found = weights.predict(profile_matrix(asked.inputs), asked.issues.pooled())
        return asked.change(mean + size * found)


class TreesExpert(Expert):
    """A few boosted trees. They learn only when fitted, which a replay does twice."""

    _MODEL = Boosting(trees=80, leaves=16, rate=0.15)

    def audition(self, design: Design, replay: Replay) -> Audition:
        rows, known = design.rows, design.times.known
        cut_offs = replay.updates[[0, len(replay.updates) // 2]]
        fits = [self._MODEL.fit(rows.where(known <= cut_off)) for cut_off in cut_offs]
        return Audition(partial(self._forecast, cut_offs, fits), partial(self._MODEL.fit, rows))

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        return partial(self._forecast, updates[:1], [fitted])

    def _forecast(self, cut_offs: Integers, fits: list[Fitted], asked: Design) -> Floats:
        load = np.empty(len(asked.rows))
        for number, rows in asked.issues.by_update(cut_offs):
            load[rows] = self._MODEL.predict(fits[number], asked.rows[rows])["forecast"]
        return asked.change(load)


@dataclass(frozen=True)
class KnownLoad(Expert):
    """A load that is known at the issue, such as last week's or another's forecast, as it is."""

    feature: str

    def audition(self, design: Design, replay: Replay) -> Audition:
        return Audition(self._forecast, dict)

    def update(self, fitted: Fitted, design: Design, updates: Integers) -> Forecaster:
        return self._forecast

    def _forecast(self, asked: Design) -> Floats:
        return asked.inputs.loads[self.feature] - asked.anchor
