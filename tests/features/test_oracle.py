"""Every built-in feature equals its slow twin, through gaps, revisions, runs and a clock change."""

import random
import shutil
from datetime import date, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import oracle
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY_AHEAD, HOUR, Project, hours, load_source, weather_source

from featurestore.datasets.joining import joined
from featurestore.datasets.recent import recent_values
from featurestore.features.catalog import catalog
from featurestore.features.definitions import WEATHER_AGE, WEATHER_RUN_AGE
from featurestore.features.join import Join
from featurestore.raw.ledger import read_ledger
from featurestore.storage.database import open_store, value

ZONE = ZoneInfo("America/New_York")
TIMES = hours("2024-10-20 04:00", 44 * 24)  # The clocks go back on 3 November.
LOCATION = (40.7, -74.0)
DERIVED = {"shade": "cloud * (1 - is_weekend)", "shift": "shade + hour // 6"}
HOLIDAYS = {
    date(2024, 10, 14): "Columbus Day",
    date(2024, 11, 11): "Veterans Day",
    date(2024, 11, 28): "Thanksgiving Day",
}


class World:
    """A project with every kind of input. Each is a list of (valid_at, available_at, values...)."""

    def __init__(self, folder):
        self.chance = random.Random(0)
        self.load = self.measured(HOUR + HOUR, (80, 160), (220, 240))
        self.weather = self.measured(HOUR, (5, 30), (0, 100))
        self.runs = [
            (first + n * HOUR, first + 2 * HOUR, self.number(5, 30), self.number(0, 100))
            for first in TIMES[::17]
            for n in range(45)
        ]
        self.plans = [
            (t, t - self.chance.randint(1, 70) * HOUR - n * 70 * HOUR, self.number(1, 9))
            for t in self.chance.sample(TIMES, 400)
            for n in (1, 0)
        ]
        # Each run of the vendor's also rewrites some hours that have passed.
        self.theirs = [
            (first + n * HOUR, first + HOUR / 2, self.number(80, 160))
            for first in TIMES[::19]
            for n in range(-8, self.chance.choice([15, 60, 60, 60]))
        ]
        self.project = Project(folder)
        self.build()

    def number(self, low, high):
        return round(self.chance.uniform(low, high), 2)

    def measured(self, due_after, *ranges):
        rows, silent = [], 0
        for valid_at in TIMES:
            silent = silent or self.chance.choice([0] * 150 + [1, 2, 6, 7, 12])
            if silent:
                silent -= 1
                continue
            waits = [0, self.chance.randint(1, 60)] if self.chance.random() < 0.1 else [0]
            for wait in waits:
                values = (self.number(*ends) for ends in ranges)
                rows.append((valid_at, valid_at + due_after + wait * HOUR, *values))
        return rows

    def build(self):
        stated = {"available_at": "told"}
        self.project.configure(
            str(ZONE),
            holidays="US",
            location=LOCATION,
            features={"derived": DERIVED},
            load_forecast={
                "op": load_source("theirs.csv", name="a", delay=None, input=True, **stated)
            },
            load={"a": load_source(extra=["volts"], delay="1h", **stated)},
            weather={"w": weather_source(extra=["cloud"], delay="1h", **stated)},
            weather_forecast={"f": weather_source("runs.csv", extra=["cloud"], issued_at="told")},
            known_ahead={
                "outage": load_source("plans.csv", delay=None, default=0, **stated),
                "price": load_source("plans.csv", delay=None, **stated),
            },
            task={"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}},
        )
        self.project.write("load.csv", "time,told,mw,volts", self.load)
        self.project.write("weather.csv", "time,told,temp,cloud", self.weather)
        self.project.write("runs.csv", "time,told,temp,cloud", self.runs)
        self.project.write("plans.csv", "time,told,mw", self.plans)
        self.project.write("theirs.csv", "time,told,mw", self.theirs)
        self.project.store.build(at="2025-01-01")

    def expected(self, issued_at, target_at, mode):
        def known(rows, column=0):
            return {t: values[column] for t, told, *values in rows if told <= issued_at}

        load, plans, at = known(self.load), known(self.plans), (target_at, ZONE)
        runs = self.runs if mode == "forecast" else []
        temperature, cloud = ((known(self.weather, n), known(runs, n)) for n in (0, 1))
        row = {
            **oracle.external_features("op", self.theirs, load, issued_at, *at),
            **oracle.sun_features(LOCATION, target_at),
            **oracle.load_features(load, issued_at, *at),
            **oracle.extra_load_features("volts", known(self.load, 1), *at),
            **oracle.daily_load_features(load, issued_at, *at, delay=HOUR),
            **oracle.weather_features(*temperature, *at),
            **oracle.daily_weather_features(*temperature, target_at),
            **oracle.extra_weather_features("cloud", *cloud, *at),
            **oracle.known_ahead_features("outage", plans, 0, *at),
            **oracle.known_ahead_features("price", plans, None, *at),
            **oracle.calendar_features(HOLIDAYS, issued_at, *at),
        }
        shade = None if row["cloud"] is None else row["cloud"] * (1 - row["is_weekend"])
        return row | {"shade": shade, "shift": None if shade is None else shade + row["hour"] // 6}

    def spine(self):
        """Rows all through the data, and more in the days around the clock change."""
        chance = random.Random(1)
        rows = [
            ("a", t + timedelta(minutes=chance.choice([0, 31])), t + lead * HOUR)
            for t in [TIMES[0], *chance.sample(TIMES, 90), *TIMES[310:380:2]]
            for lead in [chance.choice([-3, 0, 1, 14, 30, 60])]
        ]
        return pl.DataFrame(rows, ["series", "issued_at", "target_at"], orient="row")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture
def db(world):
    with open_store(world.project.store.file) as db:
        yield db


def test_the_oracle_has_every_feature_of_the_catalog(world):
    listed = {feature["name"] for feature in world.project.store.catalog()}
    assert listed == set(world.expected(TIMES[500], TIMES[520], "forecast"))


@pytest.mark.parametrize("mode", ["past", "forecast"])
def test_every_feature_equals_the_oracle(world, mode):
    rows = world.project.store.dataset("daily", spine=world.spine(), weather=mode)
    for row in rows.to_dicts():
        expected = world.expected(row["issued_at"], row["target_at"], mode)
        for name in oracle.sun_features(LOCATION, row["target_at"]):
            slack = 0.02 if name == "sun_elevation" else 0.5
            assert row[name] == pytest.approx(expected.pop(name), abs=slack), row
        assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5), row
    # A column that the sample leaves constant would prove little.
    assert {name for name in expected if rows[name].n_unique() < 2} == {"quarter", "year"}


def test_the_audit_and_the_training_view_agree_with_all_of_it(world):
    audit = world.project.store.audit(samples=4)
    assert (audit.passed, audit.features) == (True, len(world.project.store.catalog()))
    view = world.project.store.sql("from training.daily order by all")
    assert_frame_equal(view, world.project.store.dataset())


def test_the_ages_of_the_weather(world, db):
    project = read_ledger(db).project
    ages = [WEATHER_AGE, WEATHER_RUN_AGE]
    assert not set(ages) & set(catalog(project))
    rows = joined(db, Join(project.interval, "forecast"), world.spine(), ages)
    for _, issued_at, target_at, age, run_age in rows.rows():
        observed = {t: 0 for t, told, *_ in world.weather if told <= issued_at}
        assert age == pytest.approx((issued_at - max(observed)) / HOUR if observed else None)
        runs = [told for t, told, *_ in world.runs if t == target_at and told <= issued_at]
        is_forecast = runs and target_at not in oracle.filled(observed)
        assert run_age == pytest.approx((issued_at - max(runs)) / HOUR if is_forecast else None)
    assert 0 < rows[WEATHER_RUN_AGE.name].count() < rows.height


def test_recent_values_run_back_from_the_newest_one_known(world, db):
    issues = world.spine().select("series", "issued_at").with_row_index("issue")
    found = recent_values(db, issues, "load", 30)
    for values, issued_at in zip(found, issues["issued_at"], strict=True):
        usable = oracle.filled({t: mw for t, told, mw, _ in world.load if told <= issued_at})
        expected, head = [np.nan], max(usable, default=TIMES[0])
        for back in range(30):
            expected.append(usable.get(head - back * HOUR, expected[-1]))
        assert values == pytest.approx(expected[1:], nan_ok=True)


def test_a_long_join_that_fails_leaves_the_optimiser_as_it_was(db):
    project = read_ledger(db).project
    times = [TIMES[0]] * 25_000
    spine = pl.DataFrame({"series": "a", "issued_at": times, "target_at": times})
    with pytest.raises(Exception, match="no_such_calendar"):
        joined(db, Join(project.interval, "past", "no_such_calendar"), spine, catalog(project))
    assert value(db, "select current_setting('disabled_optimizers')") == ""


def test_weather_without_a_temperature_gives_only_its_extras_features(world, project):
    cloud = {"temperature": None, "extra": ["cloud"]}
    project.configure(
        str(ZONE),
        load={"a": load_source(delay="1h", available_at="told")},
        weather={"w": weather_source(delay="1h", available_at="told", **cloud)},
        weather_forecast={"f": weather_source("runs.csv", issued_at="told", **cloud)},
        task={"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}},
    )
    for name in ("load.csv", "weather.csv", "runs.csv"):
        shutil.copy(world.project.folder / name, project.folder)
    project.store.build(at="2025-01-01")
    options = {"spine": world.spine(), "features": ["weather"]}
    rows = project.store.dataset("daily", **options)
    beside_temperature = world.project.store.dataset("daily", **options)
    assert_frame_equal(
        rows, beside_temperature.select(*world.spine().columns, "^cloud.*$", "actual")
    )
    assert project.store.audit(samples=2).passed


def test_a_days_forecast_energy_is_a_plain_sum_where_load_is_energy(project):
    times = hours("2024-03-29 23:00", 2 * 71, HOUR / 2)  # Three days in Berlin, one of 23 hours.
    theirs = load_source("op.csv", name="a", delay=None, available_at="told", input=True)
    keys = {"load": {"a": load_source()}, "load_forecast": {"op": theirs}, "interval": "30min"}
    daily = {"daily": DAY_AHEAD["day_ahead"] | {"resolution": "1d"}}
    project.write("load.csv", "time,mw", [(t, 2) for t in times])
    project.write("op.csv", "time,told,mw", [(t, "2024-03-01", 3) for t in times[:-1]])
    for unit, per_value in (("kWh", 1), ("kW", 0.5)):
        shutil.rmtree(project.store.file.parent, ignore_errors=True)
        project.configure("Europe/Berlin", unit=unit, task=daily, **keys).store.build()
        rows = project.store.dataset()
        assert rows["op_energy"].to_list() == [48 * 3 * per_value, 46 * 3 * per_value, None]
        assert rows["actual"].to_list() == [n * 2 * per_value for n in (48, 46, 48)]
