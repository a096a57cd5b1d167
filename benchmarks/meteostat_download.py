"""Times `fs build` on 17 years of three Meteostat stations, served by the tests' loopback stand-in.

    python benchmarks/meteostat_download.py

The files are simulated, with all 11 of Meteostat's columns. Each time is of a whole process, and
includes deriving the load's and the weather's features.
"""

import math
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from sources.services.standins import StandIn, hourly_files
from support import FS, Project, hours, load_source

STATIONS = ["72408", "72406", "72405"]
TIMES = hours("2002-01-01", 149_016)  # To the end of 2018.
RANGES = {
    "rhum": 100,
    "prcp": 2,
    "snwd": 1,
    "wdir": 360,
    "wspd": 40,
    "wpgt": 60,
    "pres": 1040,
    "tsun": 60,
    "cldc": 8,
    "coco": 9,
}
REPEATS = 3


def station_files(station: str) -> dict[str, bytes]:
    chance = random.Random(station)
    readings = {}
    for n, at in enumerate(TIMES):
        celsius = 13 - 12 * math.cos(n / 1395) + 4 * math.sin(n / 3.82) + chance.gauss(0, 1)
        values = {"temp": round(celsius, 1)} | {
            c: chance.randint(1, top) for c, top in RANGES.items()
        }
        source = "isd_lite" if chance.random() < 0.99 else "dwd_mosmix"
        readings[at] = {column: (value, source) for column, value in values.items()}
    return hourly_files(station, readings)


def timed_build(project: Project, service: StandIn) -> str:
    start, before = time.perf_counter(), os.times()
    command = [*FS, "-C", str(project.folder), "build"]
    subprocess.run(command, env=os.environ | service.environment, check=True, capture_output=True)
    wall, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    return f"{wall:.1f} s ({cpu:.1f} s of CPU), {len(service.asked())} requests"


def main() -> None:
    with StandIn() as service:
        for station in STATIONS:
            service.files |= station_files(station)
        for _ in range(REPEATS):
            with tempfile.TemporaryDirectory() as folder:
                project = Project(folder)
                project.write("load.csv", "time,mw", [(at, 1000 + at.hour) for at in TIMES])
                project.configure(
                    load={"a": load_source()}, weather={"ms": {"meteostat": STATIONS}}
                )
                first, second = timed_build(project, service), timed_build(project, service)
                [(values,)] = project.rows("select count(*) from raw.weather")
                print(f"{values:,} values. First build: {first}. Second: {second}.")


if __name__ == "__main__":
    main()
