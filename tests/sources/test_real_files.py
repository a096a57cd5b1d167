"""Publishers' own files, against answers that were computed without this package."""

import csv
import os
import shlex
from pathlib import Path

import pytest
from sources.helpers import init, utc

from featurestore import Store

DATA = Path(os.environ.get("FEATURESTORE_DATA", "")).resolve()
pytestmark = pytest.mark.usefixtures("real_data")

NEW_YORK = "--timezone America/New_York"
AIR = " where measure = 'temperature'"

# The arguments of `fs init`; then series, count, first start, mean, peak and its start.
ANSWERS = {
    f"pjm/PJME_hourly.csv {NEW_YORK} --stamps end": (
        "pjme", 145_366, "2002-01-01 05:00", 32_080.22, 62_009, "2006-08-02 20:00"),
    f"formats/pjm_hrl_load_metered_2025-11.csv {NEW_YORK}": (
        "RTO", 505, "2025-10-31 04:00", 86_606.82, 108_503.64, "2025-11-11 23:00"),
    f"formats/pjm_hrl_load_metered_2015_resaved.csv {NEW_YORK} --series zone": (
        "PEP", 8761, "2015-01-01 05:00", 3281.51, 6065.7, "2015-02-20 12:00"),
    "formats/entsoe_ch_2019.csv --timezone Europe/Zurich": (
        "entsoe_ch", 8760, "2018-12-31 23:00", 7238.06, 9924, "2019-01-24 10:00"),
    "formats/neso_demanddata_2019.csv --timezone Europe/London --value ND": (
        "neso_demanddata", 17_520, "2019-01-01 00:00", 29_357.58, 47_081, "2019-01-23 17:30"),
    "formats/aemo_qld_2026-06.csv --timezone Australia/Brisbane --stamps end --interval 30min": (
        "QLD1", 1440, "2026-05-31 14:00", 6081.92, 8059.08, "2026-06-10 07:30"),
    f"formats/nyiso_pal_2018-11.zip {NEW_YORK} --interval 1h": (
        "N.Y.C.", 721, "2018-11-01 04:00", 5444.5, 6888.6, "2018-11-15 22:00"),
    "ercot/Native_Load_2020.xlsx --timezone America/Chicago": (
        "ERCOT", 8784, "2020-01-01 06:00", 43_463.07, 74_327.84, "2020-08-13 21:00"),
    "ercot/Native_Load_2021.xlsx --timezone America/Chicago": (
        "ERCOT", 8760, "2021-01-01 06:00", 44_828.81, 73_650.57, "2021-08-24 21:00"),
}  # fmt: skip


def built(folder):
    store = Store(folder)
    store.build()
    return store


def initialised(folder, arguments):
    name, *options = shlex.split(arguments)
    result = init(folder, str(DATA / name), "--delay", "1h", *options)
    assert result.exit_code == 0, result.output
    return built(folder)


def from_project(folder, text):
    (folder / "featurestore.toml").write_text(text.replace('path = "', f'path = "{DATA}/'))
    return built(folder)


def one(store, query):
    return store.sql(query).row(0)


def rows_of(name):
    with (DATA / name).open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("arguments", ANSWERS, ids=lambda arguments: arguments.split()[0])
def test_load(tmp_path, arguments):
    series, count, first, mean, peak, peak_at = ANSWERS[arguments]
    found = one(
        initialised(tmp_path, arguments),
        "select count(*), min(valid_at), avg(load), max(load), arg_max(valid_at, load) "
        f"from clean.load where series = '{series}' and quality = 'observed'",
    )
    # The answer for NYISO's uneven samples is itself only good to 0.1%.
    within = {"rel": 1e-3} if series == "N.Y.C." else {"abs": 0.006}
    close = [pytest.approx(number, **within) for number in (mean, peak)]
    assert found == (count, utc(first), *close, utc(peak_at))


def test_open_meteo(tmp_path):
    found = one(
        initialised(tmp_path, f"formats/open_meteo_new_york.csv {NEW_YORK}"),
        "select count(*), min(valid_at), round(avg(temperature), 2), round(max(temperature), 2), "
        "arg_max(valid_at, temperature) from clean.weather",
    )
    assert found == (6600, utc("2024-01-01 04:00"), 14.26, 36.06, utc("2024-06-23 19:00"))


