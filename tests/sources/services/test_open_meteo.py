import logging
from urllib.parse import parse_qs, urlsplit

import polars as pl
import pytest
from sources.services.standins import error
from support import DAY, DAY_AHEAD, HOUR, hours, load_source, utc

START = utc("2024-01-01")


def run_number(variable, run, at, latitude):
    """Each value tells the hour at which its run began."""
    return (run - START) / HOUR


def set_up(project, keys=None, load=("2024-01-20", 24 * 20), task=DAY_AHEAD, **tables):
    project.write("load.csv", "time,mw", [(at, 100) for at in hours(*load)])
    source = {"open_meteo": [39.87, -75.23], **(keys or {})}
    return project.configure(
        load={"a": load_source()}, weather_forecast={"om": source}, task=task, **tables
    )


def queries(service):
    return [
        {k: v[0] for k, v in parse_qs(urlsplit(path).query).items()} for path in service.asked()
    ]


def months(service):
    return sorted(query.get("start_date", "current")[:7] for query in queries(service))


@pytest.fixture(autouse=True)
def _model(service, set_clock):
    service.model = run_number
    set_clock("2024-03-10T12:00")


@pytest.mark.parametrize(
    ("interval", "horizon"), [("1h", "tomorrow"), ("15min", "36h"), ("1h", "5d")]
)
def test_every_target_has_a_run_that_was_out_by_its_issue(project, interval, horizon):
    task = {"t": {"issue": "every 3h", "horizon": horizon}}
    set_up(project, {"extra": []}, task=task, interval=interval, load=("2024-01-28", 24 * 12)).fs(
        "build"
    )
    rows = project.store.dataset().filter(pl.col("issued_at") >= utc("2024-01-28"))
    age = rows.select(
        (pl.col("issued_at") - START).dt.total_hours() - pl.col("temperature")
    ).to_series()
    assert age.len() > 2000 and age.null_count() == 0
    assert age.min() >= 8 and age.max() < 8 + 6 + 24


@pytest.mark.parametrize(("interval", "mean"), [("1d", 1.115), ("4h", 1.015)])
def test_a_coarse_interval_gets_all_its_hours_from_one_run(project, service, interval, mean):
    service.model = lambda variable, run, at, latitude: at.day + at.hour / 100
    set_up(project, interval=interval).fs("build")
    row = project.features("a", "2024-01-31T10:00", "2024-02-01T00:00")
    assert row["temperature"] == pytest.approx(mean)


def test_the_shortest_lead_known_is_used_and_delay_can_change(project, service):
    def run_used(issue, target):
        return START + HOUR * project.features("a", issue, target)["temperature"]

    set_up(project).fs("build")
    assert run_used("2024-01-25T14:00", "2024-01-26T06:00") == utc("2024-01-25T06:00")
    assert run_used("2024-01-25T13:59", "2024-01-26T06:00") == utc("2024-01-24T06:00")
    assert run_used("2024-01-25T14:00", "2024-01-26T07:00") == utc("2024-01-24T06:00")
    set_up(project, {"delay": "10h"}).fs("build", "--offline")
    assert run_used("2024-01-25T14:00", "2024-01-26T06:00") == utc("2024-01-24T06:00")


def test_the_current_forecast_is_known_from_its_build(project, service):
    set_up(project).fs("build")
    row = project.features("a", service.now, service.now + DAY)
    newest = (utc("2024-03-10T06:00") - START) / HOUR
    assert [row[m] for m in ("temperature", "dew_point", "wind_speed", "cloud_cover")] == [
        newest
    ] * 4
    assert project.features("a", service.now - HOUR, service.now + DAY)["temperature"] is None


def test_only_the_months_of_the_load_are_downloaded_and_only_once(project, service):
    set_up(project).fs("build")
    assert months(service) == ["2024-01", "2024-02", "current"]
    assert "Nothing new" in project.fs("build").stdout
    assert months(service) == ["current"]


