from collections import Counter, defaultdict
from dataclasses import asdict
from itertools import islice

import click

from featurestore.cli import options, output, progress, tables
from featurestore.errors import some

_SHOWN = 30


@click.command(epilog="Example: fs check --json")
@options.as_json
def check(as_json: bool) -> None:
    """Look for gaps, spikes, stale sources and wrong settings.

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
        alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for finding in review.findings:
            alike[finding.severity, finding.check, finding.message].append(finding.subject)
        for (severity, name, message), subjects in islice(alike.items(), _SHOWN):
            output.say(f"{severity}: {some(subjects, 3)} ({name}). {message}")
        counts = Counter(finding.severity for finding in review.findings)
        output.say(f"Serious findings: {counts['serious']:,}. Warnings: {counts['warning']:,}.")
        if max(len(alike), review.series.height) > _SHOWN:
            output.say(f"Only the worst {_SHOWN} series and findings are shown; --json has all.")
    if review.is_serious:
        click.get_current_context().exit(1)
