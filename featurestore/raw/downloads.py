"""Downloads what the weather services have that the warehouse lacks, as changes to deliver."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import polars as pl

from featurestore.compute.progress import track
from featurestore.project import ForecastSource, Kind, Project, Source
from featurestore.raw.changes import Change, download_folder
from featurestore.raw.deliveries import current_deliveries
from featurestore.raw.fetched import Fetched
from featurestore.raw.ledger import Ledger, SeenFile
from featurestore.sources.reading import Reading
from featurestore.sources.services.pieces import CURRENT_FORECAST, Need, Part, Piece
from featurestore.sources.services.web import DownloadError
from featurestore.sources.times.clocks import INSTANT
from featurestore.sql import literal
from featurestore.storage.database import Connection, frame
from featurestore.storage.fingerprints import fingerprint

Outcome = dict[Kind, Part] | DownloadError


def download(db: Connection, project: Project, ledger: Ledger, *, replaying: bool) -> Fetched:
    deliveries, done = current_deliveries(db, project, ledger), Fetched()
    span = deliveries.filter(kind="load").select(pl.min("first_at"), pl.max("last_at"))
    first, last = span.cast(INSTANT).row(0)
    horizon = max((task.horizon.end for task in project.task.values()), default=0)
    interval = project.interval.seconds
    for source in project.sources():
        if source.service:
            runs = {name: _fetched_runs(db, source, name, ledger) for name in source.places}
            need = Need(
                ledger.built_at, replaying, first and (first, last), horizon, interval, runs
            )
            held = set(deliveries.filter(source=source.label)["name"])
            outcomes = _fetch(source, need, ledger)
            for station in source.places:
                own = [(piece, got) for piece, got in outcomes if piece.station == station]
                _sort_out(source, station, own, station in held, ledger, done)
    return done


def _fetched_runs(db: Connection, source: Source, station: str, ledger: Ledger) -> list[datetime]:
    query = f"""
        select built_at from meta.files join meta.builds using (build_id)
        where source = {literal(source.label)}
            and file = {literal(download_folder(source, station) + CURRENT_FORECAST)}
            and build_id >= {ledger.generations[source.label].build_id}"""
    return frame(db, query)["built_at"].to_list()


def _fetch(source: Source, need: Need, ledger: Ledger) -> list[tuple[Piece, Outcome]]:
    if isinstance(source, ForecastSource):
        from featurestore.sources.services import open_meteo

        plan, at_once = open_meteo.pieces(source, need), open_meteo.AT_ONCE
    else:
        from featurestore.sources.services import meteostat

        plan, at_once = meteostat.pieces(source, need), meteostat.AT_ONCE

    def is_due(piece: Piece) -> bool:
        seen = ledger.files.get((source.label, _file(source, piece, source.kind)))
        return piece.stage is None or seen is None or seen.stat != _stat(source, piece)

    with plan as pieces:
        due, pool = list(filter(is_due, pieces)), ThreadPoolExecutor(at_once)
        try:
            jobs = [pool.submit(_attempt, piece) for piece in due]
            outcomes = [job.result() for job in track(jobs, f"Downloading {source.label}")]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
    return list(zip(due, outcomes, strict=True))


def _attempt(piece: Piece) -> Outcome:
    try:
        return piece.fetch()
    except DownloadError as error:
        return error


def _sort_out(
    source: Source,
    station: str,
    outcomes: list[tuple[Piece, Outcome]],
    has_values: bool,
    ledger: Ledger,
    done: Fetched,
) -> None:
    """Turns one station's downloads into changes and failures. A failure records nothing."""
    assert source.service
    place = source.places[station]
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
    done.failures += [
        f"{where}, {_listed(periods)}: not downloaded from {source.service.name}, because {cause}. "
        "The next build tries again."
        for cause, periods in failed.items()
    ]
    if not has_values:  # The id or the address may be wrong, so no year is settled as empty.
        if changes and not failed:
            done.notes.append(
                f"{where}: {source.service.name} has nothing at all for it. Check it against "
                "`fs stations LAT,LON`. Every build asks again."
            )
        return
    if empty:
        done.notes.append(f"{where}: {source.service.name} has nothing for {_listed(empty)}.")
    done.changes += [c for c in changes if c.seen != ledger.files.get((source.label, c.file))]


def _change(source: Source, piece: Piece, kind: Kind, part: Part) -> Change:
    seen = SeenFile(_stat(source, piece), hashlib.sha256(part.content).hexdigest())
    return Change(
        source, kind, _file(source, piece, kind), seen, lambda _: [Reading(part.rows, [])]
    )


def _file(source: Source, piece: Piece, kind: Kind) -> str:
    ending = "" if kind == source.kind else " forecast"
    return download_folder(source, piece.station) + piece.period + ending


def _stat(source: Source, piece: Piece) -> str:
    return f"{piece.stage or 'open'} {fingerprint(sorted(source.extras))}"


def _listed(periods: list[str]) -> str:
    first, *others = sorted(periods)
    if len(others) > 5:
        return f"{len(periods)} periods from {first} to {others[-1]}"
    return ", ".join([first, *others])
