"""Pictures of one series' backtest."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from featurestore.backtest.scores import quantile_columns
from featurestore.report import figures
from featurestore.report.figures import BLUE, GREY, INK, ORANGE, Figure, Json, axes, line
from featurestore.report.load_figures import SEASONS
from featurestore.runs.saved import Run

_ERROR = pl.col("forecast") - pl.col("actual")
_WORST_DAYS = 3


@dataclass(frozen=True)
class Backtest:
    """`rows` are the best model's last forecast of each target, with the target's calendar."""

    run: Run
    rows: pl.DataFrame
    load_unit: str
    is_daily: bool

    @property
    def unit(self) -> str:
        return self.run.unit

    @property
    def axis(self) -> str:
        return f"{'Energy' if self.unit.endswith('h') else 'Load'} ({self.unit})"

    def figures(self, readings: pl.DataFrame) -> Iterator[Figure]:
        yield self._split(readings)
        yield self._against_actual()
        yield self._fan()
        if not self.is_daily:
            yield self._worst_days()
        yield self._bias()
        if any(self.rows[name].count() for name in quantile_columns(self.rows)):
            yield self._calibration()

    def _split(self, readings: pl.DataFrame) -> Figure:
        days = readings.group_by("local_date").agg(pl.mean("load")).sort("local_date")
        day, run = pl.col("local_date"), self.run
        parts = {
            "Training": (day < run.test_from, GREY),
            "Test": (day.is_between(run.test_from, run.test_to), BLUE),
            "Later": (day > run.test_to, INK),
        }
        traces = [
            line(own["local_date"], own["load"], name, color, width=1)
            for name, (part, color) in parts.items()
            if not (own := days.filter(part)).is_empty()
        ]
        caption = f"Daily mean load. The test runs from {run.test_from} to {run.test_to}."
        return Figure(
            "The split", caption, traces, axes("Day", f"Load ({self.load_unit})"), 260, True
        )

    def _against_actual(self) -> Figure:
        days = self.rows.group_by("local_date").agg(pl.max("actual", "forecast")).sort("local_date")
        traces = [
            line(days["local_date"], days["actual"], "Actual", INK, width=1),
            line(days["local_date"], days["forecast"], "Forecast", ORANGE, width=1),
        ]
        caption = "Each test day." if self.is_daily else "Each test day's peak. Drag to zoom."
        return Figure(
            "Forecast against actual", caption, traces, axes("Day", self.axis), is_wide=True
        )

    def _fan(self) -> Figure:
        days = 60 if self.is_daily else 7
        rows = self.rows.filter(pl.col("local_date") > pl.max("local_date") - timedelta(days=days))
        caption = f"The last {days} test days, on the local clock."
        layout = axes("Day", self.axis)
        return Figure("Forecast fan", caption, _fan(rows, rows["local_time"]), layout, is_wide=True)

    def _worst_days(self) -> Figure:
        worst = (
            self.rows.group_by("local_date")
            .agg(mae=_ERROR.abs().mean())
            .top_k(_WORST_DAYS, by="mae")
            .sort("local_date")
        )
        rows = self.rows.join(worst, on="local_date", maintain_order="left")
        # Each day has a place of 24 hours, with a little space before the next.
        place = (rows["local_date"].rank("dense") - 1) * 27 + rows["minute_of_day"] / 60
        traces = [
            part | {"showlegend": part["showlegend"] and index == 0}
            for index, day in enumerate(worst["local_date"])
            for is_own in [rows["local_date"] == day]
            for part in _fan(rows.filter(is_own), place.filter(is_own))
        ]
        labels = [f"{day:%a}<br>{day}" for day in worst["local_date"]]
        x = {
            "title": "Each day from 00:00 to 24:00",
            "tickvals": [27 * n + 12 for n in range(len(labels))],
            "ticktext": labels,
            "showgrid": False,
        }
        errors = ", ".join(f"{mae:,.4g}" if mae < 1000 else f"{mae:,.0f}" for mae in worst["mae"])
        return Figure(
            "The worst days",
            f"Their MAE: {errors} {self.unit}.",
            traces,
            axes(x, self.axis),
            is_wide=True,
        )

    def _bias(self) -> Figure:
        by, axis = ("weekday", "Weekday (1 is Monday)") if self.is_daily else ("hour", "Local hour")
        cells = self.rows.group_by("season", by).agg(bias=_ERROR.mean()).sort(by)
        table = cells.pivot(by, index="season", values="bias").sort("season")
        grid = figures.heatmap(
            cells[by].unique(maintain_order=True),
            [SEASONS[season] for season in table["season"]],
            [figures.values(row[1:]) for row in table.rows()],
            cells.select(pl.col("bias").abs().max()).item() or 1.0,
            f"Forecast less actual ({self.unit})",
        )
        layout = axes(axis, {"title": "", "autorange": "reversed", "ticksuffix": " "})
        return Figure(
            f"Bias by {by} and season", "Orange is too high, and blue too low.", [grid], layout
        )

    def _calibration(self) -> Figure:
        names = quantile_columns(self.rows)
        below = self.rows.select((pl.col(name) >= pl.col("actual")).mean() * 100 for name in names)
        traces = [
            line([0, 100], [0, 100], "Ideal", GREY, width=1, dash="dot"),
            line([int(name[1:]) for name in names], below.row(0), "Found", mode="lines+markers"),
        ]
        layout = axes("Quantile (%)", "Actuals below it (%)")
        return Figure("Calibration", "Honest quantiles lie on the diagonal.", traces, layout)


def _fan(rows: pl.DataFrame, x: pl.Series) -> list[Json]:
    names = [name for name in quantile_columns(rows) if rows[name].count()]
    pairs = list(zip(names, reversed(names), strict=True))[: len(names) // 2]
    bands = [
        part
        for low, high in pairs
        for part in figures.band(x, rows[low], rows[high], f"{int(low[1:])}-{int(high[1:])}%")
    ]
    return [
        *bands,
        line(x, rows["forecast"], "Forecast"),
        line(x, rows["actual"], "Actual", INK, width=1.5),
    ]


def models_compared(scores: pl.DataFrame, best: str, unit: str) -> Figure:
    ranked = scores.sort("mae")
    colors = [BLUE if model == best else GREY for model in ranked["model"]]
    caption = "All on the same rows. Shorter is better."
    return figures.ranking(
        "Models compared", caption, ranked["label"], ranked["mae"], f"MAE ({unit})", colors
    )


def errors_across_series(scores: pl.DataFrame, best: str) -> Figure:
    traces = [
        line(100 * (own.rank("ordinal") - 0.5) / len(own), own, model, color)
        for model, color in {"persistence": GREY, best: BLUE}.items()
        for own in [scores.filter(model=model)["wape"].drop_nulls().sort()]
    ]
    layout = axes("Series, from best to worst (%)", {"title": "WAPE (%)", "rangemode": "tozero"})
    return Figure(
        "Error across the series",
        "Absolute error as a share of each series' load.",
        traces,
        layout,
        is_wide=True,
    )
