from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurestore.cli import options, output, studies

if TYPE_CHECKING:
    from featurestore.forecasting.train import Training


@click.command(epilog="Example: fs train day_ahead --model lightgbm --model ar:window=30")
@click.argument("task", required=False)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    help="A model to run beside the baselines; repeat it for more. By default, the usual seven.",
)
@output.weather_option
@click.option("--test-from", metavar="DAY", help="The first local day to score.")
@click.option("--test-to", metavar="DAY", help="The last local day to score.")
@click.option(
    "--validate-from",
    metavar="DAY",
    help="The first day on which a sweep (ar:window=7,14) is tried.",
)
@click.option("--refit", metavar="SPAN", help="Fit again this often in the test, such as 30d.")
@click.option(
    "--predictions",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every scored forecast to this .parquet, .csv or .json file.",
)
@click.option("--no-save", is_flag=True, help="Only backtest: fit no final model, keep no run.")
@options.limits
@options.cluster
@output.json_option
def train(
    task: str | None,
    models: tuple[str, ...],
    weather: str | None,
    test_from: str | None,
    test_to: str | None,
    validate_from: str | None,
    refit: str | None,
    predictions: Path | None,
    no_save: bool,
    as_json: bool,
) -> None:
    """Backtest models beside the baselines, then fit and save them."""
    if predictions:
        output.check_ending(predictions)
    store = output.project_store()
    asked: dict[str, Any] = {"models": models, "weather": weather, "refit": refit}
    asked |= {"test_from": test_from, "test_to": test_to, "validate_from": validate_from}
    if store.classifies(task):
        with output.showing_progress():
            classified = store.classify(task, **asked)
        studies.report_classification(classified, predictions, as_json)
        return
    with output.showing_progress():
        training = store.train(task, **asked, save=not no_save)
    if predictions:
        rows = training.predictions.drop("fallback")
        output.write_frame(rows, predictions, {"task": training.task, "weather": training.weather})
    if as_json:
        facts = ["task", "weather", "unit", "test_from", "test_to", "refit", "run_id", "best_model"]
        result = {name: getattr(training, name) for name in facts}
        output.print_json(
            result | studies.choices(training) | {"scores": training.scores.to_dicts()}
        )
    else:
        print_training(training)
        studies.print_choices(training)
    output.print_notes(training.notes)


def print_training(training: Training) -> None:
    scores, unit = training.scores, training.unit
    modes = scores["weather"].unique(maintain_order=True)
    click.echo(
        f"Task {training.task}, {training.test_from} to {training.test_to}, "
        f"weather: {' and '.join(modes)}"
        + (f", refitted every {training.refit}" if training.refit else "")
    )
    headings = {
        "series": "series",
        "model": "model",
        **({"weather": "weather"} if len(modes) > 1 else {}),
        "rows": "rows",
        "rmse": f"RMSE {unit}",
        "mae": f"MAE {unit}",
        "mape": "MAPE %",
        "skill": "skill %",
        "bias": "bias",
        "peak_mae": "peak MAE",
        "coverage": "10-90 %",
    }
    headings = {key: text for key, text in headings.items() if key == "mape" or scores[key].count()}
    output.print_table(list(headings.values()), scores.select(list(headings)).rows(), digits=3)
    click.echo(
        f"Best of this run: {training.best_model}. Skill is how much lower RMSE is than persistence's."
    )
    if left_out := scores.group_by("series").first()["mape_left_out"].sum():
        click.echo(f"MAPE leaves out {left_out:,} rows whose actual is zero.")
    if training.run_id:
        click.echo(f"Saved as run {training.run_id}.")
