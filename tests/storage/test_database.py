"""Values reach DuckDB as values."""

import polars as pl
from support import utc

from featurestore.storage.database import connect, fetch, frame, insert, run, value

AWKWARD = "it's :n -- $n"


def test_values_are_bound_in_every_statement_and_nowhere_else():
    with connect() as db:
        run(
            db,
            """create table t (n int, "a :n" text); -- it's :n
            insert into t values (:n::int, ':n'); insert into t values (:n + 1, :text)""",
            n=1,
            text=AWKWARD,
            unused=0,
        )
        insert(db, "t", {"a :n": None, "n": 3}, {"n": 4, "a :n": AWKWARD})
        assert fetch(db, "from t order by n") == [(1, ":n"), (2, AWKWARD), (3, None), (4, AWKWARD)]
        assert value(db, "select :at", at=utc("2024-01-01")) == utc("2024-01-01")
        wanted = pl.DataFrame({"n": [1, 2]})
        found = frame(
            db, "from t semi join wanted using (n) where n in :n", wanted=wanted, n=[2, 3]
        )
        assert found.rows() == [(2, AWKWARD)]
