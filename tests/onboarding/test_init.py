"""`fs init`, on small files."""

import json
import tomllib
from datetime import timedelta

import polars as pl
import pytest
from sources.helpers import init, steps, table, zipped

from featurestore.onboarding.drafting import draft_project
from featurestore.onboarding.unit_names import load_unit

BASICS = ["--timezone", "America/New_York", "--delay", "1h"]
KNOWN = [*BASICS, "--stamps", "start"]


def hourly(header, cells, start="2024-01-15 00:00", count=48, spelling="%F %R", separator=","):
    lines = [f"{time:{spelling}}{separator}{row}" for time in steps(start, count) for row in cells]
    return "\n".join([header, *lines]) + "\n"


@pytest.fixture
def run(tmp_path):
    """Saves the files, and returns the project that `fs init` writes or else its message."""

    def run(files, *options):
        for name, text in files.items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        result = init(tmp_path, *files, *options)
        written = tmp_path / "featurestore.toml"
        assert result.exit_code == (0 if written.exists() else 2), result.exception
        return result.stderr if result.exit_code else tomllib.loads(written.read_text("utf-8"))

    return run


def test_load_and_weather(run):
    files = {
        "city_load.csv": hourly("Timestamp,Load (kW),Load forecast (kW)", ["900,950"]),
        "airport.csv": hourly("time_utc,temp_f,dew_point_f,weather_code", ["41,30,3"]),
    }
    assert run(files, *KNOWN) == {
        "timezone": "America/New_York",
        "interval": "1h",
        "unit": "kW",
        "holidays": "US",
        "load": {
            "city": {
                "path": "city_load.csv",
                "time": "Timestamp",
                "stamps": "start",
                "value": "Load (kW)",
                "delay": "1h",
            }
        },
        "weather": {
            "airport": {
                "path": "airport.csv",
                "time": "time_utc",
                "timezone": "UTC",
                "temperature": "temp_f",
                "delay": "1h",
                "unit": "F",
            }
        },
        "task": {"day_ahead": {"issue": "10:00", "horizon": "tomorrow"}},
    }


def test_radiation_and_wind_speed_are_kept(run):
    text = hourly("time,temp_c,wind_dir,wind_ms,radiation,humidity", ["4,270,3.5,120,80"])
    assert run({"a.csv": text}, *KNOWN)["weather"]["a"]["extra"] == ["radiation", "wind_ms"]


def test_every_doubt_is_named_at_once(run):
    text = hourly("time,gross_mw,net_load", ["5,4"], "2024-02-01 01:00", spelling="%d/%m/%Y %R")
    message = run({"a.csv": text})
    for option in ("--timezone", "--delay", "--stamps", "--value", "--time-format"):
        assert f"\n  {option}: " in message


def test_doubts_are_asked_once_each(tmp_path):
    text = hourly("time,mw,temp_c", ["5,4"], "2024-03-09 01:00")
    (tmp_path / "a.csv").write_text(text.replace("03-10 03:00,5", "03-10 03:00,6"))
    answers = iter(["America/Chicago", "end", "2h", "Etc/GMT+6"])

    def ask(question, check):
        with pytest.raises(ValueError, match="nonsense"):
            check("nonsense")
        return next(answers)

    load, weather = draft_project(tmp_path, ["a.csv"], {}, ask).sources
    assert [load.settings[key].value for key in ("stamps", "delay")] == ["end", "2h"]
    assert load.settings["timezone"].value == weather.settings["timezone"].value == "Etc/GMT+6"


def test_rows_in_a_skipped_hour_are_a_doubt(run):
    files = {"a.csv": hourly("time,mw", ["5"], "2024-03-09 00:00")}
    assert "--load-timezone Etc/GMT+5" in run(files, *KNOWN)
    assert run(files, *KNOWN, "--dst", "padded")["load"]["a"]["dst"] == "padded"


def test_a_forecast_is_never_the_actual(run):
    assert "A forecast is never taken" in run({"a.csv": hourly("time,forecast_mw", ["5"])}, *KNOWN)


def test_forecast_runs_and_publication_times(run):
    files = {
        "runs.csv": hourly("time,issued,temp_c", ["2024-01-14 06:00,3", "2024-01-14 18:00,4"]),
        "meter.csv": hourly("time,published,kwh", ["2024-01-20 06:00,3"]),
    }
    project = run(files, *KNOWN)
    assert project["weather_forecast"]["runs"]["issued_at"] == "issued"
    assert project["load"]["meter"]["available_at"] == "published"
    assert project["unit"] == "kWh"


