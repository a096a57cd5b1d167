"""What every model does: say what it needs, fit, update and predict."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct
from numpy.typing import NDArray

from featurestore.models.rows import Floats, Integers, Rows
from featurestore.project import Target

Fitted = dict[str, NDArray[Any] | str]
"""All that a fit learned. It is saved as it is, so it holds only arrays and text."""

Forecast = dict[str, Floats]
"""`forecast` and any quantiles (`q10`, ...), with a value for every row."""


@dataclass(frozen=True)
class Needs:
    """What a model reads beside the task's features.

    `features` are names in the catalog; `recent_values` is the width of `Rows.recent`.
    """

    features: Sequence[str] = ()
    recent_values: int = 0


@dataclass(frozen=True)
class PastErrors:
    """Errors made ahead of time, each in units of the size that was expected of it.

    The times are in microseconds: each forecast's issue and target, and when its error was known.
    """

    scaled: Floats
    issued: Integers
    target: Integers
    known: Integers


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    """A forecasting method. Its fields are its parameters, as in `ar:window=30`."""

    # Raise it when the same rows would give another fit. Saved runs are then fitted again.
    version: ClassVar[int] = 1
    learns: ClassVar[bool] = True
    # A pretrained model forecasts a series however little of it there is to fit on.
    needs_history: ClassVar[bool] = True
    # A model that uses the task's features is fitted again without those that a row lacks.
    uses_features: ClassVar[bool] = False

    @property
    def is_saved(self) -> bool:
        """Whether a run keeps its fit. If not, the fit is made again from the store when needed."""
        return True

    @property
    def quantile_levels(self) -> dict[str, float]:
        """The quantiles that it gives: each one's column, and its level from 0 to 1."""
        return {}

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs()

    def fit(self, rows: Rows) -> Fitted:
        """Learns from the rows whose labels were known at the cut-off."""
        return {}

    def update(self, fitted: Fitted, rows: Rows, until: datetime) -> Any:
        """The state to predict from, for issues up to `until`. By default, the fit as it is.

        The rows are those whose labels have arrived since the cut-off. A model that learns from
        them keeps what it knew at each time, so that no forecast gains from a later label.
        """
        return fitted

    def predict(self, state: Any, rows: Rows) -> Forecast:
        """Each row's forecast as of its own issue; NaN where the model cannot say."""
        raise NotImplementedError

    def predict_batch(self, series: Iterable[tuple[Any, Rows]]) -> Iterator[Forecast]:
        """`predict` for many series, in order. A model that is quicker on several overrides it."""
        return (self.predict(state, rows) for state, rows in series)

    def past_errors(self, state: Any) -> PastErrors | None:
        """The errors of the months before the cut-off and all since, which shape sample paths."""
        return None

    def facts(self, fitted: Fitted) -> dict[str, float]:
        """What a fit decided that is worth reporting, such as its number of components."""
        return {}
