"""A Dask cluster as an executor. Dask gives a lost worker's batches to the others."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from featurestore.compute.pool import Pool
from featurestore.compute.processes import ONE_THREAD, deaf_to_ctrl_c
from featurestore.compute.resources import Resources
from featurestore.compute.scratch import scratch
from featurestore.errors import UserError

try:
    import dask
    import distributed
except ImportError:
    raise UserError(
        '--cluster needs Dask. Install the extra: `pip install ".[cluster]"` or '
        "`uv sync --extra cluster`."
    ) from None

_CONNECT_SECONDS = 10
_SECONDS_WITHOUT_WORKERS = 60


@contextmanager
def cluster(given: Resources) -> Iterator[Pool]:
    with scratch(given.folder) as folder, ExitStack() as stack:
        address = stack.enter_context(_local(given)) if given.cluster == "local" else given.cluster
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(
                f"The cluster at {given.cluster} cannot be reached ({str(error).splitlines()[0]}). "
                "Give the address that `dask scheduler` prints, like tcp://HOST:8786, or `local`."
            ) from None
        # A job carries its batch's rows, so Dask's warning about large ones does not apply.
        with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            try:
                workers = _checked_workers(client, folder)
                # Twice as many, so that one batch travels while another is worked on.
                yield Pool(client.get_executor(pure=False), 2 * workers, _watchdog(client))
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
    """A cluster on loopback. It uses TLS, since whoever reaches a scheduler can run code."""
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
    """The number of the workers' threads. Each worker must have this version and see `folder`."""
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


def _watchdog(client: Any) -> Callable[[], None]:
    """A check that the cluster is still there, since Dask would wait for workers for ever."""
    deserted_at: float | None = None

    def check() -> None:
        nonlocal deserted_at
        if client.status != "running":
            raise CancelledError
        deserted_at = None if client.nthreads() else deserted_at or time.monotonic()
        if deserted_at and time.monotonic() - deserted_at > _SECONDS_WITHOUT_WORKERS:
            raise UserError(
                f"The cluster has had no workers for {_SECONDS_WITHOUT_WORKERS} s. Start some, "
                "and try again."
            )

    return check
