import csv
import gzip
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from polars.testing import assert_frame_equal
from sources.services.standins import hourly_files, with_ids
from support import DAY, HOUR, ROOT, Project, hours, load_source, utc

NOON = utc("2024-01-15T12:00")


def set_up(project, stations=("A",), load=("2024-01-14", 36), keys=None, **tables):
    project.write("load.csv", "time,mw", [(at, 100) for at in hours(*load)])
    ids = stations if isinstance(stations, dict) else with_ids(*stations)
    weather = {"ms": {"meteostat": ids, **(keys or {})}}
    return project.configure(load={"a": load_source()}, weather=weather, **tables)


def steady(first, count, value):
    return dict.fromkeys(hours(first, count), value)


def years_asked(service):
    return sorted({int(path.split("/")[2]) for path in service.asked()})


def test_real_stations_give_what_their_file_gives(project, service, real_data, tmp_path):
    path, stations = real_data / "pjm/stations_2016_2018.csv", {}
    with path.open() as file:
        for row in csv.DictReader(file):
            cells = {"temp": (row["temp_c"], "isd_lite")} if row["temp_c"] else {}
            stations.setdefault(row["station"], {})[utc(row["time_utc"])] = cells
    for station, own in stations.items():
        service.files |= hourly_files(station, own)
    set_up(project, list(stations), load=("2016-01-01", 26_304)).fs("build")
    from_file = set_up(Project(tmp_path / "file"), load=("2016-01-01", 26_304))
    source = {"path": str(path), "time": "time_utc", "station": "station", "temperature": "temp_c"}
    from_file.configure(load={"a": load_source()}, weather={"w": source | {"delay": "24h"}}).fs(
        "build"
    )

    query = "from clean.weather order by valid_at"
    assert project.store.sql(query).height > 26_000
    assert_frame_equal(project.store.sql(query), from_file.store.sql(query), check_exact=True)


def test_a_second_build_downloads_only_the_current_year(project, service, set_clock):
    set_clock("2024-06-01T12:00")
    service.observe("A", {utc(f"{year}-05-01"): 5 for year in range(2019, 2025)})
    set_up(project, load=("2020-12-31", 48)).fs("build")
    assert years_asked(service) == [2020, 2021, 2024]

    assert "Nothing new" in project.fs("build").stdout
    assert years_asked(service) == [2024]

    set_up(project, load=("2021-12-31", 48)).fs("build")  # This build's own load counts.
    assert years_asked(service) == [2022, 2024]
    assert project.rows("select year(valid_at) from clean.weather order by 1") == [
        (2020,),
        (2021,),
        (2022,),
        (2024,),
    ]


def test_a_year_is_read_until_its_late_observations_are_in(project, service, set_clock):
    service.observe("A", steady("2023-12-20", 24, 5))
    set_up(project, load=("2023-12-20", 24))
    for day, years in [
        ("2023-12-21", [2023]),
        ("2023-12-30", [2023, 2024]),  # The forecast reaches into the new year.
        ("2024-01-01", [2023, 2024]),
        ("2024-01-02", [2023, 2024]),
        ("2024-01-03", [2023, 2024]),
        ("2024-01-29", [2023, 2024]),
        ("2024-02-01", [2023, 2024]),
        ("2024-02-02", [2024]),
    ]:
        set_clock(f"{day}T12:00")
        project.fs("build")
        assert years_asked(service) == years, day


@pytest.mark.parametrize("labelled", ["dwd_mosmix", "metar"])
def test_future_observations_are_a_forecast_known_from_the_fetch(
    project, service, set_clock, labelled
):
    set_clock("2024-01-15T12:00")
    past = {NOON - 2 * DAY: {"temp": (1.0, "metar")}}
    service.files |= hourly_files("A", past | {NOON + DAY: {"temp": (3.0, labelled)}})
    set_up(project).fs("build")

    assert project.rows("select valid_at from raw.weather") == [(NOON - 2 * DAY,)]
    stored = project.rows("select valid_at, issued_at, value from raw.weather_forecast")
    assert stored == [(NOON + DAY, NOON, 3.0)]
    assert project.features("a", NOON, NOON + DAY)["temperature"] == 3.0
    assert project.features("a", "2024-01-15T11:59", NOON + DAY)["temperature"] is None
    assert project.features("a", NOON, NOON + DAY, weather="perfect")["temperature"] is None


