"""Opens the files that `fs init` is given, and tells what kind of cells each column holds."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from featurestore.errors import UserError, suggest
from featurestore.onboarding.drafts import Interview, Setting, option
from featurestore.onboarding.unit_names import load_unit
from featurestore.onboarding.vocabulary import means
from featurestore.project.schema import as_list
from featurestore.sources.files.archives import open_sheets
from featurestore.sources.files.cells import as_text
from featurestore.sources.files.formats import Opening, Sheet
from featurestore.sources.files.headers import plain
from featurestore.sources.files.numbers import MARKER, decimal_marks, read_numbers
from featurestore.sources.files.tables import Table
from featurestore.sources.selection import matches

NO_COLUMN = "none"  # What --issued-at takes for observations that look like forecasts.
NUMBER = r"^[-+(\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)]?$"

_COLUMN_OPTIONS = (
    *("time", "value", "temperature", "series", "station"),
    *("issued_at", "available_at", "registers", "status", "where"),
)
_SAMPLED = 500
_MOST_LABELS = 40
_MOST_SUBHEADINGS = 4


@dataclass(frozen=True)
class Sample:
    """Files with the same columns, as one table of the rows that `where` matches."""

    paths: list[Path]
    table: Table
    where: dict[str, list[str]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.paths[0].name

    @property
    def preamble(self) -> str:
        return self.table.sheets[0].preamble

    @cached_property
    def cells(self) -> pl.DataFrame:
        types = self.table.sheets[0].cells.collect_schema()
        flat = [
            h for h in self.table.headings if not types[h].is_nested() and types[h] != pl.Binary
        ]
        cells = self.table.read({heading: heading for heading in flat})
        for heading, patterns in self.where.items():
            cells = cells.filter(matches(cells[heading].alias("cell"), patterns))
        return cells

    @cached_property
    def texts(self) -> dict[str, pl.Series]:
        """Of each column that has any, filled cells from all through it."""
        texts = {}
        for heading in filter(self.cells.schema.__contains__, self.table.headings):
            column = self.column(heading).drop_nulls()
            text = as_text(column.gather_every(len(column) // _SAMPLED + 1)).str.strip_chars()
            text = text.filter(~text.str.to_lowercase().str.contains(MARKER) & (text != heading))
            if len(text):
                texts[heading] = text
        return texts

    @cached_property
    def labels(self) -> dict[str, list[str]]:
        """The distinct cells of each column of words or codes that has only a few."""
        labels = {}
        for heading, texts in self.texts.items():
            is_code = means(self.title(heading), "status", "zone", "multiplier")
            if (is_code or not self.is_numeric(heading)) and texts.n_unique() <= _MOST_LABELS:
                cells = as_text(self.column(heading).drop_nulls().unique()).str.strip_chars()
                labels[heading] = sorted(set(cells.head(_MOST_LABELS + 1)) - {"", heading})
        return {heading: cells for heading, cells in labels.items() if len(cells) <= _MOST_LABELS}

    def column(self, heading: str) -> pl.Series:
        return self.cells[heading].alias("cell")  # Polars takes some names for patterns.

    def mostly(self, heading: str, pattern: str) -> bool:
        """Units and footers share a column with its data, so not every cell need match."""
        return 2 * self.texts[heading].str.contains(pattern).sum() > len(self.texts[heading])

    def is_numeric(self, heading: str) -> bool:
        return self.mostly(heading, NUMBER)

    def is_all_numbers(self, heading: str) -> bool:
        """Apart from the usual markers for no value, and the rows above the data."""
        text = as_text(self.column(heading).slice(_MOST_SUBHEADINGS)).str.strip_chars()
        return text.str.to_lowercase().str.contains(f"{NUMBER}|{MARKER}").all()

    def numbers(self, heading: str) -> pl.Series:
        """A column's numbers as best they can be read, for evidence. Other cells are null."""
        column = self.column(heading)
        if column.dtype.is_numeric():
            return column.cast(pl.Float64).fill_nan(None)
        text = as_text(column).str.strip_chars()
        text = text.set(~text.str.contains(NUMBER).fill_null(False), None)
        mark = decimal_marks(text.drop_nulls().head(100 * _SAMPLED))[0]
        try:
            return read_numbers(text, mark, None, lambda _, why: UserError(why))
        except UserError:  # The trial reading will say which cell is wrong.
            return text.cast(pl.Float64, strict=False)

    def title(self, heading: str) -> str:
        """A heading with the cells between it and the data, such as a row of units."""
        return " ".join([heading, *self._subheadings.get(heading, [])])

    def legend(self, heading: str) -> str:
        """What the lines above the header say of a column, as in `T = temperature in 0.1 C`."""
        line = re.search(rf"(?m)^\W*{re.escape(heading)}\s*[=:](.*)", self.preamble)
        return line[1] if line else ""

    @cached_property
    def _subheadings(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for row in self.cells.head(_MOST_SUBHEADINGS).iter_rows(named=True):
            cells = {h: str(row[h]).strip() for h in self.table.headings if row.get(h) is not None}
            if any(re.match(r"-?\d[\d\W]*($|[T ])", cell) for cell in cells.values()):
                break
            for heading, cell in cells.items():
                found[heading].append(cell)
        return found

    def find(self, name: str) -> str | None:
        """The heading that a name means, whatever its case and punctuation."""
        alike = (heading for heading in self.table.headings if plain(heading) == plain(name))
        return name if name in self.table.headings else next(alike, None)

    def chosen(self, interview: Interview, key: str) -> Setting | None:
        """Of the columns that an option names, those that these files have."""
        given = interview.given(key)
        names = [n for n in (given.items if given else []) if all(map(self.find, n.split("..")))]
        found = [self.find(name) or name for name in names]
        return (
            Setting(found if len(found) > 1 else found[0], given.why) if given and found else None
        )

    def of_each_file(self) -> list["Sample"]:
        sheets = self.table.sheets
        return [
            Sample(
                [path], Table.of([s for s in sheets if s.label.startswith(str(path))]), self.where
            )
            for path in self.paths
        ]


def open_samples(paths: list[Path], interview: Interview) -> list[Sample]:
    """Tables with the same headings, and the same unit above them, are one sample."""
    named = {key: as_list(interview.options.get(key, [])) for key in _COLUMN_OPTIONS}
    named["where"] = [pair.partition("=")[0] for pair in named["where"]]
    for key, answers in {"issued_at": [NO_COLUMN], "registers": ["yes", "no"]}.items():
        named[key] = [name for name in named[key] if name not in answers]
    sheet, encoding = (str(interview.options.get(k, "")) or None for k in ("sheet", "encoding"))
    opening = Opening([name for names in named.values() for name in names], sheet, encoding)
    groups: dict[object, dict[Path, list[Sheet]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        for one in _data_among(open_sheets(path, opening), opening):
            groups[frozenset(map(plain, one.headings)), load_unit(one.preamble)][path].append(one)
    samples = [
        Sample(list(group), Table.of([one for sheets in group.values() for one in sheets]))
        for group in groups.values()
    ]
    for key, names in named.items():
        for name in (end for span in names for end in span.split("..")):
            if not any(sample.find(name) for sample in samples):
                headings = [heading for sample in samples for heading in sample.table.headings]
                problem = f'there is no column "{name}". {suggest(name, headings)}'
                raise UserError(f"{option(key)}: {problem}")
    return samples


def _data_among(sheets: list[Sheet], opening: Opening) -> list[Sheet]:
    """An archive may also hold lists of stations and the like, whose headings name no measure."""
    wanted = set(map(plain, opening.wanted))

    def has_data(sheet: Sheet) -> bool:
        measures = ("load", "temperature", "temperature at a station")
        return any(means(h, *measures) or plain(h) in wanted for h in sheet.headings)

    if len({tuple(sheet.headings) for sheet in sheets}) == 1:
        return sheets
    if telling := [sheet for sheet in sheets if has_data(sheet)]:
        return telling
    longest = max(sheets, key=lambda sheet: sheet.cells.select(pl.len()).collect().item())
    return [sheet for sheet in sheets if sheet.headings == longest.headings]
