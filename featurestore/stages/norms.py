"""What the stages learn in a fit, for all models alike. It is saved with each model's own fit."""

from msgspec import Struct

from featurestore.stages.fallbacks import TrainingProfile
from featurestore.stages.guard.limits import Limits


class Norms(Struct, frozen=True):
    """Limits are None where there was too little to learn them from, and so is `label_range`."""

    profile: TrainingProfile
    load: Limits | None = None
    temperature: Limits | None = None
    label_range: tuple[float, float] | None = None
