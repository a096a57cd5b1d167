"""Every command, on small projects of many shapes: each ends with a result or a message.

FEATURESTORE_TEST_SEEDS=1,2,3 tries other projects of the same shapes.
"""

import math
import os
import random
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from click.testing import CliRunner
from support import DAY, HOUR, Project, hours, load_source, utc, weather_source

from featurestore.cli.main import COMMANDS, main

SEEDS = os.environ.get("FEATURESTORE_TEST_SEEDS", "0").split(",")
NOT_ON_A_PROJECT = {"demo", "stations", "serve"}
TOMORROW = {"issue": "10:00", "horizon": "tomorrow"}


@dataclass(frozen=True)
class Shape:
    """What sets a project apart. The seed chooses its zone, season, weather and values."""

    model: str
    task: dict = field(default_factory=lambda: TOMORROW)
    minutes: int = 60
    days: int = 45
    series: int = 1
    gaps: bool = False
    lacks_last_reading: bool = False
    has_weather: bool = True
    can_train: bool = True


SHAPES = {
    "gaps": Shape("linear", gaps=True),
    "a reading missing before each issue": Shape("blend", lacks_last_reading=True),
    "a daily task": Shape("blend", TOMORROW | {"resolution": "1d"}, days=120),
    "daily readings": Shape("lightgbm", minutes=1440, days=150),
    "quarter-hours": Shape("ar", minutes=15, days=35),
    "overlapping issues": Shape("linear", {"issue": "every 6h", "horizon": "12h"}),
    "no weather": Shape("lightgbm", has_weather=False),
    "several series": Shape("ar", series=3, gaps=True),
    "a short history": Shape("blend", days=3, can_train=False),
}


class Simulation:
    """A project of that shape, whose files can be delivered up to any time."""

    def __init__(self, folder, shape, chance):
        self.project, self.shape, self.chance = Project(folder), shape, chance
        step = timedelta(minutes=shape.minutes)
        zones = ["UTC"] if step == DAY else ["UTC", "Europe/Berlin", "America/Chicago"]
        start = chance.choice(["2023-02-20", "2023-06-01", "2023-09-25"])
        self.end = utc(start) + shape.days * DAY
        self.weather = [(t, self._temperature(t)) for t in hours(start, 24 * (shape.days + 3))]
        times = hours(start, shape.days * DAY // step, step)
        self.load = [row for n in range(shape.series) for row in self._readings(f"s{n}", times)]
        runs = weather_source("runs.csv", issued_at="issued")
        self.project.configure(
            chance.choice(zones) if not shape.lacks_last_reading else "UTC",
            interval="1d" if step == DAY else f"{shape.minutes}min",
            holidays=chance.choice(["DE", "US"]),
            load={"meters": load_source(series="meter")},
            weather={"town": weather_source()} if shape.has_weather else {},
            weather_forecast={"town": runs} if shape.has_weather and chance.random() < 0.6 else {},
            task={"main": shape.task},
        )

    def _temperature(self, time):
        return round(12 + 8 * math.sin(time.day / 3) + 4 * math.sin(time.hour / 4), 1)

    def _readings(self, name, times):
        chance, missing = self.chance, set()
        if self.shape.gaps:
            for length in (1, 2, 5, 30, 60):
                first = chance.randrange(len(times))
                missing |= set(times[first : first + length])
        if self.shape.lacks_last_reading:
            missing |= {t for t in times if t.hour == 9 and t.day % 2}
        if name != "s0":  # The others join late, or stop early.
            quarter = len(times) // 4
            missing |= set(chance.choice([times[:quarter], times[-quarter:]]))
        level = chance.choice([0, 100, 30_000])  # At 0, load goes below zero.
        for time in times:
            usual = (
                20 * math.sin(time.hour / 4) - 10 * (time.weekday() > 4) + self._temperature(time)
            )
            if time not in missing:
                yield name, time, round(level + usual + chance.gauss(0, 2), 2)

    def deliver(self, until):
        write, step = self.project.write, timedelta(minutes=self.shape.minutes)
        write("load.csv", "meter,time,mw", [row for row in self.load if row[1] + step <= until])
        write("weather.csv", "time,temp", [row for row in self.weather if row[0] < until])
        runs = [
            (issued, time, temperature + 1)
            for n, (issued, _) in enumerate(self.weather)
            if issued.hour == 0 and issued < until
            for time, temperature in self.weather[n : n + 72]
        ]
        write("runs.csv", "issued,time,temp", runs)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", SHAPES)
def test_every_command_gives_a_result_or_a_message(tmp_path, monkeypatch, name, seed):
    monkeypatch.setenv("FEATURESTORE_THREADS", "1")
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")  # So that what the commands set is undone.
    shape, chance = SHAPES[name], random.Random(f"{name} {seed}")
    simulation, ran = Simulation(tmp_path / "project", shape, chance), set()

    def fs(*words, may_refuse=False, folder=simulation.project.folder):
        """An error that is no UserError is raised here. A refusal would hide what lies behind it."""
        form = ["--json"] if chance.random() < 0.3 else []
        result = CliRunner().invoke(
            main, list(map(str, ["-C", folder, *words, *form])), catch_exceptions=False
        )
        allowed = {0, 1} if words[0] in ("check", "audit") else {0, 3}
        if result.exit_code == 2 and (may_refuse or not shape.can_train):
            assert any(line.startswith("Error: ") for line in result.stderr.splitlines())
        else:
            assert result.exit_code in allowed, (words, result.output)
        ran.add(words[0])

    issue = simulation.end - 2 * DAY + 10 * HOUR
    at = issue.isoformat()
    simulation.deliver(issue)
    (other := tmp_path / "other").mkdir()
    load = simulation.project.folder / "load.csv"
    fs("init", load, "--timezone", "UTC", "--delay", "1h", folder=other, may_refuse=True)
    simulation.project.fs("build", "--at", at)
    fs("check")
    fs("audit", "--samples", 2, "--seed", seed)
    fs("get", "s0", "--at", at)
    fs("list", *chance.choice([[], ["--series"]]))
    for feature in chance.sample(simulation.project.store.catalog(), 2):
        fs("describe", feature["name"])
    fs("sql", "from training.main limit 3")
    fs("dataset", "-o", tmp_path / f"rows.{chance.choice(['csv', 'parquet', 'json'])}")
    fs("train", "--model", shape.model, "--predictions", tmp_path / "predictions.csv")
    fs("runs")
    fs("runs", "compare", 1)
    fs("runs", "promote", 1, "--model", shape.model)
    fs("forecast", "--at", at)
    fs("explain", "--model", shape.model)
    fs("explain", "--model", shape.model, "--at", at, may_refuse=True)
    simulation.deliver(simulation.end)
    fs("build", "--at", simulation.end.isoformat())
    fs("score")
    fs("forecast", "--at", (simulation.end + 9 * DAY).isoformat(), "-o", tmp_path / "late.csv")
    year = simulation.end.year + 1
    fs("outlook", "--from", f"{year}-01-01", "--to", f"{year}-01-31", may_refuse=True)
    fs("report")
    assert ran == set(COMMANDS) - NOT_ON_A_PROJECT
