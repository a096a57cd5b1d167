"""A total's forecast is the sum of its parts', in a backtest and live."""

import math
import random
import shutil
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, Project, hours, load_source

from featurestore.backtest import batches

TIMES = hours("2024-01-01 00:00", 70 * 24)
FEEDERS = [f"feeder_{n}" for n in range(4)]
PARTS = {
    "town": dict.fromkeys(FEEDERS, 1),
    "net": {"town": 1.03, "feeder_0": -1},
    "metered": {"town": 1, "metered.rest": 1},
}
TEST = {"models": ["blend"], "test_from": "2024-03-01"}
LIVE = {"model": "blend", "at": "2024-03-11 10:00"}


def fill(project, task=DAY_AHEAD, late=0):
    """Feeders whose errors are independent, and a meter with losses. The last feeder may be late."""
    chance, rows = random.Random(0), []
    totals = {"town": ["feeder_*"], "net": PARTS["net"], "metered": ["town"]}
    project.configure(
        load={"m": load_source(series="name")},
        total={name: {"of": of} for name, of in totals.items()},
        task=task,
    )
    for n, time in enumerate(TIMES):
        loads = [100 + 30 * math.sin(n * math.pi / 12) + chance.gauss(0, 5) for _ in FEEDERS]
        rows.append(("metered", time, 1.05 * sum(loads)))
        known = loads if n < len(TIMES) - late else loads[:-1]
        rows += [(name, time, load) for name, load in zip(FEEDERS, known, strict=False)]
    project.write("load.csv", "name,time,mw", rows)
    project.store.build()
    return project


def assert_adds_up(rows):
    wide = rows.pivot("series", index=["model", "target_at"], values="forecast")
    for total, parts in PARTS.items():
        own = wide.drop_nulls(total)
        summed = sum(factor * own[part] for part, factor in parts.items())
        assert own.height
        assert own[total].to_list() == pytest.approx(summed.to_list(), abs=1e-9)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    return fill(Project(tmp_path_factory.mktemp("town")), late=40)


@pytest.fixture(scope="module")
def training(town):
    return town.store.train(**TEST)


@pytest.fixture(scope="module")
def live(town, training):
    return town.store.forecast(**LIVE)


def test_a_backtest_adds_up_and_is_scored_against_the_meter(training):
    assert_adds_up(training.predictions)
    wide = training.predictions.filter(model="blend").pivot(
        "series", index="target_at", values="actual"
    )
    assert (wide["metered"] / wide["town"]).drop_nulls().round(6).unique().to_list() == [1.05]


def test_a_totals_band_is_narrower_than_its_parts_bands_together(training):
    rows = training.predictions.filter(model="blend")
    width = dict(rows.group_by("series").agg((pl.col("q90") - pl.col("q10")).mean()).rows())
    # Four independent errors add up to twice one, not four times.
    assert 0.4 < width["town"] / sum(width[name] for name in FEEDERS) < 0.65
    assert 68 < training.scores.filter(series="town", model="blend")["coverage"].item() < 92


def test_batches_give_what_one_does(town, training, monkeypatch):
    split = [FEEDERS[:1], FEEDERS[1:3], [FEEDERS[3], "metered.rest"]]
    monkeypatch.setattr(batches, "series_batches", lambda db, task: split)
    monkeypatch.setattr("featurestore.stages.batches.parallel_map", _in_turn)
    found = town.store.train(**TEST, save=False).predictions
    key = ["series", "model", "target_at"]
    assert_frame_equal(found.sort(key), training.predictions.sort(key), check_exact=True)


def _in_turn(jobs, count, **_):
    return (job() for job in jobs)


def test_a_live_forecast_adds_up_and_shows_a_parts_fallback(live):
    assert_adds_up(live)
    fallbacks = dict(live.select("series", "fallback").unique().rows())
    assert "stale_load" in fallbacks["feeder_3"]
    assert fallbacks["town"] == fallbacks["feeder_3"]


def test_no_mean_has_a_total_in_it(town, training):
    printed = town.fs("train", "--model", "persistence", "--no-save").output
    assert "The mean of the 4 series" in printed
    assert "The totals" in printed
    own = training.scores.filter(pl.col("series").is_in(FEEDERS), model="blend")
    listed = town.store.runs().filter(model="blend")
    assert listed["mae"].item() == pytest.approx(own["mae"].mean())


def test_predictions_by_day_have_a_totals_energy_with_its_own_band(town, tmp_path):
    file, asked = tmp_path / "days.parquet", ["train", "--model", "blend", "--by", "day"]
    assert "Add --predictions" in town.fs(*asked, exits=2).stderr
    town.fs(*asked, "--test-from", "2024-03-01", "--no-save", "--predictions", file)
    days = pl.read_parquet(file).filter(model="blend", period=date(2024, 3, 2))
    total, parts = days.filter(series="town"), days.filter(pl.col("series").is_in(FEEDERS))
    assert total["energy"].item() == pytest.approx(parts["energy"].sum())
    assert total["energy"].item() < total["energy_q90"].item() < parts["energy_q90"].sum()


def test_an_override_of_a_part_moves_its_totals_and_their_bands(town, live, project):
    shutil.copytree(town.folder, project.folder, dirs_exist_ok=True)
    before = live.filter(series="net")
    event = ("feeder_1", "2024-03-12", "2024-03-13", "add", -50, "2024-03-10", "outage")
    project.write("events.csv", "series,start,end,action,value,announced,note", [event])
    file = project.folder / "featurestore.toml"
    file.write_text('events = "events.csv"\n' + file.read_text())
    project.store.build()
    rows = project.store.forecast(**LIVE)
    assert_adds_up(rows)
    after = rows.filter(series="net")
    for name in ("forecast", "q10"):
        assert (after[name] - before[name]).to_list() == pytest.approx([-51.5] * 24, abs=1e-3)
    assert after["model_forecast"].to_list() == pytest.approx(before["forecast"].to_list())
    assert all("outage" in note for note in after["override"])


def test_a_task_for_a_total_brings_its_parts_and_is_scored_by_lead_day(project):
    fill(project, {"week": {"issue": "00:00", "horizon": "4d", "series": "town"}})
    training = project.store.train(models=["persistence"], save=False)
    assert set(training.scores["series"]) == {"town", *FEEDERS}
    rows = training.predictions.filter(series="town", model="persistence")
    third = rows.filter((pl.col("target_at") - pl.col("issued_at")).dt.total_days() == 2)
    found = training.lead_scores.filter(series="town", model="persistence", lead_day=3)
    assert found["mae"].item() == pytest.approx((third["forecast"] - third["actual"]).abs().mean())
    assert "MAPE % by lead day" in project.fs("train", "--model", "ar").output
    live = project.store.forecast(model="ar", at="2024-03-11 00:00")
    assert (set(live["series"]), live["fallback"].count()) == ({"town", *FEEDERS}, 0)
