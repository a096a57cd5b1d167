"""One audit: what training sets get from the store, against a recompute from what was known."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import duckdb
import polars as pl

from featurestore.checks.audit.backdating import backdated
from featurestore.checks.audit.cutting import as_known
from featurestore.checks.audit.sampling import sample_cases, with_targets
from featurestore.checks.audit.summing import unsummed
from featurestore.checks.quality.arrivals import arrivals
from featurestore.compute.progress import track
from featurestore.datasets.joining import joined
from featurestore.datasets.tasks import weather_mode
from featurestore.errors import UserError
from featurestore.features.custom.files import FOLDER, declared, feature_files, may_run
from featurestore.features.custom.mismatches import Mismatch, UnsoundError, differing
from featurestore.features.custom.readings import known_readings, steps_back
from featurestore.features.custom.runner import Runner
from featurestore.features.custom.trial import FeatureTrial
from featurestore.features.definitions import Custom, Derived, Feature, Locations, Sun
from featurestore.features.derived import with_derived, with_inputs
from featurestore.features.join import Join
from featurestore.pipeline.inputs import BEGINNING, Inputs, read_inputs
from featurestore.project import CustomFeature, Project
from featurestore.raw.ledger import read_ledger
from featurestore.sql import statement
from featurestore.storage.database import Connection, fetch, frame, newest_build

_CASES_AT_ONCE = 200
_MOST_SAMPLES = 10_000


@dataclass
class Audit:
    """What an audit compared, and what it found.

    `cases` is (series, issued_at, reason). `failures` are faults that no single value shows.
    `assumed` is the percentage of the audited series' values whose availability comes from `delay`.
    """

    cases: pl.DataFrame
    assumed: float
    features: int = 0
    values: int = 0
    findings: list[Mismatch] = field(default_factory=list)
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
    series = _with_first_parts(inputs, cases["series"].unique().to_list())
    result = Audit(cases.select("series", "issued_at", "reason"), _assumed(db, inputs, series))
    result.notes += [
        f"[task.{task.key}] uses perfect weather, which no forecast has. That is a leak by choice."
        for task in project.task.values()
        if task.weather == "perfect"
    ]
    result.failures += backdated(db, inputs, series) + unsummed(db, inputs.totals, cases)
    with Runner() as runner:
        auditor = _Auditor(db, inputs, runner, result)
        sound = auditor.try_files(folder, seed)
        auditor.compare(cases, sound)
    return result


@dataclass(frozen=True)
class _Auditor:
    """The two halves of an audit. Each adds what it finds to `result`."""

    db: Connection
    inputs: Inputs
    runner: Runner
    result: Audit

    def try_files(self, folder: Path | None, seed: int) -> list[CustomFeature]:
        """Tries users' files as they are now and as published. Returns the published that pass."""
        project, result = self.inputs.project, self.result
        files = {(f.file, f.fingerprint): f for f in (feature_files(folder) if folder else [])}
        published = {(f.file, f.fingerprint): f for f in project.custom}
        if folder is None:
            result.failures += project.held_back
        sound = []
        for key, feature in track(list((files | published).items()), "Trying users' features"):
            if not may_run(feature, folder):
                note = (
                    f"{FOLDER}/{feature.file} is not audited: Python in a warehouse is never run."
                )
                result.notes.append(note)
            elif self._passes(feature, seed):
                if key in published:
                    sound.append(feature)
                else:
                    result.failures += _held_back(self.db, feature)
        return sound

    def _passes(self, feature: CustomFeature, seed: int) -> bool:
        place, result = f"{FOLDER}/{feature.file}", self.result
        try:
            trial = FeatureTrial(self.db, self.inputs.project, self.runner, declared(feature), seed)
            trial.run()
        except UnsoundError as error:
            result.findings += error.mismatches
            if not error.mismatches:
                result.failures.append(f"{place}: {error}")
            return False
        except UserError as error:
            result.failures.append(f"{place} cannot be run. {error}")
            return False
        if not trial.inspection.is_causal:
            result.notes.append(
                f"{place} is computed once for each moment, which is slow, because of a step that "
                f"might read later rows: {trial.inspection.concerns[0].step}."
            )
        return True

    def compare(self, cases: pl.DataFrame, custom: list[CustomFeature]) -> None:
        """Compares the built-in features, and the columns of these files, at every case."""
        project, result = self.inputs.project, self.result
        columns = {name for feature in custom for name in feature.columns}
        features = [f for f in self.inputs.features if _files_columns(f) <= columns]
        built_in = [f for f in features if not isinstance(f.definition, Custom | Derived)]
        result.features = len(features)
        found: dict[str, Mismatch] = {}
        for part in track(list(cases.iter_slices(_CASES_AT_ONCE)), "Auditing"):
            spine = with_targets(part, project).with_row_index("_place")
            with as_known(self.db, self.inputs, part) as scratch:
                own = [_custom(scratch, project, self.runner, feature, part) for feature in custom]
                for join in _joins(project):
                    known = _without_bounds(scratch, join, spine, _located(built_in, part))
                    for values in own:
                        known = known.join(values, on="case", how="left", maintain_order="left")
                    known = with_derived(known, features)
                    stored = _as_in_training(self.db, join, spine, features)
                    result.values += stored.height * len(features)
                    for mismatch in _mismatches(stored, known[stored["_place"]], features):
                        found.setdefault(mismatch.column, mismatch)
        result.findings += found.values()


