"""`fs explain`: what a run's model relies on, and what made one forecast.

Both ask the model about altered rows, so they work for any model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import polars as pl

from featurestore.backtest.periods import Period, folds, refit_span
from featurestore.compute.progress import track
from featurestore.datasets.tasks import task_spine
from featurestore.datasets.training_sets import calendar_covering
from featurestore.errors import UserError, some, suggest, utc_text
from featurestore.features.definitions import Feature, Lag, Lead, State
from featurestore.features.totals import read_totals
from featurestore.forecast.targets import nearest_targets
from featurestore.models.base import Fitted, Model
from featurestore.models.rows import Floats, Rows
from featurestore.project import DAY, Duration
from featurestore.runs.refitting import CurrentFits, current_fits
from featurestore.runs.saved import Run
from featurestore.stages.case import Case, case_as_of
from featurestore.stages.fallbacks import fallbacks_of
from featurestore.stages.forecasting import fit, forecast
from featurestore.stages.model_files import SavedFits, reading_model
from featurestore.stages.norms import Norms
from featurestore.stages.reader import Reader
from featurestore.storage.database import frame
from featurestore.storage.results import Results

GROUPS = ["calendar", "weather", "load"]
MOST_SERIES = 5
_SHUFFLED_ROWS, _USUAL_ROWS, _USUAL_DAYS = 1500, 32, 365


@dataclass(frozen=True)
class Explanation:
    """`table` has a row per feature and group, or per target of the forecast `issued_at` a time.

    `stations` has (series, station, weight) where the fit that is explained learned such weights.
    """

    run_id: int
    task: str
    model: str
    weather: str
    unit: str
    series: list[str]
    issued_at: datetime | None
    table: pl.DataFrame
    stations: pl.DataFrame
    timezone: str
    notes: list[str]


_Explained = tuple[pl.DataFrame, Norms]  # One series' table, and what its fit learned.


def importance(run: Run, reader: Reader, series: list[str]) -> Explanation:
    """What the reader's one model relies on: permutation importance over the run's backtest."""
    found, notes = _each(reader, series, partial(_importance, run, reader))
    if not found:
        raise UserError(
            f"Run {run.run_id}'s test has too few complete rows of those series to shuffle. "
            "Choose other --series, or explain one forecast with --at."
        )
    means = pl.concat(table for table, _ in found.values())
    means = means.group_by("feature", "group", maintain_order=True).mean()
    table = means.sort("percent", "mae_increase", descending=True, maintain_order=True)
    return Explanation(**_about(run, reader, found), issued_at=None, table=table, notes=notes)


def parts(
    results: Results, run: Run, reader: Reader, series: list[str], at: datetime
) -> Explanation:
    """What made the forecast that the reader's one model issued `at` a time."""
    fits = (
        current_fits(results, run, reader) if at >= run.cut_off else CurrentFits(None, frozenset())
    )
    with reading_model(fits.file) as saved:
        found, notes = _each(reader, series, partial(_parts, run, reader, saved, at))
    if not found:
        raise UserError(
            f"No load of those series was known at {utc_text(at)}. Choose a later --at."
        )
    notes += [*fits.notes, *fits.warnings]
    table = pl.concat(table for table, _ in found.values())
    return Explanation(**_about(run, reader, found), issued_at=at, table=table, notes=notes)


def _each(
    reader: Reader, series: list[str], explain: Callable[[str], _Explained | None]
) -> tuple[dict[str, _Explained], list[str]]:
    """The table of each series that has one, by default of the first few; and any notes."""
    task, known, notes = reader.problem.task.key, reader.problem.series, []
    if unknown := sorted(set(series) - set(known)):
        name = unknown[0]
        raise UserError(f'The task {task} has no series "{name}". {suggest(name, known)}')
    totals = read_totals(reader.db)
    if name := next((name for name in series if name in totals.parts), ""):
        raise UserError(
            f'The total "{name}" has no model of its own: its forecast adds up those of '
            f"{some(totals.parts[name])}. Explain one of them with --series."
        )
    known = [name for name in known if name not in totals.parts]
    if not series and len(known) > MOST_SERIES:
        notes.append(f"This is for {MOST_SERIES} of {len(known)} series. Choose with --series.")
    names = list(dict.fromkeys(series)) or known[:MOST_SERIES]
    tables = {name: explain(name) for name in track(names, "Explaining")}
    return {name: table for name, table in tables.items() if table is not None}, notes


