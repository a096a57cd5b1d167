from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurestore.cli import exports, options, output, progress, scores, tables
from featurestore.errors import utc_text

if TYPE_CHECKING:
    import polars as pl

_ROWS_SHOWN = 1000


@click.command(epilog="Example: fs outlook --from 2027-01-01 --to 2027-12-31 --by month")
@options.task
@click.option("--from", "first", metavar="DAY", required=True, help="The first local day.")
@click.option("--to", "last", metavar="DAY", required=True, help="The last local day.")
@options.at("Fit on what was known then. By default now, or the first day's start if earlier.")
@click.option(
    "--weather",
    default="history",
    metavar="history|YEAR|observed",
    help="Run on each past year's weather (the default), on one year's, or on what happened.",
)
@click.option(
    "--shift-temperature",
    type=float,
    default=0.0,
    metavar="DEGREES",
    help="Add this many °C to that weather.",
)
@click.option(
    "--growth",
    type=float,
    default=0.0,
    metavar="PERCENT",
    help="Let the load grow by this much a year, from its last year's level.",
)
@options.periods
@options.output("Write the outlook to this .parquet, .csv, .json or .xlsx file.")
@options.limits
@options.cluster
@options.as_json
def outlook(task: str | None, path: Path | None, as_json: bool, **asked: Any) -> None:
    """Forecast months or years ahead, on past years' weather.

    The exit code is 3 if a series is left out, or if any row does without its weather.
    """
    if path:
        exports.check_ending(path)
    is_summary = not (path or as_json or asked["by"] or asked["above"])
    if is_summary:
        asked["by"] = "month"
    with progress.showing():
        found = options.project_store().outlook(task, **asked)
    about = {"task": found.task, "unit": found.unit, "weather": found.weather}
    if path:
        exports.write_frame(found.rows, path, about)
    if as_json:
        scored = [] if found.scores is None else found.scores.to_dicts()
        rows = {"scores": scored, "forecasts": found.rows.to_dicts()}
        output.print_json(about | {"issued_at": found.issued_at} | rows)
    else:
        output.say(
            f"Outlook for {found.task} in {found.unit}, as of {utc_text(found.issued_at)}, "
            f"weather: {found.weather}"
        )
        if path:
            output.say(f"{found.rows.height:,} rows, written to {path}.")
        else:
            print_periods(found.rows)
        if found.scores is not None:
            _print_scores(found.scores, found.unit)
    if is_summary:
        output.print_notes(["These are the months. -o FILE gives every interval."])
    output.print_notes(found.notes)
    output.print_notes(found.problems, "Fallback")
    if found.problems:
        click.get_current_context().exit(output.DEGRADED)


def _print_scores(found: pl.DataFrame, unit: str) -> None:
    output.say(f"\nAgainst the actuals, {scores.rows_scored(found)}:")
    measures = {"rmse": f"RMSE {unit}", "mae": f"MAE {unit}", "mape": "MAPE %", "bias": "bias"}
    measures |= {"pinball": "pinball", "coverage": "10-90 %"}
    scores.print_scores(found, measures, found["model"][0])


def print_periods(periods: pl.DataFrame) -> None:
    """The rows of `--by`, with the 10-90% bands alone."""
    import polars as pl

    shown = periods.head(_ROWS_SHOWN).select(
        "series",
        "period",
        pl.col("^energy(_q[19]0)?$", "^peak(_q[19]0)?$"),
        pl.col("peak_at").dt.to_string("%m-%d %H:%M").alias("peak at, UTC"),
        pl.col("^(p_)?above$", "^actual_.*$"),
        pl.when(pl.min("covered") < 1).then("covered"),
        "fallback",
    )
    shown = shown.select(column for column in shown if column.count())
    tables.print_table(shown.columns, shown.rows(), digits=4, keys=2)
    if periods.height > _ROWS_SHOWN:
        output.print_notes([f"These are the first {_ROWS_SHOWN:,} rows. -o FILE gives all."])
