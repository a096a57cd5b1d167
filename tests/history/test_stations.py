"""Stations' own temperatures, and sources that measure other things."""

from support import hours, load_source, weather_source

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
