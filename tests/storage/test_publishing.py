"""Whatever happens to a writer, the warehouse is the old one or the new one."""

import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import duckdb
import pytest
from support import DAY_AHEAD, FS, hours, load_source

from featurestore.storage.publishing import sole_writer

KILLS = int(os.environ.get("FEATURESTORE_TEST_KILLS", 4))
COUNTS = (
    "select (select count(*) from raw.load), (select count(*) from clean.load), "
    "(select count(*) from features.load)"
)
KEPT = {"store.duckdb", "store.duckdb.lock", "idle_builds.log"}


def deliver(project, count):
    project.write("load.csv", "time,mw", [(t, 100 + t.hour) for t in hours("2005-01-01", count)])


def start_build(project, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*FS, "build"], cwd=project.folder, **pipes, **options)


def files(project):
    return {path.name for path in project.store.file.parent.iterdir()}


@pytest.fixture
def built(project):
    deliver(project.configure(load={"a": load_source()}, task=DAY_AHEAD), 100)
    project.fs("build")
    return project


def test_a_killed_build_leaves_the_old_or_the_new_state(built, tmp_path_factory):
    old = shutil.copy(built.store.file, tmp_path_factory.mktemp("old"))
    draft = built.store.file.with_name("store.duckdb.draft")
    deliver(built, 20_000)

    def build_until_writing():
        shutil.copy(old, built.store.file)
        build = start_build(built)
        while not draft.exists() and build.poll() is None:
            time.sleep(0.002)
        return build, time.monotonic()

    build, started = build_until_writing()
    build.communicate()
    writing, moments, interrupted = time.monotonic() - started, random.Random(0), 0
    for n in range(KILLS):
        build, _ = build_until_writing()
        time.sleep(writing * (n + moments.random()) / KILLS)
        build.kill()
        build.communicate()
        interrupted += draft.exists()
        with duckdb.connect(built.store.file, read_only=True) as plain:
            assert plain.execute(COUNTS).fetchall() in ([(100,) * 3], [(20_000,) * 3])
        built.fs("build")
        assert built.rows(COUNTS) == [(20_000,) * 3]
        assert files(built) <= KEPT
    assert interrupted


@pytest.mark.parametrize("room", [0.5, 1.05])
def test_a_full_disk_leaves_the_old_state(built, room):
    """No file may grow past a limit, so the copy or the writes after it fail."""
    limit = int(built.store.file.stat().st_size * room)

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    deliver(built, 100_000)
    build = start_build(built, preexec_fn=fill_disk)
    message = build.communicate()[1]
    assert build.returncode == 2, message
    assert "disk has room" in message
    assert "Traceback" not in message
    assert built.rows(COUNTS) == [(100,) * 3]
    assert files(built) <= KEPT
    built.fs("build")
    assert built.rows(COUNTS) == [(100_000,) * 3]


def test_a_reader_never_errs_or_sees_half_a_build(built):
    seen, done = [], threading.Event()

    def read():
        while not done.wait(0.02):
            try:
                seen.extend(built.rows(COUNTS))
            except Exception as error:
                seen.append(error)

    reader = threading.Thread(target=read)
    with duckdb.connect(built.store.file, read_only=True) as kept_open:
        reader.start()
        try:
            for count in range(101, 121):
                deliver(built, count)
                built.fs("build")
        finally:
            done.set()
            reader.join()
        assert kept_open.execute(COUNTS).fetchall() == [(100,) * 3]
    assert set(seen) <= {(count,) * 3 for count in range(100, 121)}
    assert len(set(seen)) > 1


def test_two_builds_at_once_take_turns(built):
    deliver(built, 5000)
    outputs = [build.communicate()[0] for build in [start_build(built), start_build(built)]]
    assert sorted("Nothing new" in output for output in outputs) == [False, True]
    assert built.rows(COUNTS) == [(5000,) * 3]


def test_a_second_writer_says_who_holds_the_lock(built):
    deliver(built, 200)
    with sole_writer(built.store.file):
        build = start_build(built, env=os.environ | {"FEATURESTORE_LOCK_WAIT": "0.2"})
        message = build.communicate()[1]
        assert built.rows(COUNTS) == [(100,) * 3]
    assert build.returncode == 2
    assert f"locked by process {os.getpid()}" in message
    assert "Traceback" not in message


def test_a_file_from_a_newer_release_is_refused_untouched(built):
    with duckdb.connect(built.store.file) as db:
        db.execute("update meta.format set version = 99")
    before = built.store.file.read_bytes()
    deliver(built, 200)
    for command in (["build"], ["build", "--full"], ["sql", "select 1"], ["train"]):
        assert "newer release" in built.fs(*command, exits=2).stderr
    assert built.store.file.read_bytes() == before


def test_a_damaged_file_is_not_replaced(built):
    built.store.file.write_bytes(b"not a database" * 1000)
    assert "restore it from a backup" in built.fs("build", exits=2).stderr
    assert built.store.file.read_bytes().startswith(b"not a database")


def test_the_file_is_in_the_storage_format_of_older_clients(built):
    deliver(built, 200)
    built.fs("build")
    [(tags,)] = built.rows(
        "select tags::varchar from duckdb_databases() where database_name = 'store'"
    )
    assert "v1.4.0" in tags
