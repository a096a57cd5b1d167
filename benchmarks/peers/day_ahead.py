"""The day-ahead job as each peer is given it. This runs in the peer's environment."""

import sys

import pandas as pd

LAGS = [24, 25, 48, 72, 168, 336]
WINDOWS = [24, 168]
TREES = {"n_estimators": 600, "num_leaves": 63, "learning_rate": 0.05, "verbosity": -1}
STEPS = 39  # From 09:00, the first hour not known at 10:00, to the end of tomorrow.


def read() -> tuple[pd.DataFrame, pd.DataFrame, pd.DatetimeIndex]:
    """By UTC hour, a column of load per series and their inputs; and each issue's first hour."""
    loads, inputs = (
        pd.read_parquet(f"{sys.argv[1]}/{name}.parquet").set_index("time").asfreq("h").interpolate()
        for name in ("loads", "inputs")
    )
    temperature = inputs["temperature"]
    for lag in (1, 3, 24, 48, 168, -3):
        inputs[f"temperature_{lag}"] = temperature.shift(lag)
    for span in (6, 24, 72):
        inputs[f"temperature_mean_{span}"] = temperature.rolling(span).mean()
    inputs["temperature_min"] = temperature.rolling(24).min()
    inputs["temperature_max"] = temperature.rolling(24).max()
    for lag in (24, 48, 168):
        inputs[f"is_holiday_{lag}"] = inputs["is_holiday"].shift(lag)
    starts = pd.date_range(sys.argv[2], periods=int(sys.argv[3]), freq="D")
    hours = pd.date_range(loads.index[0], starts[-1] + pd.Timedelta(hours=STEPS), freq="h")
    return loads.reindex(hours).ffill().bfill(), inputs.reindex(hours).ffill().bfill(), starts


def write(series: pd.Series, starts: pd.Series, times: pd.Series, forecasts: pd.Series) -> None:
    columns = {"series": series, "start": starts, "time": times, "forecast": forecasts}
    rows = pd.DataFrame({name: column.to_numpy() for name, column in columns.items()})
    rows.to_parquet(sys.argv[4])
