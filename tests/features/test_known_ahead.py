"""Inputs that are published before their time reach a row only once they are published."""

import json
import random

import pytest
from polars.testing import assert_frame_equal
from support import DAY, DAY_AHEAD, HOUR, hours, load_source, utc


def ahead(path, **keys):
    return {"path": path, "time": "time", "value": "x", "available_at": "told", **keys}


def configure(project, **inputs):
    keys = {"load": {"m": load_source(series="name")}, "task": DAY_AHEAD, "unit": "kWh"}
    project.configure("Europe/Berlin", interval="30min", known_ahead=inputs, **keys)
    times = hours("2024-03-20", 48 * 14, HOUR / 2)
    project.write("load.csv", "name,time,mw", [(name, t, 5) for name in "ab" for t in times])


def test_days_prices_and_outages(project):
    configure(
        project,
        school=ahead("school.csv", default=0),
        price=ahead("price.csv", unit="EUR/MWh"),
        outage=ahead("outage.csv", series="name", default=0),
    )
    project.write(
        "school.csv", "time,x,told", [(d, 1, "2023-08-01") for d in ("2024-03-26", "2024-03-31")]
    )
    prices = [(t, 50 + n, utc("2024-03-26 12:00")) for n, t in enumerate(hours("2024-03-27", 23))]
    project.write("price.csv", "time,x,told", prices)
    noon = utc("2024-03-27 12:00")
    outages = [("a", noon, 40, noon - 5 * DAY), ("a", noon + DAY, 40, noon - 5 * DAY)]
    project.write("outage.csv", "name,time,x,told", outages)
    assert project.store.build().sources["known_ahead.price"].new == 23

    rows = project.store.dataset()
    for series in "ab":  # The 31st has 23 hours.
        assert rows.filter(series=series)["school"].sum() == 48 + 46
    assert rows["price"].count() == 0  # They come out after the task's issue at 10:00.
    assert project.features("b", "2024-03-26 11:59", noon)["price"] is None
    assert project.features("b", "2024-03-26 12:00", noon + HOUR / 2)["price"] == 62
    assert [rows.filter(series=series)["outage"].sum() for series in "ab"] == [4 * 40, 0]

    project.write("outage.csv", "name,time,x,told", [*outages, ("a", noon, 0, noon - 2 * HOUR)])
    project.fs("build")
    assert [project.features("a", noon - n * HOUR, noon)["outage"] for n in (3, 2)] == [40, 0]
    about = project.store.describe("price")
    assert (about["unit"], about["sources"]) == ("EUR/MWh", ["known_ahead.price"])
    assert project.store.audit(samples=8).passed
    assert not any(
        f.check == "stale" and f.subject == "price" for f in project.store.check().findings
    )
    incremental = project.derived()["history.load"]
    project.fs("build", "--full")
    assert_frame_equal(incremental, project.derived()["history.load"])


def test_a_model_learns_from_a_planned_outage(project):
    chance, times = random.Random(0), hours("2024-01-01", 24 * 60)
    planned = {t: chance.random() < 0.3 for t in times}
    inputs = {"outage": ahead("plan.csv", default=0)}
    project.configure(load={"a": load_source()}, known_ahead=inputs, task=DAY_AHEAD)
    project.write("load.csv", "time,mw", [(t, 100 - 40 * out) for t, out in planned.items()])
    project.write("plan.csv", "time,x,told", [(t, 1, t - 3 * DAY) for t in times if planned[t]])
    project.fs("build")
    scores = json.loads(project.fs("train", "--model", "lightgbm", "--json", "--no-save").stdout)
    mae = {score["model"]: score["mae"] for score in scores["scores"]}
    assert mae["lightgbm"] < 3 < 10 < mae["persistence"]


@pytest.mark.parametrize(
    ("inputs", "told"),
    [
        ({"x": ahead("x.csv", available_at=None, delay="1h")}, "available_at is missing"),
        ({"hour": ahead("x.csv")}, "is taken"),
        ({"x": ahead("x.csv", name="A")}, 'Did you mean "a"'),
    ],
)
def test_refusals(project, inputs, told):
    configure(project, **inputs)
    project.write("x.csv", "time,x,told", [("2024-03-26", 1, "2024-01-01")])
    assert told in project.fs("build", exits=2).stderr


def test_a_daily_task_sees_the_whole_days_plan(project):
    daily = {"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}}
    inputs = {"outage": ahead("outage.csv", default=0)}
    project.configure("Europe/Berlin", load={"m": load_source()}, known_ahead=inputs, task=daily)
    project.write("load.csv", "time,mw", [(t, 5) for t in hours("2024-03-20", 24 * 14)])
    plans = [(t, 46, utc("2024-03-01")) for t in hours("2024-03-31 06:00", 10)]
    too_late = [(t, 99, utc("2024-03-30 12:00")) for t in hours("2024-03-31 06:00", 12)]
    project.write("outage.csv", "time,x,told", plans + too_late)
    project.fs("build")
    for rows in (project.store.dataset(), project.store.sql("from training.daily")):
        planned = rows.filter(rows["outage_day_mean"] != 0).select("target_at", "outage_day_mean")
        assert planned.rows() == [(utc("2024-03-30 23:00"), 20)]  # Ten hours of that day's 23.
    project.fs("audit", "--samples", 12)
    assert project.store.describe("outage_day_mean")["inputs"] == ["known_ahead.outage"]
