"""Fingerprints of where each series' numbers come from, which a saved fit is only good for."""

from collections import defaultdict

from featurestore.features.totals import read_totals
from featurestore.project import Project, Source
from featurestore.raw.ledger import read_ledger
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch
from featurestore.storage.fingerprints import fingerprint


def input_fingerprints(db: Connection, project: Project) -> dict[str, str]:
    """For each series, a fingerprint of its own sources and of its region's weather.

    It changes when one of those sources is added, removed or restated, or gets another unit, delay
    or priority, and when the region gets other stations or weights. New data leave it as it is.
    """
    generations = read_ledger(db).generations
    settings = {
        source.label: _settings(source, generations[source.label].build_id)
        for source in project.sources()
        if source.label in generations
    }
    of_series: dict[str, set[str]] = defaultdict(set)
    of_station: dict[str, set[str]] = defaultdict(set)
    for kind, name, label in fetch(db, statement("runs/sources_by_name")):
        if label in settings:
            (of_series if kind == "load" else of_station)[name].add(settings[label])
    plans = [settings.get(source.label) for source in project.known_ahead.values()]

    def weather_of(region: str) -> str:
        weights = project.region[region].weights if region in project.region else None
        sources = {one for station in weights or of_station for one in of_station[station]}
        return fingerprint(sorted((weights or {}).items()), sorted(sources))

    sums = read_totals(db).sums  # What a series without sources is made of.
    regions = dict(fetch(db, "select series, region from meta.series"))
    weather = {region: weather_of(region) for region in set(regions.values())}
    return {
        series: fingerprint(sorted(of_series[series]) or sums.get(series), weather[region], plans)
        for series, region in regions.items()
    }


def _settings(source: Source, restated_by: int) -> str:
    unit = str(getattr(source, "unit", None))
    places = sorted(source.places.items())
    return fingerprint(
        source.label, restated_by, unit, source.delay_seconds, source.priority, places
    )
