"""Runs one function over many batches, on whichever executor the resources call for."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from math import ceil
from typing import Any, TypeVar

from featurestore.compute.pool import Pool
from featurestore.compute.processes import processes
from featurestore.compute.resources import Resources, resources, using

Result = TypeVar("Result")
Other = TypeVar("Other")
Jobs = Iterable[Callable[[], Result]]


def in_batches(sizes: dict[str, float], most: float) -> list[list[str]]:
    """The names in order, in batches of about equal size, that the workers can share evenly."""
    total = sum(sizes.values()) or 1
    count, before, workers = ceil(total / most), 0.0, resources().workers
    count = workers * ceil(count / workers) if count > 1 else count
    batches: dict[int, list[str]] = {}
    for name, size in sizes.items():
        number = min(int((before + size / 2) * count / total), count - 1)
        batches.setdefault(number, []).append(name)
        before += size
    return list(batches.values())


def parallel_map(jobs: Jobs[Result], count: int, *, holds_gil: bool = False) -> Iterator[Result]:
    """The results of `count` jobs, in order. A job may be sent elsewhere, so it must pickle.

    Without a cluster they run on threads, or in processes if they hold Python's lock, the GIL.
    """
    given = resources()
    if given.cluster and count:
        from featurestore.compute.cluster import cluster

        return _in_order(cluster(given), jobs, given.for_one_worker())
    if count < 2 or given.workers < 2:
        return (job() for job in jobs)
    workers = min(count, given.workers)
    pool = processes(workers) if holds_gil else _threads(workers)
    return _in_order(pool, jobs, given.for_one_worker())


def thread_map(jobs: Jobs[Result], ahead: int = 0, threads: int = 0) -> Iterator[Result]:
    """The jobs' results, in order, from threads of this process."""
    given = resources()
    if given.threads < 2:
        return (job() for job in jobs)
    return _in_order(_threads(threads or given.workers), jobs, given, ahead)


def both(one: Callable[[], Result], other: Callable[[], Other]) -> tuple[Result, Other]:
    """The results of two jobs that run at the same time."""
    jobs: list[Callable[[], Any]] = [one, other]
    first, second = thread_map(jobs, threads=2)
    return first, second


def _in_order(
    started: AbstractContextManager[Pool], jobs: Jobs[Result], each: Resources, ahead: int = 0
) -> Iterator[Result]:
    """Jobs are drawn only a few ahead of the results, which keeps memory bounded."""
    waiting: deque[Future[Result]] = deque()
    with started as pool:
        for job in jobs:
            waiting.append(pool.executor.submit(_run, job, each))
            if len(waiting) > pool.size + ahead:
                yield pool.result(waiting.popleft())
        while waiting:
            yield pool.result(waiting.popleft())


def _run(job: Callable[[], Result], given: Resources) -> Result:
    with using(given):
        return job()


@contextmanager
def _threads(count: int) -> Iterator[Pool]:
    executor = ThreadPoolExecutor(count)
    try:
        yield Pool(executor, count)
    finally:
        executor.shutdown(cancel_futures=True)
