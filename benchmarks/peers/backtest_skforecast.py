# /// script
# requires-python = ">=3.11"
# dependencies = ["skforecast==0.26.*", "lightgbm==4.7.*", "pyarrow"]
# ///
"""One recursive LightGBM forecaster for all series, fitted once and backtested a day at a time."""

import day_ahead as job
from lightgbm import LGBMRegressor
from skforecast import model_selection, recursive
from skforecast.preprocessing import RollingFeatures

loads, inputs, starts = job.read()
settings = {
    "estimator": LGBMRegressor(**job.TREES),
    "lags": job.LAGS,
    "window_features": RollingFeatures(["mean"] * len(job.WINDOWS), job.WINDOWS),
}
folds = model_selection.TimeSeriesFold(
    job.STEPS,
    initial_train_size=loads.index.get_loc(starts[0]),
    fold_stride=24,
    allow_incomplete_fold=False,
    verbose=False,
)
scales = loads[: folds.initial_train_size].mean()
options = {"cv": folds, "metric": "mean_absolute_error", "exog": inputs, "show_progress": False}
if len(scales) == 1:
    forecaster = recursive.ForecasterRecursive(**settings)
    _, found = model_selection.backtesting_forecaster(
        forecaster, (loads / scales).squeeze(), **options
    )
    found["level"] = scales.index[0]
else:
    forecaster = recursive.ForecasterRecursiveMultiSeries(**settings)
    _, found = model_selection.backtesting_forecaster_multiseries(
        forecaster, loads / scales, **options
    )
forecasts = found["pred"] * found["level"].map(scales)
job.write(found["level"], starts[found["fold"]], found.index, forecasts)
