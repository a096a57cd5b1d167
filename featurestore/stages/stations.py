"""Learned station weights: each series' own mix of its region's weather stations.

The mix is found by greedy forward selection with replacement. Starting from the equal mean, it adds
the station that most lowers the error of a small regression of the load on the temperature.
"""

from dataclasses import dataclass, replace

import numpy as np
from msgspec import Struct

from featurestore.models.rows import Floats, Integers
from featurestore.stages.guard.versions import NO_VERSION, Versions, combined_moments

_FEWEST_DAYS, MOST_DAYS = 28, 1100
_PICKS = 8
_DAYS_PER_PRIOR_PICK = (
    150  # With that many days the equal mean counts as one pick; with fewer, more.
)
_PARTS_OF_DAY, _SAMPLES_A_PART = 4, 2
_KNOT_QUANTILES = (0.15, 0.4, 0.6, 0.85)
_LARGEST_DEPARTURE = 15.0  # In °C from the other stations. Beyond it, a station counts as silent.


class StationWeights(Struct, frozen=True):
    """Each station's weight, and its usual offset from the region's median in °C."""

    weights: dict[str, float]
    offsets: dict[str, float]


@dataclass(frozen=True)
class Panel:
    """A region's stations side by side: `values` has a column each, and a row per version.

    There is a version for each step and each moment at which any station's value for it changed.
    """

    stations: list[str]
    versions: Versions
    values: Floats

    @staticmethod
    def of(stations: dict[str, Versions]) -> "Panel":
        steps, times, until = combined_moments(
            np.concatenate([own.step for own in stations.values()]),
            np.concatenate([own.available for own in stations.values()]),
            np.concatenate([own.superseded for own in stations.values()]),
        )
        places = [own.standing(steps, times) for own in stations.values()]
        pairs = list(zip(stations.values(), places, strict=True))
        values = np.column_stack([own.values_at(found) for own, found in pairs])
        is_observed = np.any(
            [~own.is_forecast[found] & (found != NO_VERSION) for own, found in pairs], 0
        )
        never = np.zeros(len(steps), bool)
        versions = Versions(steps, times, until, values[:, 0], ~is_observed, never, never)
        is_known = np.count_nonzero(~np.isnan(values), axis=1) > 0
        return Panel(list(stations), versions[is_known], values[is_known])

    def offsets(self, at: int) -> dict[str, float]:
        """How much warmer than the stations' median each usually is, as known at a time."""
        values = self.values[(self.versions.available <= at) & (self.versions.superseded > at)]
        departures = values - _medians(values)[:, None]
        return {
            station: float(offset)
            for station, offset in zip(self.stations, _medians(departures.T), strict=True)
            if not np.isnan(offset)
        }

    def completed(self, offsets: dict[str, float]) -> "Panel":
        """The panel of those stations, with the others standing in for one that is silent or wild."""
        own = np.array([offsets.get(station, 0.0) for station in self.stations])
        levelled = self.values - own
        median = _medians(levelled)[:, None]
        is_sound = np.abs(levelled - median) <= _LARGEST_DEPARTURE
        common = _medians(np.where(is_sound, levelled, np.nan))[:, None]
        common = np.where(np.isnan(common), median, common)
        levelled = np.where(is_sound, levelled, common)
        columns = dict(zip(self.stations, levelled.T, strict=True))
        values = [
            columns.get(station, common[:, 0]) + offset for station, offset in offsets.items()
        ]
        return Panel(list(offsets), self.versions, np.column_stack(values))

    def mixed(self, weights: dict[str, float]) -> Versions:
        """The versions of a completed panel's weighted mean."""
        # Unlike a matrix product, this rounds a version the same whatever versions are beside it.
        terms = (weights[name] * self.values[:, n] for n, name in enumerate(self.stations))
        return replace(self.versions, value=sum(terms, np.zeros(len(self.versions))))


def learn_weights(
    load: Floats, last_step: int, panel: Panel, steps_a_day: int, at: int
) -> dict[str, float] | None:
    """From a series' load up to `last_step`, and a completed panel as known at a time.

    None with too little history.
    """
    days = min(len(load) // steps_a_day, MOST_DAYS)
    parts = _PARTS_OF_DAY if steps_a_day % _PARTS_OF_DAY == 0 else 1
    if days < _FEWEST_DAYS:
        return None
    steps = np.arange(last_step + 1 - days * steps_a_day, last_step + 1).reshape(days, parts, -1)
    labels = load[len(load) - steps.size :].reshape(steps.shape).mean(axis=2)
    places = panel.versions.standing(steps[:, :, :: max(steps.shape[2] // _SAMPLES_A_PART, 1)], at)
    is_whole = ~np.isnan(labels).any(axis=1) & (places != NO_VERSION).all(axis=(1, 2))
    usable = np.flatnonzero(is_whole[1:] & is_whole[:-1]) + 1
    if len(usable) < _FEWEST_DAYS:
        return None

    temperatures = np.moveaxis(panel.values[places], -1, 0)  # By station, day, part and sample.
    regression = _Regression(
        labels[usable], usable, np.quantile(temperatures[:, usable], _KNOT_QUANTILES)
    )
    counts = np.full(len(temperatures), _DAYS_PER_PRIOR_PICK / len(usable) / len(temperatures))
    for _ in range(_PICKS):
        total = np.tensordot(counts, temperatures, 1)
        errors = [regression.error((total + one) / (counts.sum() + 1)) for one in temperatures]
        counts[np.argmin(errors)] += 1
    return dict(zip(panel.stations, (counts / counts.sum()).tolist(), strict=True))


class _Regression:
    """For each part of the day: load on a trend, the calendar, and two days' temperature."""

    def __init__(self, labels: Floats, days: Integers, knots: Floats) -> None:
        self.days, self.knots = days, knots
        turn = days * (2 * np.pi / 365.25)
        seasons = [wave(n * turn) for n in (1, 2) for wave in (np.sin, np.cos)]
        columns = [*(days % 7 == n for n in range(7)), days / days[-1]]
        calendar = np.column_stack(columns + seasons if np.ptp(days) > 365 else columns)
        # The calendar is the same for every mix, so it is taken out of both sides once.
        self.basis = np.linalg.qr(calendar)[0]
        self.labels = self._without_calendar(labels.T[:, :, None])

    def error(self, temperature: Floats) -> float:
        """The mean absolute error with a temperature that is by day, part and sample."""
        splines = [temperature, *(np.maximum(temperature - knot, 0) for knot in self.knots)]
        by_part = np.stack([spline.mean(axis=2).T for spline in splines], axis=-1)
        day_before = np.broadcast_to(by_part.mean(axis=0), by_part.shape)[:, self.days - 1]
        inputs = self._without_calendar(
            np.concatenate([by_part[:, self.days], day_before], axis=-1)
        )
        gram = inputs.mT @ inputs + np.eye(inputs.shape[-1])
        weights = np.linalg.solve(gram, inputs.mT @ self.labels)
        return float(np.abs(self.labels - inputs @ weights).mean())

    def _without_calendar(self, values: Floats) -> Floats:
        residuals: Floats = values - self.basis @ (self.basis.T @ values)
        return residuals


def _medians(values: Floats) -> Floats:
    """The median of each row's known values, or NaN. NumPy's own is slow, and warns of empty rows."""
    ordered, counts = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
    ordered = np.column_stack([ordered, np.full(len(values), np.nan)])
    rows = np.arange(len(values))
    medians: Floats = (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
    return medians
