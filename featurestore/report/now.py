"""The page "Now": a series' newest forecast of record, and how such forecasts have lately done."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import cycle
from zoneinfo import ZoneInfo

import polars as pl

from featurestore.datasets.training_sets import Days
from featurestore.forecast.scoring import NothingScored, issued_scores
from featurestore.report.curves import Curves
from featurestore.report.figures import BLUE, GREEN, GREY, INK, PINK, Figure, Json
from featurestore.report.page import (
    Section,
    Tile,
    band_columns,
    band_text,
    clock,
    render_sections,
    shown,
)
from featurestore.report.verdict import scores_table
from featurestore.report.view import Issue, View
from featurestore.sql import statement
from featurestore.storage.database import frame

_DAYS_BEFORE, _DAYS_BEFORE_DAILY, _DAYS_SCORED = 3, 21, 28
_OTHERS_COLORS = (GREEN, PINK, "#e69f00", "#56b4e9")


def forecast_panel(view: View) -> str:
    subject, issue = view.subject, view.subject.issue
    if issue is None:
        first = "`fs forecast` issues one" if subject.run else "Run `fs train`, then `fs forecast`"
        return render_sections(Section(view.series, [f"No forecast has been issued yet. {first}."]))
    query = "from results.forecasts where forecast_id = :id and series = :series order by target_at"
    rows = frame(subject.db, query, id=issue.forecast_id, series=view.series)
    issued = clock(issue.issued_at, view.zone)
    if rows.is_empty():
        text = f"The newest forecast, issued {issued}, does not have this series."
        return render_sections(Section(view.series, alerts=[text]))
    if (unit := rows["unit"][0]) not in (None, subject.unit):
        text = f"The newest forecast is in {unit}, but its task now forecasts {subject.unit}."
        return render_sections(Section(view.series, alerts=[text]))
    days = _days(view, rows)
    about = f"Issued {issued} by run {rows['run_id'][0]}'s {rows['model'][0]}."
    if parts := subject.totals.parts.get(view.series):
        about += f" This total is the sum of its {len(parts):,} parts."
    if rows["target_at"][-1] + timedelta(seconds=subject.target_seconds) < datetime.now(UTC):
        about += " All that it forecasts is now in the past."
    section = Section(
        view.series,
        [about],
        alerts=[*_marked(view, rows, "fallback"), *_marked(view, rows, "override")],
        tiles=list(_tiles(view, rows, days)),
        figures=[_chart(view, issue, rows)],
        table=_days_table(view, days) if days.height > 1 else None,
    )
    return render_sections(section)


def live_scores_panel(view: View) -> str:
    subject, task = view.subject, view.own_task
    if subject.issue is None or task is None:
        return ""
    first = subject.issue.issued_at.date() - timedelta(days=_DAYS_SCORED)
    try:
        card = issued_scores(subject.db, subject.project, task, Days(first, None))
    except NothingScored:
        return render_sections(Section("Live scores", ["No recent forecast has its actuals yet."]))
    scores = card.scores.filter(series=view.series).with_columns(label="model")
    text = f"Stored forecasts against the actuals, from {card.first} to {card.last}."
    table = scores_table(scores, card.unit)
    return render_sections(Section("Live scores", [text, *card.notes], table=table))


def _marked(view: View, rows: pl.DataFrame, column: str) -> Iterator[str]:
    """A line for each kind of fallback, or each override."""
    marked = rows.drop_nulls(column).partition_by(column, as_dict=True)
    for (name,), own in marked.items():
        first, last = (clock(own["target_at"][end], view.zone) for end in (0, -1))
        when = f"at {first}" if own.height == 1 else f"from {first} to {last}"
        yield f"{column.capitalize()} on {own.height:,} of {rows.height:,} targets, {when}: {name}"


def _tiles(view: View, rows: pl.DataFrame, days: pl.DataFrame) -> Iterator[Tile]:
    """Those of the day with the highest peak or, where targets are days, the most energy."""
    subject, unit = view.subject, view.subject.unit
    day = days.sort("peak", "energy", nulls_last=True, descending=True).row(0, named=True)
    named = f"{day['period']:%a %d %b}"
    if day["covered"] is not None and day["covered"] < 1:
        named = f"part of {named}"
    if day["peak"] is not None:
        yield Tile(f"Peak, {named}", shown(day["peak"]), unit, band_text(day, "peak"))
        if not subject.is_daily:
            at = day["peak_at"].astimezone(ZoneInfo(view.zone))
            yield Tile("Likeliest at", f"{at:%H:%M}", f"{at:%Z}", "start of the interval")
        if day["p_above"] is not None:
            record = f"highest so far: {shown(day['above'])} {unit}"
            detail = "the month has no load yet" if day["above"] is None else record
            yield Tile("New monthly high", f"{day['p_above']:.0%}", "chance", detail)
    if day["energy"] is not None:
        energy = shown(day["energy"]), subject.project.unit.of_energy
        yield Tile(f"Energy, {named}", *energy, band_text(day, "energy"))
    fallbacks, overrides = rows["fallback"].count(), rows["override"].count()
    detail = f"{overrides:,} overridden" if overrides else "no overrides"
    yield Tile("Fallbacks", shown(fallbacks), f"of {rows.height:,}", detail, is_alert=fallbacks > 0)


def _days(view: View, rows: pl.DataFrame) -> pl.DataFrame:
    """Each local day's energy and peak. An older forecast has none stored, and gives its highest row."""
    query = (
        "from results.forecast_days where forecast_id = :id and series = :series order by period"
    )
    stored = frame(view.subject.db, query, id=rows["forecast_id"][0], series=view.series)
    if stored.height:
        return stored
    day = pl.col("target_at").dt.convert_time_zone(view.zone).dt.date()
    highest = rows.sort("forecast", nulls_last=False).group_by(period=day).last().sort("period")
    own = {"peak": "forecast", "peak_at": "target_at"}
    if view.subject.unit != str(view.subject.project.unit):
        own = {"energy": "forecast"}
    return pl.concat([stored, highest.select("period", **own)], how="diagonal_relaxed")


