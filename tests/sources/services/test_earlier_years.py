"""`since`: weather from before the load, for outlooks."""

import re

import pytest
from sources.services.standins import with_ids
from support import DAY_AHEAD, hours, load_source, utc

from featurestore import UserError

YEARS = "select distinct year(valid_at) from history.weather where quality = 'observed' order by 1"


def with_weather(project, **keys):
    project.write("load.csv", "time,mw", [(at, 100) for at in hours("2024-03-01", 48)])
    return project.configure(load={"town": load_source()}, weather={"w": keys}, task=DAY_AHEAD)


def test_meteostat_adds_the_years_before_the_load(project, service, set_clock):
    set_clock("2024-03-05")
    service.observe("a", {at: 5 for year in range(2020, 2025) for at in hours(f"{year}-03-01", 9)})
    with_weather(project, meteostat=with_ids("a")).fs("build")
    assert project.rows(YEARS) == [(2024,)]
    service.asked()

    with_weather(project, meteostat=with_ids("a"), since=2022).fs("build")
    assert project.rows(YEARS) == [(2022,), (2023,), (2024,)]
    assert {re.findall(r"/(\d{4})/", path)[0] for path in service.asked()} == {
        "2022",
        "2023",
        "2024",
    }


def test_the_reanalysis_is_observed_weather_that_comes_a_week_late(project, service, set_clock):
    set_clock("2024-03-20 12:00")
    service.model = lambda variable, run, at, latitude: at.year - 2000 + at.hour / 100
    with_weather(project, open_meteo=[40, -75], since=2023, extra=[]).fs("build")

    assert project.rows(YEARS) == [(2023,), (2024,)]
    one = "select value, available_at from history.weather where valid_at = '2023-07-01 15:00Z'"
    assert project.rows(one) == [(23.15, utc("2023-07-08 15:00"))]
    assert project.rows("select max(valid_at) from history.weather") == [(utc("2024-03-14 23:00"),)]
    project.fs("build")
    with pytest.raises(UserError, match="weather_forecast"):
        project.store.dataset(weather="forecast")

    # Only the running year is read again, and only once a day.
    assert len(service.asked()) == 2
    set_clock("2024-03-21 12:00")
    project.fs("build")
    assert [re.findall(r"start_date=(\d+)", path) for path in service.asked()] == [["2024"]]
    assert project.rows("select max(valid_at) from history.weather") == [(utc("2024-03-15 23:00"),)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"open_meteo": [40, -75], "since": 1900}, "1940"),
        ({"open_meteo": [40, -75], "meteostat": "72408"}, "open_meteo has no meaning"),
        ({"path": "w.csv", "time": "t", "temperature": "c", "since": 2000}, "since only has"),
    ],
)
def test_mistakes(project, keys, message):
    assert message in with_weather(project, **keys).fs("build", exits=2).output
