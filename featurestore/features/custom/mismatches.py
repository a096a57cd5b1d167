"""Values that are not what they would have been at their time: what trials and audits find."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import polars as pl

from featurestore.errors import UserError, utc_text

Cause = Literal["future", "lookback", "others", "unstable", "store"]

_TOLD: dict[Cause, tuple[str, str, str]] = {
    "future": (
        "leaks the future",
        "when later rows are there, but {} without them",
        "Use only the current row and earlier ones.",
    ),
    "lookback": (
        "reaches past its lookback",
        "with all earlier rows, but {} with those of its lookback",
        "Declare a longer lookback, or bound its window.",
    ),
    "others": (
        "does not treat each series on its own",
        "among other series, but {} alone",
        "Partition every window and join by `series`, and take names from `series_name`.",
    ),
    "unstable": (
        "differs from run to run",
        "in one run, but {} in the next",
        "Use nothing random and not the computer's clock, and order every window.",
    ),
    "store": (
        "is not what was known",
        "in the store, but {} from the inputs known then",
        "If `fs build --full` does not put it right, report it as a fault.",
    ),
}


@dataclass(frozen=True)
class Mismatch:
    """One value, as it was `found` and as it was `expected` from what was known.

    `at` is the issue time where the cause is `store`, and otherwise the row's `valid_at`.
    """

    cause: Cause
    column: str
    series: str
    at: datetime
    found: object
    expected: object
    file: str | None = None
    target_at: datetime | None = None
    in_trial_gap: bool = False

    @property
    def message(self) -> str:
        fault, contrast, fix = _TOLD[self.cause]
        when = utc_text(self.at)
        if self.target_at:
            when += f", for {utc_text(self.target_at)},"
        if self.in_trial_gap:
            when += ", with spikes and gaps made for the trial,"
        values = f"{_shown(self.found)} {contrast.format(_shown(self.expected))}"
        return f'"{self.column}" {fault}: for "{self.series}" at {when} it is {values}. {fix}'


class UnsoundError(UserError):
    """A user's feature runs, but its values cannot be trusted. `mismatches` is the evidence."""

    def __init__(self, message: str, mismatches: Sequence[Mismatch] = ()) -> None:
        super().__init__(message)
        self.mismatches = mismatches


def differing(found: pl.Series, expected: pl.Series, size: float | None = None) -> pl.Series:
    """The rows where they differ by more than rounding does among values of about that size."""
    differs = found.ne_missing(expected)
    if found.dtype.is_float():
        size = typical_size(expected) if size is None else size
        differs &= ((found - expected).abs() > 1e-6 * size + 1e-9 * expected.abs()).fill_null(True)
    return differs.arg_true()


def typical_size(values: pl.Series) -> float:
    """The median, as a few huge values must not hide a difference among the rest."""
    middle = values.filter(values != 0).abs().median()
    return max(middle if isinstance(middle, float) else 0.0, 1e-6)


def _shown(value: object) -> str:
    if value is None:
        return "null"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
