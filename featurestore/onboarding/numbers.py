"""Finds how a file writes its numbers: the decimal mark, and what stands for no value."""

import polars as pl

from featurestore.errors import UserError
from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.units import SENTINELS
from featurestore.sources.files.cells import as_text
from featurestore.sources.files.numbers import MARKER, decimal_marks

_MOST_MARKERS = 10


def find_decimal(sample: Sample, interview: Interview, columns: list[str]) -> Setting | None:
    """Written down unless commas separate the cells, since a later file may not show it."""
    texts = [sample.column(h) for h in columns if sample.column(h).dtype == pl.String]
    cells = pl.concat(texts).drop_nulls() if texts else pl.Series(dtype=pl.String)
    marked = cells.filter(cells.str.contains(r"^\W*\d[\d\s'.,]*[.,]\d"))
    if not marked.is_empty() and marked.str.contains(r"^[+-]\d{4},\w$").all():
        raise UserError(
            f'{sample.label} has cells like "{marked[0]}", which are a number and a quality code. '
            "Write the project file yourself, with a `query` that takes them apart."
        )
    if not marked.str.contains(",").any() and sample.table.separator in (",", None):
        # Its points are decimal points, whatever an option says of other files.
        return None if interview.has_several_files else interview.given("decimal")
    if marked.is_empty() or sample.table.separator == ",":
        return interview.given("decimal")
    marks = decimal_marks(marked)
    stated = None if marks[1:] else Setting(marks[0], "the only mark that fits every number")
    question = f'Which is the decimal mark in {sample.label}, which has "{marked[0]}"?'
    return interview.prefer("decimal", stated) or interview.inquire("decimal", question, marks)


def find_missing(
    sample: Sample, interview: Interview, columns: list[str], is_dated: pl.Series, is_weather: bool
) -> Setting | None:
    """Markers for no value beyond the usual ones. A word among the numbers is a question."""
    given = interview.given("missing")
    markers = given.items if given else []
    cells = pl.concat(as_text(sample.column(h).filter(is_dated)) for h in columns).drop_nulls()
    words = cells.filter(~cells.str.contains(r"\d")).str.strip_chars().unique().sort()
    known = words.str.to_lowercase().str.contains(MARKER)
    known |= words.str.to_lowercase().is_in([marker.lower() for marker in markers])
    unknown = words.filter(~known).head(_MOST_MARKERS).to_list()
    while unknown:
        question = f"{sample.label} has text among its numbers. Which of it stands for no value?"
        markers += interview.inquire("missing", question, unknown).items
        unknown.remove(markers[-1])
    if is_weather:
        held = set(pl.concat(map(sample.numbers, columns)).unique())
        markers = markers + [f"{number:g}" for number in SENTINELS if number in held]
    return Setting(list(dict.fromkeys(markers)), "no value") if markers else None
