"""`fs check` for a server: kept between requests, and given as counts and as Prometheus metrics."""

import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fastapi.concurrency import run_in_threadpool
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from featurestore.checks.quality.findings import Finding
from featurestore.checks.quality.operation import last_look, operation
from featurestore.checks.quality.review import review_data
from featurestore.serving.forecasts import with_results
from featurestore.serving.snapshots import Row, Snapshot, identity
from featurestore.storage.results import RESULTS

_GOOD_FOR = timedelta(minutes=1)  # An issue can be missed with no change to any file.
_WAIT_SECONDS = 2


@dataclass(frozen=True)
class Checkup:
    """`findings` is None if the files could not be checked."""

    at: datetime
    findings: list[Finding] | None


class Monitor:
    """Checks on a thread of its own, when asked and at most once at a time.

    The data's checks are the slow ones, and are made again only after a build.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[None] | None = None
        self._checkup: Checkup | None = None
        self._files: object = None
        self._of_data: tuple[object, list[Finding]] = None, []

    async def checkup(self, snapshot: Snapshot) -> Checkup | None:
        """The newest. The request that starts one waits a little for it; no other does."""
        files = snapshot.identity, identity(snapshot.file.with_name(RESULTS.file_name))
        is_fresh = self._checkup and datetime.now(UTC) - self._checkup.at < _GOOD_FOR
        is_idle = self._running is None or self._running.done()
        if is_idle and not (is_fresh and files == self._files):
            self._files, self._running = files, self._thread.submit(self._check, snapshot)
            await run_in_threadpool(wait, [self._running], _WAIT_SECONDS)
        return self._checkup

    def _check(self, snapshot: Snapshot) -> None:
        try:
            with with_results(snapshot) as db:
                build = snapshot.identity, last_look(snapshot.file, snapshot.ledger)
                if build != self._of_data[0]:
                    self._of_data = build, review_data(db, snapshot.file).findings
                findings = [*self._of_data[1], *operation(db, snapshot.file)]
        except Exception:  # Whatever the cause, the last status must not go on being served.
            logging.getLogger(__name__).exception("The warehouse could not be checked.")
            findings = None
        self._checkup = Checkup(datetime.now(UTC), findings)


def status(checkup: Checkup | None) -> str:
    if checkup is None:
        return "checking"
    if checkup.findings is None:
        return "unreadable"
    if any(finding.severity == "serious" for finding in checkup.findings):
        return "alarm"
    return "stale" if any(finding.check == "stale" for finding in checkup.findings) else "ok"


def health(snapshot: Snapshot, checkup: Checkup | None) -> Row:
    """It needs no token, so it names no series, task or file."""
    findings = checkup.findings if checkup else None
    counts = Counter(finding.severity for finding in findings or [])
    return {
        "status": status(checkup),
        "serious": None if findings is None else counts["serious"],
        "warnings": None if findings is None else counts["warning"],
        "checked_at": checkup and checkup.at,
        "build_id": snapshot.ledger.build_id,
        "built_at": snapshot.ledger.built_at,
        "series": len(snapshot.regions),
        "held_back": len(snapshot.ledger.held_back),
    }


@dataclass(frozen=True)
class Metrics(Collector):
    """What `health` says, and each finding with its subject."""

    snapshot: Snapshot
    checkup: Checkup | None

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        facts = health(self.snapshot, self.checkup)
        states = GaugeMetricFamily("featurestore_status", "1 for the status.", labels=["status"])
        for name in ("ok", "stale", "alarm", "unreadable", "checking"):
            states.add_metric([name], name == facts["status"])
        yield states
        gauges = {
            "serious_findings": ("The serious findings of `fs check`.", facts["serious"]),
            "warnings": ("Its warnings.", facts["warnings"]),
            "series": ("The series in the warehouse.", facts["series"]),
            "held_back_features": ("Users' features that were held back.", facts["held_back"]),
            "build_timestamp_seconds": ("The build's time.", facts["built_at"].timestamp()),
        }
        for name, (meaning, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"featurestore_{name}", meaning, value)
        labels = ["check", "severity", "subject"]
        each = GaugeMetricFamily("featurestore_findings", "The findings.", labels=labels)
        findings = self.checkup.findings if self.checkup else None
        for key, count in Counter((f.check, f.severity, f.subject) for f in findings or []).items():
            each.add_metric(key, count)
        yield each
