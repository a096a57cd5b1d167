"""Fills the report's template. Every name is escaped on its way in."""

from dataclasses import dataclass, field
from importlib.resources import files

import polars as pl
from jinja2 import Environment, StrictUndefined

from featurestore.checks.quality.findings import Finding
from featurestore.report.figures import Figure


@dataclass
class Section:
    heading: str
    paragraphs: list[str] = field(default_factory=list)
    table: pl.DataFrame | None = None
    findings: list[Finding] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)


def render(title: str, subtitle: str, verdict: str, sections: list[Section]) -> str:
    from plotly.offline import get_plotlyjs

    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["shown"] = shown
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        title=title, subtitle=subtitle, verdict=verdict, sections=sections, plotly=get_plotlyjs()
    )


def shown(cell: object) -> str:
    if isinstance(cell, float):
        return (
            f"{cell:,.0f}"
            if abs(cell) >= 1000
            else f"{cell:.4g}"
            if abs(cell) >= 99
            else f"{cell:.3g}"
        )
    if isinstance(cell, int):
        return f"{cell:,}"
    return "" if cell is None else str(cell)
