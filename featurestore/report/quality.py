"""What `fs check` finds, and how complete each series is."""

from collections import defaultdict

import polars as pl

from featurestore.checks.quality.findings import Finding
from featurestore.report.page import Section, render, render_sections
from featurestore.report.view import View

_MOST_ROWS = 20


def alarm_panel(view: View) -> str:
    severities = [finding.severity for finding in view.subject.review().findings]
    return render(
        "alarm", serious=severities.count("serious"), warnings=severities.count("warning")
    )


def findings_panel(view: View) -> str:
    """Each kind of finding has its own line, so that a common kind cannot crowd out a rare one."""
    kinds: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in view.subject.review().findings:
        kinds[finding.severity, finding.check].append(finding)
    in_order = sorted(kinds.values(), key=lambda kind: (kind[0].severity != "serious", len(kind)))
    return render("findings", kinds=in_order, most=_MOST_ROWS)


def coverage_panel(view: View) -> str:
    series = view.subject.review().series
    table = (
        series.sort("coverage", "series")
        .head(_MOST_ROWS)
        .select(
            pl.col("series").alias("Series"),
            pl.col("first_day").alias("From"),
            pl.col("last_day").alias("To"),
            pl.col("coverage").alias("Observed (%)"),
            *(pl.col(n).alias(n.capitalize()) for n in ("interpolated", "missing", "suspect")),
            pl.col("assumed").alias("Availability assumed (%)"),
        )
    )
    section = Section("Data quality", table=table)
    if series.height > _MOST_ROWS:
        section.paragraphs = [
            f"The {_MOST_ROWS} least complete of {series.height:,} series. `fs check --json` has all."
        ]
    return render_sections(section)
