"""`fs report`: the pages as one file."""

from pathlib import Path

import click

from featurestore.cli import options, output, progress


@click.command(epilog="Example: fs report --series north -o north.html")
@options.task
@options.run("Show this run's task and backtest. By default, the newest.")
@options.series(
    "A series to add importance and an outlook for; repeat it. By default, the largest."
)
@options.output("The file to write. By default, warehouse/report.html.")
@options.limits
@options.as_json
def report(
    task: str | None, run: int | None, series: tuple[str, ...], path: Path | None, as_json: bool
) -> None:
    """Write the forecast's pages as one offline HTML file."""
    with progress.showing():
        written = options.project_store().report(task, run=run, series=series, path=path)
    if as_json:
        output.print_json({"path": written})
    else:
        output.say(f"Wrote {written}")
