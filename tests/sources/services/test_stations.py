import json
import os
import re
import tomllib
from datetime import date, timedelta
from pathlib import Path

import pytest
from sources.services.standins import station_list
from support import hours, utc

STATIONS = [
    ("MODEL", "Model Only", 40.0, -75.0),
    ("DAILY", "Days Only", 40.01, -75.0),
    ("SHUT0", "Closed Field", 40.05, -75.0),
    ("PATCH", "Patchy", 40.06, -75.0),
    ("72408", 'The "Airport"', 40.1, -75.0),
    ("JOIN0", "Two Providers", 40.5, -75.0),
    ("FAR", "Far Away", 42.0, -75.0),
    ("SOUTH", "Sydney", -33.9, 151.2),
]
TODAY = str(date.today())
INVENTORY = [
    ("MODEL", "dwd_mosmix", "temp", "2000-01-01", TODAY, 100),
    ("DAILY", "ghcnd", "temp", "2000-01-01", TODAY, 100),
    ("SHUT0", "isd_lite", "temp", "2000-01-01", "2010-12-31", 100),
    ("PATCH", "metar", "temp", "2000-01-01", TODAY, 40),
    ("PATCH", "metar", "wspd", "2000-01-01", TODAY, 100),
    ("72408", "isd_lite", "temp", "2000-01-01", TODAY, 98),
    ("JOIN0", "isd_lite", "temp", "2000-01-01", "2024-12-31", 90),
    ("JOIN0", "metar", "temp", "2025-01-01", TODAY, 90),
]


@pytest.fixture(autouse=True)
def _list(service):
    service.files["/stations.db"] = station_list(STATIONS, INVENTORY)


def found(project, *arguments):
    return {s["id"]: s for s in json.loads(project.fs("stations", *arguments, "--json").stdout)}


def test_stations_are_listed_by_distance_with_their_coverage(project, service):
    stations = found(project, "40,-75")
    coverage = {key: station["coverage"] for key, station in stations.items()}
    assert list(coverage.items()) == [
        ("MODEL", 0),
        ("DAILY", 0),
        ("SHUT0", 0),
        ("PATCH", 0.4),
        ("72408", 0.98),
        ("JOIN0", 0.9),
    ]
    assert stations["JOIN0"]["km"] == 55.6  # Half a degree of latitude.
    assert 'meteostat = ["72408", "JOIN0"]' in project.fs("stations", "--near", "40,-75").stderr
    assert "location = [40, -75]" in project.fs("stations", "40,-75").stderr
    assert "FAR" in found(project, "40,-75", "--radius", "300")
    assert list(found(project, "-33.9,151.2")) == ["SOUTH"]
    assert service.asked() == ["/stations.db"]


def test_without_an_inventory_the_nearest_are_not_called_the_best(project, service):
    service.files["/stations.db"] = station_list(STATIONS, None)
    advice = project.fs("stations", "40,-75").stderr
    assert '["MODEL", "DAILY", "SHUT0"]' in advice
    assert "only the nearest" in advice and "best" not in advice
    assert "only the nearest" in init_near(project, "2024-05-01").stderr

    service.files["/stations.db"] = station_list(STATIONS, INVENTORY)  # Not kept for a week.
    assert '["72408", "JOIN0"]' in project.fs("stations", "40,-75").stderr


def days_ago(count):
    return str(date.today() - timedelta(days=count))


@pytest.mark.parametrize(
    ("airport_since", "chosen"),
    [(3000, ["72408"]), (700, ["72408", "MODEL", "DAILY"]), (None, ["MODEL", "DAILY", "SHUT0"])],
)
def test_a_live_airport_comes_before_stations_that_have_stopped(
    project, service, airport_since, chosen
):
    """When a feed ends, its stations keep a high coverage for years, and get only model values."""
    inventory = [
        (station, provider, "temp", "2000-01-01", last, 99)
        for station in ("MODEL", "DAILY", "SHUT0")
        for provider, last in [("isd_lite", days_ago(200)), ("dwd_mosmix", TODAY)]
    ]
    if airport_since:
        inventory.append(("72408", "metar", "temp", days_ago(airport_since), days_ago(9), 90))
    service.files["/stations.db"] = station_list(STATIONS, inventory)
    advice = project.fs("stations", "40,-75").stderr
    assert f"meteostat = {json.dumps(chosen)}" in advice
    assert (f"no observation from these stations after {days_ago(200)}" in advice) == (
        not airport_since
    )
    assert f"meteostat = {json.dumps(chosen[:1])}"[:-1] in init_near(project, days_ago(3)).stdout


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("Paris", "is not a place"),
        ("95,10", "not on Earth"),
        ("nan,1", "not on Earth"),
        ("40,75", "no station within 100 km"),
    ],
)
def test_a_wrong_place_is_explained(project, place, message):
    assert message in project.fs("stations", place, exits=2).stderr


@pytest.mark.parametrize("fault", [500, 200, "half"])
def test_a_broken_list_is_never_kept_and_an_old_one_stands_in(project, service, fault):
    service.faults = {"stations.db": [fault] * 4}
    assert "could not be downloaded" in project.fs("stations", "40,-75", exits=2).stderr
    assert "72408" in found(project, "40,-75")

    os.utime(Path(os.environ["MS_STATIONS_DB_FILE"]), (0, 0))
    service.faults = {"stations.db": [fault] * 99}
    assert "72408" in found(project, "40,-75")


def init_near(project, first, place="40,-75", exits=0):
    project.write("load.csv", "time,load_mw", [(at, 100) for at in hours(first, 48)])
    options = ["--timezone", "UTC", "--delay", "1h", "--stamps", "start", "--near", place]
    return project.fs("init", "load.csv", *options, exits=exits)


def test_init_writes_the_stations_that_cover_the_load(project, service):
    assert 'The "Airport", 11.1 km away, 98% coverage' in init_near(project, "2009-05-01").stdout
    text = (project.folder / "featurestore.toml").read_text()
    assert tomllib.loads(text)["weather"] == {
        "meteostat": {"meteostat": ["72408", "JOIN0", "SHUT0"]}
    }
    assert tomllib.loads(text)["location"] == [40, -75]
    service.observe("SHUT0", {utc("2009-05-01"): 4})
    project.fs("build")
    assert project.rows("select temperature from clean.weather") == [(4,)]


def test_the_suggested_forecasts_work_once_uncommented(project, service):
    init_near(project, "2024-05-01")
    path = project.folder / "featurestore.toml"
    assert "weather_forecast" not in tomllib.loads(path.read_text())
    path.write_text(re.sub(r"# (\[weather_forecast|open_meteo|priority)", r"\1", path.read_text()))
    service.model = lambda variable, run, at, latitude: latitude
    project.fs("build")
    row = project.features("load", "2024-05-01T10:00", "2024-05-02T10:00")
    assert row["temperature"] == pytest.approx((40.1 + 40.5) / 2)


@pytest.mark.parametrize(
    ("place", "message"), [("40", "is not a place"), ("-33.9,151.2", "no station")]
)
def test_init_writes_nothing_without_a_station(project, service, place, message):
    inventory = [("SOUTH", "dwd_mosmix", "temp", "2000-01-01", TODAY, 100)]
    service.files["/stations.db"] = station_list(STATIONS, inventory)
    assert message in init_near(project, "2024-05-01", place, exits=2).stderr
    assert not (project.folder / "featurestore.toml").exists()