def _about(run: Run, reader: Reader, found: dict[str, _Explained]) -> dict[str, Any]:
    [model], unit = reader.problem.models, reader.problem.unit
    weights = [
        (series, station, weight)
        for series, (_, norms) in found.items()
        if norms.stations
        for station, weight in norms.stations.weights.items()
        if round(weight, 2)
    ]
    schema = {"series": pl.String, "station": pl.String, "weight": pl.Float64}
    stations = pl.DataFrame(weights, schema, orient="row")
    return {
        "run_id": run.run_id,
        "task": run.task,
        "model": model,
        "weather": run.weather,
        "unit": unit,
        "series": list(found),
        "stations": stations.sort(
            "series", "weight", descending=[False, True], maintain_order=True
        ),
        "timezone": str(reader.problem.project.timezone),
    }


def _forecasts(
    model: Model, case: Case, fitted: Fitted | None, variants: list[pl.DataFrame]
) -> Floats:
    """The case's forecasts for altered rows: a row of them for each of the equally long frames."""
    table = pl.concat(variants).with_row_index("variant")
    table = table.sort("issued_at", "target_at", maintain_order=True)
    asked = replace(case.asked, table=table)
    altered = replace(case, asked=asked, as_stored=asked)
    found = forecast(model, [(altered, fitted)])["forecast"]
    return found.gather(table["variant"].arg_sort()).to_numpy().reshape(len(variants), -1)


def _complete(rows: Rows) -> pl.DataFrame:
    """The rows that are no fallbacks."""
    return rows.where(fallbacks_of(rows) == 0).table


def _cause(feature: Feature, has_target_weather: bool) -> str:
    """The group that a feature's effect is counted with.

    Earlier days' weather goes with their load, since it tells how unusual that load was. So do
    users' own features, which describe the time of the issue.
    """
    if feature.group == "weather" and has_target_weather:
        match feature.definition:
            case Lag(span=Duration(seconds=seconds)) if seconds >= DAY:
                return "load"
            case State():
                return "load"
    return "load" if feature.group == "custom" else feature.group


def _columns(features: list[Feature], group_of: Callable[[Feature], str]) -> dict[str, list[str]]:
    """Each group's columns. With the load go the last known values, which `issue` points to."""
    columns: dict[str, list[str]] = {group: [] for group in GROUPS}
    for feature in features:
        if feature.definition != Lead():
            columns.setdefault(group_of(feature), []).append(feature.name)
    columns["load"] += ["issue"] if columns["load"] else []
    return columns


def _importance(run: Run, reader: Reader, series: str) -> _Explained | None:
    """How much the backtest's MAE rises when a feature, or a whole group, is shuffled."""
    problem, rows = reader.problem, reader.of_series(series)
    [model] = problem.models.values()
    [fold] = folds(reader, Period(run.test_from, run.test_to, cold_start=False), None)
    case = case_as_of(reader, series, rows, fold.cut_off, fold.holds(rows, problem.zones[series]))
    tested, random = _complete(case.asked), np.random.default_rng(0)
    if tested.height < 2:
        return None
    tested = tested[random.permutation(tested.height)[:_SHUFFLED_ROWS]]
    others = tested[np.roll(np.arange(tested.height), 1)]
    groups = _columns(problem.features, lambda feature: feature.group)
    shuffles = {(f"all {group}", group): names for group, names in groups.items() if names}
    shuffles |= {(f.name, f.group): [f.name] for f in problem.features}
    variants = [tested.with_columns(others[columns]) for columns in shuffles.values()]
    errors = (
        _forecasts(model, case, fit(model, case), [tested, *variants]) - tested["actual"].to_numpy()
    )
    plain, *shuffled = np.nanmean(np.abs(errors), axis=1)
    increase = np.array(shuffled) - plain
    table = pl.DataFrame(list(shuffles), ["feature", "group"], orient="row").with_columns(
        mae_increase=increase, percent=100 * increase / max(plain, 1e-12)
    )
    return table, case.norms