def test_each_new_forecast_is_archived_as_a_run(project, service, set_clock):
    set_up(project)
    for time, value in [("06:00", 2.0), ("12:00", 2.0), ("18:00", -3.0)]:
        set_clock(f"2024-01-15T{time}")
        service.observe("A", {NOON + DAY: value}, "metno_forecast")
        project.fs("build")
    assert project.rows("select hour(issued_at), value from raw.weather_forecast order by 1") == [
        (6, 2.0),
        (18, -3.0),
    ]
    for build in (["build", "--offline"], ["build", "--offline", "--full"]):
        project.fs(*build)
        assert project.features("a", "2024-01-15T15:00", NOON + DAY)["temperature"] == 2.0
        assert project.features("a", "2024-01-15T18:00", NOON + DAY)["temperature"] == -3.0


def test_an_early_observation_serves_in_the_run_until_it_is_due(project, service, set_clock):
    set_clock("2024-01-15T12:00")
    service.observe("A", {at: at.day + at.hour / 100 for at in hours("2024-01-13", 58)})
    set_up(project).fs("build")
    target = "2024-01-16T09:00"
    live = project.features("a", NOON, target)
    assert (live["temperature_latest"], live["temperature_lag_1d"]) == (14.12, 15.09)
    assert project.features("a", NOON, target, weather="past")["temperature_lag_1d"] is None
    assert project.features("a", NOON - HOUR, target)["temperature_lag_1d"] is None


def test_revised_and_late_values_are_known_from_their_build(project, service, set_clock):
    first, revised, late = hours("2024-01-13", 3, 12 * HOUR)
    set_clock("2024-01-15T12:00")
    service.observe("A", {first: 1, revised: 2})
    set_up(project).fs("build")
    set_clock("2024-01-17T12:00")
    service.observe("A", {first: 1, revised: 2.5, late: 3})
    project.fs("build")
    assert project.rows(
        "select available_at, temperature from clean.weather order by valid_at"
    ) == [(first + DAY, 1), (NOON + 2 * DAY, 2.5), (NOON + 2 * DAY, 3)]


def test_extras_come_along_and_model_values_are_no_observations(project, service, set_clock):
    set_clock("2024-01-20T12:00")
    seen = {
        "temp": (20, "metar"),
        "rhum": (50, "metar"),
        "wspd": (18, "metar"),
        "cldc": (4, "metar"),
    }
    modelled = {"temp": (21, "isd_lite"), "rhum": (50, "dwd_mosmix"), "wspd": (9, "metno_forecast")}
    service.files |= hourly_files(
        "A",
        {
            NOON: seen,
            NOON + HOUR: modelled,
            NOON + 2 * HOUR: {},
            NOON + 3 * HOUR: {"temp": (9, "dwd_mosmix")},
        },
    )
    set_up(project, keys={"extra": []}).fs("build")
    query = "select hour(valid_at), measure, value from raw.weather order by all"
    assert project.rows(query) == [(12, "temperature", 20), (13, "temperature", 21)]

    set_up(project).fs("build")
    assert project.rows(query) == [
        (12, "cloud_cover", 50),
        (12, "dew_point", 9.3),  # As in psychrometric tables.
        (12, "temperature", 20),
        (12, "wind_speed", 18),
        (13, "temperature", 21),
    ]


def test_late_december_is_picked_up_in_january(project, service, set_clock):
    service.observe("A", steady("2023-12-27", 24, 5))
    for day in ("02", "03"):
        set_clock(f"2024-01-{day}T12:00")
        set_up(project, load=("2024-01-01", 24)).fs("build")
    set_clock("2024-01-06T12:00")
    service.observe("A", steady("2023-12-27", 5 * 24, 5))
    project.fs("build")
    assert project.rows("select max(valid_at) from raw.weather") == [(utc("2023-12-31T23:00"),)]


