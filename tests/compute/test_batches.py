"""However the work is cut up and shared out, the result is the same."""

import json
import subprocess
import sys

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from featurestore import Store
from featurestore.compute.progress import listener
from featurestore.datasets import joining
from featurestore.sources import records


def test_threads_and_processes_give_what_one_batch_does(same_as_in_one_batch, fleet, small_batches):
    seen = []
    token = listener.set(lambda *report: seen.append(report))
    same_as_in_one_batch(fleet, Store(fleet.folder, threads=2, memory="3GB"))
    listener.reset(token)
    for label in ("Computing features", "Training", "Forecasting"):
        steps = [(done, total) for name, done, total in seen if name == label]
        assert len(steps) > 3 and steps == [(n, len(steps) - 1) for n in range(len(steps))]


@pytest.mark.parametrize("order", ["meter", "time"])
def test_a_large_file_is_read_in_parts(same_as_in_one_batch, fleet, monkeypatch, order):
    monkeypatch.setattr(records, "ROWS_PER_PART", 1300)
    file = fleet.folder / "load.parquet"
    rows = pl.read_parquet(file).sort(order, maintain_order=True)
    padded = pl.when(pl.int_range(pl.len()) % 2 == 0).then("meter").otherwise(" " + pl.col("meter"))
    rows.with_columns(meter=padded).write_parquet(file)
    same_as_in_one_batch(fleet, fleet.store)

    changed = pl.when(pl.int_range(pl.len()).is_in([4000, 4003])).then(7.0).otherwise("mw")
    rows.with_columns(mw=changed).write_parquet(file)
    fleet.store.build()
    assert fleet.rows("select value from raw.load where build_id = 2") == [(7.0,), (7.0,)]

    wrong = pl.when(pl.int_range(pl.len()) == 6000).then(1e20).otherwise("mw")
    rows.with_columns(mw=wrong).write_parquet(file)
    assert "row 6001" in fleet.fs("build", exits=2).stderr

    nameless = pl.when(pl.int_range(pl.len()) != 7000).then("meter")
    rows.with_columns(meter=nameless).write_parquet(file)
    assert "row 7001: this row has a value but no name" in fleet.fs("build", exits=2).stderr

    rows.write_parquet(file)
    file.write_bytes(b"PAR1" + bytes(200) + file.read_bytes()[204:])
    assert "load.parquet cannot be read" in fleet.fs("build", exits=2).stderr


def test_a_spine_is_joined_the_same_in_slices(fleet, monkeypatch):
    fleet.store.build()
    whole = fleet.store.dataset().sample(fraction=1, shuffle=True, seed=0)
    plain = fleet.store.sql(
        "select asked.series, issued_at, load_mean_24h from training.day_ahead as asked order by all"
    )
    monkeypatch.setattr(joining, "ROWS_PER_BATCH", 3000)
    monkeypatch.setattr(joining, "_MOST_STATES", 3000)
    monkeypatch.setattr(joining, "_MANY_ROWS", 100)
    for spine in (
        whole,
        whole.filter(pl.col("issued_at").dt.month() == 3, pl.col("issued_at").dt.day() > 9),
    ):
        found = fleet.store.dataset(spine=spine["series", "issued_at", "target_at"])
        assert_frame_equal(found, spine, check_exact=True)
    state = fleet.store.dataset(spine=plain["series", "issued_at"])
    assert_frame_equal(state[plain.columns], plain, check_exact=True)


def test_workers_keep_to_the_build_that_training_began_with(fleet, small_batches):
    fleet.store.build()
    store = Store(fleet.folder, threads=2)
    before = store.train(models=["ar"], save=False).predictions

    def rebuild(label, done, _):
        if (label, done) == ("Training", 0):
            file = fleet.folder / "load.parquet"
            pl.read_parquet(file).with_columns(pl.col("mw") * 1.5).write_parquet(file)
            assert fleet.store.build().changed

    token = listener.set(rebuild)
    during = store.train(models=["ar"], save=False).predictions
    listener.reset(token)
    assert_frame_equal(during, before, check_exact=True)
    assert not store.train(models=["ar"], save=False).predictions.equals(before)


