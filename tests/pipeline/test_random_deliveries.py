"""Random edits, blanks, late rows, runs and moves: incremental equals full equals the oracle."""

import os
import random
import shutil
from datetime import timedelta
from zoneinfo import ZoneInfo

import oracle
import polars as pl
import pytest
from pipeline import delivery_oracle
from polars.testing import assert_frame_equal
from support import DAY, HOUR, Project, load_source, utc, weather_source

from featurestore.checks.audit.backdating import backdated
from featurestore.pipeline.inputs import read_inputs
from featurestore.raw.ledger import read_ledger
from featurestore.storage.database import open_store

SEEDS = int(os.environ.get("FEATURESTORE_TEST_SEEDS", 3))
ZONE = ZoneInfo("America/New_York")
WEIGHTS = {"x": 3, "y": 2, "z": 1}
SERIES = ["a", "b"]
MAX_AGE = 30 * HOUR
HEADERS = {
    "meter": "name,time,stated,mw",
    "settled": "name,time,stated,mw",
    "quick": "name,time,stated,temp",
    "slow": "name,time,stated,temp",
    "runs": "name,time,stated,temp",
}


class World:
    """Files that change at random, and the oracle's record of them."""

    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        # Fifty days on, longer than any lookback, the clocks are about to change.
        self.start = utc(["2024-01-18", "2023-09-14"][seed % 2])
        self.now = self.frontier = self.start
        self.files = {source: {f"{source}/1.csv": {}} for source in HEADERS}
        self.records = {
            "meter": delivery_oracle.Source(2 * HOUR),
            "settled": delivery_oracle.Source(priority=2),
            "quick": delivery_oracle.Source(HOUR),
            "slow": delivery_oracle.Source(5 * HOUR),
            "runs": delivery_oracle.Runs(2 * HOUR, max_age=2 * DAY),
        }
        self.withheld, self.moves = [], 0
        names = {"series": "name", "max_age": "30h"}
        project.configure(
            str(ZONE),
            load={
                "meter": load_source("meter/*/*.csv", delay="1h", **names),
                "settled": load_source(
                    "settled/*/*.csv", delay=None, available_at="stated", priority=2, **names
                ),
            },
            weather={
                "quick": weather_source("quick/*/*.csv", station="name", delay="1h"),
                "slow": weather_source("slow/*/*.csv", station="name", delay="5h"),
            },
            weather_forecast={
                "runs": weather_source(
                    "runs/*/*.csv", station="name", issued_at="stated", delay="2h", max_age="2d"
                )
            },
            region={
                "r": {"series": SERIES, "stations": WEIGHTS},
                "unweighted": {"stations": list(WEIGHTS)},
            },
        )

    def value(self, source):
        load = source in ("meter", "settled")
        return round(self.random.uniform(*((80, 160) if load else (5, 30))), 2)

    def put(self, source, name, valid_at, stated_at=None):
        """Into the source's first file, or now and then a second one."""
        file = f"{source}/{1 + (self.now > self.start and self.random.random() < 0.2)}.csv"
        self.files[source].setdefault(file, {})[name, valid_at, stated_at] = self.value(source)

    def append(self, hours=None):
        hours = hours or self.random.randint(1, 60)
        times = [self.frontier + n * HOUR for n in range(hours)]
        self.frontier += hours * HOUR
        feeds = [*(("meter", s) for s in SERIES), ("quick", "x"), ("quick", "y"), ("slow", "z")]
        for source, name in feeds:
            silent = 0
            for valid_at in times:
                if not silent and self.random.random() < 0.03:
                    silent = self.random.choice([1, 1, 2, 6, 7, 9, 40])
                if silent:
                    silent -= 1
                    self.withheld.append((source, name, valid_at))
                else:
                    self.put(source, name, valid_at)
        self.now = max(self.now, self.frontier + self.random.randint(0, 8) * HOUR)

    def late_rows(self):
        for _ in range(self.random.randint(1, 12)):
            back = min(int(self.random.expovariate(0.03)), len(self.withheld) - 1)
            self.put(*self.withheld.pop(-1 - back))

    def correct(self):
        for source in ("meter", "quick", "slow"):
            keys = list(self.files[source][f"{source}/1.csv"])
            reach = self.random.choice([100, len(keys)])
            for name, valid_at, _ in self.random.sample(keys[-reach:], 4):
                self.put(source, name, valid_at)

    def settle(self):
        for _ in range(20):
            valid_at = self.frontier - self.random.randint(1, 240) * HOUR
            stated_at = valid_at + timedelta(minutes=self.random.randint(60, 6000))
            self.put("settled", self.random.choice(SERIES), valid_at, stated_at)

    def forecast(self):
        for _ in range(3):
            first = self.frontier - self.random.randint(0, 90) * HOUR
            issued_at = first + timedelta(minutes=self.random.randint(0, 200))
            for name in self.random.sample(list(WEIGHTS), self.random.choice([2, 3, 3])):
                for n in range(20):
                    self.files["runs"]["runs/1.csv"][name, first + 3 * n * HOUR, issued_at] = (
                        self.value("runs")
                    )

    def recent(self, source, count):
        """Some of the keys in one of the source's files, mostly of its newest values."""
        rows = self.random.choice(list(self.files[source].values()))
        keys = sorted(rows, key=lambda key: key[1])[-self.random.choice([count, 30, 300]) :]
        return [(rows, key) for key in self.random.sample(keys, min(count, len(keys)))]

    def edit_under_stated_times(self):
        for source in ("settled", "runs"):
            for rows, key in self.recent(source, 8):
                rows[key] = self.value(source)

    def blank(self):
        for source in self.files:
            for rows, key in self.recent(source, 5):
                if key in self.records[source].versions:
                    rows[key] = None

    def move_files(self):
        self.moves += 1

    def wait(self):
        self.now += self.random.randint(1, 40) * HOUR

    def build(self):
        self.now += timedelta(minutes=self.random.randint(1, 50))
        for source, files in self.files.items():
            shutil.rmtree(self.project.folder / source, ignore_errors=True)
            for file, rows in files.items():
                shuffled = [(*key, value) for key, value in rows.items()]
                random.Random(0).shuffle(shuffled)
                self.project.write(file.replace("/", f"/{self.moves}/"), HEADERS[source], shuffled)
            self.records[source].build(self.now, files)
        self.project.store.build(at=self.now)

    def expected(self, series, issued_at, target_at, mode):
        load = delivery_oracle.known(
            [self.records["meter"], self.records["settled"]], series, issued_at
        )
        features = oracle.load_features(load, issued_at, target_at, ZONE, MAX_AGE)
        records = [self.records["quick"], self.records["slow"]]
        observed = {s: delivery_oracle.known(records, s, issued_at) for s in WEIGHTS}
        forecast = {s: self.records["runs"].newest(s, issued_at) for s in WEIGHTS}
        since = min(issued_at, self.frontier) - 16 * DAY
        return features | oracle.weather_features(
            oracle.region_mean(observed, WEIGHTS, since),
            oracle.region_mean(forecast, WEIGHTS, since) if mode == "forecast" else {},
            target_at,
            ZONE,
        )

    def check_against_oracle(self):
        mode = self.random.choice(["past", "forecast", "forecast"])
        spine = []
        for _ in range(8):
            back = min(self.random.expovariate(1 / self.random.choice([10, 60, 400])), 1100)
            hour = self.now.replace(minute=0) + round(6 - back) * HOUR
            issued_at = hour + timedelta(minutes=self.random.choice([0, 0, 31]))
            target_at = hour + self.random.choice([-3, 0, 1, 14, 30]) * HOUR
            spine.append((self.random.choice(SERIES), issued_at, target_at))
        next_hour = self.now.replace(minute=0) + HOUR
        spine += [(series, self.now, next_hour) for series in SERIES]
        rows = self.project.store.dataset(
            spine=pl.DataFrame(spine, ["series", "issued_at", "target_at"], orient="row"),
            weather=mode,
        )
        for asked, row in zip(spine, rows.to_dicts(), strict=True):
            expected = self.expected(*asked, mode)
            assert {name: row[name] for name in expected} == pytest.approx(expected, abs=1e-5), (
                asked
            )

    def check_stations_against_oracle(self):
        name = self.random.choice(list(WEIGHTS))
        at = self.now - self.random.choice([0, 5, 30]) * HOUR
        observed = delivery_oracle.known([self.records["quick"], self.records["slow"]], name, at)
        stored = self.project.rows(
            f"select valid_at, value from history.stations where station = '{name}' "
            f"and available_at <= '{at}' and coalesce(superseded_at > '{at}', true)"
        )
        expected = self.records["runs"].newest(name, at) | oracle.filled(observed)
        assert len(stored) == len(expected)
        assert dict(stored) == pytest.approx(expected)


