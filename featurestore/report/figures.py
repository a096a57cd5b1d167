"""Plotly figures as plain data, in the pages' one style."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

Json = dict[str, Any]

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, PINK, INK, GREY = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#1c2733",
    "#9aa5b1",
)
DIVERGING = [[0, BLUE], [0.5, "#f7f7f7"], [1, ORANGE]]
_DAY_MILLISECONDS = 86_400_000


@dataclass(frozen=True)
class Figure:
    """The page writes `title` and `caption`, where they can wrap on a narrow screen."""

    title: str
    caption: str
    traces: list[Json]
    layout: Json
    height: int = 300
    width: Literal["whole", "half", "third"] = "half"

    @property
    def packed(self) -> Json:
        """For the browser. Traces often share their x values, so each points into the list `xs`."""
        xs: dict[tuple[object, ...], int] = {}
        traces = [
            {"hovertemplate": self._hover(trace), **trace}
            | {"x": xs.setdefault(tuple(trace["x"]), len(xs))}
            for trace in self.traces
        ]
        return {"xs": list(xs), "data": traces, "layout": self.layout}

    def _hover(self, trace: Json) -> str:
        """The value or a band's edges, with the unit that its axis has in brackets."""
        along = "x" if trace.get("orientation") == "h" else "y"
        axis = self.layout["yaxis2" if "yaxis" in trace else f"{along}axis"]
        unit = "".join(re.findall(r"\((.*)\)$", axis["title"]["text"]))
        low = "%{customdata:,} to " if "customdata" in trace else ""
        return f"{low}%{{{along}:,}} {unit}" + ("" if trace["name"] else "<extra></extra>")


def axes(x: str | Json, y: str | Json, **more: object) -> Json:
    """A layout from two axes, each its title or its settings with a `title`."""

    def axis(given: str | Json) -> Json:
        settings = {"title": given} if isinstance(given, str) else given
        title = {"text": html.escape(settings["title"]), "standoff": 8}
        hovered = {"text": f"{title['text']}: %{{x}}"}
        return {
            "automargin": True,
            "gridcolor": "#e8ecf0",
            "zeroline": False,
            "unifiedhovertitle": hovered,
            "exponentformat": "none",
            "separatethousands": True,
            **settings,
            "title": title,
        }

    second = {"yaxis2": axis(more.pop("y2"))} if "y2" in more else {}  # type: ignore[arg-type]
    return {
        "xaxis": axis(x),
        "yaxis": axis(y),
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
        "hovermode": "x unified",
        "hoverlabel": {"namelength": -1},
        "separators": ".,",
        **second,
        **more,
    }


def time_axis(zone: str, is_daily: bool = False) -> Json:
    """An axis of times on a zone's clock, which it names."""
    moment = "%a %Y-%m-%d" if is_daily else "%a %Y-%m-%d %H:%M"
    within_days = "%a %d %b" if is_daily else "%H:%M\n%a %d %b"
    return {
        "title": f"{'Day' if is_daily else 'Time'} in {zone}",
        "type": "date",
        "tickangle": 0,
        "ticklabelstandoff": 6,
        "unifiedhovertitle": {"text": f"%{{x|{moment}}}"},
        "tickformatstops": [
            {"dtickrange": [None, _DAY_MILLISECONDS - 1], "value": within_days},
            {"dtickrange": [_DAY_MILLISECONDS, 7 * _DAY_MILLISECONDS], "value": "%a %d\n%b %Y"},
        ],
    }


def values(column: pl.Series | Iterable[object]) -> list[object]:
    """Numbers rounded to what a chart can show, and text that Plotly will not take for markup."""
    series = column if isinstance(column, pl.Series) else pl.Series(list(column), strict=False)
    if series.dtype.is_float():
        return series.cast(pl.Float64).set(~series.is_finite(), None).round_sig_figs(6).to_list()
    if series.dtype.is_temporal():
        return series.dt.to_string("%F %R" if series.dtype == pl.Datetime else "%F").to_list()
    if series.dtype.is_numeric():
        return series.to_list()
    return [None if text is None else html.escape(text, False) for text in series.cast(pl.String)]


def trace(
    kind: str, x: Iterable[object], y: Iterable[object], name: str = "", **more: object
) -> Json:
    shown = {"name": html.escape(name, False), "showlegend": bool(name)}
    return {"type": kind, "x": values(x), "y": values(y), **shown, **more}


def line(
    x: Iterable[object], y: Iterable[object], name: str = "", color: str = BLUE, **more: Any
) -> Json:
    style = {"color": color, "width": more.pop("width", 2), "dash": more.pop("dash", "solid")}
    return trace("scatter", x, y, name, **{"mode": "lines", "line": style, **more})


def band(
    x: pl.Series, low: pl.Series, high: pl.Series, name: str, shade: float = 0.24
) -> list[Json]:
    """The area between two quantiles, named like "10-90%"."""
    edge: Json = {"mode": "lines", "line": {"width": 0}, "legendgroup": name}
    fill: Json = {"fill": "tonexty", "fillcolor": f"rgba(0, 114, 178, {shade:.2f})"}
    return [
        trace("scatter", x, low, hoverinfo="skip", hovertemplate="", **edge),
        trace("scatter", x, high, name, customdata=values(low), **edge, **fill),
    ]


def bands(rows: pl.DataFrame, x: pl.Series, prefix: str = "") -> list[Json]:
    """Those of the rows' quantile columns, each wider one paler."""
    names = sorted(c.name for c in rows if re.fullmatch(rf"{prefix}q\d\d", c.name) and c.count())
    pairs = list(zip(names, reversed(names), strict=True))[: len(names) // 2]
    return [
        edge
        for place, (low, high) in enumerate(pairs, 1)
        for name in [f"{int(low[-2:])}-{int(high[-2:])}%"]
        for edge in band(x, rows[low], rows[high], name, 0.26 * (place / len(pairs)) ** 1.5)
    ]


def ranking(
    title: str,
    caption: str,
    names: pl.Series,
    sizes: pl.Series,
    axis: str,
    colors: str | list[str] = BLUE,
) -> Figure:
    """Labelled bars, the first on top."""
    bars = trace("bar", sizes, names, orientation="h", marker={"color": colors})
    bars |= {"texttemplate": "%{x:,.3~r}", "textposition": "auto"}
    layout = axes(
        axis,
        {"title": "", "type": "category", "autorange": "reversed", "dtick": 1, "ticksuffix": " "},
        hovermode="closest",
    )
    return Figure(title, caption, [bars], layout, height=max(180, 70 + 24 * len(names)))


def heatmap(
    x: Iterable[object], y: Iterable[object], cells: list[list[object]], limit: float, unit: str
) -> Json:
    scale = {"title": {"text": html.escape(unit), "side": "right"}, "thickness": 10}
    colors: Json = {"zmin": -limit, "zmax": limit, "colorscale": DIVERGING, "colorbar": scale}
    hover = f"%{{y}}, %{{x}}<br>{html.escape(unit)}: %{{z:,}}<extra></extra>"
    return trace("heatmap", x, y, z=cells, hovertemplate=hover, **colors)
