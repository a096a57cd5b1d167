"""The sun's features, and where a region's location comes from."""

import pytest
from support import hours, load_source

from featurestore.features.sun import locations
from featurestore.project.loading import parse_project

# Half a degree west of Golden, Colorado, the sun is at 19:32:30 UTC as it is there at 19:30:30.
GOLDEN = [39.742476, -105.1786 - 0.5]


def test_each_region_has_its_own_sun(project):
    regions = {
        "golden": {"series": ["a"], "location": GOLDEN},
        "pole": {"series": ["b"], "location": [-90, 0]},
    }
    project.configure(interval="5min", load={"m": load_source(series="name")}, region=regions)
    times = hours("2003-10-17", 3)
    project.write("load.csv", "name,time,mw", [(name, t, 1) for name in "abc" for t in times])
    project.store.build()
    golden, pole, nowhere = (
        project.features(name, "2003-10-17", "2003-10-17 19:30") for name in "abc"
    )
    # Reda and Andreas, NREL/TP-560-34302: at 19:30:30 UTC the zenith angle in Golden is 50.11162
    # degrees. Refraction, which is left out here, makes up about 0.016 of the elevation.
    assert golden["sun_elevation"] == pytest.approx(90 - 50.11162 - 0.016, abs=0.01)
    assert golden["clear_sky_radiation"] == pytest.approx(642, abs=1)  # Haurwitz, at that angle.
    assert pole["sun_elevation"] == pytest.approx(9.314, abs=0.01)  # Minus their declination.
    assert (nowhere["sun_elevation"], nowhere["clear_sky_radiation"]) == (None, None)
    night = project.features("a", "2003-10-17", "2003-10-18 07:00")
    assert (night["sun_elevation"] < -50, night["clear_sky_radiation"]) == (True, 0)


STATIONS = """
[load.a]
path = "a.csv"
time = "t"
value = "v"
delay = "1h"
[weather_forecast.f]
open_meteo = { x = [10, 179], y = [14, -179], z = [50, 0] }
[region.islands]
series = ["a"]
stations = { x = 3, y = 1 }
[region.given]
series = ["b"]
location = [1, 2]
"""


def test_a_services_stations_supply_a_location_that_is_not_given():
    found = locations(parse_project('timezone = "UTC"' + STATIONS))
    assert found.of("islands") == pytest.approx((11, 179.5), abs=0.001)
    assert found.of("given") == (1, 2)
    found = locations(parse_project('timezone = "UTC"\nlocation = [5, 6]' + STATIONS))
    assert (found.of("islands"), found.of("all"), found.of("given")) == ((5, 6), (5, 6), (1, 2))


def test_a_project_without_a_location_has_no_sun(shared):
    assert not [f for f in shared.store.catalog() if f["name"].startswith(("sun", "clear"))]
