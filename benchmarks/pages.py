"""Times each panel of the served pages on many series, and the offline file.

Run with `uv run python benchmarks/pages.py [SERIES]`. The default is 1,000. All is on loopback.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
from fleet import YEAR, Fleet
from timing import FS

from featurestore import Store
from featurestore.report.panels import PANELS


def seconds(client: httpx.Client, **asked: object) -> float:
    started = time.perf_counter()
    client.get("/pages/panel", params=asked).raise_for_status()
    return time.perf_counter() - started


def time_panels(address: str) -> None:
    """A browser asks for `series`, and then for all the panels of a page at once."""
    with httpx.Client(base_url=address, timeout=600, trust_env=False) as client:
        for name, panel in PANELS.items():
            choices = [{"series": f"feeder_{n:05}"} for n in range(3)] if panel.varies else [{}]
            first = [seconds(client, name=name, run=1, **choice) for choice in choices]
            again = seconds(client, name=name, run=1, **choices[0])
            times = ", ".join(f"{one:.2f}" for one in first)
            print(f"{name} ({panel.work}): {times} s; asked again, {again:.3f} s", flush=True)


def main(scratch: Path, series: int) -> None:
    fleet = Fleet.of(scratch, series, YEAR + 34, seed=0, weather=True)
    fleet.first_build()
    fleet.fs("train", "--model", "last_week")
    for _ in range(3):  # So that there are live scores.
        Store(scratch).forecast(at=fleet.now)
        fleet.deliver(24)
        fleet.build()
    command = [FS, "-C", scratch, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            time_panels(re.search(r"http://\S+", server.stderr.readline())[0])
        finally:
            server.kill()
    started = time.perf_counter()
    written = Store(scratch).report().read_bytes()
    held = written.count(b'<template data-name="forecast"')
    took = time.perf_counter() - started
    print(f"fs report: {took:.1f} s for {held} series in {len(written) / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
