"""One audit from start to finish."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import duckdb
import polars as pl

from featurestore.checks.audit.cutting import as_known
from featurestore.checks.audit.sampling import sample_cases, with_targets
from featurestore.checks.quality.arrivals import arrivals
from featurestore.compute.progress import track
from featurestore.datasets.tasks import weather_mode
from featurestore.errors import UserError
from featurestore.features.catalog import Custom, Feature
from featurestore.features.custom.files import FOLDER, declared, feature_files, may_run
from featurestore.features.custom.findings import Finding, Flawed, differing
from featurestore.features.custom.readings import known_readings, steps_back
from featurestore.features.custom.runner import Runner
from featurestore.features.custom.trial import Trial
from featurestore.features.join import Join
from featurestore.pipeline.inputs import BEGINNING, Inputs, read_inputs
from featurestore.project import CustomFeature, Project
from featurestore.raw.ledger import read_ledger
from featurestore.sql import literal, statement
from featurestore.storage.database import Connection, frame, newest_build

_CASES_AT_ONCE = 200
_MOST_SAMPLES = 10_000


@dataclass
class Audit:
    """`cases` is (series, issued_at, reason). `failures` are users' features that do not run.

    `assumed` is the percentage of the audited series' values whose availability comes from `delay`.
    """

    cases: pl.DataFrame
    assumed: float
    features: int = 0
    values: int = 0
    findings: list[Finding] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.findings and not self.failures


def audit(db: Connection, folder: Path | None, samples: int, seed: int) -> Audit:
    if not 1 <= samples <= _MOST_SAMPLES or not 0 <= seed < 2**32:
        raise UserError(f"Give 1 to {_MOST_SAMPLES:,} samples, and a seed from 0 to {2**32 - 1}.")
    ledger = read_ledger(db)
    project = ledger.project
    inputs = read_inputs(db, project, ledger)
    cases = sample_cases(db, project, samples, seed)
    result = Audit(cases.select("series", "issued_at", "reason"), _assumed(db, inputs, cases))
    result.notes += [
        f"[task.{task.key}] uses perfect weather, which no forecast has. That is a leak by choice."
        for task in project.task.values()
        if task.weather == "perfect"
    ]
    with Runner() as runner:
        runnable = _try_files(db, project, folder, runner, seed, result)
        features = [
            f
            for f in inputs.features
            if not isinstance(f.definition, Custom) or any(f.name in r.columns for r in runnable)
        ]
        result.features = len(features)
        found: dict[str, Finding] = {}
        for part in track(list(cases.iter_slices(_CASES_AT_ONCE)), "Auditing"):
            spine = with_targets(part, project)
            stored = _joined(db, project, spine, features)
            with as_known(db, inputs, part) as scratch:
                built_in = [f for f in features if not isinstance(f.definition, Custom)]
                known = _joined(scratch, project, spine.with_columns(series="case"), built_in)
                for feature in runnable:
                    own = _custom(scratch, project, runner, feature, part)
                    known = known.join(own, on="case", how="left", maintain_order="left")
            result.values += stored.height * len(features)
            for finding in _compare(stored, known, features):
                found.setdefault(finding.column, finding)
        result.findings += found.values()
    return result


def _held_back(db: Connection, feature: CustomFeature) -> list[str]:
    """What the last build found in this very text, on rows that another sample may miss."""
    with suppress(duckdb.CatalogException):  # No build has had such a feature yet.
        query = (
            f"select problem from meta.custom_features where build_id = {newest_build(db)} and "
            f"fingerprint = {literal(feature.fingerprint)} and problem is not null"
        )
        return [problem for (problem,) in db.execute(query).fetchall()]
    return []


def _try_files(
    db: Connection, project: Project, folder: Path | None, runner: Runner, seed: int, result: Audit
) -> list[CustomFeature]:
    """Tries the files as they are now and as they were published. Returns the published that pass."""
    published = {(f.file, f.fingerprint): f for f in project.custom}
    files = {(f.file, f.fingerprint): f for f in (feature_files(folder) if folder else [])}
    result.failures += project.held_back if folder is None else ()
    passed = []
    for key, feature in track(list((files | published).items()), "Trying users' features"):
        place = f"{FOLDER}/{feature.file}"
        if not may_run(feature, folder):
            result.notes.append(f"{place} is not audited: Python in a warehouse is never run.")
            continue
        try:
            Trial(db, project, runner, declared(feature), seed).run()
            passed += [feature] if key in published else []
            result.failures += _held_back(db, feature) if key not in published else []
        except Flawed as error:
            result.findings += error.findings
        except UserError as error:
            result.failures.append(f"{place} cannot be run. {error}")
    return passed


def _joined(
    db: Connection, project: Project, spine: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    query = Join(project.interval, weather_mode(project, None)).query("from audited", features)
    return frame(db, query, audited=spine.with_row_index("_row")).sort("_row")


def _custom(
    scratch: Connection,
    project: Project,
    runner: Runner,
    feature: CustomFeature,
    cases: pl.DataFrame,
) -> pl.DataFrame:
    """(case, columns...): the feature run on each case's lookback alone, under the series' name."""
    query = statement("checks/audit_lookbacks", back=steps_back(feature, project))
    spans = frame(scratch, query, cases=cases)
    rows = [pl.DataFrame(schema={"case": pl.String} | dict.fromkeys(feature.columns, pl.Float64))]
    if not spans.is_empty():
        readings = known_readings(scratch, project, feature, spans).partition_by("series")
        for own in readings:
            case = cases.filter(case=own["series_name"][0]).row(0, named=True)
            names = {"series": "series", "series_name": "series", "region": "region"}
            alone = own.with_columns(**{k: pl.lit(case[v]) for k, v in names.items()})
            last = runner.run(feature, alone).tail(1)
            rows.append(last.select(pl.lit(case["case"]).alias("case"), *feature.columns))
    return pl.concat(rows)


def _compare(
    stored: pl.DataFrame, known: pl.DataFrame, features: list[Feature]
) -> Iterator[Finding]:
    for feature in features:
        name = feature.name
        for row in differing(stored[name], known[name]).head(1):
            series, issued_at, target_at = stored["series", "issued_at", "target_at"].row(row)
            target_at = None if feature.kind == "state" else target_at
            values = stored[name][row], known[name][row]
            yield Finding("store", name, series, issued_at, *values, target_at=target_at)


def _assumed(db: Connection, inputs: Inputs, cases: pl.DataFrame) -> float:
    feeds = inputs.feeds(db, "load", dict.fromkeys(cases["series"], BEGINNING))
    assert feeds is not None
    return float(arrivals(feeds, "load").select(100 * pl.sum("assumed") / pl.sum("len")).item())