def test_model_values_bridge_the_days_since_the_last_observation(project, service, set_clock):
    set_clock("2024-01-15T12:00")
    last_seen, gap = utc("2024-01-11T12:00"), utc("2024-01-10T06:00")
    cells = {
        at: {"temp": (at.day, "metar" if gap != at <= last_seen else "dwd_mosmix")}
        for at in hours("2024-01-08", 10 * 24)
    }
    service.files |= hourly_files("A", cells)
    set_up(project).fs("build")
    assert project.rows("select max(valid_at) from raw.weather") == [(last_seen,)]
    assert project.rows("select min(valid_at) from raw.weather_forecast") == [(last_seen + HOUR,)]
    assert project.features("a", NOON, "2024-01-15T06:00")["temperature_lag_1d"] == 14
    assert project.features("a", NOON - HOUR, "2024-01-15T06:00")["temperature_lag_1d"] is None


def test_a_dead_stations_run_reaches_back_a_month_at_most(project, service, set_clock):
    set_clock("2024-06-15T12:00")
    service.observe("A", steady("2024-01-01", 170 * 24, 5), "dwd_mosmix")
    set_up(project).fs("build")
    first = project.rows("select min(valid_at) from raw.weather_forecast")
    assert first == [(utc("2024-05-16T13:00"),)]


@pytest.mark.parametrize(("oktas", "percent"), [([8, 0, 2], [100, 0, 25]), ([0, 0, 0], [])])
def test_a_metar_without_clouds_is_a_clear_sky_if_the_station_reports_any(
    project, service, set_clock, oktas, percent
):
    set_clock("2024-01-20T12:00")
    service.report_metars("A", dict(zip(hours("2024-01-15", 3), oktas, strict=True)))
    set_up(project).fs("build")
    query = "select value from raw.weather where measure = 'cloud_cover' order by valid_at"
    assert [value for (value,) in project.rows(query)] == percent


@pytest.mark.parametrize("empty", [None, b"", b"year,month,day,hour,temp,temp_source\n"])
def test_an_empty_station_loses_its_weight_and_is_named(project, service, set_clock, empty):
    set_clock("2024-01-20T12:00")
    if empty is not None:
        service.files = {f"/hourly/2024/0000{s}.csv.gz": gzip.compress(empty) for s in "ABC"}
    region = {"r": {"stations": {"A": 0.5, "B": 0.3, "C": 0.2}}}
    set_up(project, ["A", "B", "C"], region=region).fs("build")
    assert project.features("a", NOON + 2 * DAY, NOON)["temperature"] is None

    service.observe("A", {NOON: 10})
    service.observe("C", {NOON: 24})
    assert "station B (0000B): Meteostat has nothing at all" in project.fs("build").stderr
    assert project.rows("select temperature, stations from clean.weather") == [(14.0, 2)]


def test_an_empty_year_is_noted_and_not_asked_for_again(project, service, set_clock):
    set_clock("2024-06-01T12:00")
    set_up(project, load=("2021-12-31", 48)).fs("build")  # Nothing at all: perhaps a wrong address.
    service.asked()
    service.observe("A", steady("2022-01-01", 24, 5))
    assert "station A (0000A): Meteostat has nothing for 2021." in project.fs("build").stderr
    assert years_asked(service) == [2021, 2022, 2024]
    project.fs("build")
    assert years_asked(service) == [2024]


def test_stations_come_and_go_without_losing_their_runs(project, service, set_clock):
    set_clock("2024-01-15T12:00")
    for station, value in {"1": 10, "2": 20, "3": 40}.items():
        service.observe(station, {NOON - 2 * DAY: value, NOON + DAY: value + 1})
    for stations, mean in [
        ({"x": "00001", "y": "00002"}, 15),
        ({"x": "00001"}, 10),
        ({"x": "00003"}, 40),
    ]:
        set_up(project, stations).fs("build")
        assert project.rows("select temperature from clean.weather") == [(mean,)]
    set_up(project, {"x": "00001", "y": "00002"}).fs("build", "--offline")
    assert project.features("a", NOON, NOON + DAY)["temperature"] == 16


