"""The parameter `quantiles`: whole percentages with `/` between them."""

from typing import Annotated

from msgspec import Meta

Percentages = Annotated[str, Meta(pattern=r"^0?[1-9]\d?(/0?[1-9]\d?)*$")]
USUAL_QUANTILES = "5/10/50/90/95"


def levels_of(percentages: str) -> dict[str, float]:
    """Each quantile's column, and its level from 0 to 1."""
    percents = sorted({int(percent) for percent in percentages.split("/")})
    return {f"q{percent:02}": percent / 100 for percent in percents}
