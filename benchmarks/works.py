"""The work that is compared. Each yields (work, tool, timing), and a peer's row has no work."""

import os
import shlex
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl
from fleet import START, YEAR, Fleet
from polars.testing import assert_frame_equal
from timing import FS, Timing, median, peer, timed

from featurestore import Store

Rows = Iterator[tuple]
OURS = "featurestore"
_WINDOWS = [f"load_{name}_{hours}h" for hours in (24, 168) for name in ("mean", "std")]
_LONG_SECONDS = 20


@dataclass(frozen=True)
class Bench:
    scratch: Path
    seed: int
    repeats: int

    def fleet(self, series: int, hours: int = YEAR, *, weather: bool = False) -> Fleet:
        return Fleet.of(self.scratch / str(series), series, hours, self.seed, weather=weather)

    def time(self, measure: Callable[[], Timing]) -> Timing:
        """The first run warms the caches, and counts only if it is long."""
        first = measure()
        return first if first.wall > _LONG_SECONDS else median(measure, self.repeats)


def spine(bench: Bench) -> Rows:
    fleet, random, count = bench.fleet(1000), np.random.default_rng(bench.seed), 1_000_000
    fleet.first_build()
    asked, state, found = (bench.scratch / f"{n}.parquet" for n in ("spine", "state", "found"))
    # Feast drops a spine's repeated rows, so there are none.
    series, seconds = np.divmod(
        random.choice(1000 * (YEAR - 4) * 3600, count, False), (YEAR - 4) * 3600
    )
    pl.select(
        series="feeder_" + pl.lit(pl.Series(series)).cast(pl.String).str.zfill(5),
        issued_at=pl.lit(START) + pl.duration(hours=3, seconds=pl.Series(seconds)),
    ).write_parquet(asked)
    Store(fleet.folder).sql("from features.load order by series, available_at").write_parquet(state)

    timing = bench.time(lambda: fleet.fs("dataset", "--spine", asked, "-o", found))
    yield "State for a spine of a million rows", OURS, timing
    ours = pl.read_parquet(found).sort("series", "issued_at")
    peers = {
        "duckdb": ("spine_duckdb", fleet.store, asked, found),
        "polars": ("spine_polars", state, asked, found),
        "feast, state lives 1 hour": ("spine_feast", state, asked, found, 1),
        "feast, 7 days": ("spine_feast", state, asked, found, 7 * 24),
    }
    for tool, job in peers.items():
        timing = bench.time(lambda job=job: peer(*job))
        columns = ["series", "issued_at", "load_latest", *_WINDOWS]
        theirs = pl.read_parquet(found, columns=columns).cast(ours[columns].schema)
        assert_frame_equal(theirs.sort("series", "issued_at"), ours[columns], check_exact=True)
        yield "", tool, timing


def build(bench: Bench) -> Rows:
    fleet = bench.fleet(1000)
    yield "Full build, 1,000 series of a year", OURS, bench.time(fleet.first_build)
    yield from _windows(bench, fleet, ["pandas", "mlforecast", "polars", "duckdb"])
    copy = bench.time(lambda: timed("cp", "--reflink=never", fleet.store, bench.scratch / "copy"))
    yield "", f"a copy of our {fleet.store.stat().st_size / 1e6:,.0f} MB", copy
    yield (
        "",
        "ours on `--cluster local`",
        bench.time(lambda: fleet.first_build("--cluster", "local")),
    )

    def new_day() -> Timing:
        fleet.deliver(24)
        return fleet.build()

    yield "One new day on those", OURS, bench.time(new_day)
    yield from _windows(bench, fleet, ["pandas", "polars"])


def _windows(bench: Bench, fleet: Fleet, tools: list[str]) -> Rows:
    theirs = bench.scratch / "theirs.duckdb"

    def recompute(tool: str) -> Timing:
        theirs.unlink(missing_ok=True)
        return peer(f"windows_{tool}", fleet.folder / "load", theirs)

    for tool in tools:
        timing = bench.time(lambda tool=tool: recompute(tool))
        agree = " and ".join(f"abs(a.{name} - b.{name}) < 1e-5" for name in _WINDOWS)
        with duckdb.connect() as db:
            db.execute(f"attach '{fleet.store}' (read_only); attach '{theirs}' (read_only)")
            [(agreeing,)] = db.sql(
                "select count(*) from store.features.load as a join theirs.state as b "
                f"on a.series = b.feeder and a.valid_at = b.time where {agree}"
            ).fetchall()
        # A series' first hour has no deviation, and mlforecast has no row for its last.
        assert agreeing == fleet.series * (fleet.hours - 1 - (tool == "mlforecast")), tool
        yield "", tool, timing


def scale(bench: Bench) -> Rows:
    large, small = bench.fleet(10_000), bench.fleet(1000)
    yield "Full build, 10,000 series of a year", OURS, bench.time(large.first_build)
    yield "", "ours, 1,000 series", bench.time(small.first_build)
    large.deliver(24)
    yield "One new day on those", OURS, large.build()


