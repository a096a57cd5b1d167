"""Rows as the blend's experts take them: grouped, anchored, and with their design matrices."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import Struct

from featurestore.models.blend.calibration import Context
from featurestore.models.blend.encoding import Encoding
from featurestore.models.blend.inputs import Inputs
from featurestore.models.blend.timeline import Examples, Issues, Timeline
from featurestore.models.blend.weather_skill import Climatology
from featurestore.models.blend.winsorising import Winsoriser
from featurestore.models.rows import Floats, Integers, Rows, Singles
from featurestore.project import HOUR

_LEAD_BANDS = 64


class Setup(Struct, frozen=True):
    """What a fit settles first: how inputs are encoded, the groups, and each group's anchor.

    A group is known by its cell (see `_cells`), and an anchor by its row in `Inputs.anchors`.
    `start` is the fit's first issue.
    """

    encoding: Encoding
    winsoriser: Winsoriser
    climatology: Climatology
    cells: list[int]
    anchors: list[int]
    start: int

    @staticmethod
    def fit(rows: Rows) -> "Setup":
        # A clock change puts a few rows in cells of their own, which get no group.
        cells, counts = np.unique(_cells(rows), return_counts=True)
        cells = cells[counts >= 0.02 * np.median(counts.repeat(counts))]
        inputs, groups = Inputs(rows, Encoding.fit(rows)), _groups(rows, cells)
        labels = inputs.relative(rows.column("label"))
        errors = [np.bincount(groups, np.abs(labels - anchor)) for anchor in inputs.anchors]
        return Setup(
            encoding=inputs.encoding,
            winsoriser=Winsoriser.fit(rows, inputs.size),
            climatology=Climatology.fit(rows),
            cells=cells.tolist(),
            anchors=np.argmin(errors, axis=0).tolist(),
            start=int(rows.times("issued_at").view(np.int64)[0]),
        )

    def design(self, rows: Rows, label: str = "first_actual") -> "Design":
        if self.winsoriser.limits:
            rows = self.winsoriser.applied(rows, Inputs(rows, self.encoding).size)
        return Design(self, self.climatology.damped(rows), label)

    @property
    def lead_bands(self) -> Integers:
        """Each group's band of lead times, counted from the fit's first."""
        return np.unique(np.array(self.cells) % _LEAD_BANDS, return_inverse=True)[1]


@dataclass(frozen=True)
class Design:
    """Some rows under a fit's setup. If they are to be learned from, `label` names their labels.

    The experts forecast the change from an anchor: a known load that is already near the answer.
    """

    setup: Setup
    rows: Rows
    label: str

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.rows, self.setup.encoding)

    @cached_property
    def issues(self) -> Issues:
        cells = np.array(self.setup.cells)
        issued = self.rows.times("issued_at").view(np.int64)
        return Issues(issued, _groups(self.rows, cells), len(cells))

    @cached_property
    def times(self) -> Timeline:
        known, issues = self.rows.times("first_actual_at").view(np.int64), self.issues
        return Timeline(issues.issued, issues.group, issues.groups, known)

    @cached_property
    def anchor(self) -> Floats:
        chosen = np.array(self.setup.anchors)[self.issues.group]
        anchor: Floats = self.inputs.anchors[chosen, np.arange(len(self.rows))]
        return anchor

    @cached_property
    def matrices(self) -> tuple[Singles, Singles]:
        """The ridge's and the network's."""
        return self.inputs.matrices(self.anchor)

    @property
    def context(self) -> Context:
        targets = self.rows.times("target_at").view(np.int64)
        return Context(self.issues, self.inputs.conditions(), targets)

    def change(self, load: Floats) -> Floats:
        """Load as the experts forecast it: relative, and less the anchor."""
        return self.inputs.relative(load) - self.anchor

    def load(self, change: Floats) -> Floats:
        """The inverse of `change`."""
        return self.inputs.absolute(change + self.anchor)

    def examples(self, inputs: np.ndarray) -> Examples:
        return Examples(inputs, self.change(self.rows.column(self.label)), self.times)

    def for_stack(self, forecasts: Floats) -> Examples:
        """The experts' forecasts, a column each, with the rows grouped by lead alone."""
        return replace(self.examples(forecasts), times=self.times.pooled(self.setup.lead_bands))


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