def test_workers_take_no_file_in_the_current_folder_for_a_module(tmp_path):
    for name in ("random", "signal"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a stranger')")
    program = (
        "from featurestore.compute.processes import processes\n"
        "with processes(1) as pool: print(pool.result(pool.executor.submit(abs, -7)))"
    )
    done = subprocess.run([sys.executable, "-Pc", program], cwd=tmp_path, capture_output=True)
    assert (done.stdout, done.stderr) == (b"7\n", b"")


def test_a_script_needs_no_main_guard_and_a_killed_one_leaves_nothing_for_long(fleet):
    fleet.store.build()
    script = fleet.folder / "script.py"
    script.write_text(
        "import os\n"
        "from featurestore import Store\n"
        "from featurestore.compute.progress import listener\n"
        "from featurestore.datasets import joining\n"
        "joining.ROWS_PER_BATCH = 3000\n"
        "print('started', flush=True)\n"
        "listener.set(lambda label, done, total: done and os._exit(9))\n"
        "Store('.', threads=2).train(models=['ar'])\n"
    )
    # The pipes close only once the workers have ended too.
    ended = subprocess.run(
        [sys.executable, script], cwd=fleet.folder, capture_output=True, timeout=90
    )
    assert (ended.returncode, ended.stdout) == (9, b"started\n")
    warehouse = fleet.store.file.parent
    assert list(warehouse.glob(".featurestore-work-*/store.duckdb"))
    assert json.loads(fleet.fs("train", "--model", "ar", "--json").stdout)["run_id"] == 1
    assert not list(warehouse.glob(".featurestore-work-*"))
    assert len(list(warehouse.glob("models/*"))) == 1


@pytest.mark.parametrize(
    ("option", "value", "said"),
    [
        ("--memory", "4", 'like "4GB"'),
        ("--memory", "200MB", "at least"),
        ("--threads", 0, "threads"),
    ],
)
def test_limits_that_cannot_be_met_are_refused(fleet, option, value, said):
    assert said in fleet.fs("build", option, value, exits=2).stderr


def test_the_limits_reach_the_database(fleet):
    fleet.store.build()
    settings = "select current_setting('threads'), current_setting('memory_limit')"
    assert Store(fleet.folder, threads=3, memory="10 GiB").sql(settings).row(0) == (3, "4.0 GiB")


def test_they_hold_for_checks_and_served_rows_too(fleet, monkeypatch):
    fleet.store.build()
    store, connect, threads = Store(fleet.folder, threads=3), duckdb.connect, []

    def noting(config):
        threads.append(config["threads"])
        return connect(config=config)

    monkeypatch.setattr(duckdb, "connect", noting)
    for work in (store.check, lambda: store.audit(samples=1), lambda: store.get("m0")):
        threads.clear()
        work()
        assert threads[0] == 3 and max(threads) == 3


def test_a_linked_store_trains_and_its_neighbours_are_left_alone(fleet, tmp_path):
    fleet.store.build()
    own = tmp_path / ".featurestore-work-notes"
    own.mkdir()
    (tmp_path / "store.duckdb").symlink_to(fleet.store.file.relative_to(tmp_path))
    assert Store(tmp_path / "store.duckdb").train(models=["ar"], save=False).best_model == "ar"
    assert own.exists()


def test_a_file_whose_parts_could_be_misread_is_read_whole(fleet, monkeypatch):
    monkeypatch.setattr(records, "ROWS_PER_PART", 1000)
    rows = pl.read_parquet(fleet.folder / "load.parquet").sort("meter", "time")
    is_last = pl.col("meter") != pl.col("meter").shift(-1)
    rows.with_columns(time=pl.when(~is_last).then("time")).write_parquet(
        fleet.folder / "load.parquet"
    )
    assert "has a value but no time" in fleet.fs("build", exits=2).stderr


@pytest.mark.parametrize("ending", ["parquet", "csv", "json"])
def test_a_training_set_is_written_the_same_in_batches(fleet, monkeypatch, ending):
    fleet.store.build()
    whole, batched = (fleet.folder / f"{name}.{ending}" for name in ("whole", "batched"))
    fleet.fs("dataset", "-o", whole)
    monkeypatch.setattr(joining, "ROWS_PER_BATCH", 3000)
    said = json.loads(fleet.fs("dataset", "-o", batched, "--json").stdout)
    read = getattr(pl, f"read_{ending}")
    options = {} if ending == "parquet" else {"infer_schema_length": None}
    assert_frame_equal(read(batched, **options), read(whole, **options), check_exact=True)
    assert said["rows"] == fleet.rows("select count(*) from training.day_ahead")[0][0]
    assert not list(fleet.folder.glob(".*"))