def _days_table(view: View, days: pl.DataFrame) -> pl.DataFrame:
    def percent(name: str) -> pl.Expr:
        return (100 * pl.col(name)).round().cast(pl.Int64)

    peak_at = pl.col("peak_at").dt.convert_time_zone(view.zone).dt.to_string("%R %Z")
    return days.select(
        pl.col("period").dt.to_string("%a %F").alias("Day"),
        *band_columns("peak", view.subject.unit),
        pl.when(not view.subject.is_daily).then(peak_at).alias("Likeliest at"),
        percent("p_above").alias("New monthly high (%)"),
        *band_columns("energy", view.subject.project.unit.of_energy),
        pl.when(pl.min("covered") < 1).then(percent("covered")).alias("Share of the day (%)"),
    )


def _chart(view: View, issue: Issue, rows: pl.DataFrame) -> Figure:
    subject = view.subject
    before = timedelta(days=_DAYS_BEFORE_DAILY if subject.is_daily else _DAYS_BEFORE)
    curves = Curves(
        view, min(issue.issued_at, rows["target_at"][0]) - before, rows["target_at"][-1]
    )
    target = subject.task.target if subject.task else "load"
    actuals = curves.known(target, target).filter(quality="observed")
    traces = [
        *curves.fan(rows),
        curves.line(actuals, "value", "Actual", color=INK, width=1.75),
        *_beside(curves, issue, rows),
        *curves.temperature(issue.issued_at),
    ]
    figure = curves.figure("Forecast and recent actuals", "", traces)
    at = f"{issue.issued_at.astimezone(ZoneInfo(view.zone)):%F %R}"
    label = {"text": " Issued", "textposition": "start", "xanchor": "left", "yanchor": "bottom"}
    mark = {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1}
    mark |= {"line": {"color": GREY, "width": 1}, "label": label | {"textangle": 0}}
    return replace(figure, layout=figure.layout | {"shapes": [mark]}, height=460)


def _beside(curves: Curves, issue: Issue, rows: pl.DataFrame) -> Iterator[Json]:
    """Earlier forecasts, the model's own number, the fallbacks, shadows and others' forecasts."""
    subject, thin = curves.view.subject, {"width": 1.5}
    stored = frame(
        subject.db,
        statement("report/other_forecasts"),
        **rows.select("task", "series", "scheduled_at", "target_at").row(0, named=True),
        first=curves.first,
    )
    if (earlier := stored.filter(role="issued")).height:
        yield curves.line(earlier, "forecast", "Earlier forecasts", color=BLUE, width=1)
    if rows["override"].count():
        yield curves.line(rows, "model_forecast", "Before overrides", dash="dot", **thin)
    if (fallbacks := rows.drop_nulls("fallback")).height:
        crosses = {"symbol": "x-thin-open", "color": "#b42318", "size": 6}
        yield curves.line(fallbacks, "forecast", "Fallback", mode="markers", marker=crosses)
    colors = cycle(_OTHERS_COLORS)
    shadows = stored.filter(role="shadow").partition_by("run_id", "model", as_dict=True)
    for (run_id, model), own in shadows.items():
        name = f"Shadow: run {run_id}'s {model}"
        yield curves.line(own, "forecast", name, color=next(colors), dash="dash", **thin)
    if subject.task and subject.task.resolution:  # Others forecast load, not a day's energy.
        return
    for name, source in subject.project.load_forecast.items():
        theirs = curves.known("load", source.label, issue.issued_at)
        if (theirs := theirs.filter(pl.col("target_at") >= rows["target_at"][0])).height:
            yield curves.line(theirs, "value", name, color=next(colors), **thin)