def test_the_archive_fills_pauses_but_never_rewrites_what_a_build_knew(project, service, set_clock):
    def used(issue):
        return project.features("a", issue, utc(issue) + 20 * HOUR)["temperature"]

    set_up(project, load=("2024-03-01", 24 * 9)).fs("build")
    issues = ["2024-03-10T09:00", "2024-03-10T12:00", "2024-03-11T10:00"]
    as_issued = [used(issue) for issue in issues]
    assert None not in as_issued
    set_clock("2024-03-20T12:00")
    set_up(project, load=("2024-03-01", 24 * 19)).fs("build")
    assert [used(issue) for issue in issues] == as_issued
    assert START + HOUR * used("2024-03-16T10:00") == utc("2024-03-15T06:00")


def test_a_replay_takes_the_archive_as_it_stood_and_no_current_forecast(project, service):
    set_up(project).fs("build", "--at", "2024-02-09T12:00")
    assert "current" not in months(service)
    newest = project.rows("select max(issued_at) from raw.weather_forecast")
    assert newest == [(utc("2024-02-09T00:00"),)]


def test_null_hours_and_empty_months_store_nothing(project, service):
    service.model = lambda variable, run, at, latitude: None if at.month == 1 or at.hour == 5 else 7
    assert "Open-Meteo has nothing for 2024-01." in set_up(project).fs("build").stderr
    query = (
        "select count(*) from raw.weather_forecast where month(valid_at) = 1 or hour(valid_at) = 5"
    )
    assert project.rows(query) == [(0,)]
    assert project.features("a", "2024-02-03T10:00", "2024-02-04T05:00")["temperature"] == 7


def test_places_take_their_weights_and_the_model_is_passed_on(project, service):
    service.model = lambda variable, run, at, latitude: latitude
    keys = {"open_meteo": {"north": [40, 1], "south": [10, 1]}, "model": "gfs_seamless"}
    set_up(project, keys, region={"r": {"stations": {"north": 2, "south": 1}}}).fs("build")
    assert project.features("a", "2024-02-03T10:00", "2024-02-04T05:00")["temperature"] == 30
    assert {query["models"] for query in queries(service)} == {"gfs_seamless"}


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (404, "404 Not Found"),
        (500, "500 Internal"),
        (
            (400, error("Parameter 'start_date' is out of allowed range"), {}),
            "out of allowed range",
        ),
        ("half", "cut short"),
        ("cut", "broke off"),
        ("stall", "no answer"),
        ((200, b'{"hourly": {"time": ["2024-01-01T00:00"]}}', {}), "not the forecast asked for"),
    ],
)
def test_a_failed_month_is_named_and_asked_for_again(project, service, monkeypatch, fault, cause):
    set_up(project, {"extra": []})
    service.faults = {"start_date=2024-01": [fault] * 9}
    with monkeypatch.context() as hurry:
        if fault == "stall":
            hurry.setattr("featurestore.sources.services.open_meteo.TIMEOUT_SECONDS", 1)
            hurry.setattr("featurestore.sources.services.open_meteo.RETRIES", 0)
        stderr = project.fs("build", exits=3).stderr
    assert "station om (39.87,-75.23), 2024-01: not downloaded" in stderr and cause in stderr
    service.faults = {}
    service.asked()
    project.fs("build")
    assert months(service) == ["2024-01", "current"]


def limited(span):
    return 429, error(f"{span} API request limit exceeded. Please try again later."), {}


def test_the_minutes_limit_is_waited_out_and_the_hours_ends_the_asking(project, service, pauses):
    service.faults = {"past_days": [limited("Minutely")], "start_date=2024-02": [limited("Hourly")]}
    assert "2024-01, 2024-02: not downloaded" in set_up(project).fs("build", exits=3).stderr
    assert (months(service), pauses) == (["2024-02", "current", "current"], [60])


def test_the_free_service_is_paced_by_the_weight_of_its_calls(
    project, service, monkeypatch, pauses
):
    monkeypatch.delenv("OPEN_METEO_URL")
    monkeypatch.setattr("featurestore.sources.services.open_meteo.FREE_CALLS_PER_MINUTE", 5)
    set_up(project).fs("build")  # Its calls weigh 1, 1.2 * 29 / 14 and 1.2 * 31 / 14.
    assert sum(pauses) > 30
    assert [path.split("/")[1] for path in service.asked()] == ["api", *["previous-runs-api"] * 2]


