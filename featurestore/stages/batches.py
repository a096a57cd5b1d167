"""Works on a problem's series a batch at a time, here or on other processes and machines."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

from featurestore.compute.batches import parallel_map
from featurestore.compute.progress import track
from featurestore.compute.resources import resources
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.storage.database import open_store, store_path, value

Result = TypeVar("Result")


def over_batches(
    reader: Reader, work: Callable[[Reader], Result], batches: list[list[str]], doing: str
) -> Iterator[Result]:
    """What `work` gives for each batch of series, in order."""
    db, problems = reader.db, map(reader.problem.only, batches)
    # No other connection can open a scratch copy that this one is writing.
    is_shared = value(db, "select readonly from duckdb_databases() where database_name = 'store'")
    if is_shared and (len(batches) > 1 or resources().cluster):
        store = store_path(db)
        jobs = (partial(_work_on, store, problem, work) for problem in problems)
        results = parallel_map(jobs, len(batches), holds_gil=True)
    else:
        results = (work(Reader(db, problem)) for problem in problems)
    return track(results, doing, len(batches))


def _work_on(store: Path, problem: Problem, work: Callable[[Reader], Result]) -> Result:
    with open_store(store) as db:
        return work(Reader(db, problem))
