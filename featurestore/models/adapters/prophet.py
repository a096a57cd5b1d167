"""Prophet: a trend and seasons on the local clock. It learns of new load only when refitted."""

import logging
from typing import Any

import numpy as np
import polars as pl

from featurestore.models.base import Fitted, Forecast, Model, Needs
from featurestore.models.rows import Rows
from featurestore.project import Target

# It logs on import that it cannot plot, and on every fit what it chose.
for _name in ("prophet", "prophet.plot", "cmdstanpy"):
    logging.getLogger(_name).disabled = True

import prophet  # noqa: E402
from prophet.serialize import model_from_json, model_to_json  # noqa: E402

_HOLIDAY = "holiday effect"
_DAY_MINUTES = 24 * 60
_WEEK_MINUTES = 7 * _DAY_MINUTES


class Prophet(Model, frozen=True):
    """With `holidays`, each has an effect: its own if the task has `holiday_name`, else a shared one."""

    holidays: bool = False

    def needs(self, target: Target, interval_seconds: int) -> Needs:
        return Needs(["weekday", "minute_of_day", "is_holiday"])

    def fit(self, rows: Rows) -> Fitted:
        table = self._with_holiday(rows).unique("target_at", keep="last").sort("target_at")
        names = table[_HOLIDAY].drop_nulls().unique().sort().to_list()
        model = prophet.Prophet(uncertainty_samples=0)
        for number in range(len(names)):
            model.add_regressor(f"holiday_{number}")
        model.fit(_frame(table, names).assign(y=table["label"].to_numpy()), seed=0)
        # Predicting needs none of the history but its end.
        model.history, model.history_dates = model.history.tail(2), model.history_dates.tail(2)
        model.params.pop("trend", None)
        return {"model": model_to_json(model), "holidays": np.array(names, dtype=str)}

    def predict(self, state: Fitted, rows: Rows) -> Forecast:
        frame = _frame(self._with_holiday(rows), [str(name) for name in state["holidays"]])
        # Prophet answers in order of time, so it is asked for each time once.
        _, first, place = np.unique(frame["ds"].to_numpy(), return_index=True, return_inverse=True)
        found = model_from_json(str(state["model"])).predict(frame.iloc[first])
        return {"forecast": found["yhat"].to_numpy(np.float64)[place]}

    def _with_holiday(self, rows: Rows) -> pl.DataFrame:
        name = rows.holiday_names().fill_null("holiday")
        effect = pl.when(pl.col("is_holiday") & self.holidays).then(name)
        return rows.table.with_columns(effect.alias(_HOLIDAY))


def _frame(table: pl.DataFrame, holidays: list[str]) -> Any:
    flags = {
        f"holiday_{number}": pl.col(_HOLIDAY).eq_missing(name).cast(pl.Float64)
        for number, name in enumerate(holidays)
    }
    return table.select(ds=_local_time(), **flags).to_pandas()


def _local_time() -> pl.Expr:
    """The target on the local clock, from how far its weekday and minute are from UTC's."""
    utc = pl.col("target_at").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    days = pl.col("weekday").cast(pl.Int64) - utc.dt.weekday()
    minutes = days * _DAY_MINUTES + pl.col("minute_of_day") - utc.dt.epoch("s") // 60 % _DAY_MINUTES
    offset = (minutes + _WEEK_MINUTES // 2) % _WEEK_MINUTES - _WEEK_MINUTES // 2
    return (utc + pl.duration(minutes=offset)).dt.cast_time_unit("ns")