def derived(project):
    return project.derived() | {"stations": project.store.sql("from history.stations order by all")}


def builds(world, count):
    """Yields after each build, once it has been found equal to a full one."""
    world.append(50 * 24)
    world.forecast()
    steps = [world.append] * 3 + [world.late_rows, world.correct, world.settle, world.forecast]
    steps += [
        world.edit_under_stated_times,
        world.blank,
        world.blank,
        world.move_files,
        world.wait,
        world.wait,
    ]
    for _ in range(count):
        for step in world.random.sample(steps, world.random.randint(1, 6)):
            step()
        world.build()
        copy = world.project.folder.with_name("full")
        full = Project(shutil.copytree(world.project.folder, copy, dirs_exist_ok=True))
        full.store.build(full=True, at=world.now)
        incremental = derived(world.project)
        for table, rows in derived(full).items():
            assert_frame_equal(incremental[table], rows, check_exact=True)
        yield


@pytest.mark.parametrize("seed", range(SEEDS))
def test_incremental_builds_equal_a_full_one_and_the_oracle(tmp_path, seed):
    world = World(Project(tmp_path / "incremental"), seed)
    for _ in builds(world, 7):
        world.check_against_oracle()
        world.check_stations_against_oracle()
    with open_store(world.project.store.file) as db:
        ledger = read_ledger(db)
        assert backdated(db, read_inputs(db, ledger.project, ledger), SERIES) == []


class WildWorld(World):
    def value(self, source):
        return super().value(source) * (
            self.random.randint(5, 500) if self.random.random() < 0.002 else 1
        )


def test_incremental_builds_judge_wild_values_as_a_full_one_does(tmp_path):
    world = WildWorld(Project(tmp_path / "incremental"), seed=1)
    suspects = "select count(*) from history.load where quality = 'suspect'"
    assert all(world.project.rows(suspects)[0][0] > 0 for _ in builds(world, 6))