def test_series_from_a_column_or_from_headings(run):
    files = {
        "long.csv": hourly("time,status,feeder_id,mw", ["ok,1,5.5", "ok,2,6.5"]),
        "wide.csv": hourly("time,north_mw,south_mw,price", ["5,6,70"]),
    }
    load = run(files, *KNOWN)["load"]
    assert (load["long"]["series"], load["long"]["value"]) == ("feeder_id", "mw")
    assert load["wide"]["value"] == ["north_mw", "south_mw"]


def test_files_that_follow_each_other_are_one_source(run):
    files = {f"town_{y}.csv": hourly("time,mw", ["5"], f"{y}-01-15 00:00") for y in (2023, 2024)}
    assert run(files, *KNOWN)["load"]["town"]["path"] == list(files)


def test_files_for_the_same_hours_are_separate_series(run):
    files = dict.fromkeys(["north.csv", "south.csv"], hourly("time,mw", ["5"]))
    assert list(run(files, *KNOWN)["load"]) == ["north", "south"]


def test_what_a_later_file_may_not_show_is_written_down(run):
    text = hourly("Zeit;Last [MW]", ["1.200,5"], spelling="%d.%m.%Y %R", separator=";")
    project = run(
        {"netz.csv": text}, "--timezone", "europe/berlin", "--delay", "1d", "--stamps=end"
    )
    source = project["load"]["netz"]
    assert (source["time_format"], source["decimal"]) == ("day-first", ",")
    assert (project["timezone"], project["holidays"]) == ("Europe/Berlin", "DE")


def test_daily_rows_and_no_country(run):
    text = "day,kwh\n" + "".join(f"2024-01-{day},9\n" for day in range(10, 20))
    project = run({"a.csv": text}, "--timezone", "UTC", "--delay", "1d")
    assert project["interval"] == "1d"
    assert "holidays" not in project


def test_parquet_outside_the_project_by_pattern(tmp_path):
    pl.DataFrame({"ts": steps("2024-01-15", 96, 15), "mw": 5.0}).write_parquet(
        tmp_path / "a.parquet"
    )
    pattern = str(tmp_path / "*.parquet")
    assert init(tmp_path / "new", pattern, *KNOWN).exit_code == 0
    project = tomllib.loads((tmp_path / "new" / "featurestore.toml").read_text())
    assert (project["interval"], project["load"]["a"]["path"]) == ("15min", pattern)


def test_an_option_is_for_the_files_that_do_not_say(run):
    files = {"a.csv": hourly("time,load", ["5"]), "b.csv": hourly("hour ending,gw", ["5"])}
    project = run(files, *KNOWN, "--unit", "kW")
    a, b = project["load"].values()
    assert (project["unit"], a["stamps"], b["unit"], b["stamps"]) == ("kW", "start", "GW", "end")


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        *(("Consumption (kWh)", "kWh"), ("TotalkWh", "kWh"), ("ENERGY_KWH", "kWh")),
        *(("LoadMW", "MW"), ("EnergyMWh", "MWh"), ("Usage in kilowatt-hours", "kWh")),
        *(("Energie [kW·h]", "kWh"), ("Forbruk kWh/h", "kW"), ("Нагрузка, МВт", "MW")),
        *(("実績(万kW)", "10 MW"), ("Load (1000 kW)", "MW"), ("Demand in thousand MWh", "GWh")),
        *(("Verbrauch (0,1 kWh)", "0.1 kWh"), ("Feeder 10 MW", "MW"), ("Energy (TWh)", "1000 GWh")),
        *(("Load W", "W"), ("Zone W", None), ("kWh * 10", None), ("kW or kWh", None)),
    ],
)
def test_a_unit_in_any_spelling(heading, unit):
    assert load_unit(heading) == unit


def test_columns_in_different_units_or_with_a_status_each(run):
    text = hourly("time,a_mw,a_status,b_kw,b_status", ["5,valid,6,valid"])
    project = run({"a.csv": text}, *KNOWN)
    found = [(s["value"], s["status"], s.get("unit")) for s in project["load"].values()]
    assert found == [(["a_mw"], "a_status", None), (["b_kw"], "b_status", "kW")]


def test_a_series_that_joins_late(run):
    text = hourly("time,zone,mw", ["A,100"]) + "2024-01-16 23:00,B,5\n"
    assert run({"a.csv": text}, *KNOWN)["load"]["a"]["series"] == "zone"


def test_meters_that_are_idle_or_yet_to_begin_are_series(run):
    text = hourly("time,m1,m2,m3,m4", ["0,5.5,6.5,"])
    assert run({"a.csv": text}, *KNOWN, "--unit=kW")["load"]["a"]["value"] == [
        "m1",
        "m2",
        "m3",
        "m4",
    ]


