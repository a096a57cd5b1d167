from pathlib import Path
from typing import TYPE_CHECKING

import click

from featurestore.cli import exports, options, output, progress, tables
from featurestore.errors import utc_text

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 1000


@click.command(epilog="Example: fs forecast day_ahead -o tomorrow.csv")
@options.task
@options.at("Forecast from what was known at this time.")
@options.run("Use this run, not the promoted or newest one.")
@options.saved_model("Use this model of the run.")
@click.option(
    "--shift-temperature",
    type=float,
    default=0.0,
    metavar="DEGREES",
    help="A what-if: add this many °C to the weather forecast. It is not stored.",
)
@options.output("Write the forecast to this .parquet, .csv or .json file.")
@options.limits
@options.cluster
@options.as_json
def forecast(
    task: str | None,
    at: str | None,
    run: int | None,
    model: str | None,
    shift_temperature: float,
    path: Path | None,
    as_json: bool,
) -> None:
    """Forecast the nearest scheduled issue, and store it.

    The exit code is 3 if any row is a fallback, or if the forecast cannot be stored.
    """
    if path:
        exports.check_ending(path)
    store = options.project_store()
    choice = store.serving(task, run, model)
    if choice.model.partition(":")[0] == "lightgbm":
        from featurestore.models import trees

        trees.import_without_wrappers()
    with progress.showing():
        issued = store.issue(choice, at, shift_temperature)
    about = {
        name: getattr(issued, name)
        for name in ("task", "run_id", "model", "build_id", "weather", "unit")
    }
    if path:
        exports.write_frame(issued.rows, path, {name: str(fact) for name, fact in about.items()})
    if as_json:
        stored = {"issued_at": issued.issued_at, "forecast_id": issued.forecast_id}
        output.print_json(about | stored | {"forecasts": issued.rows.to_dicts()})
    else:
        output.say(
            f"Task {issued.task} in {issued.unit}, issued {utc_text(issued.issued_at)}\nRun "
            f"{issued.run_id}, {issued.model}, weather: {issued.weather}"
        )
        if not path:
            _print_rows(issued.rows)
        kept = f"Stored as forecast {issued.forecast_id}" if issued.forecast_id else "Not stored"
        output.say(
            f"{kept}: {issued.rows.height:,} rows" + (f", written to {path}." if path else ".")
        )
    output.print_notes(issued.notes)
    output.print_notes(issued.problems, "Fallback")
    output.print_notes(issued.warnings, "Warning")
    if issued.problems or issued.warnings:
        click.get_current_context().exit(output.DEGRADED)


def _print_rows(rows: "pl.DataFrame") -> None:
    import polars as pl

    shown = rows.head(_ROWS_SHOWN).select(
        "series",
        pl.col("target_at").dt.to_string("%m-%d %H:%M").alias("UTC"),
        pl.col("local_time").str.slice(0, 16).str.replace("T", " ").alias("local"),
        pl.col("hour_ending").alias("HE"),
        pl.col("forecast", "^q(10|90)$"),
        "fallback",
    )
    if not rows["fallback"].count():
        shown = shown.drop("fallback")
    tables.print_table(shown.columns, shown.rows(), digits=4, keys=2)
    if rows.height > _ROWS_SHOWN:
        output.print_notes([f"These are the first {_ROWS_SHOWN:,} rows. -o FILE gives all."])
