"""Gaps, resolutions, units, clocks and calendars."""

import os
import subprocess
from datetime import date, timedelta

import pytest
from support import DAY_AHEAD, FS, HOUR, hours, load_source, utc

QUARTER = timedelta(minutes=15)
NEXT_HOUR = {"next": {"issue": "every 1h", "horizon": "1h"}}


def built(project, rows, source=None, **keys):
    project.configure(load={"a": load_source(**source or {})}, **keys)
    project.write("load.csv", "time,mw", rows)
    project.report = project.store.build()
    return project


def loads(project):
    return [load for (load,) in project.rows("select load from clean.load order by valid_at")]


def test_a_missing_hour_is_interpolated_only_once_its_neighbour_is_known(project):
    day = hours("2024-01-15", 4)
    built(project, [(day[0], 10), (day[1], 11), (day[3], 13)])
    row = project.features("a", day[3], day[3])
    assert (row["load_lag_1h"], row["load_lag_2h"]) == (None, 11)
    assert project.features("a", day[3] + HOUR, day[3])["load_lag_1h"] == 12
    assert project.rows("select available_at from clean.load where quality = 'interpolated'") == [
        (day[3] + HOUR,)
    ]
    assert project.report.sources["load.a"].gaps == 1


def test_gaps_over_six_hours_stay_empty(project):
    day = hours("2024-01-15", 16)
    built(project, [(day[0], 0), (day[7], 7), (day[15], 15)])
    assert loads(project) == [*range(8), 15]
    assert project.rows("select count(*), count(load) from readings") == [(16, 9)]


def test_a_blank_is_neither_zero_nor_a_label(project):
    rows = zip(hours("2024-01-15", 4), [10, "", 20, 60], strict=True)
    built(project, rows, features={"windows": ["4h"]}, task=NEXT_HOUR)
    assert project.features("a", "2024-01-15T04:00")["load_mean_4h"] == 30
    assert project.store.dataset()["actual"].to_list() == [10, 20, 60]


def test_a_change_of_resolution_gives_mean_power(project):
    quarters = zip(hours("2024-01-15T01:00", 4, QUARTER), [100, 104, 108, 112], strict=True)
    built(project, [*((t, 100) for t in hours("2024-01-14", 25)), *quarters])
    assert loads(project)[-2:] == [100, 106]
    assert any("15min" in note for note in project.report.notes)
    assert project.rows("select max(available_at) from clean.load") == [(utc("2024-01-15T02:00"),)]


def test_a_missing_sample_does_not_lower_energy_but_too_many_leave_a_gap(project):
    samples = hours("2024-01-15", 48, timedelta(minutes=5))
    rows = [(t, 10) for n, t in enumerate(samples) if n not in (3, 26, 27)]
    built(project, rows, {"unit": "kWh"}, unit="MWh")
    assert loads(project) == pytest.approx([0.12] * 4)
    qualities = project.rows("select quality from clean.load order by valid_at")
    assert [q for (q,) in qualities] == ["observed", "observed", "interpolated", "observed"]


def test_a_revised_sample_revises_its_interval(project):
    rows = [(t, 100) for t in hours("2024-01-15", 16, QUARTER)]
    project.configure(load={"a": load_source(delay="10min")}).write("load.csv", "time,mw", rows)
    project.fs("build", "--at", "2024-01-16")
    project.write("load.csv", "time,mw", [(rows[0][0], 140), *rows[1:]])
    project.fs("build", "--at", "2024-01-17")
    first = "select available_at, value from history.load where hour(valid_at) = 0 order by 1"
    assert project.rows(first) == [(utc("2024-01-15T01:10"), 100), (utc("2024-01-17"), 110)]


def test_daily_energy_follows_the_local_day(project):
    rows = [(t, 10) for t in hours("2024-03-29T23:00", 71)]
    built(project, rows, {"unit": "MW"}, timezone="Europe/Berlin", interval="1d", unit="MWh")
    days = project.rows("select local_date, load from readings order by 1")
    assert days == [(date(2024, 3, 30), 240), (date(2024, 3, 31), 230), (date(2024, 4, 1), 240)]


def test_hours_start_on_the_local_hour_in_a_half_hour_zone(project):
    built(project, [(t, 1) for t in hours("2024-01-14T18:30", 3)], timezone="Asia/Kolkata")
    assert project.rows("select hour, minute_of_day, load from readings order by 1") == [
        (0, 0, 1),
        (1, 60, 1),
        (2, 120, 1),
    ]


