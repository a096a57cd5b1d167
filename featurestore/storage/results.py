"""`results.duckdb`: runs, scores, promotions and issued forecasts. Only this module writes it."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
_MIGRATIONS = {3: "migrations/results_from_format_2"}  # By the format that each leads to.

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
        with self._reading() as db:
            found = _records(db, statement("runs/newest_run"), task=task, run_id=run_id)
            if not found:
                return None
            query = "from results.models where run_id = :run_id"
            return found[0], _records(db, query, run_id=found[0]["run_id"])

    def serving(self, task: str) -> tuple[int, str | None] | None:
        """The task's promoted run and model; else its newest usable run and None; else None."""
        with self._reading() as db:
            found = _records(db, statement("runs/serving"), task=task)
        return (found[0]["run_id"], found[0]["model"]) if found else None

    def build_of_issue(self, task: str, at: datetime) -> int | None:
        """The build that was read by the task's forecast issued at that time, if there is one."""
        with self._reading() as db:
            found: int | None = value(db, statement("runs/build_of_issue"), task=task, at=at)
        return found

    def add_run(self, record: Record, scores: pl.DataFrame, models: Sequence[Record]) -> int:
        """Returns the run's number."""
        import polars as pl

        with self._writing() as db:
            run_id = _next(db, "runs", "run_id")
            insert(db, "runs", {"run_id": run_id, "trained_at": datetime.now(UTC), **record})
            append(db, "scores", scores.with_columns(run_id=pl.lit(run_id)))
            insert(db, "models", *({"run_id": run_id, **model} for model in models))
        return run_id

    def replace_model(self, run_id: int, model: Record, features: str) -> None:
        """Records a model that was fitted again, and the definitions of its run's features."""
        with self._writing() as db:
            run(db, statement("runs/replace_model"), run_id=run_id, features=features, **model)

    def promote(self, task: str, run_id: int, model: str) -> None:
        with self._writing() as db:
            number = _next(db, "promotions", "promotion_id")
            choice = {"task": task, "run_id": run_id, "model": model}
            insert(
                db,
                "promotions",
                {"promotion_id": number, "promoted_at": datetime.now(UTC)} | choice,
            )

    def add_forecast(self, rows: pl.DataFrame) -> int:
        """Returns the forecast's number. A quantile that the table lacks gets a column."""
        import polars as pl

        with self._writing() as db:
            number = _next(db, "forecasts", "forecast_id")
            if added := sorted(set(rows.columns) - set(db.sql("from forecasts").columns)):
                for name in added:
                    db.execute(f"alter table forecasts add column {quoted(name)} double")
                _comment(db)
            now = datetime.now(UTC)
            append(db, "forecasts", rows.with_columns(forecast_id=number, stored_at=pl.lit(now)))
        return number

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with connect() as db:
            _attach(db, self.path)
            yield db

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        from featurestore.storage.publishing import publishing, sole_writer

        with sole_writer(self.path):
            is_new = not self.path.exists()
            with publishing(self.path, RESULTS) as db:
                version = value(db, "select version from meta.format")
                migrations = [name for to, name in _MIGRATIONS.items() if to > version]
                for name in migrations:
                    db.execute(statement(name))
                if is_new or migrations:
                    _comment(db)
                yield db


def _attach(db: Connection, path: Path) -> None:
    if path.exists():
        attach(db, path, "results", RESULTS)
    else:
        db.execute("attach ':memory:' as results; use results")
        db.execute(statement(RESULTS.schema, version=RESULTS.version))


def _records(db: Connection, query: str, **values: object) -> list[Record]:
    return [record for (record,) in fetch(db, f"select found from ({query}) as found", **values)]


def _next(db: Connection, table: str, column: str) -> int:
    return int(value(db, f"select coalesce(max({column}), 0) + 1 from {table}"))


def _comment(db: Connection) -> None:
    from featurestore.storage.comments import comment_all

    written = tomllib.loads((FOLDER / "schema/results_comments.toml").read_text(encoding="utf-8"))
    comment_all(db, written["tables"], written["columns"])
