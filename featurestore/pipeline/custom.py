"""Brings users' features up to date, and holds back those that fail, so that the rest is published."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from msgspec import structs

from featurestore.compute.progress import track
from featurestore.errors import UserError
from featurestore.features.catalog import catalog, taken_names
from featurestore.features.custom.files import FOLDER, declared, is_plain, may_run
from featurestore.features.custom.inspection import inspect
from featurestore.features.custom.mismatches import UnsoundError
from featurestore.features.custom.readings import uses_weather
from featurestore.features.custom.replay import Replay
from featurestore.features.custom.runner import Runner
from featurestore.features.custom.trial import FeatureTrial
from featurestore.features.definitions import Custom, Feature
from featurestore.features.derived import with_inputs
from featurestore.history.grid import MICROSECONDS
from featurestore.history.versions import END_OF_TIME
from featurestore.pipeline.inputs import BEGINNING
from featurestore.pipeline.regions import Area
from featurestore.project import DAY, CustomFeature, Project
from featurestore.sql import quoted, statement
from featurestore.storage.database import Connection, append
from featurestore.storage.fingerprints import fingerprint

_REACHES_BACK = 2 * DAY * MICROSECONDS  # Past the gap before a new value, on any grid.
_NOT_RUN = "Python that is stored in a warehouse is never run, and the project has no such file."


@dataclass(frozen=True)
class Shelf:
    """The project's feature files, and what the last build published."""

    folder: Path
    files: list[CustomFeature]
    published: tuple[CustomFeature, ...]


@dataclass(frozen=True)
class Changed:
    """By series, the time from which its load may differ, and its load or weather."""

    load: dict[str, int]
    any: dict[str, int]

    @staticmethod
    def of(series: dict[str, int], regions: dict[str, int], areas: list[Area]) -> "Changed":
        """From the times of their earliest new values."""
        load = {name: at - _REACHES_BACK for name, at in series.items()}
        weather = {
            name: min(regions[area.name] - _REACHES_BACK, load.get(name, END_OF_TIME))
            for area in areas
            if area.name in regions
            for name in area.series
        }
        return Changed(load, load | weather)


