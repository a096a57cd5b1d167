"""Users' own SQL, over the store and the results, with no way to change either."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import duckdb

from featurestore.compute.resources import resources
from featurestore.errors import UserError
from featurestore.storage.database import Connection, open_store, within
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
    with within(replace(resources(), folder=store.parent)), open_both(store) as db:
        try:
            yield user_query(db, query)
        except NotAQueryError:
            raise UserError(
                'Only queries run here, like `fs sql "from readings limit 5"`: the warehouse is '
                "read-only. To change it, change the project's files and run `fs build`; to save "
                "a result, use --csv."
            ) from None
        except duckdb.OutOfMemoryException as error:
            raise UserError(
                f"{str(error).splitlines()[0]}. A query here may write no file, so it cannot spill "
                "to disk. Narrow it, or run it in a DuckDB client."
            ) from None
        except duckdb.Error as error:
            raise UserError(str(error)) from None
