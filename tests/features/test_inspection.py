"""A step that looks ahead on rare rows is refused, or is given no later rows to look at."""

import re

import numpy as np
import polars as pl
import pytest
from support import HOUR, hours, load_source, utc

from featurestore.features.custom import trial
from featurestore.features.custom.polars_steps import python_concerns
from featurestore.features.custom.sql_steps import sql_concerns
from featurestore.storage.database import connect

SCHEMA = pl.Schema(
    {
        "series": pl.String,
        "series_name": pl.String,
        "valid_at": pl.Datetime("us", "UTC"),
        "local_date": pl.Date,
        "hour": pl.Int32,
        "load": pl.Float64,
    }
)
x, time = pl.col("load"), pl.col("valid_at")
PRICES = pl.LazyFrame({"hour": [1, 2], "price": [3, 4]}, {"hour": pl.Int32, "price": pl.Int32})
KEY = ["series", "valid_at"]

STEPS = {
    "causal": [
        x - x.shift(24, fill_value=0).over("series"),
        x.diff().over("series", order_by="valid_at") + x.pct_change(2).over("series"),
        x.shift(np.int64(2)).over("series", order_by=KEY),
        x.forward_fill(3).over("series").fill_null(strategy="zero").fill_nan(0),
        x.rolling_quantile(0.9, window_size=24).over("series"),
        x.rolling_map(np.ptp, 3).over("series"),
        x.rolling_mean_by("valid_at", "6h").over("series"),
        x.mean().rolling("valid_at", period="1d").over("series"),
        x.ewm_mean(span=3).over("series"),
        x.cum_sum().over("series", "local_date") / x.first().over("series", "local_date"),
        pl.int_range(pl.len()).over("series", "local_date"),
        pl.when(x.is_between(1, 2) | pl.col("hour").is_in([1])).then(x.sqrt()).otherwise(x.clip(0)),
        np.log(x) + x.map_elements(abs, pl.Float64) + time.dt.hour().cast(pl.Float64).sin(),
        pl.col("series_name").str.starts_with("a"),
        pl.col("hour").replace_strict({1: 2}, default=0),
        pl.mean_horizontal(x.shift(n).over("series") for n in (1, 2)),
        pl.concat_list(x, x.shift().over("series")).list.median(),
        lambda rows: rows.with_columns(y=len(rows.collect_schema())),
        lambda rows: rows.sort(KEY).filter(x > 0).drop_nulls().rename({"load": "y"}),
        lambda rows: rows.join(PRICES, on="hour", how="left").with_columns(y=x * pl.col("price")),
        lambda rows: rows.rolling("valid_at", period="3h", group_by="series").agg(y=x.max()),
    ],
    "leak": [
        x.shift(-1).over("series"),
        x.diff(-1),
        x.pct_change(-2),
        x.backward_fill(),
        x.fill_null(strategy="mean"),
        x.interpolate(),
        x.interpolate_by("valid_at"),
        x.rolling_median(3, center=True),
        x.mean().rolling("valid_at", period="2h", offset="-1h"),
        x.cum_max(reverse=True),
        x.reverse().cum_sum().reverse(),
        x.peak_max(),
        x.clip(upper_bound=x.quantile(0.999)),
        x / x.max().over("series"),
        x.rank().over("series"),
        pl.len().over("series"),
        x.shift(1).over("series", order_by="valid_at", descending=True),
        pl.col("^lo.*$").shift(-1),
        lambda rows: rows.shift(-1),
        lambda rows: (ahead := rows.shift(-1)).select(ahead.collect_schema().names()),
        lambda rows: rows.fill_null(strategy="backward"),
        lambda rows: rows.sort(KEY, descending=True).with_columns(y=x.shift(1).over("series")),
        lambda rows: rows.filter(x < x.shift(-1)),
        lambda rows: rows.with_columns(y=x.shift(-1)).with_columns(z=pl.col("y") - x.shift(1)),
        lambda rows: rows.join(rows.group_by("series").agg(y=x.mean()), on="series"),
        lambda rows: rows.join(rows.select(y=x.max()), how="cross"),
        lambda rows: rows.join_asof(rows, on="valid_at", by="series", strategy="forward"),
        lambda rows: rows.join_asof(rows, on="valid_at", by="series", strategy="nearest"),
        lambda rows: rows.rolling("valid_at", period="3h", offset="0h").agg(y=x.max()),
    ],
    "unknown": [
        x.map_batches(np.sort, pl.Float64),
        x.mean().over("series", "local_date"),
        x.rolling_mean(5, center=True).shift(2),
        x.rolling_sum_by("local_date", "1d"),
        x.shift(pl.lit(1) - 2),
        x.shift(1).over("series", order_by="load"),
        x.gather(pl.col("hour")),
        x.is_last_distinct(),
        time.diff().median(),
        lambda rows: rows.collect().with_columns(y=x.shift(-1)),
        lambda rows: rows.with_columns(y=x / rows.select(x.max()).collect().item()),
        lambda rows: rows.map_batches(lambda frame: frame),
        lambda rows: rows.group_by("series").map_groups(lambda frame: frame, None),
        lambda rows: rows.sql("select *, lead(load) over (order by valid_at) as y from self"),
        lambda rows: rows.join(rows.select("series", time - HOUR, y=x), on=KEY),
        lambda rows: rows.with_columns(y=x.shift(-1)).with_columns(pl.col("y").shift(2)),
        lambda rows: rows.filter(x < 5).select("series", time - HOUR, dips=1),
        lambda rows: rows.select("series", y=x, valid_at=time.dt.truncate("1d")),
        lambda rows: rows.unique("load", keep="last"),
    ],
}

