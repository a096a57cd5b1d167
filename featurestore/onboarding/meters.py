"""Finds whether columns of load are running totals, and whether they are one meter's tariffs."""

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting, Toml
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means, without_tariff
from featurestore.sources.meters.running_totals import SURE_MOVES

_DOUBTFUL_MOVES = 3
_SURE_FALLS, _DOUBTFUL_FALLS = 0.01, 0.1  # Of the moves. A total may start again each day.
_MOST_OVERLAP = 0.2  # Tariffs share only the rows in which one gives way to another.


def find_running_totals(
    sample: Sample, interview: Interview, columns: list[str], order: pl.DataFrame
) -> dict[str, Setting]:
    """The columns of energy that are running totals. `order` has each row's `counter` and `at`."""
    found, idle = {}, []
    for heading in columns:
        rows = order.with_columns(value=sample.numbers(heading)).drop_nulls()
        step = pl.col("value").sort_by("at", maintain_order=True).diff()
        counters = rows.group_by("counter").agg(moves=(step != 0).sum(), falls=(step < 0).sum())
        answer = _is_running_total(sample, interview, heading, counters)
        if answer and answer.value == "yes":
            found[heading] = Setting(Toml("true"), answer.why)
        elif not counters["moves"].sum():
            idle.append(heading)
    # Beside running totals, a column that never moves is one that stands still.
    return found | {heading: setting for heading in idle for setting in found.values()}


def _is_running_total(
    sample: Sample, interview: Interview, heading: str, counters: pl.DataFrame
) -> Setting | None:
    """Yes or no, from how often each counter's value `moves` and `falls`."""
    moves, falls = pl.col("moves"), pl.col("falls")
    is_rising = (moves >= _DOUBTFUL_MOVES) & (falls <= _DOUBTFUL_FALLS * moves)
    is_total = (moves >= SURE_MOVES) & (falls <= pl.max_horizontal(1, _SURE_FALLS * moves))
    is_load = (moves >= SURE_MOVES) & ~is_rising
    has_totals, has_load = counters.select(is_total.any(), is_load.any().alias("load")).row(0)
    all_rise = counters.sum().select(is_rising).item()
    is_named = means(sample.title(heading), "running total")
    stated = None
    if has_load != (has_totals or (all_rise and is_named)):
        stated = (
            Setting("no", "it rises and falls")
            if has_load
            else Setting("yes", "it hardly ever falls")
        )
    answer = interview.prefer("cumulative", stated)
    if answer or not (has_totals or all_rise or is_named):
        return answer
    question = f'Is "{heading}" in {sample.label} a meter\'s running total?'
    if has_load:
        question += " Only some series look so: choose the rows of one kind with --where."
    return interview.inquire("cumulative", question, ["yes", "no"])


def are_registers(
    sample: Sample, interview: Interview, columns: list[str], are_totals: bool
) -> bool:
    """Whether columns that `fs init` chose are tariffs to add up, and not series of their own."""
    if interview.options.get("registers") in (["yes"], ["no"]):
        return interview.options["registers"] == ["yes"] and len(columns) > 1
    is_one_meter = len(set(map(without_tariff, columns))) == 1
    if len(columns) < 2 or not is_one_meter or not all(means(h, "tariff") for h in columns):
        return False
    used = (sample.numbers(h).diff() if are_totals else sample.numbers(h) for h in columns)
    active = pl.select(
        pl.sum_horizontal((values != 0).fill_null(False) for values in used)
    ).to_series()
    if (active > 1).sum() <= _MOST_OVERLAP * len(active.filter(active > 0)):
        return True
    question = f"Are {', '.join(columns)} in {sample.label} tariffs of one meter, to be added up?"
    return interview.inquire("registers", question, ["yes", "no"]).value == "yes"
