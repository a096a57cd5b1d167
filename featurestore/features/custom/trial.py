"""Tries a user's feature on a few series, to see that each row depends only on what it may.

At sampled rows, its value over the whole series must equal its value over that row's lookback alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from featurestore.errors import UserError
from featurestore.features.custom.inspection import Inspection, inspect
from featurestore.features.custom.mismatches import (
    Cause,
    Mismatch,
    UnsoundError,
    differing,
    typical_size,
)
from featurestore.features.custom.readings import known_readings, measures_in, steps_back
from featurestore.features.custom.runner import CHANGING_COLUMNS, ROWS_PER_RUN, Runner
from featurestore.features.custom.samples import sampled_rows, sampled_series, with_spikes_and_gaps
from featurestore.history.grid import MICROSECONDS
from featurestore.project import DAY, CustomFeature, Project
from featurestore.storage.database import Connection

_SERIES_TRIED = 3
_SPARE_DAYS = 30
_ALL_KNOWN = 7000 * 365 * DAY * MICROSECONDS


@dataclass(frozen=True)
class FeatureTrial:
    """All the checks that a user's feature must pass before it is published."""

    db: Connection
    project: Project
    runner: Runner
    feature: CustomFeature
    seed: int = 0

    @cached_property
    def inspection(self) -> Inspection:
        return inspect(self.db, self.project, self.runner, self.feature)

    def run(self, *, recent: bool = False) -> tuple[str, ...]:
        """Its columns, if it passes. With `recent`, only the series' last weeks are tried."""
        found: dict[str, Mismatch] = {}
        for sample in self._samples(recent):
            for mismatch in sample.mismatches(self.seed):
                found.setdefault(mismatch.column, mismatch)
            if len(found) == sample.results.width:
                break
        if found:  # A row that shows the fault says more than the name of a step does.
            mismatches = list(found.values())
            raise UnsoundError(" ".join(mismatch.message for mismatch in mismatches), mismatches)
        self.inspection.refuse_leaks()
        return tuple(sample.results.columns)

    def _samples(self, recent: bool) -> Iterator["_Sample"]:
        interval, back = self.project.interval, steps_back(self.feature, self.project)
        last_weeks = 2 * back + _SPARE_DAYS * DAY // interval.seconds
        length = last_weeks if recent else ROWS_PER_RUN
        spans = sampled_series(self.db, _SERIES_TRIED, self.seed, self.feature.text).with_columns(
            first=pl.max_horizontal("first", pl.col("last") - length),
            piece="series",
            known_at=_ALL_KNOWN,
        )
        if spans.is_empty():
            raise UserError("There is no load to try it on yet.")
        readings = known_readings(self.db, self.project, self.feature, spans)
        measures = measures_in(readings, self.project)
        each_series = readings.with_columns(series="series_name").partition_by("series")
        for own in each_series:
            yield _Sample(self, own, measures)
        last = each_series[-1].tail(last_weeks)
        made_up = with_spikes_and_gaps(last, measures, interval, self.seed)
        yield _Sample(self, made_up, measures, is_made_up=True)


@dataclass(frozen=True)
class _Sample:
    """One series' readings, and the ways to run the feature on them."""

    trial: FeatureTrial
    readings: pl.DataFrame
    measures: list[str]
    is_made_up: bool = False

    @cached_property
    def results(self) -> pl.DataFrame:
        """From one run over the whole series."""
        return self._run(self.readings)

    def mismatches(self, seed: int) -> Iterator[Mismatch]:
        cuts = self._cuts(sampled_rows(self.readings, self.measures, self.results, seed))
        in_pieces = self.trial.runner.run_on_each(self.trial.feature, self.readings, cuts)
        in_company = self._in_company()
        if not self.results.columns == in_pieces.columns == in_company.columns:
            raise UserError(CHANGING_COLUMNS)
        for whole in self.results:
            name, size = whole.name, typical_size(whole)
            compared = cuts.with_columns(whole=whole.gather(cuts["last"]), alone=in_pieces[name])
            wrong = compared[differing(compared["alone"], compared["whole"], size)]
            if wrong.height:
                telling = wrong.drop_nulls("whole") if wrong["whole"].count() else wrong
                first, last, alone = telling["first", "last", "alone"].row(telling.height // 2)
                yield self._with_cause(whole, first, last, alone)
            elif len(rows := differing(in_company[name], whole, size)):
                row = rows[0]
                yield self._mismatch("others", name, row, (in_company[name][row], whole[row]))

    def _with_cause(self, whole: pl.Series, first: int, last: int, in_pieces: object) -> Mismatch:
        """Each run differs from the one before it in one way, which names the cause."""
        runs: dict[Cause, tuple[pl.DataFrame, int]] = {
            "unstable": (self.readings, last),
            "future": (self.readings[: last + 1], last),
            "lookback": (self.readings[first : last + 1], last - first),
        }
        for cause, (rows, row) in runs.items():
            other = self._run(rows)[whole.name].slice(row, 1)
            if len(differing(whole.slice(last, 1), other, typical_size(whole))):
                return self._mismatch(cause, whole.name, last, (whole[last], other[0]))
        return self._mismatch("others", whole.name, last, (in_pieces, whole[last]))

    def _mismatch(
        self, cause: Cause, column: str, row: int, values: tuple[object, object]
    ) -> Mismatch:
        series, at = self.readings["series", "valid_at"].row(row)
        file = self.trial.feature.file
        return Mismatch(cause, column, series, at, *values, file, in_trial_gap=self.is_made_up)

    def _cuts(self, rows: pl.Series) -> pl.DataFrame:
        """(first, last): each row's lookback."""
        # Only observed rows are ever stored, so the lookback counts from the last of those.
        row = pl.int_range(pl.len())
        observed = pl.when(pl.col("quality") == "observed").then(row).forward_fill().fill_null(0)
        return self.readings.select(first=(observed - self._back).clip(0), last=row)[rows]

    def _in_company(self) -> pl.DataFrame:
        """Its values between two other series."""
        other = self.readings.with_columns(pl.col(self.measures) * 1.7 + 11)
        parts = [other.tail(self._back + 200), self.readings, other.head(self._back + 200)]
        rows = pl.concat(
            part.with_columns(series=pl.col("series") + f" #{n}") for n, part in enumerate(parts)
        )
        return self._run(rows).slice(parts[0].height, self.readings.height)

    def _run(self, readings: pl.DataFrame) -> pl.DataFrame:
        return self.trial.runner.run(self.trial.feature, readings)

    @property
    def _back(self) -> int:
        return steps_back(self.trial.feature, self.trial.project)