def _parts(
    run: Run, reader: Reader, saved: SavedFits, at: datetime, series: str
) -> _Explained | None:
    """Each group's Shapley value, against the same time of day on other days of the last year."""
    db, problem = reader.db, reader.problem
    [model] = problem.models.values()
    targets = nearest_targets(problem.only([series]), at)
    local_times = targets.select("target_at", "local_time")
    targets = targets.select("series", "target_at", issued_at=pl.lit(at), is_asked=True)
    history = frame(db, task_spine(problem.task, [series])).filter(pl.col("issued_at") < at)
    calendar = calendar_covering(db, problem.project, targets["target_at"])
    own = Reader(db, problem.only([series]), calendar)
    rows = own.read(pl.concat([history, targets], how="diagonal"))
    cut_off = run.cut_off if at >= run.cut_off else _cut_off_then(run, reader, at)
    is_asked = pl.col("is_asked").fill_null(False) & pl.col(rows.own("age_hours")).is_not_null()
    case = case_as_of(own, series, rows, cut_off, is_asked)
    asked, usual = case.asked.table, _complete(case.training())
    if asked.is_empty() or usual.is_empty():
        return None

    actual = asked[np.repeat(np.arange(asked.height), _USUAL_ROWS)]
    others = _at_same_times(usual, actual["minute_of_day"])
    groups = _columns(
        problem.features, lambda feature: _cause(feature, case.norms.profile.has_target_weather)
    )
    kept = [frozenset(c) for size in range(len(GROUPS) + 1) for c in combinations(GROUPS, size)]
    variants = [
        actual.with_columns(others[n] for g in GROUPS if g not in own for n in groups[g])
        for own in kept
    ]
    fitted = saved.fitted(series) or fit(model, case)
    means = (
        _forecasts(model, case, fitted, variants).reshape(len(kept), -1, _USUAL_ROWS).mean(axis=2)
    )
    worth = dict(zip(kept, means, strict=True))
    shares = {
        group: sum(
            (worth[own | {group}] - worth[own]) / (len(GROUPS) * comb(len(GROUPS) - 1, len(own)))
            for own in kept
            if group not in own
        )
        for group in GROUPS
    }
    table = asked.select("series", "target_at", usual=means[0], **shares, forecast=means[-1])
    return table.join(local_times, on="target_at", maintain_order="left"), case.norms


def _cut_off_then(run: Run, reader: Reader, at: datetime) -> datetime:
    """That of the backtest's fit for that time; before the test, of a fit made at that time."""
    fits = folds(
        reader, Period(run.test_from, run.test_to, cold_start=False), refit_span(run.refit)
    )
    return next(
        (fold.cut_off for fold in reversed(fits) if fold.start <= at), reader.newest_label(at)
    )


def _at_same_times(rows: pl.DataFrame, minutes: pl.Series) -> pl.DataFrame:
    """For each minute of the day a row of the last year at that time, or the nearest time."""
    target_at = pl.col("target_at")
    rows = rows.filter(target_at > target_at.max() - pl.duration(days=_USUAL_DAYS))
    rows = rows.sort("minute_of_day", (target_at.dt.epoch("d") % 7), maintain_order=True)
    found = rows["minute_of_day"].to_numpy()
    nearest = found[found.searchsorted(minutes.to_numpy()).clip(max=len(found) - 1)]
    first, end = found.searchsorted(nearest), found.searchsorted(nearest, "right")
    # Evenly over the weekdays and the year, and the same days for every target.
    draws = (np.arange(len(minutes)) % _USUAL_ROWS + 0.5) / _USUAL_ROWS
    return rows[pl.Series(first + (draws * (end - first)).astype(np.int64))]