def test_restating_a_service_needs_force(project, service, set_clock):
    set_clock("2024-01-20T12:00")
    service.observe("A", {NOON: 1})
    set_up(project).fs("build")
    service.observe("A", {NOON: 2})
    assert "--force" in project.fs("build", "--restate", "ms", exits=2).stderr
    project.fs("build", "--restate", "ms", "--force")
    assert project.rows("select available_at, temperature from clean.weather") == [(NOON + DAY, 2)]


def test_a_replay_never_takes_later_weather_for_a_forecast(project, service, monkeypatch):
    service.observe("A", steady("2024-01-13", 120, 5))
    set_up(project).fs("build", "--at", "2024-01-15T12:00")
    assert project.rows("select max(valid_at) from raw.weather") == [(NOON,)]
    assert project.rows("from raw.weather_forecast") == []

    service.observe("A", {NOON + DAY: 3}, "dwd_mosmix")
    from meteostat import config

    with monkeypatch.context() as public:  # Meteostat's own address only has today's reply.
        public.setattr(type(config), "hourly_endpoint", config.hourly_endpoint)
        project.fs("build", "--at", "2024-01-15T12:00")
    assert project.rows("from raw.weather_forecast") == []
    project.fs("build", "--at", "2024-01-15T12:00")
    assert project.rows("select issued_at, value from raw.weather_forecast") == [(NOON, 3)]


def test_offline_asks_nothing_and_the_next_build_catches_up(project, service):
    service.observe("A", {NOON: 1})
    set_up(project).fs("build", "--offline")
    assert (service.asked(), project.rows("select count(*) from clean.load")) == ([], [(36,)])
    project.fs("build")
    assert project.rows("select temperature from clean.weather") == [(1,)]
    assert datetime.now(UTC).year in years_asked(service)


def test_an_idle_offline_build_imports_no_frame_library(project, service):
    set_up(project).fs("build", "--offline")
    code = (
        "import sys; from featurestore import Store; Store(sys.argv[1]).build(offline=True); "
        "print(sorted({'polars', 'numpy', 'pandas', 'meteostat', 'httpx'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, project.folder], text=True) == "[]\n"
    )


def test_the_pjm_example_builds(project, service, real_data):
    text = (ROOT / "examples/pjm/meteostat/featurestore.toml").read_text()
    (project.folder / "featurestore.toml").write_text(text)
    for station, value in {"72408": 10, "72406": 11, "72405": 15}.items():
        service.observe(station, {utc(f"{year}-06-01"): value for year in range(2002, 2019)})
    project.fs("build")
    assert project.rows("select temperature, stations from clean.weather") == [(12, 3)] * 17


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        ("weather", {"meteostat": []}, "meteostat is empty"),
        ("weather", {"meteostat": ["../x"]}, "is not a station id"),
        ("weather", {"meteostat": 3772}, 'Did you mean "03772"?'),
        ("weather", {"meteostat": ["72408", "kphl0"]}, 'Did you mean "KPHL0"?'),
        ("weather", {"meteostat": "KPHL"}, "five capitals or digits. `fs stations"),
        ("weather", {"meteostat": "A", "unit": "F"}, "unit has no meaning for Meteostat"),
        ("weather", {"meteostat": "A", "path": "w.csv"}, "path has no meaning"),
        ("weather", {"meteostat": "A", "extra": ["dewpoint"]}, 'Did you mean "dew_point"?'),
        ("weather", {"meteostat": "A", "extra": ["radiation"]}, "Open-Meteo has it"),
        ("weather", {"meteostat": "A", "max_age": "3h"}, "max_age must be longer than delay"),
        ("weather_forecast", {"meteostat": "A"}, "belongs in [weather.NAME]"),
        ("weather_forecast", {"open_meteo": [139.7, 35.7]}, "is not on Earth"),
        ("weather_forecast", {"open_meteo": [1]}, "length 2"),
        ("weather_forecast", {"open_meteo": [1, 2], "apikey": "k"}, 'unknown key "apikey"'),
    ],
)
def test_mistakes_are_refused_before_any_download(project, service, table, keys, message):
    stderr = project.configure(**{table: {"w": keys}}).fs("build", exits=2).stderr
    assert message in stderr and f"[{table}.w]" in stderr
    assert service.asked() == []
