"""The library's front door. Methods import what they use, so that short commands start quickly."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack, overload

from featurestore.compute.resources import Resources
from featurestore.errors import UserError
from featurestore.sql import statement
from featurestore.storage.database import (
    Connection,
    as_frame,
    newest_build,
    open_store,
    within,
)
from featurestore.storage.formats import STORE
from featurestore.storage.queries import answer
from featurestore.storage.results import RESULTS, Results, attach_results

if TYPE_CHECKING:
    import polars as pl

    from featurestore.backtest.classification import Classification
    from featurestore.backtest.requests import BacktestOptions
    from featurestore.backtest.train import Training
    from featurestore.checks.audit.run import Audit
    from featurestore.checks.quality.findings import Review
    from featurestore.features.definitions import Feature
    from featurestore.forecast.explaining import Explanation
    from featurestore.forecast.issuing import Issued, Request
    from featurestore.forecast.outlook.request import OutlookOptions
    from featurestore.forecast.outlook.run import Outlook
    from featurestore.forecast.scoring import Scorecard
    from featurestore.pipeline.report import BuildReport
    from featurestore.project import Project
    from featurestore.runs.comparing import Comparison
    from featurestore.runs.promotions import Choice
    from featurestore.serving.snapshots import Reader as Snapshots
    from featurestore.serving.snapshots import Row


class Store:
    """A project's folder, or a `store.duckdb` that someone else builds.

    Each call sees the newest build, and reads it under the project file that it was built with.
    `threads` and `memory` (like "4GB") limit its work; `cluster` is a Dask scheduler's address, or
    "local", for builds, training and forecasts.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        *,
        threads: int | None = None,
        memory: str | None = None,
        cluster: str | None = None,
    ) -> None:
        place = Path(path).expanduser().absolute()
        is_file = place.suffix == ".duckdb"
        self.folder = None if is_file else place
        self.file = place if is_file else place / "warehouse" / STORE.file_name
        self.resources = Resources.of(threads, memory, cluster, self.file.parent)

    @property
    def results(self) -> Path:
        return self.file.with_name(RESULTS.file_name)

    @property
    def _results(self) -> Results:
        return Results(self.results)

    @cached_property
    def _reader(self) -> Snapshots:
        from featurestore.serving.snapshots import Reader

        return Reader(self.file, self.resources)

    def __getstate__(self) -> dict[str, object]:
        return {"folder": self.folder, "file": self.file, "resources": self.resources}

    def build(
        self,
        *,
        full: bool = False,
        restate: Sequence[str] = (),
        force: bool = False,
        at: str | date | None = None,
        dry_run: bool = False,
        offline: bool = False,
    ) -> BuildReport:
        """Brings the warehouse up to date with the project's files and, unless `offline`, services."""
        from featurestore.pipeline.build import BuildOptions, build

        if self.folder is None:
            raise UserError(f"{self.file} can only be read. To build, open its project's folder.")
        restate = [restate] if isinstance(restate, str) else restate
        options = BuildOptions(full, restate, force, at, dry_run, offline)
        try:
            with within(self.resources):
                return build(self.folder, self.file, options)
        except UserError as error:
            raise UserError(f"{error} The warehouse is unchanged.") from None

    def dataset(
        self,
        task: str | None = None,
        *,
        spine: Any = None,
        weather: str | None = None,
        features: Sequence[str] = (),
        first: str | date | None = None,
        last: str | date | None = None,
        build: int | None = None,
    ) -> pl.DataFrame:
        """A point-in-time training set, for a task's schedule or for a spine.

        A spine is a file or a Polars, pandas or Arrow frame with `series`, `issued_at` and,
        optionally, `target_at`. `first` and `last` keep the rows whose target, or else issue,
        is in those local days. With `build`, the result is what that earlier build gave.
        """
        import polars as pl

        with self.dataset_in_parts(
            task,
            spine=spine,
            weather=weather,
            features=features,
            first=first,
            last=last,
            build=build,
        ) as (parts, _):
            return pl.concat(parts)

    @contextmanager
    def dataset_in_parts(
        self,
        task: str | None,
        *,
        spine: Any,
        weather: str | None,
        features: Sequence[str],
        first: str | date | None,
        last: str | date | None,
        build: int | None,
    ) -> Iterator[tuple[Iterable[pl.DataFrame], dict[str, str]]]:
        """`dataset`, a batch of series at a time, and its task, weather mode and build."""
        from featurestore.datasets.tasks import chosen_features, find_task, weather_mode
        from featurestore.datasets.training_sets import Days, spine_dataset, task_dataset

        with self._opened(build) as (db, project):
            newest = newest_build(db)
            chosen = find_task(project, task) if task or spine is None else None
            mode = weather_mode(project, chosen, weather)
            names = features.split(",") if isinstance(features, str) else features
            columns = chosen_features(project, chosen, [name.strip() for name in names if name])
            days = Days.of(project, first, last)
            if build not in (None, newest):
                from featurestore.pipeline.custom import compute_again

                compute_again(db, project, columns, self.folder)
            about = {"task": chosen.key} if chosen else {}
            about |= {"weather": mode, "build": str(build or newest)} | days.labels
            if chosen and spine is None:
                yield task_dataset(db, project, chosen, columns, mode, days), about
            else:
                target = chosen.target if chosen else "load"
                yield [spine_dataset(db, project, spine, columns, mode, days, target)], about

    def train(
        self, task: str | None = None, *, save: bool = True, **options: Unpack[BacktestOptions]
    ) -> Training:
        """Backtests models beside the baselines, then fits them on everything and saves the run.

        The options are `models`, `weather`, `test_from`, `test_to`, `validate_from` and `refit`.
        With `by` or `above`, `periods` has each local period's energy and peak.
        """
        from featurestore.backtest.periods import choose_period
        from featurestore.backtest.requests import requested, requested_periods
        from featurestore.backtest.sweeps import swept
        from featurestore.backtest.train import backtest
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.runs.saving import save_run

        with self._shared() as (db, project):
            reader, refit = requested(db, project, forecasting_task(project, task), options)
            period = choose_period(
                reader, reader.problem.task.test_from, reader.problem.task.test_to
            )
            reader, validation = swept(reader, period, refit)
            train = partial(backtest, reader, period, refit, by=requested_periods(options))
            training = save_run(self._results, reader, train) if save else train()
            training.validation = validation
            return training

    def classifies(self, task: str | None = None) -> bool:
        """Whether the task has a threshold, and so is one for `classify` and not for `train`."""
        from featurestore.datasets.tasks import find_task

        with self._opened() as (_, project):
            return find_task(project, task).threshold is not None

    def classify(
        self, task: str | None = None, **options: Unpack[BacktestOptions]
    ) -> Classification:
        """Backtests classifiers of high days, with the options of `train`. It saves no run."""
        from featurestore.backtest.classification import classify
        from featurestore.backtest.requests import requested
        from featurestore.datasets.tasks import find_task

        with self._opened() as (db, project):
            return classify(*requested(db, project, find_task(project, task), options))

    def forecast(
        self,
        task: str | None = None,
        *,
        at: str | date | None = None,
        run: int | None = None,
        model: str | None = None,
        day: str | date | None = None,
        shift_temperature: float = 0.0,
        by: str | None = None,
        above: float | str | None = None,
        issue: bool = False,
        store: bool = True,
    ) -> pl.DataFrame:
        """Forecasts the scheduled issue from what is known now, or `at` a time, and stores it.

        The options are those of `fs forecast`; `day` is its --for. The `fallback` column says what a
        row had to do without. What the command prints as a warning, such as that the disk is full,
        is a `UserWarning` here.
        """
        from featurestore.forecast.issuing import Request
        from featurestore.stages.periods import Periods

        request = Request(at, day, shift_temperature, Periods.of(by, above), issue, store)
        issued = self.issue(self.serving(task, run, model), request)
        for warning in issued.warnings:
            warnings.warn(warning, stacklevel=2)
        return issued.rows if issued.periods is None else issued.periods

    def serving(self, task: str | None, run: int | None, model: str | None) -> Choice:
        """The run and model that `forecast` uses."""
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.runs.promotions import serving

        with self._opened() as (_, project):
            return serving(self._results, forecasting_task(project, task).key, run, model)

    def issue(self, choice: Choice, request: Request) -> Issued:
        """`forecast`, with the run and build that it came from, and any notes."""
        from featurestore.forecast.issuing import Desk
        from featurestore.forecast.recording import issue

        with self._shared() as (db, project):
            return issue(
                Desk(db, self._results, project, self.folder, self._as_built), choice, request
            )

    def outlook(
        self,
        task: str | None = None,
        *,
        first: str | date,
        last: str | date,
        **options: Unpack[OutlookOptions],
    ) -> Outlook:
        """The load from one local day to another, up to five years ahead, on past years' weather.

        The options are `at`, `weather`, `shift_temperature`, `growth`, `by` and `above`.
        """
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.forecast.outlook.request import Request
        from featurestore.forecast.outlook.run import outlook

        with self._shared() as (db, project):
            request = Request.of(project, first, last, options)
            return outlook(db, project, forecasting_task(project, task), request)

    def runs(self) -> pl.DataFrame:
        """A row per run and model, with its backtest scores averaged over series."""
        return self.sql(statement("runs/run_list"))

    def compare(self, runs: Sequence[int]) -> dict[int, Comparison]:
        """By run: whether its backtest differs from that of the first run by more than chance."""
        from featurestore.runs.comparing import compare_runs

        with self._opened() as (db, project):
            return compare_runs(db, self._results, project, runs)

    def promote(self, run: int, model: str | None = None, *, shadow: bool = False) -> str:
        """Has a run serve its task, or be a `shadow`. Returns the model: by default its best."""
        from featurestore.runs.promotions import start_shadow, usable

        with self._shared() as (db, project):
            choice = usable(db, self._results, project, run, model)
        if shadow:
            start_shadow(self._results, choice)
        else:
            self._results.promote(choice.run.task, *choice.key)
        return choice.model

    def retire(self, run: int) -> None:
        """Stops a run's forecasts as a shadow."""
        from featurestore.runs.promotions import retire

        with within(self.resources):
            retire(self._results, run)

    def prune(self, keep: int) -> list[int]:
        """Removes the model files of unused runs before each task's newest `keep`, and lists those."""
        from featurestore.runs.pruning import prune

        with self._opened():
            return prune(self._results, keep)

    def score(
        self,
        task: str | None = None,
        *,
        first: str | date | None = None,
        last: str | date | None = None,
    ) -> Scorecard:
        """Stored forecasts against the actuals that have arrived, over local days first to last."""
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.datasets.training_sets import Days
        from featurestore.forecast.scoring import scorecard

        with self._opened() as (db, project):
            attach_results(db, self.results)
            days = Days.of(project, first, last)
            return scorecard(db, project, forecasting_task(project, task), days)

    @overload
    def get(self, series: str, at: str | date | None = None) -> Row: ...  # type: ignore[overload-overlap]

    @overload
    def get(self, series: Sequence[str], at: str | date | None = None) -> list[Row]: ...

    def get(self, series: str | Sequence[str], at: str | date | None = None) -> Row | list[Row]:
        """A series' state features as known now, or `at` a time. Several series give a list."""
        if isinstance(series, str | int):
            return self._reader.newest().rows([series], at)[0]
        return self._reader.newest().rows(series, at)

    def catalog(self) -> list[Row]:
        """Each feature's name, kind, group, unit and description."""
        from featurestore.serving.descriptions import listing

        return listing(self._reader.newest())

    def describe(self, name: str) -> Row:
        """A feature's definition, unit, inputs, freshness and share of nulls."""
        from featurestore.serving.descriptions import describe

        return describe(self._reader.newest(), name)

    def check(self) -> Review:
        """Each series' coverage, and what looks wrong in the data and the operation."""
        from featurestore.checks.quality.review import review

        with self._opened() as (db, _):
            return review(db, self.file)

    def audit(self, *, samples: int = 48, seed: int = 0) -> Audit:
        """Looks for leaks: recomputes features from what was known at sampled issue times."""
        from featurestore.checks.audit.run import audit

        with self._opened() as (db, _):
            return audit(db, self.folder, samples, seed)

    def explain(
        self,
        task: str | None = None,
        *,
        run: int | None = None,
        model: str | None = None,
        series: Sequence[str] = (),
        at: str | date | None = None,
    ) -> Explanation:
        """A run's permutation importance; with `at`, the parts of the forecast issued then."""
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.forecast.explaining import importance, parts
        from featurestore.runs.saved import read_run
        from featurestore.stages.reader import Reader

        with self._shared() as (db, project):
            saved = read_run(self._results, task and forecasting_task(project, task).key, run)
            reader = Reader(db, saved.problem(db, project, model or saved.best_model))
            names = [series] if isinstance(series, str) else list(series)
            if at:
                return parts(self._results, saved, reader, names, project.timezone.moment(at))
            return importance(saved, reader, names)

    def report(
        self,
        task: str | None = None,
        *,
        run: int | None = None,
        series: Sequence[str] = (),
        path: str | os.PathLike[str] | None = None,
    ) -> Path:
        """Writes the pages on a run's task as one HTML file that works offline. Returns its path."""
        from featurestore.datasets.tasks import forecasting_task
        from featurestore.report.contents import write_up
        from featurestore.runs.saved import read_run
        from featurestore.storage.outputs import whole_file

        with self._opened() as (db, project):
            task = task and forecasting_task(project, task).key
            has_run = task or run is not None or self.results.exists()
            saved = read_run(self._results, task, run) if has_run else None
            names = [series] if isinstance(series, str) else series
            attach_results(db, self.results)
            page = write_up(db, self.file, project, saved, names)
        written = Path(path or self.file.with_name("report.html"))
        if written.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"{written} must end in .html.")
        with whole_file(written) as draft:
            draft.write_text(page, encoding="utf-8")
        return written

    def sql(self, query: str) -> pl.DataFrame:
        """The result of a read-only query over the warehouse and its runs."""
        with within(self.resources), answer(self.file, query) as result:
            return as_frame(result)

    @contextmanager
    def _opened(
        self, build_id: int | None = None, file: Path | None = None
    ) -> Iterator[tuple[Connection, Project]]:
        from featurestore.raw.ledger import read_ledger

        with within(self.resources):
            with open_store(file or self.file) as db:
                ledger = read_ledger(db)
                if build_id in (None, ledger.build_id):
                    yield db, ledger.project
                    return
            from featurestore.pipeline.build import as_built

            with as_built(self.file, build_id or 0) as earlier:
                yield earlier

    @contextmanager
    def _as_built(self, build_id: int, features: list[Feature]) -> Iterator[Connection]:
        """The warehouse as an earlier build left it, with those of the user's features."""
        from featurestore.pipeline.custom import compute_again

        with self._opened(build_id) as (db, project):
            compute_again(db, project, features, self.folder)
            yield db

    @contextmanager
    def _shared(self) -> Iterator[tuple[Connection, Project]]:
        """`_opened`, for work that other processes may join."""
        from featurestore.storage.publishing import snapshot

        with snapshot(self.file) as file, self._opened(file=file) as opened:
            yield opened
