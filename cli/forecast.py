from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurestore.cli import exports, options, output, progress, tables
from featurestore.storage.exports import with_sensible_digits

if TYPE_CHECKING:
    import polars as pl

    from featurestore.forecast.issuing import Issued

_ROWS_SHOWN = 1000


@click.command(epilog="Example: fs forecast day_ahead -o tomorrow.csv")
@options.task
@options.at("Forecast from what was known at this time.")
@click.option(
    "--for", "day", metavar="DAY", help="Forecast this local day: a date, today or tomorrow."
)
@options.run("Use this run, not the one that serves. Its forecast is stored as a shadow.")
@options.saved_model("Use this model of the run.")
@click.option(
    "--issue", is_flag=True, help="Make it the forecast of record, whichever run made it."
)
@click.option("--no-store", is_flag=True, help="Store nothing, and write no [output.NAME].")
@click.option(
    "--shift-temperature",
    type=float,
    default=0.0,
    metavar="DEGREES",
    help="A what-if: add this many °C to the weather forecast. It is not stored.",
)
@options.periods
@options.output("Write the forecast to this .parquet, .csv, .json or .xlsx file.")
@options.limits
@options.cluster
@options.as_json
def forecast(task: str | None, path: Path | None, as_json: bool, **asked: Any) -> None:
    """Forecast the scheduled issue, store it, and write its outputs.

    The exit code is 3 if any row is a fallback, or if the forecast or an output cannot be written.
    """
    if path:
        exports.check_ending(path)
    issued = _issue(task, asked)
    rows = issued.rows if issued.periods is None else issued.periods
    about = {
        name: getattr(issued, name)
        for name in ("task", "run_id", "model", "build_id", "weather", "unit")
    }
    if path:
        facts = {name: str(fact) for name, fact in about.items()}
        exports.write_frame(with_sensible_digits(rows, path), path, facts)
    if as_json:
        stored = {name: getattr(issued, name) for name in ("issued_at", "forecast_id", "role")}
        output.print_json(
            about | stored | {"outputs": issued.written, "forecasts": rows.to_dicts()}
        )
    else:
        _print_forecast(issued, path)
    output.print_notes(issued.notes)
    output.print_notes(issued.problems, "Fallback")
    output.print_notes(issued.warnings, "Warning")
    if issued.problems or issued.warnings:
        click.get_current_context().exit(output.DEGRADED)


def _issue(task: str | None, asked: dict[str, Any]) -> "Issued":
    store = options.project_store()
    choice = store.serving(task, asked["run"], asked["model"])
    if choice.model.partition(":")[0] == "lightgbm":
        from featurestore.models import trees

        trees.import_without_wrappers()
    from featurestore.forecast.issuing import Request
    from featurestore.stages.periods import Periods

    request = Request(
        at=asked["at"],
        day=asked["day"],
        warmer_by=asked["shift_temperature"],
        periods=Periods.of(asked["by"], asked["above"]),
        issue=asked["issue"],
        store=not asked["no_store"],
    )
    with progress.showing():
        return store.issue(choice, request)


def _print_forecast(issued: "Issued", path: Path | None) -> None:
    from featurestore.cli.outlook import print_periods

    output.say(
        f"Task {issued.task} in {issued.unit}, {issued.heading}\nRun {issued.run_id}, "
        f"{issued.model}, weather: {issued.weather}"
    )
    if not path and issued.periods is not None:
        print_periods(issued.periods)
    elif not path:
        _print_rows(issued.rows)
    kept = f"Stored as forecast {issued.forecast_id}" if issued.forecast_id else "Not stored"
    output.say(f"{kept}: {issued.found.height:,} rows" + (f", written to {path}." if path else "."))
    for name, written in issued.written.items():
        output.say(f"[output.{name}] is written to {written}.")


def _print_rows(rows: "pl.DataFrame") -> None:
    import polars as pl

    shown = rows.head(_ROWS_SHOWN).select(
        "series",
        pl.col("local_time").str.slice(0, 16).str.replace("T", " ").alias("local"),
        pl.col("hour_ending").alias("HE"),
        pl.col("forecast", "^q(10|90)$"),
        *(name for name in ("fallback", "override") if rows[name].count()),
    )
    tables.print_table(shown.columns, shown.rows(), digits=4, keys=2)
    if rows.height > _ROWS_SHOWN:
        output.print_notes([f"These are the first {_ROWS_SHOWN:,} rows. -o FILE gives all."])
