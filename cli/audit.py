"""`fs audit`: the search for leaks."""

from collections import Counter
from dataclasses import asdict

import click

from featurestore.cli import options, output, progress


@click.command(epilog="Example: fs audit --samples 168")
@click.option(
    "--samples",
    type=int,
    default=48,
    show_default=True,
    help="Ordinary issue times to try: 24 cover every hour and weekday, 168 every pair of them.",
)
@click.option("--seed", type=int, default=0, help="Another number gives another sample.")
@options.as_json
def audit(samples: int, seed: int, as_json: bool) -> None:
    """Search for leaks.

    It recomputes features from what was known, and compares them with the store. The exit code
    is 1 if a value differs, or a user's feature fails its trial.
    """
    with progress.showing():
        result = options.project_store().audit(samples=samples, seed=seed)
    if as_json:
        findings = [asdict(finding) | {"message": finding.message} for finding in result.findings]
        details = {"cases": result.cases.to_dicts(), "findings": findings}
        output.print_json({"passed": result.passed} | vars(result) | details)
    else:
        reasons = Counter(result.cases["reason"]).most_common()
        output.say(
            f"Compared {result.values:,} values of {result.features} features, for "
            f"{result.cases['series'].n_unique()} series at {result.cases.height} issue times "
            f"({', '.join(f'{reason}: {count}' for reason, count in reasons)})."
        )
        for finding in result.findings:
            place = f"features/{finding.file}: " if finding.file else ""
            output.say(place + finding.message)
        for failure in result.failures:
            output.say(failure)
        if result.passed:
            output.say("No leak was found.")
        output.say(
            f"For {result.assumed:.0f}% of these series' values, the time of availability is assumed "
            "from `delay`. No audit can tell if that is too short."
        )
    output.print_notes(result.notes)
    if not result.passed:
        click.get_current_context().exit(1)
