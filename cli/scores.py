"""The tables of errors that `fs train` and `fs score` print."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from featurestore.cli.output import say
from featurestore.cli.tables import print_table

if TYPE_CHECKING:
    import polars as pl

_MOST_SERIES, _WORST = 10, 5


def print_scores(
    scores: pl.DataFrame, measures: dict[str, str], model: str, details: Sequence[str] = ()
) -> None:
    """A few series each get their lines; many get only their means, and `model`'s worst.

    Among several series, the measures in `details` are shown only as means, to leave room for names.
    Totals come last, and are in no mean.
    """
    import polars as pl

    from featurestore.backtest.scores import without_totals

    plain = without_totals(scores)
    _print_series(plain, measures, model, details)
    others = scores.filter(~pl.col("series").is_in(plain["series"].implode()))
    if not others.is_empty() and not (totals := others.filter(kind="total")).is_empty():
        say("\nThe totals, each forecast as the sum of its parts:")
        if totals["series"].n_unique() > _MOST_SERIES:
            totals = totals.filter(model=model)
        table = _Table(totals, measures)
        table.print(totals, ["series", *table.by], leaving_out=details)


def _print_series(
    scores: pl.DataFrame, measures: dict[str, str], model: str, details: Sequence[str]
) -> None:
    import polars as pl

    table, count = _Table(scores, measures), scores["series"].n_unique()
    if count <= _MOST_SERIES:
        table.print(scores, ["series", *table.by], leaving_out=details if count > 1 else ())
    if count > 1:
        say(f"\nThe mean of the {count:,} series:")
        means = scores.group_by(table.by, maintain_order=True).agg(pl.mean(*table.headings))
        table.print(means, table.by)
    if count > _MOST_SERIES:
        say(f"\nThe highest {table.relative.upper()} of {model}; --json has every series:")
        own = scores.filter(model=model).sort(table.relative, descending=True, nulls_last=True)
        table.print(own.head(_WORST), ["series", *table.by[1:]], leaving_out=details)


class _Table:
    """The columns in which some scores are shown: those of the measures that have values."""

    def __init__(self, scores: pl.DataFrame, measures: dict[str, str]) -> None:
        has_modes = "weather" in scores.columns and scores["weather"].n_unique() > 1
        self.by = ["model", "weather"] if has_modes else ["model"]
        self.relative, heading = relative_error(scores)
        named = {self.relative if key == "mape" else key: text for key, text in measures.items()}
        self.headings = {
            key: text
            for key, text in (named | {self.relative: heading}).items()
            if key == self.relative or scores[key].count()
        }

    def print(self, rows: pl.DataFrame, keys: list[str], leaving_out: Sequence[str] = ()) -> None:
        shown = [key for key in self.headings if key not in leaving_out]
        headings = [*keys, *(self.headings[key] for key in shown)]
        print_table(headings, rows.select(*keys, *shown).rows(), digits=3, keys=len(keys))


def print_lead_days(lead_scores: pl.DataFrame, models: list[str]) -> None:
    """A row for each lead day, and a column for each model."""
    from featurestore.backtest.scores import without_totals

    scores = without_totals(lead_scores)
    relative, heading = relative_error(scores)
    keys = ["lead_day", "weather"] if scores["weather"].n_unique() > 1 else ["lead_day"]
    means = scores.pivot("model", index=keys, values=relative, aggregate_function="mean").sort(keys)
    shown = [model for model in models if model in means.columns]
    say(f"\n{heading} by lead day:")
    headings = ["day", *keys[1:], *shown]
    print_table(headings, means.select(*keys, *shown).rows(), digits=3, keys=len(keys))


def relative_error(scores: pl.DataFrame) -> tuple[str, str]:
    """The column of percentage errors to show, and its heading: MAPE, unless a series has none."""
    return ("wape", "WAPE %") if scores["mape"].has_nulls() else ("mape", "MAPE %")


def rows_scored(scores: pl.DataFrame) -> str:
    return f"{scores.unique('series', keep='first')['rows'].sum():,} rows"
