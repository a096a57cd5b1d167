"""Work on a task's series a batch at a time, here or on other processes and machines."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from featurestore.compute.batches import parallel_map
from featurestore.compute.progress import track
from featurestore.compute.resources import resources
from featurestore.stages.examples import Examples
from featurestore.storage.database import open_store, store_path

Result = TypeVar("Result")


def over_batches(
    examples: Examples, work: Callable[[Examples], Result], batches: list[list[str]], doing: str
) -> Iterator[Result]:
    """What `work` gives for each batch's examples, in order. Each opens the store for itself."""
    store = store_path(examples.db)
    jobs = (partial(_work_on, store, _detached(examples.only(batch)), work) for batch in batches)
    if len(batches) == 1 and not resources().cluster:
        jobs = (partial(work, examples) for _ in batches)
    return track(parallel_map(jobs, len(batches), holds_gil=True), doing, len(batches))


def _detached(examples: Examples) -> dict[str, Any]:
    return {field.name: getattr(examples, field.name) for field in fields(examples)[1:]}


def _work_on(store: Path, detached: dict[str, Any], work: Callable[[Examples], Result]) -> Result:
    with open_store(store) as db:
        return work(Examples(db, **detached))
