"""Signs that a region's temperature is in the wrong unit or zone."""

from collections.abc import Iterator

from featurestore.checks.quality.findings import Finding
from featurestore.sql import statement
from featurestore.storage.database import Connection

_HOTTEST, _COLDEST = 55, -70
_WARMEST_HOURS = (11.5, 18.0)


def climate(db: Connection) -> Iterator[Finding]:
    regions = db.execute(statement("checks/regional_climate")).fetchall()
    for region, days, hottest, coldest, swing, warmest_hour in regions:
        frozen_all_year = days > 300 and hottest < 5
        if hottest > _HOTTEST or coldest < _COLDEST or frozen_all_year:
            guess = "K" if hottest > 200 else "F" if hottest > _HOTTEST else "C"
            yield Finding(
                "unit",
                "serious",
                f"region {region}",
                f"Its temperature runs from {coldest:.0f} to {hottest:.0f} °C. Its source probably "
                f'needs unit = "{guess}".',
            )
        if days >= 14 and swing > 1 and not _WARMEST_HOURS[0] <= warmest_hour <= _WARMEST_HOURS[1]:
            yield Finding(
                "zone",
                "serious",
                f"region {region}",
                f"Its days are warmest at {warmest_hour:.0f}:00 local time, not in the afternoon. "
                "Check the `timezone` of its weather source.",
            )
