"""What panels are made of, and the templates that turn it into HTML. All text is escaped there."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

import polars as pl
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from featurestore.report.figures import Figure


@dataclass(frozen=True)
class Tile:
    """A headline number. One that `is_alert` needs someone's attention."""

    label: str
    value: str
    unit: str
    detail: str
    is_alert: bool = False


@dataclass
class Section:
    """Its parts are shown in this order. `alerts` are paragraphs that must not be missed."""

    heading: str
    paragraphs: list[str] = field(default_factory=list)
    alerts: list[str] = field(default_factory=list)
    tiles: list[Tile] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    table: pl.DataFrame | None = None


def render(template: str, **values: object) -> str:
    return _environment().get_template(f"{template}.html").render(values)


def render_sections(*sections: Section) -> str:
    return render("sections", sections=sections)


def shown(cell: object) -> str:
    """A number with the digits that matter, and never with an exponent."""
    if cell == 0:
        return "0"
    if isinstance(cell, float):
        size = abs(cell)
        return f"{cell:,.{0 if size >= 1000 else 1 if size >= 10 else 2 if size >= 1 else 3}f}"
    if isinstance(cell, int):
        return f"{cell:,}"
    return "" if cell is None else str(cell)


def band_text(period: Mapping[str, object], name: str) -> str:
    """The band of a period's "energy" or "peak", if it has one."""
    low, high = period.get(f"{name}_q10"), period.get(f"{name}_q90")
    return "" if low is None else f"10-90%: {shown(low)} to {shown(high)}"


def band_columns(name: str, unit: str) -> list[pl.Expr]:
    """The same for a table of periods, after the value itself."""
    title = name.capitalize()
    edges = (pl.col(f"{name}_q{level}").alias(f"{title}, {level}%") for level in (10, 90))
    return [pl.col(name).alias(f"{title} ({unit})"), *edges]


def clock(moment: datetime, zone: str) -> str:
    return f"{moment.astimezone(ZoneInfo(zone)):%a %Y-%m-%d %H:%M %Z}"


def _prose(text: str) -> Markup:
    """A message, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("featurestore.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "prose": _prose, "clock": clock}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment
