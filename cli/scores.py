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
    """
    import polars as pl

    has_modes = "weather" in scores.columns and scores["weather"].n_unique() > 1
    by = ["model", "weather"] if has_modes else ["model"]
    count = scores["series"].n_unique()
    relative, heading = relative_error(scores)
    measures = {relative if key == "mape" else key: text for key, text in measures.items()}
    measures[relative] = heading
    known = [key for key in measures if key == relative or scores[key].count()]
    of_each = [key for key in known if count == 1 or key not in details]

    def table(rows: pl.DataFrame, keys: list[str], shown: list[str]) -> None:
        headings = [*keys, *(measures[key] for key in shown)]
        print_table(headings, rows.select(*keys, *shown).rows(), digits=3, keys=len(keys))

    if count <= _MOST_SERIES:
        table(scores, ["series", *by], of_each)
    if count > 1:
        say(f"\nThe mean of the {count:,} series:")
        table(scores.group_by(by, maintain_order=True).agg(pl.mean(*known)), by, known)
    if count > _MOST_SERIES:
        say(f"\nThe highest {relative.upper()} of {model}; --json has every series:")
        own = scores.filter(model=model).sort(relative, descending=True, nulls_last=True)
        table(own.head(_WORST), ["series", *by[1:]], of_each)


def relative_error(scores: pl.DataFrame) -> tuple[str, str]:
    """The column of percentage errors to show, and its heading: MAPE, unless a series has none."""
    return ("wape", "WAPE %") if scores["mape"].has_nulls() else ("mape", "MAPE %")


def rows_scored(scores: pl.DataFrame) -> str:
    return f"{scores.unique('series', keep='first')['rows'].sum():,} rows"
