"""A Dask cluster as an executor. Dask gives a lost worker's batches to the others."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from featurestore.compute.parcels import Parcel, run_parcel
from featurestore.compute.processes import ONE_THREAD, deaf_to_ctrl_c
from featurestore.compute.resources import Resources
from featurestore.compute.scratch import scratch
from featurestore.errors import UserError

try:
    import distributed
except ImportError:
    raise UserError(
        '--cluster needs Dask. Install the extra: `pip install ".[cluster]"` or '
        "`uv sync --extra cluster`."
    ) from None

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60


@contextmanager
def cluster(given: Resources) -> Iterator[tuple[Executor, int]]:
    with scratch(given.folder) as folder, ExitStack() as stack:
        address = stack.enter_context(_local(given)) if given.cluster == "local" else given.cluster
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"The cluster at {given.cluster} cannot be reached ({str(error).splitlines()[0]}). "
                "Give the address that `dask scheduler` prints, like tcp://HOST:8786, or `local`."
            ) from None
        with client:
            try:
                workers = _checked_workers(client, folder)
                with _Couriers(client, folder, 2 * workers) as couriers:
                    yield couriers, 2 * workers  # One batch travels while another is worked on.
            except distributed.KilledWorker as error:
                raise UserError(
                    "One batch ended every worker that took it, as happens when they have too little "
                    "memory. Give each at least 1 GB a thread (`dask worker --memory-limit`)."
                ) from error
            except (CancelledError, distributed.comm.CommClosedError) as error:
                raise UserError(
                    f"The cluster at {given.cluster} was lost. Start it, and try again."
                ) from error


@deaf_to_ctrl_c()
def _local(given: Resources) -> Any:
    """With certificates made for the occasion, since whoever reaches a scheduler can run code."""
    return distributed.LocalCluster(
        n_workers=given.workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
        env=ONE_THREAD,
    )


def _checked_workers(client: Any, folder: Path) -> int:
    """How many batches the cluster takes at once."""
    with suppress(TimeoutError):
        client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
    threads = client.nthreads()
    if not threads:
        raise UserError("The cluster has no workers. Start some with `dask worker ADDRESS`.")

    def look() -> tuple[str | None, bool]:  # Sent as code, for a worker that lacks this package.
        try:
            return version("featurestore"), folder.is_dir()
        except PackageNotFoundError:
            return None, folder.is_dir()

    ours = version("featurestore")
    for worker, (theirs, sees_folder) in client.run(look, on_error="ignore").items():
        if theirs != ours:
            raise UserError(
                f"The worker at {worker} has {f'featurestore {theirs}' if theirs else 'no featurestore'}"
                f". Install {ours} there."
            )
        if not sees_folder:
            raise UserError(
                f"The worker at {worker} cannot see {folder.parent}. Put the project on a shared "
                "disk, mounted at the same path on every machine."
            )
    return sum(threads.values())


class _Couriers(ThreadPoolExecutor):
    """Each thread packs a job, waits while the cluster does it, and unpacks the result."""

    def __init__(self, client: Any, folder: Path, count: int) -> None:
        super().__init__(count)
        self._client, self._folder, self._is_over = client, folder, False
        self._executor = client.get_executor(pure=False)

    def submit(self, job: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        return super().submit(self._deliver, partial(job, *arguments, **named))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._is_over = True
        super().shutdown(wait, cancel_futures=cancel_futures)

    def _deliver(self, job: Callable[[], object]) -> object:
        sent = Parcel.of(job, self._folder)
        future, attended_at = (
            self._executor.submit(run_parcel, sent, self._folder),
            time.monotonic(),
        )
        while not wait([future], timeout=1).done:
            if self._is_over or self._client.status != "running":
                raise CancelledError
            if self._client.nthreads():
                attended_at = time.monotonic()
            elif time.monotonic() - attended_at > _SECONDS_WITHOUT_WORKERS:
                raise UserError(
                    f"The cluster has had no workers for {_SECONDS_WITHOUT_WORKERS} s. Start some, "
                    "and try again."
                )
        returned = future.result()
        result = returned.open()
        sent.discard()
        returned.discard()
        return result
