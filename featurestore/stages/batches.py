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
from featurestore.storage.database import open_store, store_path

Result = TypeVar("Result")


def over_batches(
    reader: Reader, work: Callable[[Reader], Result], batches: list[list[str]], doing: str
) -> Iterator[Result]:
    """What `work` gives for each batch of series, in order. Each opens the store for itself."""
    store = store_path(reader.db)
    jobs = (partial(_work_on, store, reader.problem.only(batch), work) for batch in batches)
    if len(batches) == 1 and not resources().cluster:
        jobs = (partial(work, reader) for _ in batches)
    return track(parallel_map(jobs, len(batches), holds_gil=True), doing, len(batches))


def _work_on(store: Path, problem: Problem, work: Callable[[Reader], Result]) -> Result:
    with open_store(store) as db:
        return work(Reader(db, problem))
