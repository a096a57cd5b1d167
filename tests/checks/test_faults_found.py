"""`fs check` on what the guard sets aside, dead meters, blackouts and sparse weather."""

import math
import random

import pytest
from support import DAY, HOUR, hours, load_source, weather_source

TIMES = hours("2024-01-01", 84 * 24)  # From a Monday.
END = len(TIMES)


def usual(n):
    return round(1000 - 200 * math.cos((n - 3) * math.pi / 12) + random.Random(n).uniform(-9, 9), 1)


def scaled(first, end, factor):
    return lambda n: usual(n) * (factor if first <= n < end else 1)


def office(dead=range(0)):
    """Zero at night and at weekends."""
    return lambda n: usual(n) * (8 <= n % 24 < 18 and n // 24 % 7 < 5 and n not in dead)


LOADS = {
    "sound": usual,
    "newest zero": scaled(END - 1, END, 0),
    "halved, once": scaled(END - 60, END - 59, 0.5),
    "halved long ago": scaled(END - 300, END - 299, 0.5),
    "moved": scaled(END - 100, END, 0.7),
    "moved long ago": scaled(1000, END, 0.7),
    "dead for days": scaled(END - 72, END, 0),
    "dead for months": scaled(300, END, 0),
    "office": office(),
    "office at Easter": office(range(32 * 24, 36 * 24)),
    "office, dead": office(range(END - 14 * 24, END)),
    "blackout": scaled(1000, 1030, 0.6),
    "doubled": scaled(1000, 1100, 2),
    "storm": lambda n: usual(n) * (1 - 0.45 * math.exp(-(((n - 1000) / 24) ** 2))),
}


def checked(project, loads, events=()):
    project.configure("Europe/Paris", load={"a": load_source(series="name")}, events="events.csv")
    rows = [(name, t, load(n)) for name, load in loads.items() for n, t in enumerate(TIMES)]
    project.write("load.csv", "name,time,mw", rows)
    lines = ["series,start,end,action,value", ",2023-06-01 10:00,2023-06-02,exclude,", *events]
    (project.folder / "events.csv").write_text("\n".join(lines))
    project.fs("build")
    kinds = ("set_aside", "new_level", "zeros", "dip", "empty")
    return {(f.subject, f.check): f for f in project.store.check().findings if f.check in kinds}


def test_each_fault_is_found_and_its_line_clears_it(project):
    found = checked(project, LOADS)
    assert {key: finding.severity for key, finding in found.items()} == {
        ("newest zero", "set_aside"): "serious",
        ("newest zero", "zeros"): "warning",
        ("halved, once", "set_aside"): "warning",
        ("moved", "new_level"): "serious",
        ("dead for days", "set_aside"): "serious",
        ("dead for days", "zeros"): "serious",
        ("dead for months", "zeros"): "serious",
        ("office, dead", "set_aside"): "serious",
        ("office, dead", "zeros"): "serious",
        ("blackout", "dip"): "warning",
        ("storm", "dip"): "warning",
    }
    line = "blackout,2024-02-11 17:00+01:00,2024-02-12 23:00+01:00,exclude"
    assert found["blackout", "dip"].lines == (line,)
    assert f"    {line}\n" in project.fs("check", exits=1).stdout
    lines = [line for finding in found.values() for line in finding.lines]
    for action in ("exclude", "vouch"):
        events = [f"{line.rpartition(',')[0]},{action}" for line in lines]
        assert checked(project, LOADS, events) == {}


def test_an_announced_outage_is_no_surprise(project):
    loads = {"mill": lambda n: usual(n) - 400 * (n >= END - 9)}
    assert ("mill", "new_level") in checked(project, loads)
    assert checked(project, loads, [f"mill,{TIMES[-9]},{TIMES[-1] + DAY},add,-400"]) == {}


def test_a_series_whose_values_are_all_withdrawn_is_reported(project):
    checked(project, {"kept": usual, "gone": usual})
    project.write(
        "load.csv",
        "name,time,mw",
        [row for n, t in enumerate(TIMES) for row in (("kept", t, usual(n)), ("gone", t, ""))],
    )
    project.fs("build", "--force")
    assert "serious: gone (empty)" in project.fs("check", exits=1).stdout


def temperature(time):
    return round(20 + 4 * math.cos((time.hour - 15) * math.pi / 12) + math.sin(time.day), 2)


def weather_findings(project, every=1, wrong_run=None):
    project.configure(
        load={"a": load_source()},
        weather={"w": weather_source()},
        weather_forecast={"f": weather_source("runs.csv", issued_at="issued")},
    )
    project.write("load.csv", "time,mw", [(t, usual(n)) for n, t in enumerate(TIMES)])
    project.write("weather.csv", "time,temp", [(t, temperature(t)) for t in TIMES[::every]])
    runs = [
        (issued, t, temperature(t) * 1.8 + 32 if back == wrong_run else temperature(t) + back / 50)
        for back in range(20)
        for issued in [TIMES[-1] - back * DAY]
        for t in (issued + n * HOUR for n in range(1, 49))
    ]
    project.write("runs.csv", "issued,time,temp", runs)
    project.fs("build")
    return [(f.check, f.severity) for f in project.store.check().findings if "region" in f.subject]


@pytest.mark.parametrize(
    ("wrong_run", "found"),
    [(0, [("set_aside", "serious")]), (3, [("set_aside", "warning")]), (12, [])],
)
def test_a_weather_run_in_fahrenheit_is_reported_for_a_week(project, wrong_run, found):
    assert weather_findings(project, wrong_run=wrong_run) == found


@pytest.mark.parametrize(("every", "is_sparse"), [(6, False), (12, True)])
def test_weather_too_sparse_for_the_grid(project, every, is_sparse):
    assert (("sparse_weather", "serious") in weather_findings(project, every)) == is_sparse


def test_real_blackouts_are_found_and_little_else(project, real_data):
    east = {"time": "Datetime", "value": "PJME_MW", "timezone": "America/New_York"}
    texas = {"time": "Hour Ending", "value": "ERCOT", "timezone": "America/Chicago"}
    project.configure(
        "America/New_York",
        holidays="US",
        load={
            "east": load_source(f"{real_data}/pjm/PJME_hourly.csv", stamps="end", **east),
            "texas": load_source(f"{real_data}/ercot/Native_Load_2021.xlsx", stamps="end", **texas),
        },
    ).fs("build")
    dips = [line for f in project.store.check().findings if f.check == "dip" for line in f.lines]
    assert [line.partition(" ")[0] for line in dips] == ["east,2012-10-29", "texas,2021-02-15"]
