"""What each release stored opens whole, and still forecasts. `make.py` made the archives."""

import json
import tarfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from released.make import simulate
from support import Project, utc

from featurestore.storage.formats import STORE
from featurestore.storage.results import RESULTS

LAST_ISSUE = utc("2024-02-25T10:00")


@pytest.fixture(params=["0.1.0", "0.2.0"])
def released(request, tmp_path):
    with tarfile.open(Path(__file__).parent / f"{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Project(tmp_path)


def expected(project, name):
    return pl.read_parquet(project.folder / "expected" / f"{name}.parquet")


def assert_holds(project, tables):
    """Every row that the release read back is there, with the columns that it had."""
    for table in tables:
        then = expected(project, table)
        now = project.store.sql(f"from {table}").select(then.columns)
        kept = now.join(then, then.columns, "semi", nulls_equal=True)
        assert then.height
        assert_frame_equal(kept, then, check_exact=True, check_row_order=False)


def test_it_is_read_as_it_is_and_is_whole_after_a_build(released):
    files = (released.folder / "expected").glob("*.parquet")
    tables = [file.stem for file in files if "dataset" not in file.stem]
    for _ in ("as it is", "after a build"):
        assert_holds(released, tables)
        assert_frame_equal(released.store.dataset(), expected(released, "dataset"))
        assert_frame_equal(released.store.dataset(build=1), expected(released, "first_dataset"))
        released.fs("audit", "--samples", 4)
        released.fs("build", "--at", LAST_ISSUE)
    assert released.rows("from store.meta.format") == [(STORE.version,)]
    assert released.rows("from duckdb_views() where schema_name = 'raw' and comment is null") == []


def test_its_run_still_forecasts_and_is_fitted_again_once(released):
    issued = expected(released, "forecasts").filter(issued_at=LAST_ISSUE)
    for model, options in {
        "blend": [],
        "lightgbm:trees=20": ["--model", "lightgbm:trees=20"],
    }.items():
        first, again = (
            released.fs("forecast", "--at", LAST_ISSUE, "--json", *options) for _ in "12"
        )
        assert "fitted again" in first.stderr and "fitted again" not in again.stderr
        now = pl.DataFrame(json.loads(again.stdout)["forecasts"])
        then = issued.filter(model=model).sort("target_at")
        assert set(now["model"]) == {model}
        assert now["target_at"].str.to_datetime(time_zone="UTC").equals(then["target_at"])
        # The model has changed since, so it is held to the release's error. The noise is 1%.
        actual = then.join(simulate()[0], left_on="target_at", right_on="time")["mw"]
        errors = [(rows["forecast"] / actual - 1).abs().mean() for rows in (now, then)]
        assert errors[0] < errors[1] + 0.01
        released.fs("build", "--at", LAST_ISSUE)
    assert released.rows("from results.meta.format") == [(RESULTS.version,)]
    assert_holds(released, ["scores", "promotions", "forecasts"])
    for command in (["score"], ["runs"], ["explain", "--at", LAST_ISSUE], ["report"]):
        released.fs(*command)


def test_its_run_is_still_refused_when_a_feature_has_changed(released):
    released.feature(
        "ramp.sql", "-- lookback: 0h\nselect series, valid_at, load as ramp from readings"
    )
    released.fs("build", "--at", LAST_ISSUE)
    refusal = released.fs("forecast", "--at", LAST_ISSUE, exits=2).stderr
    assert '"ramp", which has changed its meaning' in refusal
