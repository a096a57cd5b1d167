"""Finds Meteostat's stations near a point, and says how well each has reported."""

import math
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import meteostat
from meteostat import config

from featurestore.errors import UserError
from featurestore.project.services import Point
from featurestore.sources.services.meteostat import meteostat_web
from featurestore.sources.services.web import DownloadError, Reply

GOOD_COVERAGE = 0.8
RADIUS_KM = 100.0

_HOURLY = [
    "hourly",
    "isd_lite",
    "metar",
    "dwd_hourly",
    "dwd_poi",
    "eccc_hourly",
    "gsa_hourly",
    "gsa_synop",
]
_CHOSEN = 3
_RECENT = timedelta(days=5 * 365)
SILENT_AFTER = timedelta(days=60)  # The inventory is not brought up to date every day.


@dataclass(frozen=True)
class Station:
    """A weather station. `first`, `last` and `coverage` are of its observed hourly temperatures.

    `coverage` is their share of a period; None where the list of stations has no inventory.
    """

    id: str
    name: str
    country: str
    latitude: float
    longitude: float
    elevation: float | None
    km: float
    first: date | None
    last: date | None
    coverage: float | None


def stations_near(
    point: Point, radius_km: float = RADIUS_KM, period: tuple[date, date] | None = None
) -> list[Station]:
    """Nearest first. Coverage is of the period, by default the last five years."""
    today = datetime.now(UTC).date()
    _refresh_list()
    found = meteostat.stations.nearby(meteostat.Point(*point), radius=radius_km * 1000, limit=500)
    if found.empty:
        raise UserError(
            f"Meteostat has no station within {radius_km:g} km of {point[0]:g},{point[1]:g}. The "
            "latitude comes first, and a longitude to the west is negative. `fs stations --radius` "
            "looks further."
        )
    inventory, stations = _reported(list(found.index)), []
    for row in found.reset_index().to_dict("records"):
        spans = inventory.get(row["id"], [])
        has_elevation = row["elevation"] is not None and not math.isnan(row["elevation"])
        station = Station(
            id=row["id"],
            name=row["name"],
            country=row["country"],
            latitude=row["latitude"],
            longitude=row["longitude"],
            elevation=row["elevation"] if has_elevation else None,
            km=round(row["distance"] / 1000, 1),
            first=min((first for first, _, _ in spans), default=None),
            last=max((last for _, last, _ in spans), default=None),
            coverage=_coverage(spans, *(period or (today - _RECENT, today))) if inventory else None,
        )
        stations.append(station)
    return stations


def best_stations(stations: list[Station], until: date | None = None) -> list[Station]:
    """The nearest that report and have good coverage; without an inventory, just the nearest.

    A station that has stopped gives a live forecast nothing. It is chosen after those that have not,
    and only if it lasted `until` the period's end, or has the history that they lack.
    """
    if any(station.coverage is None for station in stations):
        return stations[:_CHOSEN]
    fullest = sorted((s for s in stations if s.coverage), key=lambda s: -(s.coverage or 0))
    good = [s for s in stations if (s.coverage or 0) >= GOOD_COVERAGE]
    newest = max((s.last for s in stations if s.last), default=date.max)

    def lasting(among: list[Station], day: date) -> list[Station]:
        return [s for s in among if s.last and s.last >= min(day, newest) - SILENT_AFTER]

    if live := lasting(good, newest):
        ranked = live + lasting(good, until or newest)
    else:
        ranked = lasting(fullest, newest)[:1] + (good or fullest)
    return list(dict.fromkeys(ranked))[:_CHOSEN]


def doubt_about(chosen: list[Station]) -> str | None:
    """Why `best_stations` may not serve a live forecast, if there is a reason."""
    if any(station.coverage is None for station in chosen):
        return (
            "Meteostat's list does not say today which stations report, so these are only the "
            "nearest. Some may have no observations: check them with `fs stations` later."
        )
    last = max((station.last for station in chosen if station.last), default=None)
    if last and last < datetime.now(UTC).date() - SILENT_AFTER:
        return (
            f"Meteostat lists no observation from these stations after {last}. For live forecasts, "
            "look further with `fs stations LAT,LON --radius 300`."
        )
    return None


def _reported(ids: list[str]) -> dict[str, list[tuple[date, date, float]]]:
    """For each station, the (first day, last day, share of hours) of each hourly provider."""
    if not _has_inventory(Path(config.stations_db_file)):
        return {}
    with closing(meteostat.stations.connect()) as db:
        rows = db.execute(
            "select station, provider, start, end, completeness from inventory where parameter = "
            f"'temp' and start > '' and end > '' and station in ({', '.join('?' * len(ids))})",
            ids,
        ).fetchall()
    whole = 100 if any((row[-1] or 0) > 1 for row in rows) else 1  # Its scale is not documented.
    spans: dict[str, list[tuple[date, date, float]]] = {row[0]: [] for row in rows}
    for station, provider, start, end, completeness in rows:
        if provider in _HOURLY:
            share = 1.0 if completeness is None else completeness / whole
            spans[station].append(
                (date.fromisoformat(start[:10]), date.fromisoformat(end[:10]), share)
            )
    return spans


def _has_inventory(path: Path) -> bool:
    """The list at Meteostat's fallback address has none."""
    with closing(sqlite3.connect(path)) as db:
        return bool(db.execute("select 1 from sqlite_master where name = 'inventory'").fetchall())


def _coverage(spans: list[tuple[date, date, float]], first: date, last: date) -> float:
    """The mean, over the period's weeks, of the best provider's share."""
    days = [first + timedelta(days=n) for n in range(0, (last - first).days + 1, 7)]
    shares = (max((share for a, b, share in spans if a <= day <= b), default=0.0) for day in days)
    return round(sum(shares) / len(days), 2)


def _refresh_list() -> None:
    """Keeps the library's list of stations fresh. Its own download would keep a broken one."""
    path = Path(config.stations_db_file)
    is_fresh = path.exists() and time.time() - path.stat().st_mtime < config.stations_db_ttl
    if is_fresh and _has_inventory(path):
        return
    cause = "no address is set"
    with meteostat_web() as web:
        for url in config.stations_db_endpoints:
            try:
                _save(web.get(url, _checked_list), path)
                return
            except DownloadError as error:
                cause = str(error)
    if not path.exists():
        raise UserError(
            f"Meteostat's list of stations could not be downloaded: {cause}. Try again later."
        )
    config.stations_db_ttl = 10**12  # An old list is better than none.


def _checked_list(reply: Reply) -> bytes:
    if reply.status != 200:
        raise reply.refusal()
    # The header states the size of a page, and how many there are.
    size = int.from_bytes(reply.body[16:18]) * int.from_bytes(reply.body[28:32])
    if not reply.body.startswith(b"SQLite format 3\0") or len(reply.body) < max(size, 512):
        raise DownloadError("the reply is cut short, or is not a database")
    return reply.body


def _save(content: bytes, path: Path) -> None:
    draft = path.with_name(f".{path.name}.{uuid4().hex[:6]}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise UserError(
            f"{path} cannot be written: {error.strerror}. Set MS_STATIONS_DB_FILE to another place."
        ) from None
