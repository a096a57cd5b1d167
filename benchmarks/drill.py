"""The drill: puts faults into real data, and sets `blend`'s errors beside those on the clean data.

    FEATURESTORE_DATA=... python benchmarks/drill.py [--validation] [--detail] [SET...]

Each copy of a series has one fault every three weeks of its test period. A fault of the load ends
just before an issue, so that it is the newest reading. The guard's settings were chosen with
`--validation`, which moves the test to earlier years. docs/guard.md has the figures.
"""

import argparse
import itertools
import shutil
import tempfile
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from featurestore import Store

EXAMPLES = Path(__file__).parent.parent / "examples"
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
SPACING_DAYS, HISTORY_YEARS = 21, 2
HOURS = [1, 3, 6, 24, 48, 120]
VALUE = pl.col("value")


@dataclass(frozen=True)
class DataSet:
    example: str
    test: tuple[int, int]  # The first and the last year.
    validation: tuple[int, int]
    copies: int  # Of each series, for the load's faults.


SETS = {
    "PJME": DataSet("pjm", (2016, 2017), (2013, 2014), 6),
    "France": DataSet("france", (2022, 2023), (2018, 2019), 5),
    "GEFCom": DataSet("gefcom2012-zones", (2007, 2007), (2006, 2006), 1),
}
LOAD_FAULTS = {
    "zeros": VALUE * 0,
    "halved": VALUE / 2,
    "doubled": VALUE * 2,
    "flipped": -VALUE,
    "stuck": pl.col("before"),
    "times 1,000": VALUE * 1000,
    "over 1,000": VALUE / 1000,
}
WEATHER_FAULTS = {"°F": VALUE * 1.8 + 32, "kelvin": VALUE + 273.15, "dead feed": VALUE * None}
CHANGES = LOAD_FAULTS | WEATHER_FAULTS | {"wild hour": VALUE + 30, "real drop": VALUE * 0.7}
PLANS = {
    "load": list(itertools.product(LOAD_FAULTS, HOURS)),
    "weather": [*itertools.product(WEATHER_FAULTS, HOURS), *[("wild hour", 1)] * 3],
    "runs": [*itertools.product(WEATHER_FAULTS, [24, 48, 120]), *[("wild hour", 1)] * 2],
    "drop": [("real drop", 24 * SPACING_DAYS), ("none", 0)],
}


