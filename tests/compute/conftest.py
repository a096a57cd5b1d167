import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, Project, hours, load_source, weather_source

from featurestore import Store
from featurestore.datasets import joining
from featurestore.forecast import issuing
from featurestore.pipeline import derive

METERS, DAYS = 8, 50


def _fleet(folder):
    """Meters in two time zones, with gaps, a wild value, revisions and another's forecast."""
    random, times = np.random.default_rng(0), pl.Series(hours("2024-02-01", 24 * DAYS))
    wave = np.sin(np.arange(len(times)) * np.pi / 12)
    load = pl.concat(
        pl.DataFrame({"meter": f"m{n}", "time": times, "mw": (10 + n) * (2 + wave)})
        for n in range(METERS)
    ).with_columns(pl.col("mw") + random.normal(size=METERS * len(times)), seen=pl.col("time"))
    load = load.filter(random.random(load.height) > 0.01).with_columns(
        mw=pl.when(pl.int_range(pl.len()) == 500).then(1e6).otherwise("mw")
    )
    revised = load.sample(200, seed=0).with_columns(
        pl.col("mw") * 1.1, seen=pl.col("time") + pl.duration(hours=30)
    )
    project = Project(folder).configure(
        load={
            "meters": load_source("load.parquet", series="meter", delay=None, available_at="seen")
        },
        weather={"town": weather_source("weather.parquet")},
        load_forecast={"theirs": load_source("theirs.parquet", name="m7", issued_at="issued")},
        region={"west": {"series": ["m1", "m6"], "timezone": "America/Denver"}},
        task=DAY_AHEAD,
    )
    pl.concat([load, revised]).write_parquet(project.folder / "load.parquet")
    pl.DataFrame({"time": times, "temp": 5 * wave}).write_parquet(
        project.folder / "weather.parquet"
    )
    theirs = load.filter(meter="m7").with_columns(issued=pl.col("time") - pl.duration(days=3))
    theirs.write_parquet(project.folder / "theirs.parquet")
    return project


def _outcome(project, store):
    """All that a build, a backtest and a forecast give."""
    report = store.build(at="2024-03-23")
    training = store.train(models=["ar", "blend"])
    tables = project.derived() | {"scores": training.scores, "predictions": training.predictions}
    tables["predictions"] = tables["predictions"].sort("series", "model", "issued_at", "target_at")
    tables["scores"] = tables["scores"].sort("series", "model")
    tables["forecast"] = store.forecast(at="2024-03-23 10:00")
    return tables, (report.sources, report.notes, training.notes, training.best_model)


@pytest.fixture
def fleet(tmp_path):
    return _fleet(tmp_path / "fleet")


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(derive, "VALUES_PER_BATCH", 1500)
    monkeypatch.setattr(joining, "ROWS_PER_BATCH", 3000)
    monkeypatch.setattr(issuing, "_SERIES_PER_BATCH", 3)


@pytest.fixture(scope="session")
def same_as_in_one_batch(tmp_path_factory):
    """Checks a store's outcome against that of one thread that takes all series at once."""
    alone = _fleet(tmp_path_factory.mktemp("alone"))
    expected, said = _outcome(alone, Store(alone.folder, threads=1))
    assert expected["forecast"].height == 24 * METERS and any("suspect" in n for n in said[1])

    def check(project, store):
        found, remarks = _outcome(project, store)
        assert remarks == said
        for name, table in expected.items():
            # A score is a sum in DuckDB, whose last bits depend on the order.
            assert_frame_equal(found[name], table, check_exact=name != "scores")
        assert not list(project.store.file.parent.glob(".featurestore-work-*"))

    return check
