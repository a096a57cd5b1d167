"""The page "Outlook": a series' energy and peak in each of the twelve months after its last load."""

import shlex
from datetime import date, timedelta

import polars as pl

from featurestore.forecast.outlook.request import Request
from featurestore.forecast.outlook.run import outlook
from featurestore.report import figures
from featurestore.report.figures import Figure, axes, line
from featurestore.report.page import (
    Section,
    Tile,
    band_columns,
    band_text,
    clock,
    render_sections,
    shown,
)
from featurestore.report.view import View
from featurestore.storage.database import value

_MOST_PARTS = 30  # Each takes seconds to fit.


def outlook_panel(view: View) -> str:
    subject, task, section = view.subject, view.own_task, Section(f"Outlook for {view.series}")
    last_at = value(subject.db, "select last_at from meta.series where series = :s", s=view.series)
    if task is None or last_at is None:
        section.paragraphs = ["An outlook needs a task that forecasts this series, and its load."]
        return render_sections(section)
    first = (subject.project.timezone.day(last_at).replace(day=1) + timedelta(31)).replace(day=1)
    last = date(first.year + 1, first.month, 1) - timedelta(days=1)
    command = f"fs outlook {shlex.quote(task.key)} --from {first} --to {last} --by month"
    if (parts := len(subject.totals.bottom.get(view.series, ()))) > _MOST_PARTS:
        section.paragraphs = [f"Its {parts:,} parts take too long to fit here. Run `{command}`."]
        return render_sections(section)
    request = Request.of(subject.project, first, last, {"by": "month"})
    found = outlook(subject.db, subject.project, task, request)
    months = found.rows.filter(series=view.series)
    section.paragraphs = [
        f"From what was known at {clock(found.issued_at, view.zone)}, run through the weather of "
        f"past years. For other days or weather, start from `{command}`."
    ]
    section.alerts = [*found.problems, *found.notes]
    units = {"energy": subject.project.unit.of_energy, "peak": found.unit}
    units = {name: unit for name, unit in units.items() if months[name].count()}
    if units:
        section.tiles = [_highest(months, name, unit) for name, unit in units.items()]
        section.figures = [_by_month(months, name, unit, view.zone) for name, unit in units.items()]
        section.table = _table(months, units)
    return render_sections(section)


def _highest(months: pl.DataFrame, name: str, unit: str) -> Tile:
    month = months.sort(name).row(-1, named=True)
    label = f"Highest monthly {name}: {month['period']:%B %Y}"
    return Tile(label, shown(month[name]), unit, band_text(month, name))


def _by_month(months: pl.DataFrame, name: str, unit: str, zone: str) -> Figure:
    x = months["period"].dt.to_string("%b")
    middle = "Median" if name == "peak" else "Mean"
    traces = [
        *figures.bands(months, x, f"{name}_"),
        line(x, months[name], middle, mode="lines+markers"),
    ]
    layout = axes(
        {"title": f"Month in {zone}", "type": "category"}, f"{name.capitalize()} ({unit})"
    )
    return Figure(f"Monthly {name}", f"From {months['period'][0]:%B %Y}.", traces, layout, 360)


def _table(months: pl.DataFrame, units: dict[str, str]) -> pl.DataFrame:
    columns = [column for name, unit in units.items() for column in band_columns(name, unit)]
    return months.select(pl.col("period").dt.to_string("%b %Y").alias("Month"), *columns)
