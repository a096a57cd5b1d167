"""Outlooks of a town whose load is a known function of the hour and the temperature."""

import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, Project, load_source, utc, weather_source

from featurestore import UserError

PER_DEGREE = 20
JANUARY = {"first": "2024-01-01", "last": "2024-01-31"}


def simulate():
    """Every three hours from 2017 on. January 2019 is 8 degrees colder than the others."""
    random = np.random.default_rng(0)
    time = pl.datetime_range(utc("2017-01-01"), utc("2024-03-01"), "3h", eager=True)
    day = np.arange(len(time)) / 8
    temp = 5 - 8 * np.cos(2 * np.pi * day / 365.25) - 2 * np.cos(2 * np.pi * day)
    temp += np.interp(day, np.arange(0, 3000, 2), random.normal(0, 3, 1500))
    temp -= 8 * np.interp(day, [728, 730, 761, 763], [0, 1, 1, 0])
    mw = 1500 - 150 * np.cos(2 * np.pi * day) - PER_DEGREE * temp + random.normal(0, 10, len(day))
    return pl.DataFrame({"time": time, "temp": temp, "mw": mw, "pv": 0.1 * mw})


ROWS = simulate()


def town(folder, rows=ROWS, weather_from="2017-01-01", load=("mw",), **keys):
    project = Project(folder)
    rows.filter(pl.col("time") >= utc("2021-12-01")).write_parquet(project.folder / "load.parquet")
    rows.filter(pl.col("time") >= utc(weather_from)).write_parquet(project.folder / "w.parquet")
    keys = {"task": DAY_AHEAD, "weather": {"w": weather_source("w.parquet")}} | keys
    sources = {name: load_source("load.parquet", value=name) for name in load}
    project.configure(interval="3h", load=sources, **keys).store.build()
    return project


def mean_temperature(*years):
    time = pl.col("time").dt
    return ROWS.filter(time.month() == 1, time.year().is_in(years))["temp"].mean()


def mean_load(temperature):
    return 1500 - PER_DEGREE * temperature


def width(rows, name="energy"):
    return (rows[f"{name}_q90"] - rows[f"{name}_q10"]).sum()


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return town(tmp_path_factory.mktemp("town"))


@pytest.fixture(scope="module")
def usual(project):
    return project.store.outlook(**JANUARY)


def test_it_runs_on_the_weather_asked_for(project, usual):
    def mean(**options):
        return project.store.outlook(**JANUARY, **options).rows["forecast"].mean()

    normal = mean_temperature(*range(2017, 2024))
    assert usual.rows["forecast"].mean() == pytest.approx(mean_load(normal), rel=0.01)
    assert mean(weather=2019) == pytest.approx(mean_load(mean_temperature(2019)), rel=0.025)
    assert mean(shift_temperature=3) == pytest.approx(mean_load(normal + 3), rel=0.01)
    # The middle of January is 199 days after the middle of the last year of load.
    assert mean(growth=10) / usual.rows["forecast"].mean() == pytest.approx(1.1**0.543, rel=1e-3)
    assert usual.rows.height == 31 * 8 and not usual.notes and not usual.problems

    observed = project.store.outlook(**JANUARY, weather="observed")
    assert observed.scores["mae"].item() < 15 < 30 < usual.scores["mae"].item()
    assert 70 < usual.scores["coverage"].item() < 97


def test_nothing_after_its_time_changes_it(tmp_path, usual):
    is_later = pl.col("time") > utc("2024-01-01")
    other = ROWS.with_columns(pl.col("mw", "temp") + pl.when(is_later).then(9).otherwise(0))
    changed = town(tmp_path, other).store.outlook(**JANUARY)
    assert_frame_equal(changed.rows.drop("actual"), usual.rows.drop("actual"))


def test_totals_add_up_and_have_the_band_of_their_own_errors(tmp_path):
    project = town(tmp_path, load=("mw", "pv"), total={"net": {"of": {"mw": 1, "pv": -1}}})
    rows = project.store.outlook(**JANUARY, by="month").rows
    mw, net, pv = rows.partition_by("series")
    assert net["energy"].item() == pytest.approx(mw["energy"].item() - pv["energy"].item())
    assert width(net) == pytest.approx(0.9 * width(mw), rel=0.05)  # The parts move together.


