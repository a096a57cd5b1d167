"""Signs that a region's temperature is in the wrong unit or zone, or too sparse."""

from collections.abc import Iterator

from featurestore.checks.quality.findings import Finding, severity
from featurestore.project import DAY, Project
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch

_HOTTEST, _COLDEST = 55, -70
_WARMEST_HOURS = (11.5, 18.0)
_FEWEST_DAYS, _DENSE_SHARE, _USABLE_SHARE = 10, 0.8, 0.5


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


def sparse_weather(db: Connection, project: Project) -> Iterator[Finding]:
    """Readings so far apart that the gaps between them are not filled."""
    steps_a_day = DAY // project.interval.seconds
    regions = fetch(db, statement("checks/weather_density"), steps_a_day=steps_a_day)
    for region, is_forecast, days, share in regions:
        if days >= _FEWEST_DAYS and share < _DENSE_SHARE:
            yield Finding(
                "sparse_weather",
                severity(share <= _USABLE_SHARE),
                f"region {region}",
                f"Its {'forecasts' if is_forecast else 'observations'} give a temperature for only "
                f"{share:.0%} of a day's intervals, since gaps over 6 h stay empty. Use weather "
                'that comes at least every 6 h, or interval = "1d".',
            )
