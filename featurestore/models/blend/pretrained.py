"""A pretrained model as the blend's last expert.

It takes seconds for each forecast, so it auditions on only a few issues, and the share that it
earns there is kept until the next fit. No forecast has to be made again to update it.
"""

from typing import TYPE_CHECKING, cast

import numpy as np

from featurestore.models.base import Fitted
from featurestore.models.blend.stacking import LEAST_WEIGHT, error_products, least_variance
from featurestore.models.optional import OPTIONAL, adapter
from featurestore.models.rows import Floats, Rows

if TYPE_CHECKING:
    from featurestore.models.adapters.chronos import Chronos

SHARE = "chronos_share"
_ISSUES = 16
_SHRINKAGE = 0.25  # So few issues tell the errors' sizes far better than their correlation.


def chronos(checkpoint: str) -> "Chronos":
    return cast("type[Chronos]", adapter(OPTIONAL["chronos"]))(checkpoint)


def audition(model: "Chronos", rows: Rows, replayed: Rows, others: Floats) -> Fitted:
    """Its fit and its share beside the `others`' forecasts of the replay. Empty if it earns none."""
    issued = replayed.times("issued_at")
    issues = np.unique(issued)
    # Over the later half, where the others have had most to learn from.
    chosen = issues[np.linspace(len(issues) // 2, len(issues) - 1, _ISSUES).astype(int)]
    heard = np.isin(issued, chosen)
    own = model.predict(model.past(rows), replayed.where(heard))["forecast"]
    errors = np.column_stack([others[heard], own]) - replayed.column("first_actual")[heard, None]
    errors = errors[np.isfinite(errors).all(axis=1)]
    if not len(errors):
        return {}
    share = least_variance(error_products(errors), _SHRINKAGE)[1]
    return model.fit(rows) | {SHARE: np.array(share)} if share >= LEAST_WEIGHT else {}
