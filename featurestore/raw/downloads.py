"""Downloads what the weather services have that the warehouse lacks, as changes to deliver."""

import hashlib
from datetime import datetime

import polars as pl

from featurestore.project import Kind, Project, Source, WeatherSource
from featurestore.raw.changes import Change, download_folder
from featurestore.raw.deliveries import current_deliveries
from featurestore.raw.fetched import Fetched
from featurestore.raw.ledger import Ledger, SeenFile
from featurestore.sources.reading import Reading
from featurestore.sources.services.pieces import CURRENT_FORECAST, Need, Part, Piece
from featurestore.sources.services.web import DownloadError, attempt_all
from featurestore.sources.times.clocks import INSTANT
from featurestore.storage.database import Connection, frame
from featurestore.storage.fingerprints import fingerprint

Outcome = dict[Kind, Part] | DownloadError


def download(db: Connection, project: Project, ledger: Ledger, *, replaying: bool) -> Fetched:
    """`ledger` is the coming build's. `db` must hold its load, whose span decides the periods."""
    deliveries, fetched = current_deliveries(db, project, ledger), Fetched()
    span = deliveries.filter(kind="load").select(pl.min("first_at"), pl.max("last_at"))
    first, last = span.cast(INSTANT).row(0)
    for source in project.sources():
        if not source.service:
            continue
        need = Need(
            now=ledger.built_at,
            replaying=replaying,
            load_span=(first, last) if first else None,
            horizon_seconds=max((task.horizon.end for task in project.task.values()), default=0),
            interval_seconds=project.interval.seconds,
            fetched_runs={name: _fetched_runs(db, source, name, ledger) for name in source.places},
        )
        held = deliveries.filter(source=source.label)
        outcomes = _fetch(source, need, ledger, set(held["file"]))
        for station in source.places:
            own = [(piece, outcome) for piece, outcome in outcomes if piece.station == station]
            fetched.add(_sorted_out(source, station, own, station in held["name"], ledger))
    return fetched


def _fetched_runs(db: Connection, source: Source, station: str, ledger: Ledger) -> list[datetime]:
    builds = frame(
        db,
        "select built_at from meta.files join meta.builds using (build_id) "
        "where source = :source and file = :file and build_id >= :since_build",
        source=source.label,
        file=download_folder(source, station) + CURRENT_FORECAST,
        since_build=ledger.generations[source.label].build_id,
    )
    return builds["built_at"].to_list()


def _fetch(
    source: Source, need: Need, ledger: Ledger, files_with_values: set[str]
) -> list[tuple[Piece, Outcome]]:
    if isinstance(source, WeatherSource) and source.open_meteo:
        from featurestore.sources.services import open_meteo

        plan, at_once = open_meteo.pieces(source, need), open_meteo.AT_ONCE
    else:
        from featurestore.sources.services import meteostat

        assert isinstance(source, WeatherSource)
        plan, at_once = meteostat.pieces(source, need), meteostat.AT_ONCE

    def is_due(piece: Piece) -> bool:
        file = _file(source, piece, source.kind)
        seen = ledger.files.get((source.label, file))
        if piece.stage is None or seen is None:
            return True
        if file in files_with_values:
            return not seen.stat.startswith(_progress(source, piece))
        return seen.stat != _stat(source, piece)  # A period is only empty at the server asked.

    with plan as pieces:
        due = list(filter(is_due, pieces))
        outcomes = attempt_all(
            [piece.fetch for piece in due], at_once, f"Downloading {source.label}"
        )
    return list(zip(due, outcomes, strict=True))


def _sorted_out(
    source: Source,
    station: str,
    outcomes: list[tuple[Piece, Outcome]],
    has_values: bool,
    ledger: Ledger,
) -> Fetched:
    """One station's downloads as changes, notes and failures."""
    assert source.service
    place, service, fetched = source.places[station], source.service.name, Fetched()
    where = f"[{source.label}], station {station}" + (f" ({place})" if place != station else "")
    failed: dict[str, list[str]] = {}
    changes, empty = [], []
    for piece, outcome in outcomes:
        if isinstance(outcome, DownloadError):
            failed.setdefault(str(outcome), []).append(piece.period)
            continue
        has_values |= not all(part.found_nothing for part in outcome.values())
        if piece.stage and outcome[source.kind].found_nothing:
            empty.append(piece.period)
        changes += [_change(source, piece, kind, part) for kind, part in outcome.items()]
    for cause, periods in failed.items():
        fetched.fail(f"{where}, {_listed(periods)}: not downloaded from {service}", cause)
    if not has_values:  # The id or the address may be wrong, so no year is settled as empty.
        if changes and not failed:
            fetched.notes.append(
                f"{where}: {service} has nothing at all for it. Check it against "
                "`fs stations LAT,LON`. Every build asks again."
            )
        return fetched
    if empty:
        fetched.notes.append(f"{where}: {service} has nothing for {_listed(empty)}.")
    fetched.changes = [c for c in changes if _is_new(c, ledger)]
    return fetched


def _is_new(change: Change, ledger: Ledger) -> bool:
    return change.seen != ledger.files.get((change.source.label, change.file))


def _change(source: Source, piece: Piece, kind: Kind, part: Part) -> Change:
    seen = SeenFile(_stat(source, piece), hashlib.sha256(part.content).hexdigest())
    return Change(
        source, kind, _file(source, piece, kind), seen, lambda _: [Reading(part.rows, [])]
    )


def _file(source: Source, piece: Piece, kind: Kind) -> str:
    ending = "" if kind == source.kind else " forecast"
    return download_folder(source, piece.station) + piece.period + ending


def _stat(source: Source, piece: Piece) -> str:
    """An open piece is asked for by every build, so its server need not be remembered."""
    return _progress(source, piece) + (f" {fingerprint(piece.server)}" if piece.stage else "")


def _progress(source: Source, piece: Piece) -> str:
    return f"{piece.stage or 'open'} {fingerprint(sorted(source.extras))}"


def _listed(periods: list[str]) -> str:
    first, *others = sorted(periods)
    if len(others) > 5:
        return f"{len(periods)} periods from {first} to {others[-1]}"
    return ", ".join([first, *others])
