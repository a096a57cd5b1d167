"""`results.duckdb`: runs, scores, promotions and issued forecasts. Only this module writes it."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from featurestore.sql import FOLDER, quoted, statement
from featurestore.storage.database import (
    Connection,
    append,
    attach,
    connect,
    fetch,
    insert,
    run,
    value,
)
from featurestore.storage.formats import FileFormat

if TYPE_CHECKING:
    import polars as pl

RESULTS = FileFormat("results.duckdb", "schema/results_tables", 3)
_MIGRATION = "migrations/results_from_format_2"
_ADDED_TABLES = "schema/operation_tables"
_SMALL_TABLES = ["runs", "scores", "models", "promotions", "meta.format"]  # Of an older file.

Outcome = TypeVar("Outcome")
Record = Mapping[str, Any]
"""A row of a table, by column name."""


def attach_results(db: Connection, results: Path) -> None:
    """Puts the results beside an open store, as `results`; empty ones if nothing has been trained."""
    _attach(db, results)
    db.execute("use store; set search_path = 'store.main,results.main'")


@dataclass(frozen=True)
class Results:
    """The file at `path`, which need not exist yet. An older one is migrated when it is written."""

    path: Path

    @property
    def folder(self) -> Path:
        """Model files are named relative to this."""
        return self.path.parent

    def run(self, task: str | None, run_id: int | None) -> tuple[Record, list[Record]] | None:
        """The newest run of that task and number, where given, with its models."""
        with self.reading() as db:
            found = _records(db, statement("runs/newest_run"), task=task, run_id=run_id)
            if not found:
                return None
            query = "from results.models where run_id = :run_id"
            return found[0], _records(db, query, run_id=found[0]["run_id"])

    def serving(self, task: str) -> tuple[int, str | None] | None:
        """The task's promoted run and model; else its newest usable run and None; else None."""
        with self.reading() as db:
            found = _records(db, statement("runs/serving"), task=task)
        return (found[0]["run_id"], found[0]["model"]) if found else None

    def shadows(self, task: str) -> list[tuple[int, str]]:
        """The runs and models that forecast beside the task's serving one."""
        query = """
            select run_id, model from results.shadows
            where task = :task and retired_at is null order by all"""
        with self.reading() as db:
            return fetch(db, query, task=task)

    def build_of_issue(self, task: str, at: datetime) -> int | None:
        """The build that was read by the task's forecast issued at that time, if there is one."""
        with self.reading() as db:
            found: int | None = value(db, statement("runs/build_of_issue"), task=task, at=at)
        return found

    def add_run(self, record: Record, scores: pl.DataFrame, models: Sequence[Record]) -> int:
        """Returns the run's number."""
        import polars as pl

        now = datetime.now(UTC)

        def add(db: Connection) -> int:
            run_id = _next(db, "runs", "run_id")
            insert(db, "runs", {"run_id": run_id, "trained_at": now, **record})
            append(db, "scores", scores.with_columns(run_id=pl.lit(run_id)))
            insert(db, "models", *({"run_id": run_id, **model} for model in models))
            return run_id

        return self._write(add)

    def replace_model(self, run_id: int, model: Record, features: str) -> None:
        """Records a model that was fitted again, and the definitions of its run's features."""
        self._execute(statement("runs/replace_model"), run_id=run_id, features=features, **model)

    def promote(self, task: str, run_id: int, model: str) -> None:
        self._execute(statement("runs/promote"), task=task, run_id=run_id, model=model)

    def start_shadow(self, task: str, run_id: int, model: str) -> None:
        self._execute(statement("runs/start_shadow"), task=task, run_id=run_id, model=model)

    def retire(self, run_id: int) -> None:
        change = "update shadows set retired_at = :now where run_id = :run and retired_at is null"
        self._execute(change, run=run_id)

    def mark_pruned(self, run_ids: list[int]) -> None:
        self._execute("update models set pruned_at = :now where run_id in :runs", runs=run_ids)

    def add_forecast(self, rows: pl.DataFrame, days: pl.DataFrame) -> int:
        """Returns the forecast's number. A quantile that the table lacks gets a column."""
        import polars as pl

        rows = rows.with_columns(stored_at=pl.lit(datetime.now(UTC)))

        def add(db: Connection) -> int:
            number = _next(db, "forecasts", "forecast_id")
            if added := sorted(set(rows.columns) - set(db.sql("from forecasts").columns)):
                for name in added:
                    db.execute(f"alter table forecasts add column {quoted(name)} double")
                _comment(db)
            append(db, "forecasts", rows.with_columns(forecast_id=number))
            kept = [name for name in db.sql("from forecast_days").columns if name in days.columns]
            append(db, "forecast_days", days.select(*kept, forecast_id=number))
            return number

        return self._write(add)

    def add_outputs(self, attempts: Sequence[Record]) -> None:
        self._write(lambda db: insert(db, "outputs", *attempts))

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A connection to which the file is attached as `results`, in the current format."""
        with connect() as db:
            _attach(db, self.path)
            yield db

    def _execute(self, statements: str, **values: object) -> None:
        now = datetime.now(UTC)
        self._write(lambda db: run(db, statements, now=now, **values))

    def _write(self, change: Callable[[Connection], Outcome]) -> Outcome:
        """The change is made to the standby too, so it must not read the clock."""
        from featurestore.storage.standby import publish

        def migrate_and_change(db: Connection) -> Outcome:
            if value(db, "select version from meta.format") < RESULTS.version:
                db.execute(statement(_MIGRATION, kind="table", older="store"))
            if not value(db, "select count(*) from duckdb_tables() where table_name = 'shadows'"):
                db.execute(statement(_ADDED_TABLES))
                _comment(db)
            return change(db)

        return publish(self.path, RESULTS, migrate_and_change)


def _attach(db: Connection, path: Path) -> None:
    if not path.exists():
        db.execute("attach ':memory:' as results; use results")
        db.execute(statement(RESULTS.schema, version=RESULTS.version))
        db.execute(statement(_ADDED_TABLES))
        return
    attach(db, path, "results", RESULTS)
    if value(db, "select version from results.meta.format") < RESULTS.version:
        # A reader may not write the file, so it migrates a likeness of it in memory.
        db.execute("detach results; attach ':memory:' as results; use results; create schema meta")
        attach(db, path, "older_results", RESULTS)
        for table in _SMALL_TABLES:
            db.execute(f"create table {table} as from older_results.{table}")
        db.execute(statement(_MIGRATION, kind="view", older="older_results"))
        db.execute(statement(_ADDED_TABLES))


def _records(db: Connection, query: str, **values: object) -> list[Record]:
    return [record for (record,) in fetch(db, f"select found from ({query}) as found", **values)]


def _next(db: Connection, table: str, column: str) -> int:
    return int(value(db, f"select coalesce(max({column}), 0) + 1 from {table}"))


def _comment(db: Connection) -> None:
    from featurestore.storage.comments import comment_all

    written = tomllib.loads((FOLDER / "schema/results_comments.toml").read_text(encoding="utf-8"))
    comment_all(db, written["tables"], written["columns"])
