"""Stations' own temperatures, and sources that measure other things."""

from support import HOUR, hours, load_source, weather_source

TIMES = hours("2024-01-01", 6)
RADIATION = weather_source("sun.csv", temperature=None, extra=["radiation"])


def with_load(project, **keys):
    project.configure(load={"a": load_source()}, **keys)
    project.write("load.csv", "time,mw", [(t, 1) for t in TIMES])
    project.write("sun.csv", "time,radiation", [(t, 100 * t.hour) for t in TIMES])
    return project


def test_stations_are_kept_only_where_there_are_weights_to_learn(project):
    rows = [(name, t, temp) for name, temp in (("x", 50), ("y", 68)) for t in TIMES]
    project.write("weather.csv", "station,time,temp", rows)
    weather = {"w": weather_source(station="station", unit="F")}
    both = [("x", 10, 6), ("y", 20, 6)]
    for stations, kept in ((["x", "y"], both), ({"x": 1, "y": 1}, []), (None, both), (["x"], [])):
        with_load(project, weather=weather, region={"r": {"stations": stations}}).store.build()
        query = "select station, value, count(*) from history.stations group by all order by all"
        assert project.rows(query) == kept
        assert project.rows("from meta.stations") == [("r", name, "UTC") for name, *_ in kept]


def test_radiation_and_temperature_may_come_from_different_sources(project):
    with_load(project, weather={"w": weather_source(unit="F"), "sun": RADIATION})
    project.write("weather.csv", "time,temp", [(t, 50) for t in TIMES])
    report = project.store.build()
    assert (report.sources["weather.sun"].new, report.notes) == (6, [])
    row = project.features("a", TIMES[3], TIMES[2])
    assert (row["temperature"], row["radiation"]) == (10, 200)
    assert project.rows("from meta.stations") == []


def test_weather_needs_no_temperature(project):
    runs = RADIATION | {"path": "runs.csv", "issued_at": "issued"}
    with_load(project, weather={"sun": RADIATION}, weather_forecast={"sun": runs})
    project.write("runs.csv", "issued,time,radiation", [(TIMES[0], t + 6 * HOUR, 7) for t in TIMES])
    project.store.build()
    project.write("sun.csv", "time,radiation", [(t, 100 * t.hour + 1) for t in TIMES[1:]])
    assert project.store.build().sources["weather.sun"].revised == 5
    targets = [TIMES[2], TIMES[2] + 6 * HOUR]
    assert [project.features("a", TIMES[3], t)["radiation"] for t in targets] == [200, 7]
    assert project.rows("select max(radiation), count(temperature) from readings") == [(501, 0)]
    assert project.store.audit(samples=2).passed
    project.store.check()
    assert (
        "1 values that have left" in project.fs("build", "--restate", "weather.sun", exits=2).stderr
    )
