"""Regions' station means, and forecast runs."""

import math
from datetime import timedelta
from itertools import pairwise

import pytest
from support import DAY_AHEAD, HOUR, hours, load_source, utc, weather_source

NOON = utc("2024-01-15T12:00")
RUNS = {"runs": weather_source("runs.csv", issued_at="issued")}


def built(project, readings, weights=None, **keys):
    project.configure(
        load={"a": load_source()},
        weather={"w": weather_source(station="station")},
        region={"r": {"stations": weights}},
        **keys,
    )
    project.write("load.csv", "time,mw", [(NOON + 24 * HOUR, 1)])
    project.write("weather.csv", "station,time,temp", readings)
    return project.fs("build")


def temperatures(project):
    return dict(project.rows("select valid_at, temperature from clean.weather"))


def test_an_empty_station_loses_its_weight_and_is_named(project):
    readings = [("north", NOON, 10), ("harbour", NOON, ""), ("south", NOON, 24)]
    readings += [(station, NOON + HOUR, "") for station, *_ in readings]
    result = built(project, readings, {"north": 0.5, "harbour": 0.3, "south": 0.2})
    assert temperatures(project) == {NOON: 14.0}
    assert "harbour" in result.stderr


def test_a_mistyped_station_is_refused(project):
    project.configure(
        weather={"philadelphia": weather_source()}, region={"r": {"stations": ["philadelfia"]}}
    ).write("weather.csv", "time,temp", [(NOON, 1)])
    assert 'Did you mean "philadelphia"?' in project.fs("build", exits=2).stderr


def test_the_mean_does_not_jump_when_a_station_drops_out_for_good(project):
    times = hours("2024-01-01", 40 * 24)
    truth = {t: 10 + 5 * math.sin(n / 20) for n, t in enumerate(times)}
    readings = [("valley", t, v + 3) for t, v in truth.items()]
    readings += [("coast", t, v + 3) for t, v in truth.items()]
    readings += [("peak", t, truth[t] - 6) for t in times[: 20 * 24]]
    assert "peak (480)" in built(project, readings).stderr
    errors = [value - truth[t] for t, value in sorted(temperatures(project).items())]
    assert max(map(abs, errors[: 20 * 24 + 1])) < 1e-6
    assert max(map(abs, errors[: 22 * 24])) < 0.05
    assert max(abs(b - a) for a, b in pairwise(errors)) < 0.11


def test_reports_count_for_the_nearest_hour_but_not_before_it(project):
    built(
        project,
        [("s", t, n) for n, t in enumerate(hours("2024-01-15T00:52", 30))],
        interval="15min",
    )
    first = "select valid_at, available_at, temperature from clean.weather order by 1 limit 2"
    assert project.rows(first) == [
        (utc("2024-01-15T01:00"), utc("2024-01-15T01:00"), 0),
        (utc("2024-01-15T01:15"), utc("2024-01-15T02:00"), 0.25),
    ]


def test_dense_readings_give_the_intervals_mean_once_it_is_over(project):
    built(
        project, [("s", t, n) for n, t in enumerate(hours("2024-01-15", 60, timedelta(minutes=10)))]
    )
    first = "select available_at, temperature from clean.weather order by valid_at limit 1"
    assert project.rows(first) == [(utc("2024-01-15T01:00"), 2.5)]


@pytest.mark.parametrize(("unit", "reading"), [("F", 50), ("K", 283.15), ("C", 10)])
def test_temperatures_are_in_celsius(project, unit, reading):
    project.configure(load={"a": load_source()}, weather={"w": weather_source(unit=unit)})
    project.write("load.csv", "time,mw", [(NOON, 1)])
    project.write("weather.csv", "time,temp", [(NOON, reading)])
    project.fs("build")
    assert project.rows("select temperature, hdd, cdd from readings") == [(10, 8, 0)]


def test_an_issue_sees_the_newest_run_known_then(project):
    target = utc("2024-01-16T12:00")
    runs = [(utc("2024-01-15T06:00"), target, 2.0), (utc("2024-01-15T18:00"), target, -3.0)]
    project.write("runs.csv", "issued,time,temp", runs)
    task = {"t": {"issue": "15:00", "horizon": "tomorrow"}}
    built(project, [("s", target, -4.0)], weather_forecast=RUNS, task=task)
    assert project.rows("select temperature from training.t") == [(2.0,)]
    by_mode = [
        project.store.dataset(weather=m)["temperature"][0] for m in (None, "past", "perfect")
    ]
    assert by_mode == [2.0, None, -4.0]
    moments = ["2024-01-15T05:59", "2024-01-15T18:00", "2024-01-16T12:00"]
    assert [project.features("a", at, target)["temperature"] for at in moments] == [
        None,
        -3.0,
        -4.0,
    ]


def test_a_coarse_run_is_interpolated_within_itself_and_joins_the_observed_past(project):
    early = [(NOON - 6 * HOUR, NOON + n * HOUR, 100) for n in range(0, 24)]
    late = [(NOON - HOUR, NOON + n * HOUR, n) for n in range(0, 13, 3)]
    project.write("runs.csv", "issued,time,temp", early + late)
    observed = [("s", NOON - n * HOUR, -10) for n in range(-5, 30)]
    built(project, observed, weather_forecast=RUNS, task=DAY_AHEAD)
    row = project.features("a", NOON, NOON + 4 * HOUR)
    assert (row["temperature"], row["temperature_lag_24h"]) == (4, -10)
    assert row["temperature_mean_24h"] == pytest.approx((20 * -10 + 1 + 2 + 3 + 4) / 24)
    assert project.features("a", NOON, NOON + 13 * HOUR)["temperature"] == 100


def test_a_runs_own_available_at_comes_before_its_issue_time(project):
    runs = {"runs": RUNS["runs"] | {"available_at": "published"}}
    project.write(
        "runs.csv", "issued,published,time,temp", [(NOON, NOON + 5 * HOUR, NOON + 9 * HOUR, 1)]
    )
    built(project, [("s", NOON, 0)], weather_forecast=runs)
    known = [project.features("a", NOON + n * HOUR, NOON + 9 * HOUR)["temperature"] for n in (4, 5)]
    assert known == [None, 1]
