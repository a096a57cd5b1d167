"""The blend's stages in order: two experts, a correction from recent errors, and quantiles.

A fit replays the end of its history as operation would have met it, so the later stages learn from
errors that were really made ahead of time. The network has seen that history, and sits it out.
"""

from functools import partial
from typing import Annotated

import msgspec
import numpy as np
import polars as pl
from msgspec import Meta

from featurestore.compute.batches import both
from featurestore.models.base import Fitted, Floats, Model, Rows
from featurestore.models.blend.calibration import Calibration
from featurestore.models.blend.inputs import Inputs, Layout, steps_back
from featurestore.models.blend.network import Network
from featurestore.models.blend.ridge import Ridge
from featurestore.models.blend.running import RunningRidge
from featurestore.models.blend.timeline import NEVER, WEEK, Integers, Timeline
from featurestore.project import HOUR

BLEND_FEATURES = ["minute_of_day", "lead_hours"]

_REPLAYED_SHARE, _LONGEST_REPLAY, _REPLAY_UPDATES = 0.6, 156 * WEEK, 13
_NETWORK_SHARE = 0.4
_LEAD_BANDS = 64


class Blend(Model, frozen=True):
    """`quantiles` are whole percentages with `/` between them. `seed` starts the network."""

    uses_features = True

    quantiles: Annotated[str, Meta(pattern=r"^0?[1-9]\d?(/0?[1-9]\d?)*$")] = "5/10/50/90/95"
    seed: Annotated[int, Meta(ge=0)] = 0

    @property
    def levels(self) -> Floats:
        return np.array(sorted({int(percent) / 100 for percent in self.quantiles.split("/")}))

    def recent_values(self, interval_seconds: int) -> int:
        return steps_back(interval_seconds)[-1] + 1

    def fit(self, rows: Rows) -> Fitted:
        layout, cells = Layout.of(rows), _common_cells(rows)
        inputs, times = Inputs(rows, layout), _timeline(rows, cells)
        label = inputs.relative(rows.column("label"))
        anchors = _best_anchors(inputs, label, times)
        anchor = inputs.anchors[anchors[times.group], np.arange(len(label))]
        label -= anchor

        first, end = times.issued[0], times.known.max()
        replay = int(min(_REPLAYED_SHARE * (times.issued[-1] - first), _LONGEST_REPLAY))
        start = times.issued[-1] - replay
        # Until it has seen every season, a ridge has more to learn from each week.
        count = _REPLAY_UPDATES * (2 if replay < 52 * WEEK else 1)
        updates = np.r_[np.arange(start, end, max(replay // count, WEEK // 7)), end]
        linear, other = inputs.for_experts(anchor)

        def replayed_ridge() -> tuple[RunningRidge, Floats]:
            ridge = Ridge.suited_to(linear, label, times, len(cells))
            forecast = ridge.follow(linear, label, times, updates)
            return RunningRidge.of(ridge), forecast

        experts = both(replayed_ridge, partial(Network.fit, other, label, times, self.seed))
        (ridge, forecast), network = experts

        replayed = times.issued >= start
        errors = (inputs.relative(rows.column("first_actual")) - anchor - forecast)[replayed]
        calibration = Calibration.fit(
            errors,
            Inputs(rows.where(pl.Series(replayed)), layout).for_spread(),
            times[replayed],
            updates,
            len(cells),
            self.levels,
        )
        return {
            "layout": msgspec.json.encode(layout).decode(),
            "cells": cells,
            "anchors": anchors,
            **network.to_arrays(),
            **ridge.to_arrays("ridge"),
            **calibration.to_arrays(),
        }

    def predict(self, fitted: Fitted, rows: Rows) -> dict[str, Floats]:
        inputs = Inputs(rows, msgspec.json.decode(str(fitted["layout"]), type=Layout))
        times = _timeline(rows, np.asarray(fitted["cells"]))
        anchors = np.asarray(fitted["anchors"])[times.group]
        anchor = inputs.anchors[anchors, np.arange(len(anchors))]
        label = inputs.relative(rows.column("first_actual")) - anchor

        ridge = RunningRidge.from_arrays("ridge", fitted)
        updates = np.arange(ridge.at, max(times.issued[-1], ridge.at) + 1, WEEK)
        network, matrices = Network.from_arrays(fitted, self.seed), inputs.for_experts(anchor)
        linear, second = both(
            partial(ridge.follow, matrices[0], label, times, updates),
            partial(network.follow, matrices[1], label, times, updates),
        )
        dissent = second - linear
        forecast = linear + _NETWORK_SHARE * dissent
        correction, bands = Calibration.from_arrays(fitted).follow(
            label - forecast, dissent, inputs.for_spread(), times, updates, self.levels
        )
        forecast += anchor + correction
        return {
            "forecast": inputs.absolute(forecast),
            **{
                f"q{100 * level:02.0f}": inputs.absolute(forecast + band)
                for level, band in zip(self.levels, bands.T, strict=True)
            },
        }


def _cells(rows: Rows) -> Integers:
    """Each row's hour of day and band of lead times, as one number. Each band is twice the last."""
    steps = rows.column("lead_hours") * HOUR / rows.interval_seconds
    band = np.frexp(steps.clip(0).round())[1]
    return np.asarray(rows.column("minute_of_day") // 60 * _LEAD_BANDS + band, dtype=np.int64)


def _common_cells(rows: Rows) -> Integers:
    """The groups. A clock change puts a few rows in cells of their own, which are left out."""
    cells, counts = np.unique(_cells(rows), return_counts=True)
    common: Integers = cells[counts >= 0.02 * np.median(counts.repeat(counts))]
    return common


def _timeline(rows: Rows, cells: Integers) -> Timeline:
    issued, arrived = rows.times("issued_at"), rows.times("first_actual_at")
    known = np.where(np.isnat(arrived), NEVER, arrived.view(np.int64))
    found, index = np.unique(_cells(rows), return_inverse=True)
    nearest = np.abs(found[:, None] - cells).argmin(axis=1)
    return Timeline(issued.view(np.int64), known, nearest[index])


def _best_anchors(inputs: Inputs, label: Floats, times: Timeline) -> Integers:
    """For each group, which known value the experts forecast the change from."""
    misses = np.array([np.bincount(times.group, np.abs(label - a)) for a in inputs.anchors])
    best: Integers = misses.argmin(axis=0)
    return best
