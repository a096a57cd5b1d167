"""From a load file and a location to scores, with and without archived forecasts."""

import json
import math
import random

import pytest
from sources.services.standins import with_ids
from support import DAY, DAY_AHEAD, hours, load_source, utc

TIMES = hours("2024-01-01", 24 * 110)
LAST_LOAD = utc("2024-04-15")


@pytest.fixture
def truth(project, service, set_clock):
    """Load that follows a temperature which yesterday's says little about."""
    set_clock("2024-04-15T10:00")
    chance = random.Random(1)
    days = {at.date(): chance.uniform(-5, 15) for at in TIMES}
    weather = {at: round(days[at.date()] + 3 * math.sin(at.hour / 4), 1) for at in TIMES}
    project.write(
        "load.csv", "time,mw", [(at, 900 - 15 * t) for at, t in weather.items() if at < LAST_LOAD]
    )
    service.observe("A", weather)
    return weather


def train(project, **tables):
    project.configure(load={"a": load_source()}, task=DAY_AHEAD, **tables).fs("build")
    result = project.fs("train", "--model", "lightgbm", "--json")
    answer = json.loads(result.stdout)
    scores = {s["weather"]: s["mape"] for s in answer["scores"] if s["model"] == "lightgbm"}
    return scores, answer, result.stderr


def test_without_archived_runs_the_scores_are_labelled_bounds(project, truth):
    scores, _, notes = train(project, weather={"ms": {"meteostat": with_ids("A")}})
    assert list(scores) == ["past", "perfect"] and scores["perfect"] < scores["past"] / 3
    assert "the scores are bounds" in notes and "open_meteo" in notes

    # The saved model was fitted on observations. Only the build's run knows tomorrow's weather.
    rows = project.store.forecast(at="2024-04-15T10:00", model="lightgbm")
    errors = [
        abs(mw - (900 - 15 * truth[at])) for at, mw in rows.select("target_at", "forecast").rows()
    ]
    unchanged = [15 * abs(truth[at] - truth[at - 2 * DAY]) for at in rows["target_at"]]
    assert len(errors) == 24 and sum(errors) / 24 < 10 and sum(errors) < sum(unchanged) / 3


def test_the_test_period_lies_where_the_archive_is(project, service, truth):
    def model(variable, run, at, latitude):
        covered = variable == "temperature_2m" and utc("2024-02-01") <= at < utc("2024-03-21")
        return truth[at] + 0.5 if covered else None

    service.model = model
    forecasts = {"om": {"open_meteo": {"A": [40, -75]}}}
    scores, answer, _ = train(
        project, weather={"ms": {"meteostat": with_ids("A")}}, weather_forecast=forecasts
    )
    assert list(scores) == ["forecast"] and scores["forecast"] < 3
    assert "2024-02-01" <= answer["test_from"] < answer["test_to"] == "2024-03-20"


def test_a_project_without_weather_is_told_how_to_add_it(project, truth):
    scores, _, notes = train(project)
    assert list(scores) == ["past"]
    assert "know nothing of the coming weather" in notes and "fs stations" in notes
