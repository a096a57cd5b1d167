from collections import Counter, defaultdict
from dataclasses import asdict
from itertools import islice
from typing import TYPE_CHECKING

import click

from featurestore.cli import options, output, progress, tables
from featurestore.errors import some

if TYPE_CHECKING:
    from featurestore.checks.quality.findings import Finding

_SHOWN = 30


@click.command(epilog="Example: fs check --json")
@options.as_json
def check(as_json: bool) -> None:
    """Look for bad data, stale feeds, missed forecasts and drift.

    The exit code is 1 if a finding is serious.
    """
    with progress.showing():
        review = options.project_store().check()
    if as_json:
        findings = [asdict(finding) for finding in review.findings]
        output.print_json({"series": review.series.to_dicts(), "findings": findings})
    else:
        worst = review.series.sort("coverage", "series").head(_SHOWN).sort("series")
        headings = ["series", "from", "to", "observed %", "missing", "suspect", "assumed %"]
        tables.print_table(
            headings,
            [
                (
                    *(row["series"], row["first_day"], row["last_day"]),
                    *(row["coverage"], row["missing"], row["suspect"], row["assumed"]),
                )
                for row in worst.iter_rows(named=True)
            ],
            digits=4,
        )
        output.say("Assumed: the values whose time of availability comes from `delay` alone.\n")
        alike: defaultdict[tuple[str, str, str], list[Finding]] = defaultdict(list)
        for finding in review.findings:
            alike[finding.severity, finding.check, finding.message].append(finding)
        for (severity, name, message), findings_alike in islice(alike.items(), _SHOWN):
            subjects = [finding.subject for finding in findings_alike]
            output.say(f"{severity}: {some(subjects, 3)} ({name}). {message}")
            for line in (line for finding in findings_alike[:3] for line in finding.lines):
                click.echo(f"    {line}")  # Never wrapped, so that it can be pasted.
        counts = Counter(finding.severity for finding in review.findings)
        output.say(f"Serious findings: {counts['serious']:,}. Warnings: {counts['warning']:,}.")
        if max(len(alike), review.series.height) > _SHOWN:
            output.say(f"Only the worst {_SHOWN} series and findings are shown; --json has all.")
    if review.is_serious:
        click.get_current_context().exit(1)