@pytest.mark.parametrize(
    ("day", "first", "count"),
    [("2024-03-31", "2024-03-30T23:00", 23), ("2024-10-27", "2024-10-26T22:00", 25)],
)
@pytest.mark.parametrize("per_hour", [1, 4])
def test_tomorrow_has_as_many_rows_as_the_day(project, day, first, count, per_hour):
    times = hours(f"{day[:8]}24", 240 * per_hour, HOUR / per_hour)
    interval = f"{60 // per_hour}min"
    built(
        project,
        [(t, 1) for t in times],
        timezone="Europe/Berlin",
        interval=interval,
        task=DAY_AHEAD,
    )
    issue = f"timezone('Europe/Berlin', issued_at) = date '{day}' - interval 14 hours"
    rows = project.rows(f"select min(target_at), count(*) from training.day_ahead where {issue}")
    assert rows == [(utc(first), count * per_hour)]
    assert project.rows(f"select max(hour_ending) from readings where local_date = '{day}'") == [
        (count,)
    ]


def test_day_lags_follow_the_clock_and_hour_lags_do_not(project):
    times = hours("2024-03-09", 72) + hours("2024-11-02", 72)
    built(project, [(t, 100 + t.hour) for t in times], timezone="America/New_York")

    def lags(target):
        row = project.features("a", target, target)
        return row["load_lag_1d"] - 100, row["load_lag_24h"] - 100

    assert lags("2024-03-10T16:00") == (17, 16)
    assert lags("2024-03-11T06:00") == (6, 6)  # 02:00 was skipped, so 01:00 EST.
    assert lags("2024-11-04T06:00") == (5, 6)  # 01:00 came twice, so the first.


def test_holidays_and_bridge_days_are_local(project):
    rows = [(t, 1) for t in hours("2024-07-02", 120)]
    built(project, rows, timezone="America/New_York", holidays="US")
    flagged = "select min(valid_at), max(valid_at), count(*) from readings where "
    assert project.rows(flagged + "holiday_name = 'Independence Day' and is_holiday") == [
        (utc("2024-07-04T04:00"), utc("2024-07-05T03:00"), 24)
    ]
    assert project.rows("select distinct local_date from readings where is_bridge_day") == [
        (date(2024, 7, 5),)
    ]


def test_the_computers_zone_and_language_change_nothing(project):
    project.configure("America/New_York", holidays="DE-BY", load={"a": load_source()})
    project.write(
        "load.csv", "time,mw", [(utc("2024-07-01T02:00"), 1), (utc("2024-10-03T12:00"), 2)]
    )
    query = (
        "select valid_at, local_date, hour, holiday_name from readings where load > 0 order by 1"
    )
    for zone, language in (("UTC", "en_US"), ("Asia/Tokyo", "uk")):
        options = {"env": os.environ | {"TZ": zone, "LANGUAGE": language}, "cwd": project.folder}
        subprocess.run([*FS, "build", "--full"], check=True, capture_output=True, **options)
        printed = subprocess.check_output([*FS, "sql", "--csv", query], text=True, **options)
        assert printed.splitlines()[1:] == [
            "2024-07-01T02:00:00Z,2024-06-30,22,",
            "2024-10-03T12:00:00Z,2024-10-03,8,Tag der Deutschen Einheit",
        ]


def test_regions_keep_their_own_clocks(project):
    project.configure(
        "America/New_York",
        load={"a": load_source(series="zone")},
        region={"west": {"series": ["la"], "timezone": "America/Los_Angeles"}},
        task=DAY_AHEAD,
    )
    project.write(
        "load.csv", "zone,time,mw", [(z, utc("2024-01-15T20:00"), 1) for z in ("la", "ny")]
    )
    project.fs("build")
    rows = project.store.dataset().select("series", "issued_at", "hour").rows()
    assert rows == [("la", utc("2024-01-14T18:00"), 12), ("ny", utc("2024-01-14T15:00"), 15)]


def test_extras_follow_the_same_clocks(project):
    project.configure(load={"a": load_source(delay="1h")})
    rows = [(t, 5, "" if n == 29 else n) for n, t in enumerate(hours("2024-01-15", 30))]
    project.write("load.csv", "time,mw,Heat Pump", rows)
    project.fs("build")
    project.configure(load={"a": load_source(delay="1h", extra=["Heat Pump"])}).fs("build")
    row = project.features("a", "2024-01-16T07:00", "2024-01-16T10:00")
    assert (row["heat_pump_latest"], row["heat_pump_lag_1d"], row["load_age_hours"]) == (28, 10, 1)
    assert row["heat_pump_mean_24h"] == sum(range(5, 29)) / 24
    assert project.rows("select max(heat_pump) from readings") == [(28,)]


def test_a_stray_year_in_a_file_of_its_own_is_refused(project):
    project.configure(load={"a": load_source("*.csv")})
    project.write("a.csv", "time,mw", [(utc("2024-01-15"), 1)])
    project.write("b.csv", "time,mw", [(utc("2094-01-15"), 1)])
    assert "b.csv has a measurement for 2094-01-15" in project.fs("build", exits=2).stderr
    project.write("b.csv", "time,mw", [(utc("1924-01-15"), 1)])
    assert "from 1924 in b.csv to 2024 in a.csv" in project.fs("build", exits=2).stderr
