"""Damaged files, and disks that are full or read-only, give messages and never half a file."""

import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from fastapi.testclient import TestClient
from support import DAY_AHEAD, FS, Project, hours, load_source

from featurestore import UserError
from featurestore.errors import WriteError
from featurestore.serving.app import create_app
from featurestore.storage import publishing
from featurestore.storage.formats import STORE

AT = "2024-02-20 10:00"
BLOCK, HEADERS = 256 * 1024, 3 * 4096


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("original"))
    project.configure(load={"a": load_source()}, task=DAY_AHEAD)
    times = hours("2024-01-01", 50 * 24 + 10)
    project.write("load.csv", "time,mw", [(t, 100 + t.hour + n % 7) for n, t in enumerate(times)])
    project.fs("build")
    project.fs("train", "--model", "ar")
    project.fs("forecast", "--at", AT)
    return project


@pytest.fixture
def trained(original, tmp_path):
    return Project(shutil.copytree(original.folder, tmp_path / "project"))


def damage_rows(file, table):
    """Spoils the blocks that hold a table's rows, which DuckDB reads only once they are needed."""
    with duckdb.connect(file, read_only=True) as db:
        blocks = db.sql(f"select distinct block_id from pragma_storage_info('{table}')").fetchall()
    with file.open("r+b") as content:
        for (block,) in blocks:
            if block >= 0:
                content.seek(HEADERS + block * BLOCK + 100)
                content.write(b"damaged!")


def test_a_damaged_store_is_named(trained):
    for table in ("history.load", "features.load", "raw.delivered"):
        damage_rows(trained.store.file, table)
    before = trained.store.file.read_bytes()
    for words in (
        ["sql", "from readings"],
        ["get", "a"],
        ["check"],
        ["audit"],
        ["explain"],
        ["report"],
        ["build", "--full"],
        ["train", "--model", "ar"],
        ["forecast", "--at", AT],
        ["dataset", "-o", trained.folder / "rows.parquet"],
    ):
        assert f"{trained.store.file} is damaged" in trained.fs(*words, exits=2).stderr, words
    with pytest.raises(UserError, match="restore it from a backup"):
        trained.store.dataset()
    assert trained.store.file.read_bytes() == before


def test_damaged_results_are_named(trained):
    damage_rows(trained.store.results, "forecasts")
    said = trained.fs("sql", "from forecasts", exits=2).stderr
    assert f"{trained.store.results} is damaged" in said
    client = TestClient(create_app(trained.store.file), base_url="http://127.0.0.1")
    assert [client.get(f"/{kind}/a").status_code for kind in ("forecasts", "features")] == [
        503,
        200,
    ]


def test_a_file_that_was_cut_short_is_named(trained):
    os.truncate(trained.store.file, trained.store.file.stat().st_size - BLOCK - 1000)
    said = trained.fs("build", "--full", exits=2).stderr
    assert str(trained.store.file) in said and "from a backup" in said


def with_room(size, project, *words, **streams):
    """Runs a command in which no file can grow past a size."""
    return subprocess.run(
        [*FS, *words],
        cwd=project.folder,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would cache half a module.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
    )


@pytest.mark.parametrize("name", ["rows.parquet", "rows.csv", "rows.json", "report.html"])
def test_a_full_disk_leaves_an_output_as_it_was(trained, name):
    (trained.folder / name).write_text("yesterday's")
    before = set(trained.folder.iterdir())
    done = with_room(2000, trained, "report" if "html" in name else "dataset", "-o", name)
    assert done.returncode == 2 and done.stderr.startswith(f"Error: {name} cannot be written: File")
    assert (trained.folder / name).read_text() == "yesterday's"
    assert set(trained.folder.iterdir()) == before


def test_a_full_disk_under_stdout_is_an_error(trained):
    with (trained.folder / "rows.csv").open("w") as file:
        done = with_room(100, trained, "sql", "from readings", "--csv", stdout=file)
    assert done.returncode == 2
    assert done.stderr == "Error: The output cannot be written: File too large.\n"


def test_with_no_room_anywhere_the_warehouse_can_still_be_read(trained):
    before = set(trained.store.file.parent.iterdir())
    for words in (["get", "a"], ["train", "--model", "ar", "--no-save"]):
        done = with_room(0, trained, *words)
        assert done.returncode == 0, done.stderr
    done = with_room(0, trained, "forecast", "--at", AT, "--json")
    assert done.returncode == 3 and "not stored" in done.stderr.lower(), done.stderr
    assert len(json.loads(done.stdout)["forecasts"]) == 24
    assert set(trained.store.file.parent.iterdir()) == before


def test_so_can_one_where_no_folder_can_be_made(trained, monkeypatch):
    def refuse(path, *_, **__):
        raise OSError(30, "Read-only file system", str(path))

    expected = trained.store.train(models=["ar"], save=False).predictions
    monkeypatch.setattr(Path, "mkdir", refuse)
    assert trained.store.train(models=["ar"], save=False).predictions.equals(expected)
    with pytest.raises(WriteError, match="Read-only file system"):
        trained.store.train(models=["ar"])


def test_a_clients_log_outlasts_a_rename_that_fails(trained, monkeypatch):
    """A client that edits the store and crashes leaves its commits in a log beside the file."""
    store = trained.store.file
    with duckdb.connect(store) as db:
        db.execute("pragma disable_checkpoint_on_shutdown; create table notes as select 7")
    log = store.with_name("store.duckdb.wal")

    def publish():
        with publishing.sole_writer(store), publishing.publishing(store, STORE):
            pass

    with monkeypatch.context() as patch, pytest.raises(WriteError, match="cannot be replaced"):
        patch.setattr(publishing, "RENAME_TRIES", 0)
        publish()
    assert log.exists() and trained.rows("from notes") == [(7,)]

    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda f: (synced.append(os.fstat(f).st_ino), fsync(f)))
    publish()
    assert not log.exists() and trained.rows("from notes") == [(7,)]
    assert (synced[0], synced[-1]) == (store.stat().st_ino, store.parent.stat().st_ino)
