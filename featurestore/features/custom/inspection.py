"""Reads a user's feature for steps that look ahead, which a sample of rows could miss.

A step that plainly reads later rows is refused. A feature whose steps all keep to earlier rows is
*causal*: one run over a series gives every moment's value. Any other is run once for each moment,
on that moment's lookback alone, so that there are no later rows for it to read.
"""

from dataclasses import dataclass

import polars as pl

from featurestore.features.custom.concerns import Concern
from featurestore.features.custom.mismatches import UnsoundError
from featurestore.features.custom.readings import known_readings
from featurestore.features.custom.runner import Runner
from featurestore.features.custom.sql_steps import sql_concerns
from featurestore.project import CustomFeature, Project
from featurestore.storage.database import Connection


@dataclass(frozen=True)
class Inspection:
    """The steps of a feature that are not known to keep to the current row and earlier ones."""

    concerns: list[Concern]

    @property
    def is_causal(self) -> bool:
        return not self.concerns

    def refuse_leaks(self) -> None:
        if leak := next((concern for concern in self.concerns if concern.is_leak), None):
            raise UnsoundError(
                f"Its {leak.step} reads later rows, and so leaks the future. Use only the current "
                "row and earlier ones."
            )


def inspect(db: Connection, project: Project, runner: Runner, feature: CustomFeature) -> Inspection:
    if not feature.is_python:
        return Inspection(list(sql_concerns(db, feature.text)))
    nothing = pl.DataFrame({"piece": 0, "series": "", "first": 0, "last": -1, "known_at": 0})
    return Inspection(
        runner.concerns(feature, known_readings(db, project, feature, nothing).schema)
    )
