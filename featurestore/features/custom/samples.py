"""Where to try a user's feature: the series and rows at which a leak is most likely to show."""

import random
import re

import polars as pl

from featurestore.project import HOUR, Duration
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_ROWS_OF_A_KIND = 12
_EXTREMES = 3
_SPIKE_FACTORS = (0.1, 0.6, 1.7)


def sampled_series(db: Connection, count: int, seed: int, text: str = "") -> pl.DataFrame:
    """(series, first, last): one that the text names, those with most gaps and revisions, others."""
    spans = frame(db, statement("features/series_spans"))
    telling = [spans.sort(by, "series", descending=True).head(1) for by in ("gaps", "revisions")]
    named = spans.filter(pl.col("series").is_in(re.findall(r"""(?=['"]([^'"]+)['"])""", text)))
    chosen = pl.concat(
        [named.head(1), *telling, spans.sample(fraction=1.0, shuffle=True, seed=seed)]
    )
    return chosen.unique("series", maintain_order=True).head(count)


def sampled_rows(
    readings: pl.DataFrame, measures: list[str], results: pl.DataFrame, seed: int
) -> pl.Series:
    """The numbers of some of one series' rows, in order. `results` is what the feature gave."""
    rows = pl.concat([_every_hour(readings, seed), *_unusual(readings, measures, seed)])
    rare = _rare(readings.select(measures), results)
    return pl.concat([rows, *rare]).clip(0, readings.height - 1).unique().sort()


def _every_hour(readings: pl.DataFrame, seed: int) -> pl.Series:
    """A row for each hour of each weekday."""
    times = readings.select("weekday", "hour", row=pl.int_range(pl.len()))
    shuffled = times.sample(fraction=1.0, shuffle=True, seed=seed)
    return shuffled.unique(["weekday", "hour"], keep="first")["row"]


def _unusual(readings: pl.DataFrame, measures: list[str], seed: int) -> list[pl.Series]:
    """Rows around the series' start, and some clock changes, holidays, gaps and filled values."""
    offset = pl.col("local_time") - pl.col("valid_at").dt.replace_time_zone(None)
    quality = pl.col("quality").fill_null("missing")
    is_gap = pl.any_horizontal(pl.col(measures).is_null())
    kinds = [
        pl.int_range(pl.len()) < 2,
        offset != offset.shift(),
        pl.col("is_holiday"),
        is_gap,
        is_gap != is_gap.shift(),
        quality == "interpolated",
        quality != quality.shift(),
    ]
    found = (readings.select(pl.arg_where(kind)).to_series() for kind in kinds)
    return [_with_neighbours(rows.shuffle(seed).head(_ROWS_OF_A_KIND)) for rows in found]


def _rare(inputs: pl.DataFrame, results: pl.DataFrame) -> list[pl.Series]:
    """Rows with rare values, which a branch that is seldom taken either tests for or gives."""
    rows = []
    for values in inputs:
        rows += [_with_neighbours(_extremes(values)), _with_neighbours(_extremes(_spikes(values)))]
    for values in results:
        rows += [_extremes(values), _extremes(_spikes(values)), _least_common(values)]
        # A column that repairs an input differs from it on just the rows that it repairs.
        rows += [_extremes(values - measure) for measure in inputs]
    return rows


def _spikes(values: pl.Series) -> pl.Series:
    """How far each value is from the mean of its neighbours."""
    return values - (values.shift(1) + values.shift(-1)) / 2


def _extremes(values: pl.Series) -> pl.Series:
    """The rows of the highest and the lowest values."""
    rows = pl.DataFrame({"value": values}).with_row_index("row").drop_nulls()
    ends = [
        rows.top_k(_EXTREMES, by=["value", "row"]),
        rows.bottom_k(_EXTREMES, by=["value", "row"]),
    ]
    return pl.concat(ends)["row"].cast(pl.Int64)


def _least_common(values: pl.Series) -> pl.Series:
    """The last row of each of the values, null among them, that occur least often."""
    rows = pl.DataFrame({"value": values}).with_row_index("row")
    counts = rows.group_by("value").agg(pl.len(), pl.max("row"))
    return counts.bottom_k(_EXTREMES, by=["len", "row"])["row"].cast(pl.Int64)


def _with_neighbours(rows: pl.Series) -> pl.Series:
    rows = rows.cast(pl.Int64)
    return pl.concat([rows - 1, rows, rows + 1])


def with_spikes_and_gaps(
    readings: pl.DataFrame, measures: list[str], interval: Duration, seed: int
) -> pl.DataFrame:
    """A series that has had no spike, gap or interpolated value yet will have one."""
    chance = random.Random(seed)

    def some_rows(count: int) -> pl.Expr:
        first = chance.randrange(readings.height // 2, readings.height)
        return pl.int_range(pl.len()).is_between(first, first + count - 1)

    is_gap = some_rows(1) | some_rows(2) | some_rows(9 * HOUR // interval.seconds + 1)
    quality = pl.when(some_rows(2)).then(pl.lit("interpolated")).otherwise("quality")
    factor = pl.coalesce(*(pl.when(some_rows(1)).then(f) for f in _SPIKE_FACTORS), 1.0)
    changed = readings.with_columns(pl.col(measures) * factor, quality=quality)
    return changed.with_columns(pl.when(~is_gap).then(pl.col(*measures, "quality")))
