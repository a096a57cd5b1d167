from pathlib import Path

import click

from featurestore.cli import options, output


@click.command(epilog="Example: fs dataset day_ahead -o training.parquet")
@click.argument("task", required=False)
@click.option(
    "--spine",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A table of series, issued_at and, optionally, target_at to find features for.",
)
@output.weather_option
@click.option("--features", metavar="NAMES", help="Only these, like load_lag_*,temperature.")
@click.option("--from", "first", metavar="DAY", help="Only targets from this local day on.")
@click.option("--to", "last", metavar="DAY", help="Only targets up to and including this day.")
@click.option("--build", type=int, metavar="N", help="What this earlier build gave.")
@click.option(
    "-o",
    "--output",
    "path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The .parquet, .csv or .json file to write.",
)
@options.limits
def dataset(
    task: str | None,
    spine: Path | None,
    weather: str | None,
    features: str | None,
    first: str | None,
    last: str | None,
    build: int | None,
    path: Path,
) -> None:
    """Write a point-in-time-correct training set.

    Its task, weather mode and build go into a Parquet file's metadata, or else into FILE.about.json.
    """
    output.check_ending(path)
    with output.showing_progress():
        rows, about = output.project_store().described_dataset(
            task,
            spine=spine,
            weather=weather,
            features=features or (),
            first=first,
            last=last,
            build=build,
        )
    output.write_frame(rows, path, about)
    facts = ", ".join(f"{name}: {value}" for name, value in about.items())
    click.echo(f"Wrote {rows.height:,} rows of {rows.width} columns to {path} ({facts}).", err=True)
