"""An outlook's rows: those to fit on and those to forecast, with the features that both can have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from featurestore.datasets.joining import joined
from featurestore.errors import UserError
from featurestore.features.definitions import Derived, Feature, Lead
from featurestore.features.derived import with_derived, with_inputs
from featurestore.features.join import Join
from featurestore.forecast.outlook.fits import days_back
from featurestore.forecast.outlook.request import Request
from featurestore.forecast.outlook.weather import (
    Scenarios,
    Tracks,
    measure_of,
    observed,
    weather_columns,
)
from featurestore.models.rows import Flags, Integers, Rows
from featurestore.stages.case import Case
from featurestore.stages.history import SeriesHistory
from featurestore.stages.reader import Reader

_FEWEST_DAYS = 330  # Of the year's dates.
_MOST_MISSING = 0.02  # An input that is unknown at more of the targets is left out.
_EVER = datetime(9000, 1, 1, tzinfo=UTC)
# Without recent load the lead means nothing, so all rows have the same.
_ONE_LEAD = pl.lit(24.0).alias("lead_hours")


def is_planned(feature: Feature) -> bool:
    """Whether a feature is of the calendar, or is published ahead."""
    return feature.group in ("calendar", "known_ahead") and feature.definition != Lead()


def is_known_ahead(feature: Feature) -> bool:
    """Whether a feature needs nothing from near the issue, given the weather around its target."""
    if isinstance(feature.definition, Derived):
        return all(map(is_known_ahead, feature.definition.inputs))
    return is_planned(feature) or measure_of(feature) is not None


def is_a_year(rows: Rows) -> bool:
    """Whether the rows have nearly every day of the year."""
    return len(np.unique(days_back(rows) % 365)) >= _FEWEST_DAYS


def steps_of(history: SeriesHistory, rows: Rows) -> Integers:
    return history.clock.step_at(rows.times("target_at").view(np.int64))


@dataclass(frozen=True)
class Inputs:
    """One series' rows. `training` has its weather, and `asked` waits for a scenario's.

    There are no `scenarios` without a year of weather, though the task `wants_weather`.
    """

    history: SeriesHistory
    training: Rows
    asked: Rows
    scenarios: Scenarios | None
    wants_weather: bool

    @staticmethod
    def of(
        reader: Reader, case: Case, features: list[Feature], targets: pl.DataFrame, request: Request
    ) -> "Inputs":
        history, training = reader.history(case.series), case.training().with_columns(_ONE_LEAD)
        join = Join(history.project.interval, "past", reader.calendar)
        table = joined(reader.db, join, targets, list(filter(is_planned, reader.columns)))
        no_load = np.full_like(training.recent[:1], np.nan)
        asked = replace(training, table=table.with_columns(_ONE_LEAD, issue=0), recent=no_load)

        wanted = {measure_of(feature) for feature in with_inputs(features)} - {None}
        known = observed(history, case.norms, request.at)
        # A year that the user names may be one that was still to come.
        other = known if request.weather == "history" else observed(history, case.norms, _EVER)
        scenarios = Scenarios(history, other, steps_of(history, asked), request.weather)
        steps = steps_of(history, training)
        has_value = {name: ~np.isnan(track.at(steps)) for name, track in known.items()}
        known = {
            name: track
            for name, track in known.items()
            if name in wanted
            and is_a_year(training.where(has_value[name]))
            and scenarios.share_missing(name) <= _MOST_MISSING
        }
        _check_options(request, case.series, known)
        if known:
            training = training.where(has_value[next(iter(known))])
        usable = [feature for feature in features if _is_usable(feature, asked, known)]
        return Inputs(
            history,
            _with_weather(history, replace(training, features=usable), known),
            replace(asked, features=usable),
            replace(scenarios, tracks={name: other[name] for name in known}) if known else None,
            bool(wanted),
        )

    def each(self, warmer_by: float) -> Iterator[Rows]:
        """The rows to forecast in each scenario."""
        for number in range(self.scenarios.count if self.scenarios else 1):
            tracks = self.scenarios.scenario(number, warmer_by) if self.scenarios else {}
            yield _with_weather(self.history, self.asked, tracks)

    def lacks_weather(self) -> Flags:
        """Whether each row does without the weather that was asked for."""
        if self.scenarios:
            return self.scenarios.borrowed()
        return np.full(len(self.asked), self.wants_weather)


def _check_options(request: Request, series: str, tracks: Tracks) -> None:
    """Refuses an option that would change nothing."""
    cause = f"would change nothing: {series} has no year of load beside a feature of the observed"
    if request.warmer_by and "temperature" not in tracks:
        raise UserError(f"--shift-temperature {cause} temperature. Leave it out, or add weather.")
    if request.weather != "history" and not tracks:
        raise UserError(f"--weather {request.weather} {cause} weather. Leave it out, or add some.")


def _is_usable(feature: Feature, asked: Rows, tracks: Tracks) -> bool:
    if isinstance(feature.definition, Derived):
        return all(_is_usable(one, asked, tracks) for one in feature.definition.inputs)
    if measure := measure_of(feature):
        return measure in tracks
    return feature.is_text or asked.table[feature.name].null_count() <= _MOST_MISSING * len(asked)


def _with_weather(history: SeriesHistory, rows: Rows, tracks: Tracks) -> Rows:
    columns = weather_columns(history, tracks, with_inputs(rows.features), steps_of(history, rows))
    return replace(rows, table=with_derived(rows.table.with_columns(*columns), rows.features))