W = "partition by series order by valid_at"
QUERIES = {
    "causal": [
        f"select load - lag(load, 24) over ({W}) from readings",
        f"with a as (select *, sum(load) over ({W} rows 3 preceding) as s from readings) from a",
        f"select avg(load) over ({W} range interval 2 hour preceding) from readings",
        "select price from readings join (values (1, 2)) as prices (hour, price) using (hour)",
        f"select lead(load) over ({W} desc) from readings",
    ],
    "leak": [
        f"select lead(load) over ({W}) from readings",
        f"select lag(load, -1) over ({W}) from readings",
        f"select sum(load) over ({W} rows between 1 preceding and 1 following) from readings",
        f"select sum(load) over ({W} desc rows 2 preceding) from readings",
    ],
    "unknown": [
        "select max(load) over (partition by series, local_date) from readings",
        "select lead(load) over (partition by series order by local_time) from readings",
        f"select lag(load, hour - 5) over ({W}) from readings",
        f"select fill(load) over ({W}) from readings",
        f"select sum(load) over ({W} desc) from readings",
        "select series, valid_at - interval 1 hour as valid_at, 1 from readings where load < 5",
        "select * replace (valid_at - interval 1 hour as valid_at) from readings",
        "select load / (select max(load) from readings) from readings",
        "from readings as a asof join readings as b on a.valid_at < b.valid_at",
        "select series, min(valid_at), max(load) from readings group by series, local_date",
    ],
}


def verdict(concerns):
    if any(concern.is_leak for concern in concerns):
        return "leak"
    return "unknown" if concerns else "causal"


def cases(table):
    return [(expected, step) for expected, steps in table.items() for step in steps]


@pytest.mark.parametrize(("expected", "step"), cases(STEPS))
def test_a_lazy_plan_is_read(expected, step):
    function = (lambda rows: rows.with_columns(y=step)) if isinstance(step, pl.Expr) else step
    concerns = python_concerns(function, SCHEMA)
    assert verdict(concerns) == expected, concerns
    assert "cannot be read" not in str(concerns)


def test_a_query_is_read():
    with connect() as db:
        for expected, query in cases(QUERIES):
            assert verdict(list(sql_concerns(db, query))) == expected, query


DESPIKE = """import polars as pl
LOOKBACK = "3h"
def feature(readings):
    load, after = pl.col("load"), {after}.over("series")
    return readings.with_columns(mended=pl.when(load < 0.7 * after).then(after).otherwise(load))
"""
IN_SIGHT = DESPIKE.format(after='pl.col("load").shift(-1)')
OUT_OF_SIGHT = DESPIKE.format(after='pl.col("load").map_batches(lambda s: s.shift(-1), pl.Float64)')
SELF_JOIN = """-- lookback: 3h
select series, a.valid_at, if(a.load < 0.7 * b.load, b.load, a.load) as mended
from readings as a left join (select * replace (valid_at - interval 1 hour as valid_at) from readings)
as b using (series, valid_at)"""
DIP = 1234


@pytest.fixture
def dipping(project):
    """A load that dips once in 2,000 hours, though not to its lowest."""
    loads = [100 + n / 10 + n % 7 for n in range(2000)]
    loads[DIP] *= 0.6
    project.configure(load={"a": load_source()})
    project.write("load.csv", "time,mw", zip(hours("2024-01-01", 2000), loads, strict=True))
    return project


@pytest.fixture
def unlucky_samples(monkeypatch):
    monkeypatch.setattr(trial, "sampled_rows", lambda *_: pl.Series([5]))


def test_the_samples_find_the_one_row_that_shows_a_leak(dipping):
    dipping.feature("hidden.py", OUT_OF_SIGHT)
    told = dipping.fs("build", exits=3).stderr
    when = utc("2024-01-01") + DIP * HOUR
    assert re.search(rf"leaks\s+the\s+future.*{when:%Y-%m-%dT%H}", told, re.DOTALL)


def test_a_step_that_looks_ahead_is_refused_where_no_sample_shows_it(dipping, unlucky_samples):
    dipping.feature("despike.py", IN_SIGHT)
    [failure] = dipping.store.build().failures
    assert "shift(-1) reads later rows" in failure
    assert "mended" not in dipping.store.get("a")
    [failure] = dipping.store.audit(samples=1).failures
    assert "shift(-1) reads later rows" in failure


@pytest.mark.parametrize(("file", "text"), [("hidden.py", OUT_OF_SIGHT), ("hidden.sql", SELF_JOIN)])
def test_a_step_that_cannot_be_read_gets_no_later_rows(dipping, unlucky_samples, file, text):
    dipping.feature(file, text)
    dipping.fs("build")
    stored = "from features.hidden join readings using (series, valid_at)"
    assert dipping.rows(f"select count(*), count_if(mended != load) {stored}") == [(2000, 0)]


def test_values_that_were_published_are_wiped_once_their_step_is_refused(
    dipping, unlucky_samples, monkeypatch
):
    dipping.feature("despike.py", IN_SIGHT)
    with monkeypatch.context() as before_inspection:
        before_inspection.setattr(trial.Runner, "concerns", lambda *_: [])
        dipping.fs("build")
    assert dipping.rows("select count(mended) from features.despike") == [(2000,)]
    with (dipping.folder / "load.csv").open("a") as file:
        file.write(f"{utc('2024-01-01') + 2000 * HOUR},300\n")
    dipping.fs("build", exits=3)
    assert dipping.rows("select count(mended) from features.despike") == [(0,)]
