"""The blend: a ridge regression and a neural network, averaged, then calibrated on their errors.

    inputs ─▶ ridge (60%) + network (40%) ─▶ bias correction ─▶ conformal quantiles

Both experts forecast the change from an anchor: a known load that is already near the answer.

A fit walks forward through the end of its history as operation would have met it, so that the
calibration learns from errors that were really made ahead of time. Only the ridge makes those
errors, since the network has been trained on that history.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from featurestore.compute.batches import both
from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.blend.calibration import Calibration, CalibrationHistory, Context
from featurestore.models.blend.encoding import Encoding
from featurestore.models.blend.inputs import Inputs, steps_back
from featurestore.models.blend.network import Network, NetworkHistory
from featurestore.models.blend.recursive import RecursiveRidge, replay_ridge
from featurestore.models.blend.ridge import WeightHistory
from featurestore.models.blend.timeline import (
    DAY_MICROSECONDS,
    WEEK_MICROSECONDS,
    Examples,
    Issues,
    Timeline,
)
from featurestore.models.blend.winsorising import Winsoriser, values_needed
from featurestore.models.rows import Floats, Integers, Rows, Singles
from featurestore.project import HOUR, Target

_NETWORK_SHARE = 0.4
_REPLAYED_SHARE, _LONGEST_REPLAY, _REPLAY_UPDATES = 0.6, 156 * WEEK_MICROSECONDS, 13
_LEAD_BANDS = 64


class Blend(Model, frozen=True):
    """`quantiles` are whole percentages with `/` between them. `seed` starts the network."""

    version = 2
    uses_features = True

    quantiles: Annotated[str, Meta(pattern=r"^0?[1-9]\d?(/0?[1-9]\d?)*$")] = "5/10/50/90/95"
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def quantile_levels(self) -> dict[str, float]:
        percents = sorted({int(percent) for percent in self.quantiles.split("/")})
        return {f"q{percent:02}": percent / 100 for percent in percents}

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        count = max(steps_back(interval_seconds)[-1] + 1, values_needed(interval_seconds))
        return Needs(["minute_of_day", "lead_hours"], count)

    def fit(self, rows: Rows) -> Fitted:
        setup = _Setup.fit(rows)
        design = setup.design(rows)
        labels, times = design.change("label"), design.timeline()
        updates = _replay_updates(times)
        replay, network = both(
            partial(replay_ridge, Examples(design.for_ridge, labels, times), updates),
            partial(Network.fit, Examples(design.for_network, labels, times), self.seed),
        )

        ridge, weights = replay
        replayed = times.issued >= updates[0]
        forecasts = weights.predict(design.for_ridge[replayed], times[replayed])
        errors = design.change("first_actual")[replayed] - forecasts
        conditions = Inputs(rows.where(replayed), setup.encoding).conditions()
        context = Context(times[replayed], np.zeros_like(errors), conditions)
        calibration = Calibration.fit(errors, times[replayed], context, updates, self._levels)
        return {
            "setup": msgspec.json.encode(setup).decode(),
            **ridge.to_arrays("ridge"),
            **network.to_arrays(),
            **calibration.to_arrays(),
        }

    def update(self, fitted: Fitted, rows: Rows, until: datetime) -> "_State":
        """The experts learn once a week, and the calibration from each label as it arrives."""
        setup = msgspec.json.decode(str(fitted["setup"]), type=_Setup)
        ridge = RecursiveRidge.from_arrays("ridge", fitted)
        network = Network.from_arrays(fitted, self.seed)
        last = max(round(until.timestamp() * 1e6), ridge.at)
        updates = np.arange(ridge.at, last + 1, WEEK_MICROSECONDS)

        design = setup.design(rows)
        labels, times = design.change("first_actual"), design.timeline()
        experts = _Experts(
            *both(
                partial(ridge.walk_forward, Examples(design.for_ridge, labels, times), updates),
                partial(network.walk_forward, Examples(design.for_network, labels, times), updates),
            )
        )
        forecasts, context = experts.predict(design)
        calibration = Calibration.from_arrays(fitted).walk_forward(
            labels - forecasts, times, context, updates, self._levels
        )
        return _State(setup, experts, calibration)

    def predict(self, state: "_State", rows: Rows) -> Forecast:
        design = state.setup.design(rows)
        change, context = state.experts.predict(design)
        correction, offsets = state.calibration.predict(context)
        forecast = change + (design.anchor + correction)
        columns = {"forecast": forecast}
        columns |= dict(zip(self.quantile_levels, forecast + offsets.T, strict=True))
        return {name: design.inputs.absolute(values) for name, values in columns.items()}

    @property
    def _levels(self) -> Floats:
        return np.array(list(self.quantile_levels.values()))


@dataclass(frozen=True)
class _Design:
    """Some rows as the experts take them: each one's design matrix, and the rows' anchors."""

    inputs: Inputs
    issues: Issues
    anchor: Floats
    for_ridge: Singles
    for_network: Singles

    def change(self, column: str) -> Floats:
        """A column of load as the experts forecast it: relative, and less the anchor."""
        return self.inputs.relative(self.inputs.rows.column(column)) - self.anchor

    def timeline(self) -> Timeline:
        known = self.inputs.rows.times("first_actual_at").view(np.int64)
        return Timeline(self.issues.issued, self.issues.group, self.issues.groups, known)


class _Setup(msgspec.Struct, frozen=True):
    """What a fit settles first: how inputs are encoded, the groups, and each group's anchor.

    A group is known by its cell (see `_cells`), and an anchor by its row in `Inputs.anchors`.
    """

    encoding: Encoding
    winsoriser: Winsoriser
    cells: list[int]
    anchors: list[int]

    @staticmethod
    def fit(rows: Rows) -> "_Setup":
        # A clock change puts a few rows in cells of their own, which get no group.
        cells, counts = np.unique(_cells(rows), return_counts=True)
        cells = cells[counts >= 0.02 * np.median(counts.repeat(counts))]
        inputs, groups = Inputs(rows, Encoding.fit(rows)), _groups(rows, cells)
        labels = inputs.relative(rows.column("label"))
        errors = [np.bincount(groups, np.abs(labels - anchor)) for anchor in inputs.anchors]
        anchors = np.argmin(errors, axis=0).tolist()
        return _Setup(inputs.encoding, Winsoriser.fit(rows, inputs.size), cells.tolist(), anchors)

    def design(self, rows: Rows) -> _Design:
        inputs = Inputs(rows, self.encoding, self.winsoriser)
        groups = _groups(rows, np.array(self.cells))
        anchor = inputs.anchors[np.array(self.anchors)[groups], np.arange(len(rows))]
        issues = Issues(rows.times("issued_at").view(np.int64), groups, len(self.cells))
        return _Design(inputs, issues, anchor, *inputs.matrices(anchor))


@dataclass(frozen=True)
class _Experts:
    """The ridge and the network at every time since the cut-off."""

    ridge: WeightHistory
    network: NetworkHistory

    def predict(self, design: _Design) -> tuple[Floats, Context]:
        """Their weighted mean, and what the calibration needs to know of the rows."""
        linear = self.ridge.predict(design.for_ridge, design.issues)
        disagreement = self.network.predict(design.for_network, design.issues) - linear
        context = Context(design.issues, disagreement, design.inputs.conditions())
        return linear + _NETWORK_SHARE * disagreement, context


@dataclass(frozen=True)
class _State:
    """A fit with all that it has learned since its cut-off."""

    setup: _Setup
    experts: _Experts
    calibration: CalibrationHistory


def _cells(rows: Rows) -> Integers:
    """Each row's hour of day and band of lead times, as one number. Each band is twice the last."""
    steps = rows.column("lead_hours") * HOUR / rows.interval_seconds
    band = np.frexp(steps.clip(0).round())[1]
    return np.asarray(rows.column("minute_of_day") // 60 * _LEAD_BANDS + band, dtype=np.int64)


def _groups(rows: Rows, cells: Integers) -> Integers:
    """Each row's group: the place of its cell, or of the nearest, among the fit's cells."""
    found, index = np.unique(_cells(rows), return_inverse=True)
    nearest: Integers = np.abs(found[:, None] - cells).argmin(axis=1)
    return nearest[index]


def _replay_updates(times: Timeline) -> Integers:
    """When the ridge is solved again in a fit's walk forward. The last is when all is known."""
    last = times.issued[-1]
    span = int(min(_REPLAYED_SHARE * (last - times.issued[0]), _LONGEST_REPLAY))
    # Until it has seen every season, a ridge has more to learn from each week.
    count = _REPLAY_UPDATES * (2 if span < 52 * WEEK_MICROSECONDS else 1)
    end = times.known.max()
    return np.append(np.arange(last - span, end, max(span // count, DAY_MICROSECONDS)), end)
