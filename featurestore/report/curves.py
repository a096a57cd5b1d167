"""Charts of one series over some days: forecasts and actuals above, and the temperature below."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl

from featurestore.project import DAY
from featurestore.report import figures
from featurestore.report.figures import BLUE, ORANGE, Figure, Json, axes
from featurestore.report.view import View
from featurestore.sql import statement
from featurestore.storage.database import frame, value

_TIME = pl.col("target_at")


@dataclass(frozen=True)
class Curves:
    """The targets from `first` to `last`. Rows have a `target_at`, and are in its order."""

    view: View
    first: datetime
    last: datetime

    def known(self, table: str, measure: str, at: datetime | None = None) -> pl.DataFrame:
        """(target_at, value, quality) from a table of `history`, as known at a time or now."""
        db, owner, name = self.view.subject.db, "series", self.view.series
        if table == "weather":
            owner = "region"
            name = value(db, "select region from meta.series where series = :name", name=name)
        return frame(
            db,
            statement("report/known_values", table=table, owner=owner),
            name=name,
            measure=measure,
            at=at or datetime.now(UTC),
            first=self.first,
            end=self.last + timedelta(seconds=self.view.subject.target_seconds),
        )

    def line(self, rows: pl.DataFrame, column: str, name: str, **style: Any) -> Json:
        rows = self._on_the_clock(rows)
        is_sparse = self.view.subject.is_daily or rows[column].count() == 1
        mode: Json = {"mode": "lines+markers", "marker": {"size": 5}} if is_sparse else {}
        return figures.line(rows["time"], rows[column], name, **mode | style)

    def fan(self, rows: pl.DataFrame) -> list[Json]:
        """A forecast in its bands."""
        drawn = rows.with_columns(time=self._local_time)
        if rows.height == 1:  # A band needs some width.
            half = timedelta(seconds=self.view.subject.target_seconds / 4)
            drawn = pl.concat(drawn.with_columns(pl.col("time") + side) for side in (-half, half))
        forecast = self.line(rows, "forecast", "Forecast", color=BLUE, width=2.5)
        return [*figures.bands(drawn, drawn["time"]), forecast]

    def temperature(self, issued_at: datetime | None = None) -> list[Json]:
        """What was observed, and what was forecast by an issue."""
        is_forecast = pl.col("quality") == "forecast"
        drawn = [
            ("Temperature", "solid", self.known("weather", "temperature").filter(~is_forecast))
        ]
        if issued_at:
            foreseen = self.known("weather", "temperature", issued_at).filter(is_forecast)
            drawn.append(("Temperature forecast", "dot", foreseen.filter(issued_at <= _TIME)))
        tenths = pl.col("value").round(1)
        style = {"color": ORANGE, "width": 1.5, "yaxis": "y2"}
        return [
            self.line(self._by_target(rows).with_columns(tenths), "value", name, dash=dash, **style)
            for name, dash, rows in drawn
            if rows.height
        ]

    def figure(self, title: str, caption: str, traces: list[Json]) -> Figure:
        subject = self.view.subject
        times = figures.time_axis(self.view.zone, subject.is_daily)
        layout = over_temperature(traces, times, subject.axis)
        return Figure(title, caption, traces, layout, 400, "whole")

    @property
    def _local_time(self) -> pl.Expr:
        return _TIME.dt.convert_time_zone(self.view.zone).dt.replace_time_zone(None)

    def _by_target(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self.view.subject.is_daily:
            return rows
        day = _TIME.dt.convert_time_zone(self.view.zone).dt.truncate("1d")
        days = rows.group_by(day, maintain_order=True).agg(pl.mean("value"), pl.len())
        # The mean of a part of a day is not that day's.
        return days.filter(pl.col("len") * self.view.subject.project.interval.seconds > 0.9 * DAY)

    def _on_the_clock(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With a local `time`, and an empty row in each gap, so that no line is drawn across it."""
        step = timedelta(seconds=self.view.subject.target_seconds)
        gaps = rows.filter(_TIME.shift(-1) - _TIME > 1.6 * step).select(_TIME + step)
        rows = pl.concat([rows, gaps], how="diagonal").sort("target_at")
        return rows.with_columns(time=self._local_time)


def over_temperature(traces: list[Json], times: Json, load_axis: str) -> Json:
    """A layout with a lower chart for the traces on `y2`, if there are any."""
    if not any("yaxis" in trace for trace in traces):
        return axes(times, load_axis)
    return axes(
        times | {"anchor": "y2"},
        {"title": load_axis, "domain": [0.28, 1]},
        y2={"title": "Temp. (°C)", "domain": [0, 0.22], "nticks": 4},
        hoversubplots="axis",
    )