def _held_back(db: Connection, feature: CustomFeature) -> list[str]:
    """What the last build found in this very text, on rows that another sample may miss."""
    with suppress(duckdb.CatalogException):  # No build has had such a feature yet.
        query = (
            "select problem from meta.custom_features "
            "where build_id = :build and fingerprint = :text and problem is not null"
        )
        rows = fetch(db, query, build=newest_build(db), text=feature.fingerprint)
        return [problem for (problem,) in rows]
    return []


def _files_columns(feature: Feature) -> set[str]:
    """The columns of users' files that it is, or is derived from."""
    return {f.name for f in with_inputs([feature]) if isinstance(f.definition, Custom)}


def _located(features: list[Feature], cases: pl.DataFrame) -> list[Feature]:
    """For the scratch warehouse, where each case is a region of its own."""

    def located(sun: Sun) -> Sun:
        own = ((case, sun.locations.of(region)) for case, region in cases["case", "region"].rows())
        return replace(sun, locations=Locations(tuple(own), None))

    return [
        replace(f, definition=located(f.definition)) if isinstance(f.definition, Sun) else f
        for f in features
    ]


def _joins(project: Project) -> list[Join]:
    """One for each weather mode in use, but for `perfect`, which makes no claim to be honest."""
    modes = {weather_mode(project, task) for task in (None, *project.task.values())}
    return [Join(project.interval, mode) for mode in sorted(modes) if mode != "perfect"]


def _as_in_training(
    db: Connection, join: Join, spine: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    """Joined by the code that makes training sets, with its scan bounds.

    Bounds around all the cases leave out little. So the newest case is also joined alone, as a live
    forecast would be.
    """
    newest = spine.filter(pl.col("case") == pl.col("case").get(pl.col("issued_at").arg_max()))
    return pl.concat(joined(db, join, rows, features) for rows in (spine, newest))


def _without_bounds(
    scratch: Connection, join: Join, spine: pl.DataFrame, features: list[Feature]
) -> pl.DataFrame:
    query = join.query("from audited", features)
    return frame(scratch, query, audited=spine.with_columns(series="case")).sort("_place")


def _custom(
    scratch: Connection,
    project: Project,
    runner: Runner,
    feature: CustomFeature,
    cases: pl.DataFrame,
) -> pl.DataFrame:
    """(case, columns...): the feature run on each case's lookback alone, under the series' name."""
    query = statement("checks/audit_lookbacks")
    spans = frame(scratch, query, cases=cases, back=steps_back(feature, project))
    rows = [pl.DataFrame(schema={"case": pl.String} | dict.fromkeys(feature.columns, pl.Float64))]
    if not spans.is_empty():
        for readings in known_readings(scratch, project, feature, spans).partition_by("series"):
            case = cases.filter(case=readings["series_name"][0]).row(0, named=True)
            series, region = pl.lit(case["series"]), pl.lit(case["region"])
            alone = readings.with_columns(series=series, series_name=series, region=region)
            last = runner.run(feature, alone).tail(1)
            rows.append(last.select(pl.lit(case["case"]).alias("case"), *feature.columns))
    return pl.concat(rows)


def _mismatches(
    stored: pl.DataFrame, known: pl.DataFrame, features: list[Feature]
) -> Iterator[Mismatch]:
    """The first of each feature that has one."""
    for feature in features:
        name = feature.name
        if len(rows := differing(stored[name], known[name])):
            series, issued_at, target_at = stored["series", "issued_at", "target_at"].row(rows[0])
            target_at = None if feature.kind == "state" else target_at
            values = stored[name][rows[0]], known[name][rows[0]]
            yield Mismatch("store", name, series, issued_at, *values, target_at=target_at)


def _with_first_parts(inputs: Inputs, series: list[str]) -> list[str]:
    """A sum has no deliveries to look at, so one of its parts stands for it."""
    sums = inputs.totals.sums
    return sorted({*series, *(min(sums[name]) for name in series if name in sums)})


def _assumed(db: Connection, inputs: Inputs, series: list[str]) -> float:
    feeds = inputs.feeds(db, "load", dict.fromkeys(series, BEGINNING))
    assert feeds is not None
    return float(arrivals(feeds, "load").select(100 * pl.sum("assumed") / pl.sum("len")).item())
