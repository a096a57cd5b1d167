"""Runs every check over the warehouse."""

from pathlib import Path

import polars as pl

from featurestore.checks.quality import arrivals, clocks, values
from featurestore.checks.quality.climate import climate, sparse_weather
from featurestore.checks.quality.dips import dips
from featurestore.checks.quality.findings import Finding, Review
from featurestore.checks.quality.guarded import guarded_load, guarded_temperature
from featurestore.checks.quality.operation import last_look, operation
from featurestore.checks.quality.running_totals import running_totals
from featurestore.checks.quality.timelines import timelines
from featurestore.checks.quality.totals import unexplained
from featurestore.compute.progress import track
from featurestore.pipeline.inputs import BEGINNING, read_inputs
from featurestore.project import parse_project
from featurestore.raw.ledger import read_ledger
from featurestore.sql import statement
from featurestore.stages.guard.versions import microseconds
from featurestore.stages.history import History
from featurestore.storage.database import Connection, frame, value
from featurestore.storage.results import RESULTS, attach_results

_VALUES_PER_BATCH = 2_000_000
_SERIES_CHECKS = [
    values.gaps,
    values.stuck,
    values.levels,
    running_totals,
    clocks.stamps,
    clocks.quiet_hour,
    clocks.daylight_saving,
]


def review(db: Connection, store: Path) -> Review:
    """What looks wrong in the data and in the operation, with the serious findings first."""
    if not value(db, "select count(*) from duckdb_databases() where database_name = 'results'"):
        attach_results(db, store.with_name(RESULTS.file_name))
    data = review_data(db, store)
    findings = [*operation(db, store), *sorted(data.findings, key=lambda f: f.subject)]
    return Review(data.series, sorted(findings, key=lambda f: f.severity != "serious"))


def review_data(db: Connection, store: Path) -> Review:
    ledger = read_ledger(db)
    project = parse_project(ledger.project_text)
    inputs = read_inputs(db, project, ledger)
    findings: list[Finding] = []
    came, spans = [], []
    batches = (
        inputs.deliveries.filter(kind="load")
        .group_by(series="name")
        .agg(pl.sum("value_count"))
        .sort("series")
        .with_columns(batch=pl.col("value_count").cum_sum() // _VALUES_PER_BATCH)
        .partition_by("batch")
    )
    for batch in track(batches or [pl.DataFrame(schema={"series": pl.String})], "Checking"):
        rows = frame(db, statement("checks/checked_values"), checked=batch)
        is_own = pl.col("series").is_in(batch["series"].implode()).fill_null(True)
        events = inputs.events.filter(is_own)
        rows = rows.with_columns(is_vouched=values.covered(events, "vouch", project))
        spans.append(values.coverage(rows))
        findings += map(_emptied, batch.join(spans[-1], on="series", how="anti")["series"])
        findings += values.spikes(rows, project, events)
        for line in timelines(rows, History(db, project, batch["series"].to_list())):
            findings += [*guarded_load(line), *dips(line)]
        findings += (finding for check in _SERIES_CHECKS for finding in check(rows, project))
        if feeds := inputs.feeds(db, "load", dict.fromkeys(batch["series"], BEGINNING)):
            came.append(arrivals.arrivals(feeds, "load"))
    if feeds := inputs.feeds(db, "weather", dict.fromkeys(inputs.deliveries["name"], BEGINNING)):
        came.append(arrivals.arrivals(feeds, "weather"))
        findings += [*arrivals.patchy_stations(feeds), *climate(db)]
    findings += [*sparse_weather(db, project), *unexplained(db)]
    for region in frame(db, "select distinct region from history.weather")["region"]:
        findings += guarded_temperature(History(db, project, []), region)

    findings += arrivals.staleness(inputs, microseconds(last_look(store, ledger)))
    everything = pl.concat(came)
    findings += arrivals.delays(everything, inputs)
    assumed = (
        everything.filter(pl.col("source").str.starts_with("load."))
        .group_by(series="name")
        .agg(assumed=100 * pl.sum("assumed") / pl.sum("len"))
    )
    series = pl.concat(spans).join(assumed, on="series", how="left", maintain_order="left")
    return Review(series, findings)


def _emptied(series: str) -> Finding:
    message = (
        "All its values have been withdrawn, so it has no load. Check its file; if the series is "
        "gone for good, `fs build --restate` its source."
    )
    return Finding("empty", "serious", series, message)
