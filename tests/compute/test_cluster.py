"""A real Dask scheduler and worker processes, on loopback."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import pytest

from featurestore import Store, UserError
from featurestore.compute import cluster
from featurestore.compute.progress import listener

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# A worker notes each batch that it starts, and may then die in the middle of one.
WATCHER = """
import os, signal, threading
from distributed import WorkerPlugin

class Watcher(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "executing":
            print("batch", flush=True)
            if {dies}:
                threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGKILL]).start()

async def dask_setup(worker):
    await worker.plugin_add(Watcher())
"""


@contextmanager
def dask(*words):
    command = [sys.executable, "-m", "dask", *map(str, words), *LOOPBACK]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def running(folder, *deaths):
    """The scheduler's address, and its process and the workers'."""
    with ExitStack() as stack:
        about = folder / "scheduler.json"
        processes = [stack.enter_context(dask("scheduler", "--port", 0, "--scheduler-file", about))]
        while not (about.exists() and about.read_text().endswith("}")):
            assert processes[0].poll() is None
            time.sleep(0.1)
        address = json.loads(about.read_text())["address"]
        for number, dies in enumerate(deaths):
            script = folder / f"watcher_{number}.py"
            script.write_text(WATCHER.format(dies=dies))
            options = (
                "--no-nanny",
                "--nthreads",
                1,
                "--preload",
                script,
                "--local-directory",
                folder,
            )
            processes.append(stack.enter_context(dask("worker", address, *options)))
        with cluster.distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(len(deaths), timeout=60)
        yield address, processes


def batches_taken(worker):
    worker.kill()
    return worker.stdout.read().count(b"batch")


def test_a_cluster_gives_what_one_machine_does(
    same_as_in_one_batch, fleet, small_batches, tmp_path
):
    with running(tmp_path, False, False) as (address, (_, *workers)):
        same_as_in_one_batch(fleet, Store(fleet.folder, cluster=address))
        assert all(batches_taken(worker) >= 2 for worker in workers)


def test_it_still_does_when_a_worker_is_killed_mid_build(
    same_as_in_one_batch, fleet, small_batches, tmp_path
):
    with running(tmp_path, True, False) as (address, (_, doomed, _)):
        same_as_in_one_batch(fleet, Store(fleet.folder, cluster=address))
        assert doomed.poll() == -signal.SIGKILL


def test_local_starts_a_cluster_of_its_own(fleet, tmp_path):
    fleet.fs("build", "--cluster", "local", "--threads", 1, "--at", "2024-03-23")
    on_cluster = fleet.derived()
    fleet.fs("build", "--full")
    assert all(table.equals(on_cluster[name]) for name, table in fleet.derived().items())


def test_a_cluster_that_fails_says_how_and_changes_nothing(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    monkeypatch.setattr(cluster, "_SECONDS_WITHOUT_WORKERS", 1)
    with running(tmp_path, True) as (address, _):
        store = Store(fleet.folder, cluster=address)
        with pytest.raises(UserError, match="has had no workers for 1 s"):
            store.build()
        with pytest.raises(UserError, match="has no workers"):
            store.build()
    with pytest.raises(UserError, match="cannot be reached"):
        store.build()
    assert "cannot be reached" in fleet.fs("build", "--cluster", "no port", exits=2).stderr
    assert {path.name for path in store.file.parent.iterdir()} <= {"store.duckdb.lock"}


def test_a_lost_scheduler_ends_the_build(fleet, small_batches, tmp_path):
    with running(tmp_path, False) as (address, (scheduler, _)):
        token = listener.set(
            lambda label, done, _: "Computing" in label and done and scheduler.kill()
        )
        with pytest.raises(UserError, match="was lost"):
            Store(fleet.folder, cluster=address).build()
        listener.reset(token)
    assert not fleet.store.file.exists()