def test_a_running_total_among_other_series_is_a_question(run):
    times = enumerate(steps("2024-01-15", 60))
    lines = [f"{at:%F %R},a,{100 + n}\n{at:%F %R},b,{n % 2}\n" for n, at in times]
    assert "Only some series look so" in run({"a.csv": "time,meter,kwh\n" + "".join(lines)}, *KNOWN)


def test_places_that_sound_like_weather_are_still_series(run):
    names = ["Windsor MW", "Templeton MW", "Rainham MW", "Dewsbury MW"]
    project = run({"a.csv": hourly(f"time,{','.join(names)}", ["1,2,3,4"])}, *KNOWN)
    assert (project["load"]["a"]["value"], project.get("weather")) == (names, None)


def test_a_file_of_export_alone_is_not_load(run):
    files = {"a.csv": hourly("time,direction,kwh", ["Export,1"])}
    assert "is not load" in run(files, *KNOWN)
    assert "load" in run(files, *KNOWN, "--where", "direction=Export")


def test_two_meters_files_with_registers_are_two_series(run):
    text = hourly("time,tariff,kwh", ["Peak,1", "Off-peak,2"])
    assert list(run({"north.csv": text, "south.csv": text}, *KNOWN)["load"]) == ["north", "south"]


def test_names_that_sound_like_export_are_still_series(run):
    text = hourly("time,site,mw", ["Solar Park,1", "Gas Works,2", "Town,3"])
    assert "where" not in run({"a.csv": text}, *KNOWN)["load"]["a"]


@pytest.mark.parametrize("flags", ["NY", "01"])
def test_a_daylight_saving_flag_is_part_of_the_time(run, flags):
    clocks = [("01:00", 0), ("02:00", 0), ("02:00", 1), ("03:00", 0)]
    text = "Day,HourEnding,MW,DSTFlag\n" + "".join(
        f"2025-11-02,{clock},{9 - i},{flags[flag]}\n" for i, (clock, flag) in enumerate(clocks)
    )
    source = run({"a.csv": text}, *BASICS)["load"]["a"]
    assert (source["time"], source.get("series")) == (["Day", "HourEnding", "DSTFlag"], None)


def test_columns_that_may_or_may_not_be_tariffs(run):
    files = {"a.csv": hourly("time,T1 kWh,T2 kWh", ["5,6"])}
    assert "\n  --registers: " in run(files, *KNOWN)
    source = run(files, *KNOWN, "--registers", "T1 kWh", "--registers", "T2 kWh")["load"]["a"]
    assert source["registers"] == ["T1 kWh", "T2 kWh"]


def test_a_short_rise_may_be_a_running_total(run):
    files = {"a.csv": table((f"{at:%F %R}" for at in steps("2024-01-15", 9)), "time,kwh")}
    assert "\n  --cumulative: " in run(files, *KNOWN)
    assert "cumulative" not in run(files, *KNOWN, "--cumulative", "no")["load"]["a"]


@pytest.mark.parametrize("heading", ["forecast_date", "created", "as_of"])
def test_runs_are_never_observations(run, heading):
    text = hourly(f"time,{heading},temp_c", ["2024-01-14 06:00,3"])
    assert run({"a.csv": text}, *KNOWN)["weather_forecast"]["a"]["issued_at"] == heading


@pytest.mark.parametrize(
    ("name", "header", "cells"),
    [
        ("a.csv", "time,t0,temp_c", "2024-01-14 06:00,3"),
        ("a.csv", "time,lead_hours,temp_c", "24,3"),
        ("forecast.csv", "time,temp_c", "3"),
    ],
)
def test_weather_that_may_be_forecasts(run, name, header, cells):
    files = {name: hourly(header, [cells])}
    assert "\n  --issued-at: " in run(files, *KNOWN)
    assert "weather" in run(files, *KNOWN, "--issued-at", "none")


def test_load_made_shortly_before_its_time_may_only_be_on_another_clock(run):
    lines = [
        f"{at:%F %R},{at - timedelta(minutes=10 + n):%F %R},5\n"
        for n, at in enumerate(steps("2024-01-15", 9))
    ]
    assert "\n  --issued-at: " in run({"a.csv": "time,created,mw\n" + "".join(lines)}, *KNOWN)


def test_runs_of_load_are_never_the_actual(run):
    text = hourly("time,issued,load_mw", ["2024-01-14 06:00,3"])
    assert list(run({"a.csv": text}, *KNOWN)["load_forecast"]) == ["a"]


def test_weather_without_a_temperature_is_never_load(run):
    text = hourly("time,station,FF,wind_direction", ["7,3.5,240"])
    assert "\n  --temperature: " in run({"a.csv": text}, *KNOWN, "--unit", "MW")


