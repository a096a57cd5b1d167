"""Times reading from many series: in Python, as commands, and over HTTP while a build is published.

Run with `uv run python benchmarks/serving.py [SERIES]`. The default is 1,000. All is on loopback.
"""

import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fleet import YEAR, Fleet
from timing import FS

from featurestore import Store

RATE, SECONDS, CONNECTIONS = 1000, 20, 32


def spread(seconds: list[float]) -> str:
    marks = statistics.quantiles(seconds, n=100)
    return f"median {marks[49] * 1e3:.3f} ms, p99 {marks[98] * 1e3:.3f} ms"


def repeated(call, count: int) -> str:
    call()
    seconds = []
    for _ in range(count):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return spread(seconds)


async def ask(connection, name: str) -> int | None:
    """The build that answered, or None for any reply but the right one."""
    reader, writer = connection
    writer.write(f"GET /features/{name} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
    head = await reader.readuntil(b"\r\n\r\n")
    row = json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))
    is_right = head.startswith(b"HTTP/1.1 200") and row["series"] == name and row["load_latest"]
    return int(re.search(rb"x-build-id: (\d+)", head)[1]) if is_right else None


async def steady_load(port: int, names: list[str]) -> list[tuple[float, int | None]]:
    """Requests go out on schedule, and each is timed from when it was due, so a stall counts in full."""
    idle, tasks = asyncio.Queue(), []
    for _ in range(CONNECTIONS):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", port))

    async def one(due: float):
        connection = await idle.get()
        build = await ask(connection, random.choice(names))
        idle.put_nowait(connection)
        return time.perf_counter() - due, build

    started = time.perf_counter()
    for n in range(RATE * SECONDS):
        await asyncio.sleep(max(started + n / RATE - time.perf_counter(), 0))
        tasks.append(asyncio.create_task(one(started + n / RATE)))
    return await asyncio.wait_for(asyncio.gather(*tasks), SECONDS)


def over_http(fleet: Fleet, names: list[str]) -> None:
    def report(label: str) -> None:
        replies = asyncio.run(steady_load(port, names))
        builds = [build for _, build in replies]
        print(
            f"HTTP, {RATE:,} a second for {SECONDS} s, {label}: {spread([s for s, _ in replies])}; "
            f"{builds.count(None)} errors; answered by builds {sorted(set(builds) - {None})}",
            flush=True,
        )

    command = [FS, "-C", fleet.folder, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", server.stderr.readline())[1])
            time.sleep(1)
            report("at rest")
            for prefix in ([], ["nice"]):
                fleet.deliver(24)
                build = [*prefix, FS, "-C", fleet.folder, "build", "--at", str(fleet.now)]
                with subprocess.Popen(build, stdout=subprocess.DEVNULL):
                    report(f"during `{' '.join([*prefix, 'fs build'])}` of a new day")
        finally:
            server.kill()


def main(scratch: Path, series: int) -> None:
    fleet = Fleet.of(scratch, series, YEAR, seed=0)
    fleet.first_build()
    names, store = [f"feeder_{n:05}" for n in range(series)], Store(scratch)
    print("Store.get, latest:", repeated(lambda: store.get(random.choice(names)), 20_000))
    print("Store.get, latest, all series:", repeated(lambda: store.get(names), 100))
    print("Store.get, as of:", repeated(lambda: store.get(random.choice(names), "2022-06-01"), 100))
    for query in ("from features.current", "from features_as_of('2022-06-01')"):
        print(f"{query}:", repeated(lambda query=query: store.sql(query), 20))
    over_http(fleet, names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
