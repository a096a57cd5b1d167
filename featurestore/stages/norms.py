"""What the stages learn in a fit, for all models alike. It is saved with each model's own fit."""

from msgspec import Struct

from featurestore.stages.fallbacks import TrainingProfile
from featurestore.stages.guard.limits import Limits
from featurestore.stages.stations import StationWeights


class Norms(Struct, frozen=True):
    """Limits are None where there was too little to learn them from, and so are the rest."""

    profile: TrainingProfile
    load: Limits | None = None
    temperature: Limits | None = None
    stations: StationWeights | None = None
    label_range: tuple[float, float] | None = None
