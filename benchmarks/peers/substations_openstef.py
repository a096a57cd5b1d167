# /// script
# requires-python = ">=3.12"
# dependencies = ["openstef-models[xgb-cpu]==4.7.*"]
# ///
"""OpenSTEF's stock XGBoost workflow on the task of examples/substations, refitted each week.

It also gets humidity and pressure, which its features are built for. Prints each substation's MAE.

    uv run --script benchmarks/peers/substations_openstef.py "$FEATURESTORE_DATA"
"""

import sys
from datetime import timedelta

import pandas as pd
from openstef_core.datasets import TimeSeriesDataset
from openstef_core.types import LeadTime
from openstef_models.presets import ForecastingWorkflowConfig, create_forecasting_workflow

INTERVAL, DAY = timedelta(minutes=15), timedelta(days=1)
TEST_DAYS = pd.date_range("2020-12-20", "2021-01-28", tz="Europe/Amsterdam").tz_convert("UTC")
# At 10:00 on the day before, with a delay of one interval, the newest load known starts at 09:30.
NEWEST_KNOWN = timedelta(hours=14, minutes=30)
CONFIG = ForecastingWorkflowConfig(
    model_id="substation",
    model="xgboost",
    horizons=[LeadTime(NEWEST_KNOWN + DAY - INTERVAL)],
    target_column="load_mw",
    temperature_column="temp_c",
    radiation_column="radiation_w_m2",
    wind_speed_column="wind_100m_m_s",
    relative_humidity_column="humidity_pct",
    pressure_column="pressure_hpa",
    mlflow_storage=None,
)


def mean_absolute_error(rows: pd.DataFrame) -> float:
    errors = []
    for number, day in enumerate(TEST_DAYS):
        newest, last = day - NEWEST_KNOWN, day + DAY - INTERVAL
        if number % 7 == 0:
            workflow = create_forecasting_workflow(CONFIG)
            workflow.fit(TimeSeriesDataset(rows[:newest], INTERVAL))
        known = rows[day - 15 * DAY : last].copy()
        known.loc[known.index > newest, "load_mw"] = None
        forecast = workflow.predict(TimeSeriesDataset(known, INTERVAL), forecast_start=day)
        errors.append(forecast.median_series[day:last] - rows["load_mw"][day:last])
    return pd.concat(errors).abs().mean()


table = pd.read_csv(
    f"{sys.argv[1]}/substations/liander_2020.csv", index_col="time", parse_dates=True
)
found = {
    name: mean_absolute_error(rows.drop(columns="substation").asfreq(INTERVAL))
    for name, rows in table.groupby("substation")
}
for name, error in (found | {"mean": sum(found.values()) / len(found)}).items():
    print(f"{name}: {error:.2f} MW")
