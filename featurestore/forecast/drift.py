"""Drift: whether a series' issued forecasts have become worse than their backtest promised.

Each sign of it has a CUSUM chart (Page's cumulative sum) over the last four weeks. A day adds what
it has beyond an allowance, but at most 1, so that no single day raises an alarm. The constants were
chosen on the earlier years of `benchmarks/drift.py`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from featurestore.storage.database import Connection, frame

DAYS = 28
_CEILING = 1.5  # Of the threshold. A sum stops there, so that the alarm ends soon after its cause.

_MAE, _LEVEL = pl.col("backtest_mae"), pl.col("level")
_BIAS = pl.col("bias") / pl.max_horizontal(_MAE, 0.05 * _LEVEL)
_ERROR = pl.col("mae") / pl.max_horizontal(_MAE, 0.005 * _LEVEL)
_CHARTS = {  # A day's excess over its allowance, and the threshold of their sum.
    "high": (_BIAS - 1, 4.0),
    "low": (-_BIAS - 1, 4.0),
    "error": (_ERROR - 2, 6.0),
    "coverage": (2 * (pl.col("outside") - 0.55), 4.0),
}


@dataclass(frozen=True)
class Drift:
    """`sign` is "high", "low", "error" or "coverage"."""

    series: str
    sign: str
    message: str


def daily_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """By series and local day, of rows with `forecast`, `actual`, `q10`, `q90` and `backtest_mae`."""
    error, actual = pl.col("forecast") - pl.col("actual"), pl.col("actual")
    return rows.group_by("series", "local_date").agg(
        _MAE.mean(),
        rows=pl.len(),
        bias=error.mean(),
        mae=error.abs().mean(),
        level=actual.abs().mean(),
        outside=1 - actual.is_between("q10", "q90").mean(),
    )


def alarms(days: pl.DataFrame) -> pl.DataFrame:
    """For each series of `daily_errors`: whether each chart is over its threshold on the last day."""
    day, rows = pl.col("local_date"), pl.col("rows")
    # The newest day may have only its first hours yet.
    share = (rows / rows.median().over("series")).clip(upper_bound=1)
    recent = days.with_columns(
        (share * excess.fill_nan(None).clip(upper_bound=1)).fill_null(0).alias(sign)
        for sign, (excess, _) in _CHARTS.items()
    )
    recent = recent.with_columns(
        back=(day.max().over("series") - day).dt.total_days(),
        place=pl.col("series").rank("dense") - 1,
    ).filter(pl.col("back") < DAYS)
    series = recent["series"].unique().sort()
    excesses = np.zeros((DAYS, len(series), len(_CHARTS)))
    excesses[recent["back"].to_numpy(), recent["place"].to_numpy()] = recent[
        list(_CHARTS)
    ].to_numpy()
    thresholds = np.array([threshold for _, threshold in _CHARTS.values()])
    sums = np.zeros(excesses.shape[1:])
    for of_day in excesses[::-1]:
        sums = np.clip(sums + of_day, 0, _CEILING * thresholds)
    return pl.DataFrame([series, *map(pl.Series, _CHARTS, (sums > thresholds).T)])


def drifts(db: Connection, issued: pl.DataFrame) -> Iterator[Drift]:
    """From the issued rows of `sql/forecast/last_forecasts.sql`. `db` has the results attached."""
    # Of a cold start's two bounds, the worse is the one to be held to.
    query = (
        "select run_id, series, model, max(mae) as backtest_mae from results.scores group by all"
    )
    days = daily_errors(issued.join(frame(db, query), on=["run_id", "series", "model"]))
    if days.is_empty():
        return
    day = pl.col("local_date")
    last_week = (
        days.filter(day > day.max().over("series") - pl.duration(days=7))
        .group_by("series")
        .agg(pl.mean("bias", "mae", "backtest_mae", "outside"), day.max())
    )
    drifting = alarms(days).filter(pl.any_horizontal(*_CHARTS)).join(last_week, on="series")
    for row in drifting.sort("series").iter_rows(named=True):
        week = f"In the week to {row['local_date']}"
        # A bias is an error too, and says more.
        if sign := next((sign for sign in ("high", "low", "error") if row[sign]), None):
            what = "error has drifted" if sign == "error" else f"forecasts have drifted {sign}"
            message = (
                f"Its {what}. {week} the bias was {row['bias']:+,.4g} and the MAE {row['mae']:,.4g}, "
                f"where the backtest's MAE was {row['backtest_mae']:,.4g}. Look for a change in the "
                "load or its feed, then train again."
            )
            yield Drift(row["series"], sign, message)
        if row["coverage"]:
            message = (
                f"Its 10-90% band's coverage has drifted. {week} it held {1 - row['outside']:.0%} "
                "of the actuals."
            )
            yield Drift(row["series"], "coverage", message)
