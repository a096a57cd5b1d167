"""`results.duckdb`: runs, scores, promotions and issued forecasts."""

from pathlib import Path

from featurestore.sql import statement
from featurestore.storage.database import Connection, attach
from featurestore.storage.formats import FileFormat

RESULTS = FileFormat("results.duckdb", "schema/results_tables", 2)


def attach_results(db: Connection, results: Path) -> None:
    if results.exists():
        attach(db, results, "results", RESULTS)
    else:
        db.execute("attach ':memory:' as results; use results")
        db.execute(statement(RESULTS.schema, version=RESULTS.version))
    db.execute("use store; set search_path = 'store.main,results.main'")