def test_few_years_of_weather_are_told_and_widen_the_band(tmp_path, project):
    found = town(tmp_path, weather_from="2021-12-01").store.outlook(**JANUARY, by="month")
    assert "only 2.0 years of weather" in found.notes[0]
    one_year = project.store.outlook(**JANUARY, by="month", weather=2023)
    assert width(found.rows) > 1.3 * width(one_year.rows)


def test_faults_in_past_weather_and_a_step_in_the_load(tmp_path, usual):
    time = pl.col("time")
    in_fahrenheit = time.is_between(utc("2018-01-05"), utc("2018-01-25"))
    rows = ROWS.with_columns(
        temp=pl.when(in_fahrenheit).then(pl.col("temp") * 1.8 + 32).otherwise("temp"),
        mw=pl.col("mw") * pl.when(time >= utc("2023-10-01")).then(1.3).otherwise(1),
    ).filter(~time.is_between(utc("2020-01-01"), utc("2020-02-01")))
    found = town(tmp_path, rows).store.outlook(**JANUARY)
    assert "mw by +30% around 2023-10-0" in found.notes[0]
    assert found.rows["forecast"].mean() == pytest.approx(
        1.3 * usual.rows["forecast"].mean(), rel=0.02
    )


def test_an_override_counts_once_and_only_if_it_was_known(tmp_path, usual):
    events = [
        ("mw", "2023-06-01", "2030-01-01", "add", 100, "2023-05-01 09:00", "data centre"),
        ("mw", "2024-01-10", "2024-01-20", "set", 0, "2024-01-05 09:00", "strike"),
    ]
    Project(tmp_path).write("events.csv", "series,start,end,action,value,announced,note", events)
    added = pl.when(pl.col("time") >= utc("2023-06-01")).then(100).otherwise(0)
    project = town(tmp_path, ROWS.with_columns(pl.col("mw") + added), events="events.csv")
    found = project.store.outlook(**JANUARY)
    numbers = pl.col("forecast", "q10", "q90")
    assert_frame_equal(found.rows.select(numbers), usual.rows.select(numbers + 100), rel_tol=0.005)
    assert found.notes == ["Overrides from the events file are applied: data centre."]


def test_without_weather_and_in_whole_days(tmp_path):
    task = {"daily": {"issue": "00:00", "horizon": "24h", "resolution": "1d"}}
    project = town(tmp_path, weather={}, task=task)
    found = project.store.outlook(**JANUARY, by="month")
    assert "calendar alone" in found.notes[0] and found.rows["peak"].item() is None
    assert found.rows["energy"].item() == pytest.approx(
        found.rows["actual_energy"].item(), rel=0.04
    )
    with pytest.raises(UserError, match="would change nothing"):
        project.store.outlook(**JANUARY, shift_temperature=2)


def test_the_command_looks_beyond_the_stored_calendar(project):
    days = ["--from", "2027-02-27", "--to", "2027-03-31", "--at", "2024-03-01"]
    result = project.fs("outlook", *days, "--by", "month", "--above", 9999, "--json")
    february, march = json.loads(result.stdout)["forecasts"]
    assert (february["period"], february["covered"]) == (str(date(2027, 2, 1)), 0.071429)
    assert march["peak_q10"] < march["peak"] < march["peak_q90"] and march["p_above"] == 0
    assert "Only a part" in result.stderr
    assert (
        "Against the actuals"
        in project.fs("outlook", "--from", "2024-02-01", "--to", "2024-02-02").stdout
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"last": "2030-01-01"}, "up to five years"),
        ({"last": "2023-01-01"}, "Swap them"),
        ({"weather": "perfect"}, "a year like 2012"),
        ({"weather": 2010}, "runs from 2017-01-01"),
        ({"weather": "observed", "last": "2024-03-04"}, "no observed weather"),
        ({"growth": float("nan")}, "percent a year"),
        ({"at": "2022-06-01"}, "needs a year of load"),
    ],
)
def test_mistakes(project, options, message):
    with pytest.raises(UserError, match=message):
        project.store.outlook(**JANUARY | options)
