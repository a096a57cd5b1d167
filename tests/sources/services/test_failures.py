"""A failed download is never taken for missing data."""

import gzip

import pytest
from sources.services.standins import with_ids
from support import hours, load_source, utc

FAULTS = {
    "500": (500, "500 Internal Server Error"),
    "403": (403, "403 Forbidden"),
    "stall": ("stall", "no answer within"),
    "cut": ("cut", "broke off"),
    "half": ("half", "cut short"),
    "nothing": ((200, b"", {}), "cut short"),
    "a login page": (200, "not a gzip file"),
    "another table": ((200, gzip.compress(b"a,b\n1,2\n"), {}), "not an hourly file"),
    "no sources": (
        (200, gzip.compress(b"year,month,day,hour,temp\n2021,1,1,0,3\n"), {}),
        "not an hourly file",
    ),
}


@pytest.fixture(autouse=True)
def two_stations(project, service, set_clock):
    set_clock("2024-06-01T12:00")
    for station in "AB":
        service.observe(station, {utc("2021-12-31"): 5, utc("2022-01-01"): 6})
    project.write("load.csv", "time,mw", [(at, 100) for at in hours("2021-12-31", 48)])
    project.configure(load={"a": load_source()}, weather={"ms": {"meteostat": with_ids("A", "B")}})


def stations(project):
    return [
        count for (count,) in project.rows("select stations from clean.weather order by valid_at")
    ]


@pytest.mark.parametrize("name", FAULTS)
def test_the_rest_is_published_and_the_next_build_tries_again(project, service, name):
    from meteostat import config

    fault, cause = FAULTS[name]
    if fault == "stall":
        config.network_timeout, config.network_max_retries = 1, 0
    service.faults = {"2021/0000B": [fault] * 9}
    stderr = project.fs("build", exits=3).stderr
    assert (
        "Failed: [weather.ms], station B (0000B), 2021: not downloaded" in stderr
        and cause in stderr
    )
    assert stations(project) == [1, 2]
    assert project.rows("select count(*) from clean.load") == [(48,)]

    service.faults, config.network_timeout = {}, 30
    service.asked()
    project.fs("build")
    assert [path for path in service.asked() if "2024" not in path] == ["/hourly/2021/0000B.csv.gz"]
    assert stations(project) == [2, 2]


def test_passing_trouble_is_retried_with_growing_pauses(project, service, pauses):
    service.faults = {"2021/0000B": [503, "cut", (429, b"", {"Retry-After": 7})]}
    project.fs("build")
    assert (stations(project), pauses) == ([2, 2], [0.5, 1, 7])


def test_a_build_with_nothing_else_to_do_still_exits_3(project, service):
    project.fs("build")
    service.faults = {"2024/0000A": [500] * 9}
    result = project.fs("build", exits=3)
    assert "stays at build 1" in result.stdout and "station A (0000A), 2024" in result.stderr


@pytest.mark.parametrize(("fault", "most"), [(500, 42 + 3 * 8), (429, 4 * 4)])
def test_an_outage_is_not_retried_for_every_year(project, service, fault, most):
    project.write(
        "load.csv", "time,mw", [(at, 1) for y in (2004, 2023) for at in hours(f"{y}-01-01", 9)]
    )
    service.faults = {"hourly": [fault] * 999}
    failures = project.store.build().failures
    assert len(failures) == 2 and "21 periods from 2004 to 2024" in failures[0]
    assert len(service.asked()) <= most


def test_a_silent_service_is_given_up_on(project, service):
    from meteostat import config

    config.network_timeout, config.network_max_retries = 0.1, 0
    project.write(
        "load.csv", "time,mw", [(at, 1) for y in (2004, 2023) for at in hours(f"{y}-01-01", 9)]
    )
    service.faults = {"hourly": ["stall"] * 999}
    assert "21 periods from 2004 to 2024" in project.fs("build", exits=3).stderr
    assert len(service.asked()) <= 8 + 4


def test_a_reply_that_unpacks_without_end_is_refused(project, service, monkeypatch):
    monkeypatch.setattr("featurestore.sources.services.meteostat.MOST_BYTES", 1 << 20)
    service.files["/hourly/2021/0000B.csv.gz"] = gzip.compress(b"0" * (2 << 20))
    assert "unpacks to over 1 MB" in project.fs("build", exits=3).stderr


def test_missing_certificates_are_explained(project, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(project.folder / "absent.pem"))
    assert "SSL_CERT_FILE" in project.fs("build", exits=2).stderr
