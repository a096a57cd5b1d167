"""Suspect values, events and `fs check`."""

import json
import math
import random
from datetime import UTC, datetime

import pytest
from support import DAY, HOUR, hours, load_source, utc, weather_source

NEXT_HOUR = {"next": {"issue": "every 1h", "horizon": "1h"}}
TIMES = hours("2024-01-01", 70 * 24)
SPIKE = 30 * 24 + 12


def usual(n):
    return round(
        1000 - 200 * math.cos((n - 3) * math.pi / 12) + random.Random(n).uniform(-20, 20), 1
    )


def built(project, value=usual, times=TIMES, source=None, **keys):
    project.configure(load={"a": load_source(**source or {})}, task=NEXT_HOUR, **keys)
    project.write("load.csv", "time,mw", [(t, value(n)) for n, t in enumerate(times)])
    project.fs("build")
    return project


def suspects(project):
    return [
        t
        for (t,) in project.rows(
            "select valid_at from clean.load where quality = 'suspect' order by 1"
        )
    ]


def findings(project, exits):
    found = json.loads(project.fs("check", "--json", exits=exits).stdout)["findings"]
    return {f["check"]: f for f in found if f["check"] != "stale" or f["severity"] == "serious"}


def test_sound_data_has_no_findings(project):
    assert findings(built(project), exits=0) == {}
    [row] = project.store.check().series.to_dicts()
    assert (row["observed"], row["coverage"], row["assumed"]) == (len(TIMES), 100, 100)


@pytest.mark.parametrize("wild", [5000, -9999])
def test_a_wild_value_is_kept_but_is_no_feature_and_no_label(project, wild):
    built(project, lambda n: wild if n == SPIKE else usual(n))
    assert project.rows("select load from clean.load where quality = 'suspect'") == [(wild,)]
    rows = project.store.dataset()
    assert TIMES[SPIKE] not in rows["target_at"]
    loads = rows.select("^load_(latest|lag|mean).*$", "actual")
    assert 700 < loads.min_horizontal().min() < loads.max_horizontal().max() < 1300
    assert f"{wild:,}" in findings(project, exits=1)["spikes"]["message"]


def test_a_suspect_revision_leaves_the_good_version_standing(project):
    built(project)
    built(project, lambda n: 9000 if n == len(TIMES) - 1 else usual(n))
    assert suspects(project) == TIMES[-1:]
    assert project.rows("select load_latest from features.current") == [(usual(len(TIMES) - 1),)]


def test_a_value_is_judged_by_what_was_known_when_it_arrived(project):
    """High days that arrive late cannot excuse it, though they come before it."""
    rows = [
        (t, 5000 if 480 <= n < 600 or n == SPIKE else usual(n), t + HOUR)
        for n, t in enumerate(TIMES)
    ]
    project.configure(load={"a": load_source(available_at="at")})
    late = [(t, v, at + 30 * DAY if 480 <= n < 600 else at) for n, (t, v, at) in enumerate(rows)]
    for delivered, is_suspect in ((rows, False), (late, True)):
        project.write("load.csv", "time,mw,at", delivered)
        project.fs("build", "--restate", "a", "--force")
        assert (TIMES[SPIKE] in suspects(project)) == is_suspect


def test_a_lasting_level_shift_clears_itself(project):
    built(project, lambda n: usual(n) * (4 if n >= 35 * 24 else 1))
    assert suspects(project) == TIMES[35 * 24 : 38 * 24]
    assert "From 2024-02-05" in findings(project, exits=1)["level_shift"]["message"]


@pytest.mark.parametrize("extreme", [0, -300, 2000])
def test_outages_and_net_load_are_believed(project, extreme):
    assert suspects(built(project, lambda n: extreme if n == SPIKE else usual(n))) == []


def test_a_household_back_from_holiday_is_believed(project):
    assert (
        suspects(built(project, lambda n: 7.0 if n == SPIKE else usual(n) / 5000, unit="kW")) == []
    )


def test_events_exclude_and_vouch(project):
    events = [
        ("a", TIMES[SPIKE], TIMES[SPIKE + 1], "vouch"),
        ("", "2024-02-10", "2024-02-10", "exclude"),
    ]
    project.write("events.csv", "series,start,end,action", events)
    built(project, lambda n: 5000 if n == SPIKE else usual(n), events="events.csv")
    assert suspects(project) == hours("2024-02-10", 24)
    assert project.features("a", "2024-02-11T05:00", "2024-02-11T05:00")["load_lag_1d"] is None
    assert project.store.dataset()["actual"].max() == 5000
    assert "spikes" not in findings(project, exits=0)

    project.write("events.csv", "series,start,end,action", [])
    project.fs("build")
    assert suspects(project) == [TIMES[SPIKE]]
    assert project.store.dataset(build=1)["actual"].max() == 5000
    project.write("events.csv", "series,start,end,action", [("aa", *events[0][1:])])
    assert 'Did you mean "a"?' in project.fs("build", exits=2).stderr


