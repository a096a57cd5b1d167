"""Times commands as whole processes, with any that they start, and prints Markdown tables."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

FS = str(Path(sys.executable).with_name("fs"))
_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True, order=True)
class Timing:
    wall: float
    cpu: float
    megabytes: float

    def __add__(self, then: "Timing") -> "Timing":
        return Timing(
            self.wall + then.wall, self.cpu + then.cpu, max(self.megabytes, then.megabytes)
        )


# A child's peak memory begins at its parent's, so a small process starts it and reads the figures.
_STARTER = """
import os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[2], sys.argv[2:]), 0)
figures = time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
print(*figures, file=open(sys.argv[1], "w"))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def timed(*command: object, exits: int = 0) -> Timing:
    """Peak memory is the largest process's or, if higher, the sampled sum of them all."""
    with tempfile.NamedTemporaryFile("r") as figures:
        words = [sys.executable, "-S", "-c", _STARTER, figures.name, *map(str, command)]
        starter = psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        sums = [0.0]
        threading.Thread(target=_sample, args=(starter, sums), daemon=True).start()
        errors = starter.communicate()[1]
        if starter.returncode != exits:
            raise RuntimeError(f"{command} failed:\n{errors}")
        wall, cpu, megabytes = map(float, figures.read().split())
    return Timing(wall, cpu, max(megabytes, *sums))


def _sample(starter: psutil.Popen, sums: list[float]) -> None:
    while starter.returncode is None:
        time.sleep(_SAMPLE_SECONDS)
        with suppress(psutil.Error):
            sums.append(sum(p.memory_info().rss for p in starter.children(recursive=True)) / 2**20)


def peer(name: str, *arguments: object) -> Timing:
    """Runs a script of peers/ in an environment of its own."""
    script = Path(__file__).parent / "peers" / f"{name}.py"
    return timed(_interpreter(script), script, *arguments)


@cache
def _interpreter(script: Path) -> str:
    subprocess.run(["uv", "sync", "--quiet", "--compile-bytecode", "--script", script], check=True)
    return subprocess.check_output(["uv", "python", "find", "--script", script], text=True).strip()


def median(measure: Callable[[], Timing], repeats: int = 3) -> Timing:
    return sorted(measure() for _ in range(repeats))[repeats // 2]


def print_header() -> None:
    print("| Work | Wall s | CPU s | Peak MB |\n|---|--:|--:|--:|")


def print_row(work: str, timing: Timing) -> Timing:
    print(
        f"| {work} | {timing.wall:.2f} | {timing.cpu:.2f} | {timing.megabytes:,.0f} |", flush=True
    )
    return timing
