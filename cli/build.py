"""`fs build`."""

from __future__ import annotations

from dataclasses import asdict, astuple
from typing import TYPE_CHECKING

import click

from featurestore.cli import completion, options, output, progress, tables

if TYPE_CHECKING:
    from featurestore.pipeline.report import BuildReport


@click.command(epilog="Example: fs build --at 2024-01-15T14:00")
@click.option(
    "--full", is_flag=True, help="Recompute everything from raw, and read databases whole."
)
@click.option(
    "--restate",
    multiple=True,
    metavar="SOURCE",
    shell_complete=completion.sources,
    help="Let this source's files supersede its history, as after a corrected export.",
)
@click.option("--force", is_flag=True, help="Restate even where that hides stored history.")
@options.at("Replay a delivery as if it were this time.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and change nothing.")
@click.option(
    "--offline", is_flag=True, help="Download nothing, and ask no database: use what is stored."
)
@options.limits
@options.cluster
@options.as_json
def build(
    full: bool,
    restate: tuple[str, ...],
    force: bool,
    at: str | None,
    dry_run: bool,
    offline: bool,
    as_json: bool,
) -> None:
    """Bring the warehouse up to date.

    It reads what is new in the project's files, databases and weather services. The exit code is 3 if a
    download failed or a feature was held back.
    """
    with progress.showing():
        report = options.project_store().build(
            full=full, restate=restate, force=force, at=at, dry_run=dry_run, offline=offline
        )
    if as_json:
        output.print_json(
            asdict(report) | {"sources": [asdict(s) for s in report.sources.values()]}
        )
    else:
        print_build(report)
    output.print_notes(report.notes)
    output.print_notes(report.failures, "Failed")
    if report.failures:
        click.get_current_context().exit(output.DEGRADED)


def print_build(report: BuildReport) -> None:
    if not report.build_id:
        output.say("Nothing was read, so there is no warehouse yet.")
        return
    if not report.changed:
        state = "stays" if report.failures else "is up to date,"
        output.say(f"Nothing new: the warehouse {state} at build {report.build_id}.")
        return
    rows = [astuple(source) for source in report.sources.values()]
    tables.print_table(["source", "files read", "new", "revised", "late", "gaps"], rows, digits=4)
    regions = "region" if report.regions_recomputed == 1 else "regions"
    work = f"{report.series_recomputed:,} series and {report.regions_recomputed:,} {regions}"
    if report.dry_run:
        output.say(f"Dry run: build {report.build_id} would recompute {work}.")
    else:
        output.say(f"Build {report.build_id} recomputed {work}.")