class CustomBuild:
    """The step of a build that tries each file in `features/` and fills its table.

    `stored` and `recipes` are by name: what each table was, and now is, computed from.
    """

    def __init__(
        self,
        db: Connection,
        project: Project,
        shelf: Shelf,
        changed: Changed,
        stored: dict[str, str],
    ) -> None:
        self.db, self.project, self.shelf = db, project, shelf
        self.changed, self.stored = changed, stored
        self.recipes: dict[str, str] = {}
        names = {file.name for file in shelf.files}
        self.published = {f.name: f for f in shelf.published if f.name in names}

    def run(self, build_id: int) -> Project:
        """The project, with what is published and why anything else is not."""
        problems: dict[str, tuple[CustomFeature, str]] = {}
        with Runner() as runner:
            for file in track(self.shelf.files, "Computing users' features"):
                if problem := self._update(file, runner, build_id):
                    problems[file.file] = file, f"{FOLDER}/{file.file} is held back. {problem}"
        for gone in {feature.name for feature in self.shelf.published} - self.published.keys():
            self.db.execute(f"drop table if exists features.{quoted(gone)}")
        published = sorted(self.published.values(), key=lambda feature: feature.file)
        if entries := [*((feature, None) for feature in published), *problems.values()]:
            self.db.execute(statement("pipeline/custom_ledger"))
            rows = [
                structs.asdict(f) | {"columns": list(f.columns), "problem": p, "build_id": build_id}
                for f, p in entries
            ]
            kinds = {"columns": pl.List(pl.String), "problem": pl.String()}
            append(self.db, "meta.custom_features", pl.DataFrame(rows, schema_overrides=kinds))
        held_back = tuple(problem for _, problem in problems.values())
        return structs.replace(self.project, custom=tuple(published), held_back=held_back)

    def _update(self, file: CustomFeature, runner: Runner, seed: int) -> str | None:
        """Tries the file, then the version before it. Failing both, that one's columns turn null."""
        before = self.published.pop(file.name, None)
        twins = [other.file for other in self.shelf.files if other.name == file.name]
        if len(twins) > 1 and file.file != (before.file if before else twins[0]):
            if before:
                self.published[file.name] = before
            return f"Its name is that of {FOLDER}/{before.file if before else twins[0]}. Rename it."
        try:
            self._publish(declared(file), runner, seed)
            return None
        except UserError as error:
            problem, last_error = str(error), error
        if before is None or self._taken().intersection(before.columns):
            return problem
        if before.fingerprint != file.fingerprint and may_run(before, self.shelf.folder):
            try:
                self._publish(before, runner, seed)
                return f"{problem} Its last good version stays in use."
            except UserError as error:
                last_error = error
        replay = Replay(self.db, self.project, runner, before)
        if isinstance(last_error, UnsoundError):  # What it gave before cannot be trusted either.
            replay.create_table()
        replay.forget({name: at for name, at in self._since(before).items() if at <= BEGINNING})
        self.db.execute(statement("pipeline/custom_expire", table=replay.table))
        self.published[before.name] = before
        return f"{problem} Its columns are null until it is fixed."

    def _publish(self, feature: CustomFeature, runner: Runner, seed: int) -> None:
        trial = FeatureTrial(self.db, self.project, runner, feature, seed)
        stored, is_causal = self.stored.get(feature.name), trial.inspection.is_causal

        def recipe(columns: tuple[str, ...]) -> str:
            return fingerprint(feature.fingerprint, columns, is_causal)

        # One that has passed is still tried on recent weeks, which may show what its past did not.
        is_known = any(stored == recipe(known.columns) for known in self.shelf.published)
        feature = structs.replace(feature, columns=trial.run(recent=is_known))
        taken = self._taken()
        for name in feature.columns:
            if name in taken:
                raise UserError(f'Its column "{name}" has a name that is taken. Choose another.')
            if not is_plain(name):
                raise UserError(f'Name its column "{name}" in lower-case letters, digits and _.')
        replay = Replay(self.db, self.project, runner, feature, is_causal)
        with _all_or_nothing(self.db):
            if stored == recipe(feature.columns):
                replay.recompute(self._since(feature))
            else:
                _from_the_beginning(replay)
        self.published[feature.name], self.recipes[feature.name] = feature, recipe(feature.columns)

    def _taken(self) -> set[str]:
        others = (name for feature in self.published.values() for name in feature.columns)
        return {
            *taken_names(self.project, catalog(self.project)),
            *others,
            *self.project.features.derived,
        }

    def _since(self, feature: CustomFeature) -> dict[str, int]:
        return self.changed.any if uses_weather(feature, self.project) else self.changed.load


def compute_again(
    db: Connection, project: Project, wanted: list[Feature], folder: Path | None
) -> None:
    """In the scratch warehouse of an earlier build, fills the tables that these features need."""
    tables = {f.definition.table for f in with_inputs(wanted) if isinstance(f.definition, Custom)}
    with Runner() as runner:
        for feature in (feature for feature in project.custom if feature.name in tables):
            try:
                if not may_run(feature, folder):
                    raise UserError(_NOT_RUN)
                is_causal = inspect(db, project, runner, feature).is_causal
                _from_the_beginning(Replay(db, project, runner, feature, is_causal))
            except UserError as error:
                raise UserError(
                    f"{FOLDER}/{feature.file}, as that build had it, cannot be computed again. "
                    f"{error} Its text is in meta.custom_features. Put it back, or do without it: "
                    "choose --features, such as load,calendar."
                ) from None


def _from_the_beginning(replay: Replay) -> None:
    replay.create_table()
    series = replay.db.execute("select series from meta.series").fetchall()
    replay.recompute({name: BEGINNING for (name,) in series})


@contextmanager
def _all_or_nothing(db: Connection) -> Iterator[None]:
    db.begin()
    try:
        yield
    except UserError:
        db.rollback()
        raise
    db.commit()