def test_a_zip_with_load_weather_and_a_list_of_stations(tmp_path):
    members = {
        "load.csv": hourly("time,mw", ["5"]),
        "air.csv": hourly("time,temp_c", ["5"]),
        "stations.csv": "id,height,since\n7,100.5,2010-01-01\n",
    }
    (tmp_path / "a.zip").write_bytes(zipped(members))
    project = json.loads(init(tmp_path, "a.zip", *KNOWN, "--json").stdout)["project"]
    assert (list(project["load"]), list(project["weather"])) == (["a"], ["a"])


def test_a_readers_advice_is_given_as_an_option(tmp_path):
    (tmp_path / "a.csv").write_bytes(hourly("time,city,mw", ["Москва,5"]).encode("cp1251"))
    assert "use --encoding" in init(tmp_path, "a.csv", *KNOWN).stderr
    assert init(tmp_path, "a.csv", *KNOWN, "--encoding", "cp1251").exit_code == 0


def test_subdivisions_are_offered_where_a_country_lacks_its_main_holidays(tmp_path):
    (tmp_path / "a.csv").write_text(hourly("start,mw", ["5"]))
    assert "GB-ENG" in init(tmp_path, "a.csv", "--timezone=Europe/London", "--delay=1h").stderr


def test_a_file_without_a_header(run):
    assert "has no header" in run({"a.csv": hourly("2024-01-14 23:00,5", ["5"])}, *KNOWN)


def test_headings_stay_text(run):
    heading = 'mw "net" \\ # [load.x]'
    text = hourly('time,"mw ""net"" \\ # [load.x]"', ["5"])
    assert run({"größe 東.csv": text}, *KNOWN)["load"]["große_東"]["value"] == heading


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--timezone", "America/New_Yrok"], 'Did you mean "America/New_York"'),
        (["--delay", "soon"], '--delay: "soon" is not a duration'),
        (["--interval", "7min"], '--interval: "7min" does not work'),
        (["--value", "lod"], '--value: there is no column "lod". Did you mean "load"'),
        (["--time-format", "DD"], "is not a format"),
        (["missing.csv"], "no file matches"),
    ],
)
def test_bad_option(run, options, message):
    assert message in run({"a.csv": hourly("time,load", ["5"])}, *KNOWN, *options)


def test_never_overwrites(tmp_path):
    (tmp_path / "a.csv").write_text(hourly("time,mw", ["5"]))
    (tmp_path / "featurestore.toml").write_text("# mine")
    result = init(tmp_path, "a.csv", *KNOWN)
    assert result.exit_code == 2
    assert "never overwritten" in result.stderr
    assert (tmp_path / "featurestore.toml").read_text() == "# mine"


def test_units_and_stamps_are_never_guessed(run):
    message = run({"a.csv": hourly("time,load,temp", ["500,20"])}, *BASICS)
    for option in ("--unit", "--stamps", "--temperature-unit"):
        assert f"\n  {option}: " in message


def test_doubts_are_asked_where_someone_can_be(tmp_path):
    (tmp_path / "a.csv").write_text(hourly("time,load,temp", ["500,20"]))
    answers, options = iter(["end", "kWh", "F"]), {"timezone": "UTC", "delay": "1h"}
    draft = draft_project(tmp_path, ["a.csv"], options, lambda *_: next(answers))
    load, weather = (source.settings for source in draft.sources)
    found = load["stamps"], draft.settings["unit"], weather["unit"]
    assert [setting.value for setting in found] == ["end", "kWh", "F"]


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("load_hour_ending.csv", "time,mw"),
        ("a.csv", "time,MW (interval ending)"),
        ("a.csv", "All times are hour ending\ntime,mw"),
    ],
)
def test_stamps_are_read_from_wherever_the_file_says(run, name, header):
    [source] = run({name: hourly(header, ["5"])}, *BASICS)["load"].values()
    assert source["stamps"] == "end"


@pytest.mark.parametrize("zones", [["UTC"], ["America/New_York", "--load-timezone", "UTC"]])
def test_a_real_hour_ending_file_is_not_taken_to_start(tmp_path, real_data, zones):
    result = init(tmp_path, str(real_data / "eia930/PJM.csv"), "--delay=1h", "--timezone", *zones)
    assert (result.exit_code, "--stamps: " in result.stderr) == (2, True)


def test_regions_are_suggested_for_several_series_and_stations(run, tmp_path):
    files = {
        "load.csv": hourly("time,north_mw,south_mw", ["5,6"]),
        "weather.csv": hourly("time,city,temp_c", ["Leeds,3", "Bath,5"]),
    }
    assert "region" not in run(files, *KNOWN)
    assert (
        "# Stations: Bath, Leeds\n# [region.NAME]" in (tmp_path / "featurestore.toml").read_text()
    )