def revisions(bench: Bench) -> Rows:
    fleet = bench.fleet(1000)
    unrevised = bench.time(fleet.first_build)
    [file], project = fleet.folder.glob("load/*"), fleet.folder / "featurestore.toml"
    pl.concat(
        pl.read_parquet(file).with_columns(
            pl.col("mw") + wait / 1000, seen=pl.col("time") + timedelta(hours=wait)
        )
        for wait in (2, 26, 170)
    ).write_parquet(file)
    project.write_text(project.read_text().replace('delay = "1h"', 'available_at = "seen"'))
    yield "Full build, 1,000 series revised twice", OURS, bench.time(fleet.first_build)
    yield "", "ours, unrevised", unrevised


def real(bench: Bench) -> Rows:
    examples = {"pjm": "PJM East", "france": "France", "gefcom2012-zones": "19 GEFCom2012 zones"}
    for example, title in examples.items() if "FEATURESTORE_DATA" in os.environ else []:
        folder = shutil.copytree(
            Path(__file__).parent.parent / "examples" / example, bench.scratch / example
        )
        yield from _backtests(bench, f"Build and backtest, {title}", folder)


def backtest(bench: Bench) -> Rows:
    fleet = bench.fleet(100, 3 * YEAR, weather=True)
    yield from _backtests(bench, "Build and backtest, 100 series of three years", fleet.folder)


def _backtests(bench: Bench, work: str, folder: Path) -> Rows:
    """The peers start from clean hourly tables, and their times leave out making those."""
    found, store = bench.scratch / "found.parquet", Store(folder)

    def build_and_train() -> Timing:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        options = "--model", "blend", "--weather", "perfect", "--no-save", "--predictions", found
        return timed(FS, "-C", folder, "build") + timed(FS, "-C", folder, "train", *options)

    timing = bench.time(build_and_train)
    ours = pl.read_parquet(found).filter(model="blend")

    def mape(forecasts: pl.DataFrame) -> float:
        rows = ours.drop("forecast").join(forecasts, on=["series", "target_at"])
        assert rows.height == ours.height, "Not every hour was forecast once"
        return 100 * (rows["forecast"] / rows["actual"] - 1).abs().mean()

    yield work, OURS, timing, mape(ours)
    hours = store.sql("select valid_at::timestamp as time, * from readings order by time")
    hours.pivot("series", index="time", values="load").write_parquet(
        bench.scratch / "loads.parquet"
    )
    hours.unique("time", maintain_order=True).select(
        *("time", "temperature", "hour", "weekday", "month", "day_of_year"),
        pl.col("is_holiday", "is_bridge_day").cast(pl.Int32),
    ).write_parquet(bench.scratch / "inputs.parquet")
    zone = store.sql("select timezone from meta.series")[0, 0]

    def day(column: str) -> pl.Expr:
        return pl.col(column).dt.convert_time_zone(zone).dt.date()

    days = ours.select(day("target_at")).to_series()
    eve = days.min() - timedelta(days=1)
    # The peers count in UTC, so they keep to winter time: in summer they know an hour more.
    start = datetime(eve.year, eve.month, eve.day, 9) - ZoneInfo(zone).utcoffset(
        datetime(eve.year, 1, 1)
    )
    for tool in ("skforecast", "mlforecast"):
        job = f"backtest_{tool}", bench.scratch, start, (days.max() - eve).days, found
        timing = bench.time(lambda job=job: peer(*job))
        rows = pl.read_parquet(found).cast(
            dict.fromkeys(["start", "time"], pl.Datetime("us", "UTC"))
        )
        tomorrow = rows.filter(day("time") == day("start") + timedelta(days=1))
        yield "", tool, timing, mape(tomorrow.rename({"time": "target_at"}))


def forecast(bench: Bench) -> Rows:
    fleet = bench.fleet(1000, YEAR + 9, weather=True)  # Up to 09:00, for the issue at 10:00.
    fleet.first_build()
    yield "`fs train --model blend`, 1,000 series", OURS, fleet.fs("train", "--model", "blend")
    for days, when in ((1, "the next day"), (29, "30 days later")):
        fleet.deliver(24 * days)
        fleet.build()
        words = "forecast", "--at", fleet.now, "-o", bench.scratch / "forecast.parquet"
        yield f"`fs forecast` for those, {when}", OURS, bench.time(lambda w=words: fleet.fs(*w))
        assert pl.read_parquet(words[-1])["forecast"].count() == 24 * fleet.series
    for words in (["get", "feeder_00007"], ["sql", "select 1"], ["list"]):
        yield f"`fs {shlex.join(words)}` on those", OURS, median(lambda w=words: fleet.fs(*w), 9)


WORKS = {work.__name__: work for work in (spine, build, scale, revisions, real, backtest, forecast)}
