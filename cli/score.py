from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from featurestore.cli import options, output, progress, scores, tables

if TYPE_CHECKING:
    from featurestore.forecast.scoring import Scorecard

_BREAKDOWNS = {  # Each choice's name in the scorecard, and its heading.
    "lead": ("lead_hours", "lead, h"),
    "hour": ("hour", "local hour"),
    "holiday": ("holiday", "holiday"),
    "peak": ("peak", "daily peak"),
}
_MEASURES = {
    "mae": "MAE",
    "mape": "MAPE %",
    "bias": "bias",
    "coverage": "10-90 %",
    "skill": "skill %",
}
_MOST_LINES, _MOST_SHADOWS, _MOST_WARNINGS = 31, 3, 10


@click.command(epilog="Example: fs score --from 2024-06-01 --by hour")
@options.task
@options.days
@click.option(
    "--by",
    type=click.Choice(["day", *_BREAKDOWNS]),
    default="day",
    show_default=True,
    help="What to break the error down by.",
)
@options.limits
@options.as_json
def score(task: str | None, first: str | None, last: str | None, by: str, as_json: bool) -> None:
    """Score stored forecasts against the actuals since."""
    with progress.showing():
        card = options.project_store().score(task, first=first, last=last)
    if as_json:
        frames = ["scores", "days", "breakdowns", "overrides", "weather"]
        shadows = [asdict(s.comparison) | {"scores": s.scores.to_dicts()} for s in card.shadows]
        listed = {name: getattr(card, name).to_dicts() for name in frames}
        output.print_json(vars(card) | listed | {"shadows": shadows})
    else:
        rows = scores.rows_scored(card.scores)
        output.say(f"Task {card.task}, {card.first} to {card.last}, {rows}, in {card.unit}")
        scores.print_scores(card.scores, _MEASURES, card.scores["model"][0])
        _print_shadows(card)
        _print_overrides(card)
        if by == "day":
            _print_days(card)
        else:
            _print_breakdown(card, *_BREAKDOWNS[by])
    output.print_notes(card.notes)
    output.print_notes(card.warnings[:_MOST_WARNINGS], "Warning")
    if len(card.warnings) > _MOST_WARNINGS:
        output.print_notes([f"There are {len(card.warnings):,} warnings; --json has all."])


def _print_shadows(card: Scorecard) -> None:
    for shadow in card.shadows[-_MOST_SHADOWS:]:
        name = shadow.comparison.challenger
        output.say(f"\nShadow: {name}, {scores.rows_scored(shadow.scores)}")
        scores.print_scores(shadow.scores, _MEASURES, name)
        output.say(str(shadow.comparison))
    if len(card.shadows) > _MOST_SHADOWS:
        output.say(f"These are the newest of {len(card.shadows):,} shadows; --json has all.")


def _print_overrides(card: Scorecard) -> None:
    if count := card.overrides.height:
        shown = f", {_MOST_LINES} of {count:,}; --json has all" if count > _MOST_LINES else ""
        output.say(f"\nOverrides{shown}")
        headings = ["series", "override", "rows", "MAE", "MAE without", "gain"]
        tables.print_table(headings, card.overrides.head(_MOST_LINES).rows(), digits=3, keys=2)


def _print_days(card: Scorecard) -> None:
    models = card.scores["model"].unique(maintain_order=True)
    errors = card.days.pivot("model", on_columns=models, index="local_date", values="mae")
    shown = f", the last {_MOST_LINES}; --json has all" if errors.height > _MOST_LINES else ""
    output.say(f"\nMAE by day{shown}")
    tables.print_table(
        ["day", *models], errors.sort("local_date").tail(_MOST_LINES).rows(), digits=3
    )
    if card.weather.height:
        measure = card.weather["measure"][0]
        output.say("\nThe model's MAE, split by running it on the weather observed")
        tables.print_table(
            ["day", "MAE", "model's part", "weather's part", f"{measure} MAE", "bias"],
            card.weather.drop("rows", "measure").rows(),
            digits=3,
        )


def _print_breakdown(card: Scorecard, by: str, heading: str) -> None:
    import polars as pl

    models, value = card.scores["model"].unique(maintain_order=True), pl.col("value")
    # Where there are many, neighbouring hours share a line; --json has each.
    band = (value.rank("dense") - 1) // (1 + (value.n_unique() - 1) // _MOST_LINES)
    span = pl.format("{} to {}", value.min().over("band"), value.max().over("band"))
    label = pl.when(value.n_unique().over("band") > 1).then(span).otherwise(value.cast(str))
    if by in ("holiday", "peak"):
        label = value.replace_strict({0: "no", 1: "yes"})
    errors = (
        card.breakdowns.filter(by=by)
        .with_columns(band=band)
        .group_by(label.alias(heading), "model", maintain_order=True)
        .agg(mae=pl.col("mae").dot("rows") / pl.sum("rows"))
        .pivot("model", on_columns=models, index=heading, maintain_order=True)
    )
    output.say(f"\nMAE by {heading.partition(',')[0]}")
    tables.print_table(errors.columns, errors.rows(), digits=3)