@pytest.mark.parametrize(
    ("value", "check", "exits", "says"),
    [
        (lambda n: "" if 500 < n < 510 else usual(n), "gaps", 0, "the longest is 9 h"),
        (lambda n: "" if 500 < n < 900 else usual(n), "gaps", 1, "17 days"),
        (lambda n: 990 if 500 <= n < 530 else usual(n), "stuck", 1, "stuck at 990 for 30 h"),
        (lambda n: 0 if n == 500 else usual(n), "zeros", 0, "drops to 0 for 1 h"),
        (lambda n: usual(n) * (0.6 if n >= 840 else 1), "level_shift", 0, "From 2024-02-05"),
        (lambda n: usual(n) / (1000 if n >= 840 else 1), "unit", 1, "change of unit"),
        (lambda n: usual(n) * 1e6, "unit", 1, "more than any grid"),
        (lambda n: usual(n + 12), "zone", 0, "lowest at 15:00"),
    ],
)
def test_faults_in_load_are_found(project, value, check, exits, says):
    assert says in findings(built(project, value), exits)[check]["message"]


def test_hour_ending_stamps_read_as_starts_are_noticed(project):
    built(project, times=hours("2024-01-01T01:00", 240))
    assert 'stamps = "end"' in findings(project, exits=0)["stamps"]["message"]


@pytest.mark.parametrize(
    ("level", "warmest", "check", "says"),
    [(283, 15, "unit", '"K"'), (70, 15, "unit", '"F"'), (10, 20, "zone", "20:00")],
)
def test_faults_in_weather_are_found(project, level, warmest, check, says):
    readings = [(t, level + 4 * math.cos((t.hour - warmest) * math.pi / 12)) for t in TIMES]
    project.write("weather.csv", "time,temp", readings)
    assert (
        says in findings(built(project, weather={"w": weather_source()}), exits=1)[check]["message"]
    )


def test_a_silent_station_is_named(project):
    readings = [("north", t, 5) for t in TIMES] + [("south", t, 5) for t in TIMES[:900]]
    project.write("weather.csv", "station,time,temp", readings)
    built(project, weather={"w": weather_source(station="station")})
    assert findings(project, exits=0)["silent_station"]["subject"] == "station south"


def test_a_hopeful_delay_and_a_feed_that_stops_are_serious(project):
    project.configure(load={"a": load_source(delay="1h")})
    for day in range(10, 14):
        project.write(
            "load.csv", "time,mw", [(t, usual(n)) for n, t in enumerate(TIMES[: day * 24 - 6])]
        )
        project.store.build(at=TIMES[day * 24])
    assert "missed some 5 h" in findings(project, exits=1)["delay"]["message"]
    project.configure(load={"a": load_source(delay="6h")}).store.build(at=TIMES[14 * 24])
    assert findings(project, exits=0) == {}
    project.store.build(at=utc("2024-01-18"))
    assert "ends at 2024-01-13T17:00Z" in findings(project, exits=1)["stale"]["message"]


def test_of_real_extremes_only_the_wild_are_suspect(project, real_data):
    def source(path, time, value, zone, **keys):
        return load_source(f"{real_data}/{path}", time=time, value=value, timezone=zone, **keys)

    end = {"stamps": "end"}
    project.configure(
        load={
            "eia": source("eia930/PJM.csv", "date_time", "demand (MW)", "UTC", **end),
            "sandy": source(
                "pjm/PJME_hourly.csv", "Datetime", "PJME_MW", "America/New_York", **end
            ),
            "texas": source(
                "ercot/Native_Load_2021.xlsx",
                "Hour Ending",
                ["COAST..ERCOT"],
                "America/Chicago",
                **end,
            ),
            "home": source(
                "household/hourly.csv", "Datetime", "Global_active_power", "UTC", unit="kW"
            ),
        }
    ).fs("build")
    assert project.rows(
        "select series, load from clean.load where quality = 'suspect' order by 2"
    ) == [
        ("eia", 215_682),
        ("eia", 417_669),
    ]


def test_a_marker_for_no_value_is_suspect_where_load_is_never_that_low(project):
    built(project, lambda n: {SPIKE: -9999, SPIKE + 100: -9998}.get(n, 30 * usual(n)))
    assert suspects(project) == [TIMES[SPIKE]]


def test_net_load_that_happens_to_be_a_marker_is_not(project):
    built(project, lambda n: -999 if n == SPIKE else 10 * (usual(n) - 1000))
    assert suspects(project) == []


def test_an_impossible_temperature_needs_no_history_to_be_left_out(project):
    project.write("weather.csv", "time,temp", zip(TIMES, [4, -9999, 6, 999.9, 8], strict=False))
    built(project, weather={"w": weather_source()})
    found = project.rows("select temperature from clean.weather order by valid_at")
    assert [value for (value,) in found] == [4, 5, 6, 7, 8]


def test_a_placeholder_for_the_future_is_never_stored(project):
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    project.configure(load={"a": load_source()})
    rows = [(hour + n * HOUR, 100 if n < 0 else 0) for n in (-3, -2, -1, 2, 3)]
    project.write("load.csv", "time,mw", rows)
    assert "2 values are for times that have not begun" in project.fs("build").stderr
    assert project.features("a", hour + 5 * HOUR)["load_latest"] == 100
