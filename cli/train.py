from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurestore.cli import completion, exports, options, output, progress, scores, studies
from featurestore.errors import UserError

if TYPE_CHECKING:
    from featurestore.backtest.train import Training


@click.command(epilog="Example: fs train day_ahead --model lightgbm --model ar:window=30")
@options.task
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="MODEL",
    shell_complete=completion.models,
    help="A model to run beside the baselines; repeat it for more. By default, the usual seven.",
)
@options.weather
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
    type=options.FILE,
    help="Write every scored forecast to this .parquet, .csv or .json file.",
)
@options.periods
@click.option("--no-save", is_flag=True, help="Only backtest: fit no final model, keep no run.")
@options.limits
@options.cluster
@options.as_json
def train(
    task: str | None,
    models: tuple[str, ...],
    weather: str | None,
    test_from: str | None,
    test_to: str | None,
    validate_from: str | None,
    refit: str | None,
    predictions: Path | None,
    by: str | None,
    above: str | None,
    no_save: bool,
    as_json: bool,
) -> None:
    """Backtest models beside the baselines, then fit and save them."""
    if predictions:
        exports.check_ending(predictions)
    elif by or above:
        raise UserError("--by and --above shape the file of --predictions. Add --predictions FILE.")
    store = options.project_store()
    asked: dict[str, Any] = {
        "models": models,
        "weather": weather,
        "refit": refit,
        "by": by,
        "above": above,
    }
    asked |= {"test_from": test_from, "test_to": test_to, "validate_from": validate_from}
    if store.classifies(task):
        with progress.showing():
            classified = store.classify(task, **asked)
        studies.report_classification(classified, predictions, as_json)
        return
    with progress.showing():
        training = store.train(task, **asked, save=not no_save)
    if predictions:
        rows = training.periods
        if rows is None:
            rows = training.predictions.drop("fallback")
        exports.write_frame(rows, predictions, {"task": training.task, "weather": training.weather})
    if as_json:
        facts = ["task", "weather", "unit", "test_from", "test_to", "refit", "run_id", "best_model"]
        result = {name: getattr(training, name) for name in facts}
        if training.lead_scores is not None:
            result["lead_scores"] = training.lead_scores.to_dicts()
        output.print_json(
            result | studies.choices(training) | {"scores": training.scores.to_dicts()}
        )
    else:
        print_training(training)
        studies.print_choices(training)
    output.print_notes(training.notes)


def print_training(training: Training) -> None:
    found, unit = training.scores, training.unit
    modes = found["weather"].unique(maintain_order=True)
    output.say(
        f"Task {training.task}, {training.test_from} to {training.test_to}, "
        f"weather: {' and '.join(modes)}, {scores.rows_scored(found)}"
        + (f", refitted every {training.refit}" if training.refit else "")
    )
    measures = {
        "rmse": f"RMSE {unit}",
        "mae": f"MAE {unit}",
        "mape": "MAPE %",
        "skill": "skill %",
        "bias": "bias",
        "peak_mae": "peak MAE",
        "coverage": "10-90 %",
    }
    scores.print_scores(found, measures, training.best_model, details=["bias", "peak_mae"])
    if training.lead_scores is not None:
        models = found["model"].unique(maintain_order=True).to_list()
        scores.print_lead_days(training.lead_scores, models)
    output.say("Skill is how much lower RMSE is than persistence's.")
    found = found.filter(found["kind"] != "rest")
    if found["mape"].has_nulls():
        output.say("WAPE stands in for MAPE, which means nothing for load that goes below zero.")
    elif left_out := found.group_by("series").first()["mape_left_out"].sum():
        output.say(f"MAPE leaves out {left_out:,} rows whose actual is zero.")
    saved = f" Saved as run {training.run_id}." if training.run_id else ""
    output.say(f"Best of this run: {training.best_model}.{saved}")
