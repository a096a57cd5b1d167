import click

from featurestore.cli import options, output, progress, scores, tables

_BREAKDOWNS = {
    "lead_hours": "lead, h",
    "hour": "local hour",
    "holiday": "holiday",
    "peak": "daily peak",
}
_MEASURES = {
    "mae": "MAE",
    "mape": "MAPE %",
    "bias": "bias",
    "coverage": "10-90 %",
    "skill": "skill %",
}
_MOST_LINES, _MOST_WARNINGS = 6, 10


@click.command(epilog="Example: fs score --from 2024-06-01")
@options.task
@options.days
@options.limits
@options.as_json
def score(task: str | None, first: str | None, last: str | None, as_json: bool) -> None:
    """Score stored forecasts against the actuals since."""
    import polars as pl

    with progress.showing():
        card = options.project_store().score(task, first=first, last=last)
    if as_json:
        frames = {"scores": card.scores.to_dicts(), "breakdowns": card.breakdowns.to_dicts()}
        output.print_json(vars(card) | frames)
    else:
        rows = scores.rows_scored(card.scores)
        output.say(f"Task {card.task}, {card.first} to {card.last}, {rows}, in {card.unit}")
        scores.print_scores(card.scores, _MEASURES, card.scores["model"][0])
        models, value = card.scores["model"].unique(maintain_order=True), pl.col("value")
        for by, heading in _BREAKDOWNS.items():
            # Neighbouring hours share a line; --json has each.
            band = (value.rank("dense") - 1) * _MOST_LINES // value.n_unique()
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
    output.print_notes(card.notes)
    output.print_notes(card.warnings[:_MOST_WARNINGS], "Warning")
    if len(card.warnings) > _MOST_WARNINGS:
        output.print_notes([f"There are {len(card.warnings):,} warnings; --json has all."])
