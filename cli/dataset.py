"""`fs dataset`: a training set, written to a file."""

from pathlib import Path

import click

from featurestore.cli import exports, options, output, progress


@click.command(epilog="Example: fs dataset day_ahead -o training.parquet")
@options.task
@click.option(
    "--spine",
    type=options.FILE,
    help="A table of series, issued_at and, optionally, target_at to find features for.",
)
@options.weather
@click.option("--features", metavar="NAMES", help="Only these, like load_lag_*,temperature.")
@options.days
@click.option("--build", type=int, metavar="N", help="What this earlier build gave.")
@options.output("The .parquet, .csv or .json file to write.", required=True)
@options.limits
@options.as_json
def dataset(
    task: str | None,
    spine: Path | None,
    weather: str | None,
    features: str | None,
    first: str | None,
    last: str | None,
    build: int | None,
    path: Path,
    as_json: bool,
) -> None:
    """Write a point-in-time-correct training set.

    Its task, weather mode and build go into a Parquet file's metadata, or else into FILE.about.json.
    """
    exports.check_ending(path)
    asked = options.project_store().dataset_in_parts(
        task,
        spine=spine,
        weather=weather,
        features=features or (),
        first=first,
        last=last,
        build=build,
    )
    with progress.showing(), asked as (parts, about):
        count, columns = exports.write_parts(parts, path, about)
    if as_json:
        facts: dict[str, object] = {"path": path, "rows": count, "columns": columns}
        output.print_json(facts | about | {"build": int(about["build"])})
        return
    said = ", ".join(f"{name}: {value}" for name, value in about.items())
    output.say(f"Wrote {count:,} rows of {len(columns)} columns to {path} ({said}).", err=True)
