"""Users' own SQL, over the store and the results, with no way to change either."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from featurestore.errors import UserError
from featurestore.storage.database import Connection, open_store
from featurestore.storage.results import RESULTS, attach_results
from featurestore.storage.sandbox import NotAQueryError, user_query


def open_both(store: Path) -> Connection:
    """The store, and the results beside it as `results`; empty ones if nothing has been trained."""
    db = open_store(store)
    attach_results(db, store.with_name(RESULTS.file_name))
    return db


@contextmanager
def answer(store: Path, query: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The query's result, while the block lasts."""
    with open_both(store) as db:
        try:
            yield user_query(db, query)
        except NotAQueryError:
            raise UserError(
                'Only queries run here, like `fs sql "from readings limit 5"`: the warehouse is '
                "read-only. To change it, change the project's files and run `fs build`; to save "
                "a result, use --csv."
            ) from None
        except duckdb.Error as error:
            raise UserError(str(error)) from None
