"""Finds the rows that are load or temperature, in a table that labels or grades its rows."""

from dataclasses import replace

import polars as pl

from featurestore.errors import UserError, some
from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.unit_names import load_unit
from featurestore.onboarding.vocabulary import means, without_tariff
from featurestore.project.schema import as_list
from featurestore.project.units import LoadUnit
from featurestore.sources.files.cells import as_text
from featurestore.sources.selection import matches, says_invalid

_NOT_LOAD = ("export", "not electricity", "forecast")
_YES = ["true", "1", "y", "yes"]
_ENOUGH_ZEROS = 3


def select_rows(sample: Sample, interview: Interview) -> list[Sample]:
    """The sample without its export, gas and the like; one for each unit, if its rows have several."""
    where = _parsed(sample, as_list(interview.options.get("where", [])))
    sample = replace(sample, where=where) if where else sample
    for heading, labels in sample.labels.items():
        kept = labels if heading in where else _wanted(sample, heading, labels)
        if kept != labels:
            others = [label for label in labels if label not in kept]
            where = where | {heading: _as_patterns(kept, others)}
            interview.notes.append(
                f'{sample.label}: rows whose "{heading}" is {some(others)} are left out.'
            )
    sample = replace(sample, where=where) if where else sample
    if where and sample.cells.is_empty():
        raise UserError(
            f"No row of {sample.label} has {' and '.join(_pairs(where))}. Check --where."
        )
    return _by_unit(sample, interview)


def find_registers(sample: Sample, interview: Interview) -> Setting | None:
    """The column that says which of a meter's registers a row is from."""
    if given := sample.chosen(interview, "registers"):
        names_rows = given.items[0] in sample.labels or "value" in interview.options
        return given if names_rows and len(given.items) == 1 else None
    for heading, labels in sample.labels.items():
        are_tariffs = labels and all(means(label, "tariff") for label in labels)
        if are_tariffs and means(heading, "label") and len(set(map(without_tariff, labels))) <= 2:
            return Setting(heading, "its rows are tariffs of one meter, and are added up")
    return None


def status_columns(sample: Sample) -> list[str]:
    """The columns that grade rows, apart from those that flag daylight saving."""
    return [h for h in sample.labels if means(sample.title(h), "status") and not means(h, "zone")]


def find_status(sample: Sample, interview: Interview, heading: str) -> Setting | None:
    """The column that says in words whether this one's values are valid."""
    if given := sample.chosen(interview, "status"):
        return given
    order = sample.table.headings.index
    candidates = [
        other
        for other in status_columns(sample)
        if sample.mostly(other, r"\p{L}{2}") and not means(other, "validity", *_NOT_LOAD)
    ]
    if not candidates:
        return None
    # Where each column has its own, it comes right after it.
    own = [other for other in candidates if order(other) == order(heading) + 1]
    befores = (sample.table.headings[order(other) - 1] for other in candidates)
    has_one_each = candidates[1:] and all(
        h in sample.texts and sample.is_numeric(h) for h in befores
    )
    if not has_one_each:
        telling = [other for other in candidates if says_invalid(sample.column(other)).any()]
        own = telling or own or candidates
    return Setting(own[0], "a row that it calls invalid has no value") if own else None


def without_placeholders(sample: Sample, interview: Interview, heading: str) -> Sample:
    """Asks about a status code under which every value is zero, since that may mean no value."""
    for status in status_columns(sample):
        if status in sample.where:
            continue
        rows = pl.DataFrame(
            {"code": as_text(sample.column(status)), "value": sample.numbers(heading)}
        )
        rows = rows.filter(~says_invalid(rows["code"])).drop_nulls("value")
        codes = rows.group_by(pl.col("code").str.strip_chars().fill_null("")).agg(
            is_dead=(pl.col("value") == 0).all() & (pl.len() >= _ENOUGH_ZEROS)
        )
        dead, live = (sorted(codes.filter(is_dead=is_dead)["code"]) for is_dead in (True, False))
        if dead and live:
            question = (
                f'Every "{heading}" in {sample.label} is zero where "{status}" is {some(dead)}. '
                "Which rows count? Repeat the option for several"
            )
            choices = [*_pairs({status: live}), f"{status}=*"]
            answer = interview.inquire(
                "where", question, choices, lambda pair: _parsed(sample, [pair])
            )
            return replace(sample, where=sample.where | _parsed(sample, answer.items))
    return sample


def _wanted(sample: Sample, heading: str, labels: list[str]) -> list[str]:
    """Of a column's labels, those of the rows to read: all, unless it says what each row measures."""
    if means(heading, "validity"):
        return [label for label in labels if label.lower() in _YES] or labels
    known = ("load", "tariff", "temperature", "weather", *_NOT_LOAD)
    # A column of names may well have a "Gas Works" or a "Solar Park".
    if means(heading, "name") or not (
        means(heading, "label") or all(means(label, *known) for label in labels)
    ):
        return labels
    if labels and means(heading, "label") and all(means(label, "export") for label in labels):
        raise UserError(
            f"{sample.label} holds only {some(labels)}, which is not load. To read it all the same, "
            f'give --where "{heading}={labels[0]}".'
        )
    load = [label for label in labels if not means(label, *_NOT_LOAD, "other quantity")]
    if any(means(label, "load") for label in load):
        imported = [label for label in load if means(label, "import", "tariff")]
        parts = [label for label in load if not means(label, "total")]
        return parts if imported and parts else load
    warm = [label for label in labels if means(label, "temperature")]
    return warm or [label for label in labels if not means(label, *_NOT_LOAD)] or labels


def _as_patterns(kept: list[str], others: list[str]) -> list[str]:
    """`Offtake*` for `Offtake Night`, since a later file may have `Offtake Day` too."""
    firsts = {label.split()[0] for label in kept}
    pattern = f"{firsts.pop()}*"
    is_general = (
        not firsts and all(means(label, "tariff") for label in kept) and means(pattern, "import")
    )
    return [pattern] if is_general and not matches(pl.Series(others), [pattern]).any() else kept


def _by_unit(sample: Sample, interview: Interview) -> list[Sample]:
    """`where` holds each source to its unit, so that a later row in another is never misread."""
    for heading, labels in sample.labels.items():
        units = {label: unit for label in labels if (unit := load_unit(label))}
        if not units or len(units) < len(labels) or means(heading, "name"):
            continue
        if len({LoadUnit(unit).is_energy for unit in units.values()}) > 1:
            question = f"{sample.label} has rows of both power and energy. Which are the load?"
            choices = _pairs({heading: labels})
            answer = interview.inquire("where", question, choices)
            return [replace(sample, where=sample.where | _parsed(sample, answer.items))]
        if heading in sample.where and len(set(units.values())) == 1:
            continue
        return [
            replace(sample, where=sample.where | {heading: [k for k in units if units[k] == unit]})
            for unit in dict.fromkeys(units.values())
        ]
    return [sample]


def _parsed(sample: Sample, pairs: list[str]) -> dict[str, list[str]]:
    """Those `COLUMN=VALUE` whose column these files have."""
    where: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, label = pair.partition("=")
        if not equals:
            raise UserError(f'--where: write "{pair}" as COLUMN=VALUE, like "Type=Import".')
        if heading := sample.find(name.strip()):
            where.setdefault(heading, []).append(label.strip())
    return where


def _pairs(where: dict[str, list[str]]) -> list[str]:
    return [f"{heading}={label}" for heading, labels in where.items() for label in labels]
