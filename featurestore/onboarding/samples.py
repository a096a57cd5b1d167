"""Files with the same columns, and what kind of cells each column holds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.project.schema import as_list
from featurestore.sources.files.cells import as_text
from featurestore.sources.files.headers import plain
from featurestore.sources.files.numbers import MARKER
from featurestore.sources.files.tables import Table

_SAMPLED = 500


@dataclass(frozen=True)
class Sample:
    paths: list[Path]
    table: Table

    @property
    def label(self) -> str:
        return self.paths[0].name

    @cached_property
    def cells(self) -> pl.DataFrame:
        types = self.table.sheets[0].cells.collect_schema()
        flat = [
            h for h in self.table.headings if not types[h].is_nested() and types[h] != pl.Binary
        ]
        return self.table.read({heading: heading for heading in flat})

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

    def column(self, heading: str) -> pl.Series:
        return self.cells[heading].alias("cell")  # Polars takes some names for patterns.

    def mostly(self, heading: str, pattern: str) -> bool:
        """Units and footers share a column with its data, so not every cell need match."""
        return 2 * self.texts[heading].str.contains(pattern).sum() > len(self.texts[heading])

    def is_numeric(self, heading: str) -> bool:
        return self.mostly(heading, r"^[-+(\u2212]?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?[-)]?$")

    def chosen(self, interview: Interview, key: str) -> Setting | None:
        """Of the columns that an option names, those that these files have."""
        if not (given := interview.given(key)):
            return None
        headings = {plain(heading): heading for heading in self.table.headings}
        found = [
            name if name in self.table.headings else headings.get(plain(name), name)
            for name in as_list(given.value)
            if all(plain(end) in headings for end in name.split(".."))
        ]
        return Setting(found if len(found) > 1 else found[0], given.why) if found else None
