"""The results are changed without being copied, and no reader or backup can tell."""

import os
import shutil
import sys

import duckdb
import polars as pl
import pytest

from featurestore.storage.results import Results

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a standby")


def store(results, *numbers):
    for number in numbers:
        results.add_forecast(
            pl.DataFrame({"forecast": [float(number)]}), pl.DataFrame({"series": ["a"]})
        )


def stored(file):
    with duckdb.connect() as plain:
        plain.execute(f"attach '{file}' as results (read_only)")
        rows = plain.sql("select forecast from results.forecasts order by forecast_id").fetchall()
    return [number for (number,) in rows]


@pytest.fixture
def results(tmp_path):
    results = Results(tmp_path / "warehouse/results.duckdb")
    store(results, 1, 2)
    return results


def test_later_writes_copy_nothing(results, monkeypatch):
    copied, copy = [], shutil.copy
    monkeypatch.setattr(shutil, "copy", lambda *files: copied.append(copy(*files)))
    store(results, 3)
    results.promote("day_ahead", 1, "ar")
    store(results, 4, 5)
    assert stored(results.path) == [1, 2, 3, 4, 5] and not copied


def test_a_file_that_is_being_copied_or_is_linked_never_changes(results, tmp_path):
    before = results.path.read_bytes()
    with results.path.open("rb") as slow_backup:
        store(results, 3, 4, 5)
        assert slow_backup.read() == before
    os.link(results.path, tmp_path / "linked.duckdb")
    store(results, 6, 7)
    assert stored(tmp_path / "linked.duckdb") == [1, 2, 3, 4, 5]
    assert stored(results.path) == [1, 2, 3, 4, 5, 6, 7]


def test_a_restored_or_edited_file_is_what_the_next_write_starts_from(results, tmp_path):
    backup = shutil.copytree(results.folder, tmp_path / "backup")
    store(results, 3)
    shutil.copy2(backup / results.path.name, results.path)
    store(results, 4)
    with duckdb.connect(results.path) as editing:
        editing.execute("delete from forecasts where forecast = 1")
    store(results, 5)
    assert stored(results.path) == [2, 4, 5]
    store(Results(backup / results.path.name), 6, 7)
    assert stored(backup / results.path.name) == [1, 2, 6, 7]


def test_a_write_that_fails_leaves_no_trace(results):
    with pytest.raises(duckdb.Error):
        results.add_forecast(pl.DataFrame({"forecast": [9.0]}), pl.DataFrame({"peak": ["high"]}))
    store(results, 3, 4)
    assert stored(results.path) == [1, 2, 3, 4]
