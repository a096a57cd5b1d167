"""Finds whether columns of load are running totals, and whether they are one meter's tariffs."""

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting, Toml
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means, without_tariff
from featurestore.sources.meters.running_totals import SURE_MOVES, moves

_DOUBTFUL_MOVES = 3
_SURE_FALLS, _DOUBTFUL_FALLS = 0.01, 0.1  # Of the moves. A total may start again each day.
_MOST_OVERLAP = 0.2  # Tariffs share only the rows in which one gives way to another.


def find_running_totals(
    sample: Sample, interview: Interview, columns: list[str], order: pl.DataFrame
) -> dict[str, Setting]:
    """The columns of energy that are running totals. `order` has each row's `counter` and `at`."""
    counts = {
        heading: order.with_columns(value=sample.numbers(heading))
        .drop_nulls()
        .sort("counter", "at", maintain_order=True)
        .select(*moves(pl.col("value"), "counter"))
        .row(0)
        for heading in columns
    }
    found = {}
    for heading, (count, falls) in counts.items():
        is_named = means(sample.title(heading), "running total")
        is_rising = count >= _DOUBTFUL_MOVES and falls <= _DOUBTFUL_FALLS * count
        is_sure = count >= SURE_MOVES and falls <= max(1, _SURE_FALLS * count)
        stated = (
            Setting("yes", "it hardly ever falls") if is_sure or (is_rising and is_named) else None
        )
        if not (is_rising or is_named) and count >= SURE_MOVES:
            stated = Setting("no", "its values rise and fall")
        answer = interview.prefer("cumulative", stated)
        if not answer and (is_rising or is_named):
            question = f'Is "{heading}" in {sample.label} a meter\'s running total?'
            answer = interview.inquire("cumulative", question, ["yes", "no"])
        if answer and answer.value == "yes":
            found[heading] = Setting(Toml("true"), answer.why)
    if found:  # Beside running totals, a column that never moves is one that stands still.
        idle = [heading for heading, (count, _) in counts.items() if not count]
        found |= dict.fromkeys(idle, next(iter(found.values())))
    return found


def are_registers(
    sample: Sample, interview: Interview, columns: list[str], are_totals: bool
) -> bool:
    """Whether columns that `fs init` chose are tariffs to add up, and not series of their own."""
    is_one_meter = len(set(map(without_tariff, columns))) == 1
    if len(columns) < 2 or not is_one_meter or not all(means(h, "tariff") for h in columns):
        return False
    used = (sample.numbers(h).diff() if are_totals else sample.numbers(h) for h in columns)
    active = pl.select(
        pl.sum_horizontal((values != 0).fill_null(False) for values in used)
    ).to_series()
    if (active > 1).sum() <= _MOST_OVERLAP * len(active.filter(active > 0)):
        return True
    question = (
        f"Are {', '.join(columns)} in {sample.label} tariffs of one meter? If so, name each with "
        "this option to add them up; if not, name each with --value"
    )
    return interview.inquire("registers", question, ["yes", "no"]).value == "yes"
