"""What `fs train` prints for sweeps, for what fits decided, and for classification tasks."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.cli import exports, output, tables

if TYPE_CHECKING:
    import polars as pl

    from featurestore.backtest.classification import Classification
    from featurestore.backtest.train import Training

_HEADINGS = {
    "accuracy": "accuracy %",
    "f1": "F1",
    "roc_auc": "ROC-AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "mape": "MAPE %",
    "is_chosen": "chosen",
}


def choices(outcome: Training | Classification) -> dict[str, object]:
    """The JSON of `print_choices`."""
    found = outcome.validation
    return {
        "validation": found
        and {"from": found.first, "to": found.last, "scores": found.scores.to_dicts()},
        "fits": [asdict(fit) for fit in outcome.fits],
    }


def print_choices(outcome: Training | Classification) -> None:
    """Which setting each sweep chose, and what the fits decided for themselves."""
    import polars as pl

    for model in dict.fromkeys(fit.model for fit in outcome.fits):
        facts = pl.DataFrame([fit.facts for fit in outcome.fits if fit.model == model])
        output.say(f"{model}: {', '.join(map(_range, facts))}.")
    if found := outcome.validation:
        output.say(f"\nSettings were chosen on {found.first} to {found.last}, before the test:")
        mark = pl.when("is_chosen").then(pl.lit("yes"))
        _print_scores(found.scores.drop("sweep").with_columns(is_chosen=mark))


def report_classification(found: Classification, predictions: Path | None, as_json: bool) -> None:
    if predictions:
        about = {"task": found.task, "weather": found.weather, "timing": found.timing}
        exports.write_frame(found.predictions, predictions, about)
    if as_json:
        facts = ["task", "timing", "weather", "unit", "test_from", "test_to", "refit", "best_model"]
        result = {name: getattr(found, name) for name in (*facts, "warnings")}
        output.print_json(result | choices(found) | {"scores": found.scores.to_dicts()})
    else:
        output.say(
            f"Task {found.task}: high days, told {found.timing}, {found.test_from} to "
            f"{found.test_to}, weather: {found.weather}"
            + (f", refitted every {found.refit}" if found.refit else "")
        )
        _print_scores(found.scores.rename({"threshold": f"high from {found.unit}"}))
        output.say(f"Best: {found.best_model}. A classification is scored, and saves no run.")
        print_choices(found)
    output.print_notes(found.notes)
    output.print_notes(found.warnings, "Warning")


def _print_scores(scores: pl.DataFrame) -> None:
    headings = [_HEADINGS.get(name, name.replace("_", " ")) for name in scores.columns]
    tables.print_table(headings, scores.rows(), digits=3, keys=2)


def _range(fact: pl.Series) -> str:
    """Over the series and refits."""
    values = fact.drop_nulls().sort()
    style = ".2%" if fact.name == "variance" else ",.0f"
    ends = dict.fromkeys(format(value, style) for value in (values[0], values[-1]))
    return f"{' to '.join(ends)} {'of the variance' if fact.name == 'variance' else fact.name}"
