"""Pictures of one series' load and weather. Each takes its rows of `readings`."""

import calendar
from collections.abc import Iterator

import polars as pl

from featurestore.project import DAY, HOUR, Project
from featurestore.report import figures
from featurestore.report.curves import over_temperature
from featurestore.report.figures import BLUE, GREEN, GREY, ORANGE, PINK, Figure, axes, line, trace

# Months, not names, since summer is in December south of the equator.
SEASONS = {1: "Dec-Feb", 2: "Mar-May", 3: "Jun-Aug", 4: "Sep-Nov"}
_LONGEST_LAG = 168 * HOUR
_LOAD = pl.col("load")


def load_figures(readings: pl.DataFrame, project: Project, zone: str) -> Iterator[Figure]:
    load_axis = f"Load ({project.unit})"
    observed = readings.filter(quality="observed")
    days = (
        readings.group_by("local_date")
        .agg(
            _LOAD.mean(),
            pl.mean("temperature"),
            is_off=(pl.col("is_weekend") | pl.col("is_holiday")).any(),
        )
        .sort("local_date")
    )
    yield _over_time(days, load_axis, zone)
    if project.interval.seconds < DAY:
        yield _profile(observed, "hour", "Load by hour", f"Hour in {zone}", load_axis)
    yield _profile(observed, "month", "Load by month", "Month", load_axis)
    yield _by_weekday_and_season(observed, load_axis)
    if days["temperature"].count():
        yield _against_temperature(days, load_axis)
    yield _autocorrelation(readings["load"], project.interval.seconds)
    yield _coverage(readings, zone)


def _over_time(days: pl.DataFrame, load_axis: str, zone: str) -> Figure:
    dates = days["local_date"]
    traces = [line(dates, days["load"], width=1)]
    title = "Load over time"
    if days["temperature"].count():
        traces.append(line(dates, days["temperature"], color=ORANGE, width=1, yaxis="y2"))
        title = "Load and temperature over time"
    layout = over_temperature(traces, figures.time_axis(zone, is_daily=True), load_axis)
    return Figure(title, "Daily means.", traces, layout, 380, "whole")


def _profile(observed: pl.DataFrame, by: str, title: str, axis: str, load_axis: str) -> Figure:
    rows = (
        observed.group_by(by)
        .agg(_LOAD.mean(), low=_LOAD.quantile(0.1), high=_LOAD.quantile(0.9))
        .sort(by)
    )
    x = rows[by]
    if by == "month":
        x = x.replace_strict(dict(enumerate(calendar.month_abbr)), return_dtype=pl.String)
    traces = [*figures.band(x, rows["low"], rows["high"], "10-90%"), line(x, rows["load"], "Mean")]
    return Figure(title, "", traces, axes(axis, load_axis))


def _by_weekday_and_season(observed: pl.DataFrame, load_axis: str) -> Figure:
    means = observed.group_by("season", "weekday").agg(_LOAD.mean()).sort("season", "weekday")
    traces = [
        line(own["weekday"], own["load"], name, color, mode="lines+markers")
        for (season, name), color in zip(SEASONS.items(), (BLUE, GREEN, ORANGE, PINK), strict=True)
        if not (own := means.filter(season=season)).is_empty()
    ]
    weekdays = {"title": "Weekday", "tickvals": [*range(1, 8)], "ticktext": [*calendar.day_abbr]}
    return Figure("Load by weekday and season", "", traces, axes(weekdays, load_axis))


def _against_temperature(days: pl.DataFrame, load_axis: str) -> Figure:
    traces = [
        trace(
            "scatter",
            own["temperature"],
            own["load"],
            name,
            mode="markers",
            hovertemplate=f"%{{x:.1f}} °C<br>{load_axis}: %{{y:,}}",
            marker={"color": color, "size": 4, "opacity": 0.5},
        )
        for is_off, name, color in ((False, "Working day", BLUE), (True, "Day off", ORANGE))
        for own in [days.tail(2000).filter(is_off=is_off)]
    ]
    layout = axes("Temperature (°C)", load_axis, hovermode="closest")
    return Figure("Load against temperature", "Daily means of the latest years.", traces, layout)


def _autocorrelation(load: pl.Series, interval: int) -> Figure:
    step = max(interval, HOUR)
    lags = range(0, max(_LONGEST_LAG, 14 * interval) + 1, step)
    found = load.to_frame().select(
        pl.corr(_LOAD, _LOAD.shift(lag // interval)).alias(str(lag)) for lag in lags
    )
    traces = [line([lag // HOUR for lag in lags], found.row(0))]
    layout = axes(
        {"title": "Lag (hours)", "dtick": 24 if step < DAY else 48},
        {"title": "Correlation", "zeroline": True, "zerolinecolor": GREY},
    )
    return Figure(
        "Autocorrelation", "How much the load resembles itself some hours earlier.", traces, layout
    )


def _coverage(readings: pl.DataFrame, zone: str) -> Figure:
    months = (
        readings.group_by(month=pl.col("local_date").dt.month_start())
        .agg(
            **{
                q: 100 * (pl.col("quality").fill_null("missing") == q).mean()
                for q in ("missing", "interpolated", "suspect")
            }
        )
        .sort("month")
    )
    traces = [
        trace("bar", months["month"], months[name], name.capitalize(), marker={"color": color})
        for name, color in (("missing", GREY), ("interpolated", BLUE), ("suspect", ORANGE))
    ]
    shares = {"title": "Intervals (%)", "rangemode": "nonnegative"}
    layout = axes(f"Month in {zone}", shares, barmode="stack")
    return Figure("What was not observed", "", traces, layout, 300)
