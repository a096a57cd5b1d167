"""Users' own SQL, over the store and the results, with no way to change either."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from featurestore.errors import UserError
from featurestore.storage.database import (
    Connection,
    open_store,
)
from featurestore.storage.results import RESULTS, attach_results

_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)


def open_both(store: Path) -> Connection:
    """The store, and the results beside it as `results`; empty ones if nothing has been trained."""
    db = open_store(store)
    attach_results(db, store.with_name(RESULTS.file_name))
    return db


@contextmanager
def answer(store: Path, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The query's result, while the block lasts."""
    with open_both(store) as db:
        db.execute("set enable_external_access = false; set lock_configuration = true")
        try:
            statements = db.extract_statements(query)
            if not statements:
                raise UserError('The query is empty. Try `fs sql "from readings limit 5"`.')
            # A PIVOT comes as a temporary type and then its query.
            if statements[-1].type not in _READING:
                raise UserError(
                    "Only queries run here: the warehouse is read-only. To change it, change the "
                    "project's files and run `fs build`; to save a result, use --csv."
                )
            yield db.sql(query)
        except duckdb.Error as error:
            raise UserError(str(error)) from None
