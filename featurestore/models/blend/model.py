"""The blend: several experts, stacked, and then calibrated on the errors of their combination.

    inputs ─▶ experts ─▶ stacking ─▶ bias correction ─▶ conformal quantiles

A fit walks forward through the end of its history as operation would have met it, so that the
stacking and the calibration learn from errors that were really made ahead of time.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from featurestore.compute.batches import both, thread_map
from featurestore.models.base import Fitted, Forecast, Model, Needs, PastErrors
from featurestore.models.blend import pretrained
from featurestore.models.blend.calibration import Calibration, CalibrationHistory
from featurestore.models.blend.design import Design, Setup
from featurestore.models.blend.experts import (
    Expert,
    Forecaster,
    KnownLoad,
    NetworkExpert,
    ProfileExpert,
    RidgeExpert,
    TreesExpert,
)
from featurestore.models.blend.inputs import steps_back
from featurestore.models.blend.ridge import WeightHistory
from featurestore.models.blend.schedule import Replay, updates_after
from featurestore.models.blend.stacking import Stack
from featurestore.models.blend.weather_skill import as_if_forecast
from featurestore.models.blend.winsorising import values_needed
from featurestore.models.quantiles import USUAL_QUANTILES, Percentages, levels_of
from featurestore.models.rows import Floats, Rows
from featurestore.project import Target


class Blend(Model, frozen=True):
    """`seed` starts the network. With `pretrained`, Chronos-2 from `checkpoint` is an expert too."""

    version = 7
    uses_features = True

    quantiles: Percentages = USUAL_QUANTILES
    seed: Annotated[int, Meta(ge=0)] = 0
    pretrained: bool = False
    checkpoint: str = "amazon/chronos-2"

    @property
    def quantile_levels(self) -> dict[str, float]:
        return levels_of(self.quantiles)

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        count = max(steps_back(interval_seconds)[-1] + 1, values_needed(interval_seconds))
        if self.pretrained:
            chronos = pretrained.chronos(self.checkpoint)
            count = max(count, chronos.needs(target, interval_seconds).recent_values)
        return Needs(["minute_of_day", "lead_hours"], count)

    def fit(self, rows: Rows) -> Fitted:
        setup = Setup.fit(rows)
        design = setup.design(rows, "label")
        replay, experts = Replay.of(design.times), self._experts(design)
        _ = design.matrices  # Made once, before two threads ask for them.
        jobs = (partial(expert.audition, design, replay) for expert in experts.values())
        auditions = dict(zip(experts, thread_map(jobs, threads=2), strict=True))

        replayed = setup.design(as_if_forecast(rows[replay.rows], self.seed))
        forecasts = np.column_stack([found.forecaster(replayed) for found in auditions.values()])
        heard = replayed.for_stack(forecasts)
        stack = Stack.empty(heard.times.groups, len(experts), replay.start)
        weights = stack.walk_forward(heard, replay.updates)
        is_kept = weights.weights[-1].max(axis=0) >= [e.least_weight for e in experts.values()]
        kept = [name for name, keep in zip(experts, is_kept, strict=True) if keep]

        stacked = weights.predict(forecasts, heard.times)
        errors = heard.labels - stacked
        calibration, fits = both(
            lambda: Calibration.fit(
                errors, replayed.times, replayed.context, replay.updates, self._levels
            ),
            lambda: [auditions[name].fit() for name in kept],
        )

        fitted: Fitted = {
            "setup": msgspec.json.encode(setup).decode(),
            "experts": np.array(kept),
            **stack.of_experts(is_kept).to_arrays(),
            **calibration.to_arrays(),
        }
        for own in fits:
            fitted |= own
        if self.pretrained:
            chronos = pretrained.chronos(self.checkpoint)
            fitted |= pretrained.audition(chronos, rows, replayed.rows, replayed.load(stacked))
        return fitted

    def update(self, fitted: Fitted, rows: Rows, until: datetime) -> "_State":
        """The experts and their weights learn at set times, and the calibration from each label."""
        setup = msgspec.json.decode(str(fitted["setup"]), type=Setup)
        design, stack = setup.design(rows), Stack.from_arrays(fitted)
        updates = updates_after(stack.at, round(until.timestamp() * 1e6), setup.start)
        experts, _ = self._experts(design), design.matrices
        jobs = (
            partial(experts[name].update, fitted, design, updates) for name in fitted["experts"]
        )
        forecasters = list(thread_map(jobs, threads=2))

        forecasts = np.column_stack([forecast(design) for forecast in forecasters])
        heard = design.for_stack(forecasts)
        weights = stack.walk_forward(heard, updates)

        errors = heard.labels - weights.predict(forecasts, heard.times)
        calibration = Calibration.from_arrays(fitted).walk_forward(
            errors, design.times, design.context, updates, self._levels
        )
        state = _State(setup, forecasters, weights, calibration)
        if pretrained.SHARE not in fitted:
            return state
        past = pretrained.chronos(self.checkpoint).update(fitted, design.rows, until)
        return replace(
            state, pretrained_share=float(fitted[pretrained.SHARE]), pretrained_past=past
        )

    def predict(self, state: "_State", rows: Rows) -> Forecast:
        design = state.setup.design(rows)
        forecasts = np.column_stack([forecast(design) for forecast in state.forecasters])
        stacked = state.weights.predict(forecasts, design.issues.pooled(state.setup.lead_bands))
        correction, offsets = state.calibration.predict(design.context)
        forecast = stacked + correction
        columns = {"forecast": forecast}
        columns |= dict(zip(self.quantile_levels, forecast + offsets.T, strict=True))
        loads = {name: design.load(change) for name, change in columns.items()}
        if not state.pretrained_share:
            return loads
        theirs = pretrained.chronos(self.checkpoint).predict(state.pretrained_past, design.rows)
        shift = state.pretrained_share * np.nan_to_num(theirs["forecast"] - loads["forecast"])
        return {name: load + shift for name, load in loads.items()}

    def past_errors(self, state: "_State") -> PastErrors:
        return state.calibration.past

    def weights(self, fitted: Fitted) -> dict[str, float]:
        """Each expert's weight at the cut-off, as a mean over the bands of lead times."""
        share = float(fitted.get(pretrained.SHARE, np.array(0)))
        weights = (1 - share) * Stack.from_arrays(fitted).solve().mean(axis=0)
        found = dict(zip(map(str, fitted["experts"]), weights.tolist(), strict=True))
        return found | {"chronos": share} if share else found

    def _experts(self, design: Design) -> dict[str, Expert]:
        encoding = design.setup.encoding
        experts: dict[str, Expert] = {
            "ridge": RidgeExpert(),
            "network": NetworkExpert(self.seed),
            "profile": ProfileExpert(),
        }
        # On load, temperature and calendar alone, trees cost more time than they are worth.
        if encoding.extras or encoding.forecasts:
            experts["trees"] = TreesExpert()
        return experts | {name: KnownLoad(name) for name in design.inputs.ready_forecasts}

    @property
    def _levels(self) -> Floats:
        return np.array(list(self.quantile_levels.values()))


@dataclass(frozen=True)
class _State:
    """A fit with all that it has learned since its cut-off."""

    setup: Setup
    forecasters: list[Forecaster]
    weights: WeightHistory
    calibration: CalibrationHistory
    pretrained_share: float = 0.0
    pretrained_past: Any = None