def test_noaa(tmp_path):
    arguments = "formats/noaa_lcd_atlanta.csv --timezone Etc/GMT+5 --value HourlyDryBulbTemperature"
    mean = one(initialised(tmp_path, arguments), "select avg(temperature) from clean.weather")
    assert mean == (pytest.approx(9.8, abs=0.1),)


def test_uci_minutes(tmp_path):
    arguments = (
        "formats/uci_minutes_2010-07.txt --timezone Europe/Paris --value Global_active_power"
        " --unit kW"
    )
    energy = one(
        initialised(tmp_path, arguments),
        "select sum(load) from clean.load "
        "where valid_at >= '2010-07-15 22:00:00Z' and valid_at < '2010-07-16 22:00:00Z'",
    )
    assert energy == (pytest.approx(13.6676, abs=5e-5),)


def test_eia_balance(tmp_path):
    options = '--value "Demand (MW)" --time-format "%m/%d/%Y %I:%M:%S %p"'
    store = initialised(tmp_path, f"formats/eia930_balance.csv {NEW_YORK} {options}")
    found = one(store, "select min(series), count(*), min(valid_at) from clean.load")
    assert found == ("AEC", 9, utc("2020-07-01 05:00"))


def test_gefcom2012(tmp_path):
    days = 'time = ["year", "month", "day"]\nstamps = "end"\ndst = "padded"\ndelay = "1h"'
    store = from_project(
        tmp_path,
        f"""timezone = "America/New_York"
        unit = "kW"
        [load.zones]
        path = "gefcom2012/Load_history.csv"
        value = "h1..h24"
        series = "zone_id"
        {days}
        [weather.stations]
        path = "gefcom2012/temperature_history.csv"
        temperature = "h1..h24"
        station = "station_id"
        unit = "F"
        {days}""",
    )
    day = rows_of("gefcom2012/Load_history.csv")[0]
    loads = store.sql("from clean.load where series = '1' order by valid_at limit 24")
    assert loads["valid_at"][0] == utc("2004-01-01 05:00")
    assert loads["load"].to_list() == [int(day[f"h{h}"].replace(",", "")) for h in range(1, 25)]
    assert one(store, "select count(distinct series) from clean.load") == (20,)
    assert one(store, "select max(stations) from clean.weather") == (11,)


@pytest.mark.parametrize(
    ("name", "top", "keys", "first", "skipped"),
    [
        (
            "eia930/PJM.csv",
            'timezone = "America/New_York"',
            'time = "date_time"\nvalue = "demand (MW)"\ntimezone = "UTC"\nstamps = "end"',
            "2015-07-01 04:00",
            0,
        ),
        (
            "france/national.csv",
            'timezone = "Europe/Paris"\ninterval = "30min"',
            'time = "time"\nvalue = "load_mw"\ndst = "padded"',
            "2012-12-31 23:00",
            2 * 12,
        ),
        (
            "household/hourly.csv",
            'timezone = "Europe/Paris"\nunit = "kW"',
            'time = "Datetime"\nvalue = "Global_active_power"\ndst = "padded"\nextra = ["Voltage"]',
            "2006-12-16 16:00",
            4,
        ),
    ],
    ids=["eia930", "france", "household"],
)
def test_every_value_but_the_padding_is_stored(tmp_path, name, top, keys, first, skipped):
    store = from_project(tmp_path, f'{top}\n[load.it]\npath = "{name}"\ndelay = "1h"\n{keys}')
    written = [row for row in rows_of(name) if list(row.values())[1][:1].isdigit()]
    found = one(
        store, "select count(*), min(valid_at) from clean.load where quality <> 'interpolated'"
    )
    assert found == (len(written) - skipped, utc(first))


@pytest.mark.parametrize(
    ("zone", "observed", "forecasts"),
    [
        ("UTC", "post_covid/actuals.csv", "post_covid/weather_forecasts.csv"),
        ("America/Chicago", "ercot/weather_history.csv", "ercot/weather_forecasts.csv"),
    ],
)
def test_forecast_runs(tmp_path, zone, observed, forecasts):
    store = initialised(tmp_path, f"{observed} {DATA / forecasts} --timezone {zone} --stamps start")
    runs = rows_of(forecasts)
    found = one(store, "select count(*), count(distinct issued_at) from raw.weather_forecast" + AIR)
    assert found == (len(runs), len({row["issued_at"] for row in runs}))
    readings = {tuple(row.values()) for row in rows_of(observed)}
    assert one(store, "select count(*) from raw.weather" + AIR) == (len(readings),)
