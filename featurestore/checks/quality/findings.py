"""What a check reports."""

import csv
import io
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import polars as pl

from featurestore.project.zones import Zone

Severity = Literal["serious", "warning"]


@dataclass(frozen=True)
class Finding:
    """A serious finding would spoil forecasts or backtests if it were left."""

    check: str
    severity: Severity
    subject: str  # The series, station, region or source.
    message: str
    lines: tuple[str, ...] = ()  # To paste into the events file.


@dataclass(frozen=True)
class Review:
    """`series` has a row for each: its span, its counts by quality, and shares in percent."""

    series: pl.DataFrame
    findings: list[Finding]

    @property
    def is_serious(self) -> bool:
        return any(finding.severity == "serious" for finding in self.findings)


def severity(is_serious: bool) -> Severity:
    return "serious" if is_serious else "warning"


def when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%MZ}"


def event_line(series: str, times: tuple[datetime, datetime], action: str, zone: Zone) -> str:
    """A row of the events file. Its local times have an offset, since an hour may come twice."""
    start, end = (time.astimezone(zone.info).isoformat(" ", "minutes") for time in times)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow([series, start, end, action])
    return line.getvalue()


def span(seconds: float) -> str:
    hours = seconds / 3600
    return f"{hours / 24:,.0f} days" if hours >= 72 else f"{round(hours, 1):g} h"
