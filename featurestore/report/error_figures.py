"""Pictures of one series' backtest, and of a run's scores."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl

from featurestore.backtest.scores import quantile_columns
from featurestore.report import figures
from featurestore.report.curves import Curves
from featurestore.report.figures import BLUE, GREY, INK, Figure, axes, line
from featurestore.report.load_figures import SEASONS
from featurestore.report.page import shown
from featurestore.report.view import View

_ERROR = pl.col("forecast") - pl.col("actual")
_WORST_DAYS = 3


@dataclass(frozen=True)
class Backtest:
    """`rows` have one forecast of each target, with the target's calendar."""

    view: View
    rows: pl.DataFrame

    def figures(self) -> Iterator[Figure]:
        yield self._against_actual()
        yield self._fan()
        if not self.view.subject.is_daily:
            yield from self._worst_days()
        yield self._bias()
        if any(self.rows[name].count() for name in quantile_columns(self.rows)):
            yield self._calibration()

    def _against_actual(self) -> Figure:
        subject = self.view.subject
        days = self.rows.group_by("local_date").agg(pl.max("actual", "forecast")).sort("local_date")
        traces = [
            line(days["local_date"], days["forecast"], "Forecast", width=1.5),
            line(days["local_date"], days["actual"], "Actual", INK, width=1),
        ]
        caption = "Each test day." if subject.is_daily else "Each test day's peak. Drag to zoom."
        layout = axes(figures.time_axis(self.view.zone, is_daily=True), subject.axis)
        return Figure("Forecast against actual", caption, traces, layout, width="whole")

    def _fan(self) -> Figure:
        days = 60 if self.view.subject.is_daily else 7
        rows = self.rows.filter(pl.col("local_date") > pl.max("local_date") - timedelta(days=days))
        return self._curves(rows, "Forecast fan", f"The test's last {days} days.")

    def _worst_days(self) -> Iterator[Figure]:
        days = self.rows.group_by("local_date").agg(mae=_ERROR.abs().mean()).drop_nulls()
        worst = days.sort("mae", "local_date", descending=True).head(_WORST_DAYS)
        for place, (day, mae) in enumerate(worst.rows(), 1):
            title = f"Worst day {place}: {day:%a %Y-%m-%d}"
            caption = f"MAE {shown(mae)} {self.view.subject.unit}. The actual is black."
            figure = self._curves(self.rows.filter(local_date=day), title, caption)
            # They share the fan's legend, for which they are too narrow.
            layout = figure.layout | {"showlegend": False}
            yield replace(figure, layout=layout, height=340, width="third")

    def _curves(self, rows: pl.DataFrame, title: str, caption: str) -> Figure:
        curves = Curves(self.view, rows["target_at"][0], rows["target_at"][-1])
        traces = [
            *curves.fan(rows),
            curves.line(rows, "actual", "Actual", color=INK, width=1.5),
            *curves.temperature(),
        ]
        return curves.figure(title, caption, traces)

    def _bias(self) -> Figure:
        is_daily = self.view.subject.is_daily
        by, axis = (
            ("weekday", "Weekday (1 is Monday)")
            if is_daily
            else ("hour", f"Hour in {self.view.zone}")
        )
        cells = self.rows.group_by("season", by).agg(bias=_ERROR.mean()).sort(by)
        table = cells.pivot(by, index="season", values="bias").sort("season")
        grid = figures.heatmap(
            cells[by].unique(maintain_order=True),
            [SEASONS[season] for season in table["season"]],
            [figures.values(row[1:]) for row in table.rows()],
            cells.select(pl.col("bias").abs().max()).item() or 1.0,
            f"Forecast less actual ({self.view.subject.unit})",
        )
        layout = axes(
            axis, {"title": "", "autorange": "reversed", "ticksuffix": " "}, hovermode="closest"
        )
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


def models_compared(scores: pl.DataFrame, best: str, unit: str) -> Figure:
    colors = [BLUE if model == best else GREY for model in scores["model"]]
    caption = "All on the same rows. Shorter is better."
    return figures.ranking(
        "Models compared", caption, scores["label"], scores["mae"], f"MAE ({unit})", colors
    )


def errors_across_series(scores: pl.DataFrame, best: str, measure: str) -> Figure:
    traces = [
        line(100 * (own.rank("ordinal") - 0.5) / len(own), own, model, color)
        for model, color in {"persistence": GREY, best: BLUE}.items()
        for own in [scores.filter(model=model)[measure].drop_nulls().sort()]
    ]
    errors = {"title": f"{measure.upper()} (%)", "rangemode": "tozero"}
    layout = axes("Series, from best to worst (%)", errors)
    return Figure(
        "Error across the series",
        "Absolute error as a share of each series' load.",
        traces,
        layout,
    )
