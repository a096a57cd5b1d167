# /// script
# requires-python = ">=3.11"
# dependencies = ["mlforecast==1.1.*", "lightgbm==4.7.*", "pyarrow"]
# ///
"""One recursive LightGBM forecaster for all series, each scaled by its mean, fitted once.

Each issue is passed as a series of its own, which is far quicker than `cross_validation`.
"""

import day_ahead as job
import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean

loads, inputs, starts = job.read()
places = loads.index.get_indexer(starts)
scales = loads[: places[0]].mean().to_numpy()
scaled, inputs = (loads / scales).to_numpy(), inputs.rename_axis("ds").reset_index()


def stretches(firsts: np.ndarray, length: int) -> pd.DataFrame:
    """A series of that length for each load and each first hour."""
    series, first, step = np.indices((len(scales), len(firsts), length)).reshape(3, -1)
    hours = firsts[first] + step
    rows = inputs.take(hours).reset_index(drop=True)
    return rows.assign(unique_id=series * len(firsts) + first, y=scaled[hours, series], code=series)


forecaster = MLForecast(
    {"forecast": LGBMRegressor(**job.TREES)},
    freq="h",
    lags=job.LAGS,
    lag_transforms={1: [RollingMean(window) for window in job.WINDOWS]},
)
forecaster.fit(stretches(np.array([0]), places[0]), static_features=["code"])
back = max(job.LAGS) + 1
found = forecaster.predict(
    job.STEPS,
    new_df=stretches(places - back, back),
    X_df=stretches(places, job.STEPS).drop(columns=["y", "code"]),
)
series, issue = np.divmod(found["unique_id"].to_numpy(), len(places))
job.write(loads.columns[series], starts[issue], found["ds"], found["forecast"] * scales[series])
