"""Every panel, and the pages that they are on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from featurestore.errors import UnreadableError, UserError
from featurestore.report import backtest, now, quality
from featurestore.report.catalog import catalog_panel
from featurestore.report.outlook import outlook_panel
from featurestore.report.page import Section, render, render_sections
from featurestore.report.series_table import series_panel
from featurestore.report.verdict import verdict_panel
from featurestore.report.view import View


@dataclass(frozen=True)
class Panel:
    """`varies` names the reader's choices that change it, beside the task and run.

    Its `work` is quick, or needs `fs check`, or fits a model.
    """

    title: str
    make: Callable[[View], str]
    varies: tuple[str, ...] = ()
    work: Literal["quick", "check", "fit"] = "quick"

    def html(self, view: View) -> str:
        """A panel that cannot be made says why, and leaves the others standing."""
        try:
            return self.make(view)
        except UnreadableError:
            raise
        except UserError as error:
            return render_sections(Section(self.title, [str(error)]))


PANELS = {
    "series": Panel("Series", series_panel),
    "alarm": Panel("Checks", quality.alarm_panel, work="check"),
    "forecast": Panel("Forecast", now.forecast_panel, ("series",)),
    "scores": Panel("Live scores", now.live_scores_panel, ("series",)),
    "findings": Panel("Checks", quality.findings_panel, work="check"),
    "verdict": Panel("Backtest", verdict_panel),
    "errors": Panel("Errors", backtest.errors_panel, ("series", "lead")),
    "importance": Panel("Feature importance", backtest.importance_panel, ("series",), "fit"),
    "load": Panel("Load", backtest.load_panel, ("series",)),
    "coverage": Panel("Data quality", quality.coverage_panel, work="check"),
    "catalog": Panel("Features", catalog_panel),
    "outlook": Panel("Outlook", outlook_panel, ("series",), "fit"),
}
PAGES = {
    "now": ("Now", ["forecast", "scores", "findings"]),
    "backtest": (
        "Backtest and data",
        ["verdict", "errors", "importance", "load", "coverage", "findings"],
    ),
    "features": ("Features", ["catalog"]),
    "outlook": ("Outlook", ["outlook"]),
}


def frame_html(written: str | None = None, plotly: str = "", stored: str = "") -> str:
    """The frame that panels are put in. A file's was `written` at a time, and holds all it needs."""
    return render(
        "frame", pages=PAGES, panels=PANELS, written=written, plotly=plotly, stored=stored
    )