def test_the_key_reaches_the_service_and_nothing_else(project, service, monkeypatch, caplog):
    key = "s3cret+Key/1"
    monkeypatch.delenv("OPEN_METEO_URL")
    monkeypatch.setenv("OPEN_METEO_API_KEY", key)
    service.faults = {"start_date=2024-01": [(400, error(f"The key {key} is invalid"), {})]}
    with caplog.at_level(logging.DEBUG):
        output = set_up(project).fs("build", "--json", exits=3).output
    assert all(path.startswith("/customer-") for path in service.requests)
    assert {query["apikey"] for query in queries(service)} == {key}
    assert "The key *** is invalid" in output and "apikey=***" in caplog.text
    assert "s3cret" not in output + caplog.text
    for table in ("meta.builds", "meta.files", "meta.sources", "meta.deliveries"):
        assert "s3cret" not in str(project.rows(f"from {table}"))
    assert not any(b"s3cret" in path.read_bytes() for path in project.folder.rglob("*.*"))


def test_months_that_one_server_lacked_are_asked_of_the_next(project, service, monkeypatch):
    service.has_past_runs = False
    assert "nothing for 2024-01, 2024-02" in set_up(project).fs("build").stderr
    service.asked()
    project.fs("build")
    assert months(service) == ["current"]

    service.has_past_runs = True
    monkeypatch.delenv("OPEN_METEO_URL")
    monkeypatch.setenv("OPEN_METEO_API_KEY", "paid")
    project.fs("build")
    assert months(service) == ["2024-01", "2024-02", "current"]
    assert project.features("a", "2024-02-03T10:00", "2024-02-04T05:00")["temperature"] is not None

    monkeypatch.setenv("OPEN_METEO_URL", service.url)  # What is stored is not asked for again.
    project.fs("build")
    assert months(service) == ["current"]


def test_a_plan_without_past_runs_is_refused_once_and_told_the_way_out(
    project, service, monkeypatch
):
    monkeypatch.setenv("OPEN_METEO_API_KEY", "cheap")
    service.standard_keys = {"cheap"}
    places = {"open_meteo": {"north": [40, 1], "south": [10, 1]}}
    assert "set archive = false" in set_up(project, places).fs("build", exits=3).stderr
    assert months(service) == ["2024-02", "current", "current"]
    assert project.features("a", service.now, service.now + DAY)["temperature"] is not None

    set_up(project, places | {"archive": False}).fs("build")
    assert months(service) == ["current", "current"]


def test_a_nan_beside_a_good_forecast_does_no_harm(project, service):
    service.echoes_nan, service.model = True, lambda *_: 7
    set_up(project).fs("build")
    assert project.features("a", service.now, service.now + DAY)["temperature"] == 7


@pytest.mark.parametrize(
    ("keys", "asked"),
    [
        ({"model": "jma_msm"}, ["2018-01", "current"]),
        ({"open_meteo": [35.7, 139.7]}, ["2018-01", "current"]),
        ({}, ["current"]),
    ],
)
def test_jmas_archive_is_read_from_2018(project, service, keys, asked):
    service.model = lambda *_: 7
    set_up(project, keys, load=("2017-12-25", 24 * 20)).fs("build")
    assert months(service) == asked
    row = project.features("a", "2018-01-05T10:00", "2018-01-06T05:00")
    assert (row["temperature"] is not None) == bool(keys)


def test_ukmos_runs_are_not_used_before_they_are_out(project, service):
    task = {"t": {"issue": "every 1h", "horizon": "12h"}}
    set_up(project, {"model": "ukmo_seamless", "extra": []}, ("2024-02-05", 72), task).fs("build")
    age = (pl.col("issued_at") - START).dt.total_hours() - pl.col("temperature")
    ages = project.store.dataset().select(age).to_series()
    assert ages.count() > 500 and ages.min() >= 9


def test_radiation_comes_on_request_and_is_that_of_its_stamp(project, service):
    def model(variable, run, at, latitude):
        """It rises by 50 an hour, so the mean of the hour before is 25 less."""
        lower = {"shortwave_radiation_instant": 0, "shortwave_radiation": 25}
        return 50 * at.hour - lower[variable] if variable in lower else 7

    service.model = model
    set_up(project, {"extra": ["radiation"]}, load=("2024-02-01", 96)).fs("build")
    for issue in (utc("2024-02-03T12:00"), service.now):
        assert project.features("a", issue, issue + 21 * HOUR)["radiation"] == 450