@dataclass(frozen=True)
class Drill:
    """One data set's clean readings (series, time, load, temperature), and its test years."""

    readings: pl.DataFrame
    settings: str
    zone: ZoneInfo
    years: tuple[int, int]
    folder: Path

    @staticmethod
    def of(data: DataSet, years: tuple[int, int], folder: Path) -> "Drill":
        shutil.copy(EXAMPLES / data.example / "featurestore.toml", folder)
        store = Store(folder)
        store.build()
        readings = store.sql(
            "select series, valid_at as time, load, temperature from readings where "
            "quality = 'observed' and "
            f"year(valid_at) between {years[0] - HISTORY_YEARS} and {years[1]} "
            "order by all"
        )
        zone, calendar = store.sql("select timezone, calendar from meta.series").row(0)
        minutes = readings["time"].diff().median() // timedelta(minutes=1)
        settings = f'timezone="{zone}"\nholidays="{calendar.split()[1]}"\ninterval="{minutes}min"\n'
        return Drill(readings, settings, ZoneInfo(zone), years, folder)

    def faults(self, plan: str, copies: int) -> pl.DataFrame:
        """(copy, series, kind, hours, issue, start, end): `issue` is the last that a fault is new to."""
        days = (date(self.years[1], 12, 15) - date(self.years[0], 1, 15)).days
        series = self.readings["series"].unique().sort()
        kinds, rows = itertools.cycle(PLANS[plan]), []
        chosen = series if plan == "load" else series[:: max(len(series) // 4, 1)]
        for number, (name, _) in enumerate(itertools.product(chosen, range(copies))):
            kinds = itertools.cycle(PLANS[plan]) if plan == "drop" else kinds
            for offset in range(5 * number % SPACING_DAYS, days, SPACING_DAYS + (plan != "drop")):
                day, (kind, hours) = date(self.years[0], 1, 15) + offset * DAY, next(kinds)
                issue = datetime.combine(day, time(10), self.zone)
                if (
                    plan == "weather"
                ):  # It spoils the day that is forecast, or that day's afternoon.
                    end = issue + (38 if hours >= 24 else 26 + hours) * HOUR
                else:
                    end = issue - HOUR + (hours * HOUR if plan == "drop" else 0 * HOUR)
                rows.append((f"c{number}", name, kind, hours, issue, end - hours * HOUR, end))
        names = ["copy", "series", "kind", "hours", "issue", "start", "end"]
        found = pl.DataFrame(rows, names, orient="row").filter(pl.col("kind") != "none")
        return found.with_columns(pl.col("issue", "start", "end").dt.convert_time_zone("UTC"))

    def forecasts(self, faults: pl.DataFrame, plan: str, is_clean: bool) -> pl.DataFrame:
        """`blend`'s backtest of each copy, with its faults or without."""
        copies = faults.select("copy", "series").unique().sort("copy")
        if is_clean:
            copies, faults = copies.select("series", copy="series").unique(), faults.clear()
        rows = copies.join(self.readings, "series").sort("copy", "time")
        load, weather = (
            rows.select("copy", "time", value=name) for name in ("load", "temperature")
        )
        files = {"load": load, "weather": weather}
        text = self.settings + _SOURCES
        if plan == "runs":
            files["runs"], text = _runs(weather), text + _RUNS
        spoiled = {"drop": "load"}.get(plan, plan)
        files[spoiled] = _spoiled(files[spoiled], faults, "issued" if plan == "runs" else "time")
        text += "".join(
            f'[region."{c}"]\nseries=["{c}"]\nstations=["{c}"]\n' for c in copies["copy"]
        )
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            for name, table in files.items():
                table.drop_nulls("value").write_parquet(Path(folder) / f"{name}.parquet")
            (Path(folder) / "featurestore.toml").write_text(text)
            store = Store(folder)
            store.build()
            training = store.train(
                models=["blend"],
                weather="forecast" if plan == "runs" else "perfect",
                test_from=date(self.years[0], 1, 1),
                save=False,
            )
        return training.predictions.filter(model="blend").rename({"series": "copy"})

    def errors(
        self, faults: pl.DataFrame, faulted: pl.DataFrame, clean: pl.DataFrame
    ) -> pl.DataFrame:
        """A row for each fault and issue around it: `day` counts from the fault's last issue."""
        clean = clean.select(
            "issued_at", "target_at", series="copy", clean="forecast", truth="actual"
        )
        truth = pl.when(kind="real drop").then("actual").otherwise("truth")
        day = ((pl.col("issued_at") - pl.col("issue")).dt.total_hours() / 24).round()
        rows = (
            faulted.sort("issued_at")
            .with_columns(soon=pl.col("issued_at") + 6 * DAY)
            .join_asof(
                faults.sort("issue"),
                left_on="soon",
                right_on="issue",
                by="copy",
                check_sortedness=False,
            )
            .join(clean, ["series", "issued_at", "target_at"])
            .with_columns(day=day)
        )
        return rows.group_by("copy", "kind", "hours", "issue", "day").agg(
            error=(pl.col("forecast") / truth - 1).abs().mean(),
            clean=(pl.col("clean") / pl.col("truth") - 1).abs().mean(),
            is_labelled=pl.col("fallback").count() > 0,
            covered=truth.is_between("q10", "q90").mean(),
        )


_SOURCES = """\
[load.a]\npath="load.parquet"\ntime="time"\nvalue="value"\nseries="copy"\ndelay="1h"
[weather.a]\npath="weather.parquet"\ntime="time"\ntemperature="value"\nstation="copy"\ndelay="1h"
[task.a]\nissue="10:00"\nhorizon="tomorrow"
"""
_RUNS = """\
[weather_forecast.a]\npath="runs.parquet"\ntime="time"\ntemperature="value"\nstation="copy"
issued_at="issued"\ndelay="1h"
"""


def _runs(weather: pl.DataFrame) -> pl.DataFrame:
    """Simulated runs at 00:00 UTC for a week ahead: the truth, with a growing error."""
    first = weather["time"].min().replace(hour=0, minute=0)
    days = (weather["time"].max() - first).days
    errors = np.random.default_rng(0).normal(0, 0.55, (days + 1, 9)).cumsum(axis=1)
    lead = (pl.col("time") - pl.col("issued")).dt.total_hours() / 24
    runs = pl.concat(
        weather.filter(pl.col("time").dt.minute() == 0).with_columns(
            issued=pl.col("time").dt.truncate("1d") - back * DAY
        )
        for back in range(7)
    ).filter(pl.col("issued") >= first)
    number = runs.select((pl.col("issued") - first).dt.total_days()).to_series().to_numpy()
    whole, share = np.divmod(runs.select(lead).to_series().to_numpy(), 1)
    below, above = (errors[number, whole.astype(int) + n] for n in (0, 1))
    return runs.with_columns(VALUE + (1 - share) * below + share * above)


def _spoiled(rows: pl.DataFrame, faults: pl.DataFrame, by: str) -> pl.DataFrame:
    rows = rows.sort("copy", by, "time").with_columns(before=VALUE.shift())
    if by == "issued":  # A wild hour is the next day's noon, in the run before the issue.
        faults = faults.with_columns(
            start=pl.col("end") - pl.duration(hours=pl.col("hours").clip(24))
        )
    marked = rows.join_asof(
        faults.sort("start"), left_on=by, right_on="start", by="copy", check_sortedness=False
    )
    is_hit = pl.col(by) < pl.col("end")
    if by == "issued":
        is_hit &= (pl.col("kind") != "wild hour") | (pl.col("time") == pl.col("issue") + 26 * HOUR)
    marked = marked.with_columns(pl.first("before").over("copy", "start"))
    changes = (
        pl.when(is_hit, kind=kind).then(pl.struct(value=change)) for kind, change in CHANGES.items()
    )
    value = pl.coalesce(*changes, pl.struct("value")).struct.field("value")
    return marked.with_columns(value).select(rows.columns).drop("before")


def summary(errors: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    day, hours = pl.col("day"), pl.col("hours")
    is_faulted = (day <= 0) & (-24 * day < hours)

    def over_clean(which: pl.Expr) -> pl.Expr:
        return (pl.col("error").filter(which).sum() / pl.col("clean").filter(which).sum()).round(2)

    is_missed = (pl.col("error") > 2 * pl.col("clean")) & ~pl.col("is_labelled")
    return errors.group_by(by, maintain_order=True).agg(
        faults=(day == 0).sum(),
        after_6h=over_clean(is_faulted & (hours <= 6)),
        during_2d=over_clean(is_faulted & hours.is_between(24, 48)),
        during_5d=over_clean(is_faulted & (hours > 48)),
        next_6_days=over_clean(day.is_between(1, 6)),
        week_after=over_clean(day.is_between(7, 8)),
        unlabelled=(100 * is_missed.filter(is_faulted).mean()).round(1),
        unlabelled_next=(100 * is_missed.filter(day.is_between(1, 6)).mean()).round(1),
        covered_6h=(100 * pl.col("covered").filter(is_faulted, hours <= 6).mean()).round(),
        covered_2d=(
            100 * pl.col("covered").filter(is_faulted, hours.is_between(24, 48)).mean()
        ).round(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--plans", nargs="+", default=list(PLANS), choices=list(PLANS))
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--detail", action="store_true", help="also by kind of fault")
    options = parser.parse_args()
    pl.Config(
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=200,
        tbl_formatting="ASCII_MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
    )
    for name in options.sets:
        data, cleans = SETS[name], {}
        with tempfile.TemporaryDirectory() as folder:
            drill = Drill.of(
                data, data.validation if options.validation else data.test, Path(folder)
            )
            for plan in options.plans:
                faults = drill.faults(
                    plan, data.copies if plan == "load" else min(data.copies, 1 + (plan != "drop"))
                )
                has_runs = plan == "runs"
                if has_runs not in cleans:
                    clean = cleans[has_runs] = drill.forecasts(faults, plan, is_clean=True)
                    mape = 100 * (clean["forecast"] / clean["actual"] - 1).abs().mean()
                    labelled = 100 * clean["fallback"].is_not_null().mean()
                    print(f"{name}, clean: MAPE {mape:.3f}, {labelled:.2f}% of rows labelled")
                errors = drill.errors(
                    faults, drill.forecasts(faults, plan, False), cleans[has_runs]
                )
                if plan == "drop":
                    by_day = errors.filter(pl.col("day").is_between(0, 7)).group_by("day")
                    ratios = by_day.agg(pl.sum("error") / pl.sum("clean")).sort("day")["error"]
                    print(f"{name}, a real 30% drop, by days since:", ratios.round(2).to_list())
                    continue
                print(
                    summary(errors.with_columns(set=pl.lit(f"{name}, {plan}")), ["set"]), flush=True
                )
                if options.detail:
                    print(summary(errors.sort("kind"), ["kind"]), flush=True)


if __name__ == "__main__":
    main()
