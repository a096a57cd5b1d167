"""`fs explain`: what a run's model relies on, and what made one forecast.

Both ask the model about altered rows, so they work for any model.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import combinations
from math import comb

import numpy as np
import polars as pl

from featurestore.backtest.periods import Period, refit_span, stretches
from featurestore.compute.progress import track
from featurestore.datasets.tasks import task_spine
from featurestore.datasets.training_sets import calendar_covering
from featurestore.errors import UserError, suggest
from featurestore.features.catalog import Feature, Lag, State
from featurestore.forecast.targets import nearest_targets
from featurestore.models.base import Floats, Rows
from featurestore.project import DAY, Duration
from featurestore.runs.saved import Run
from featurestore.stages.examples import Examples
from featurestore.stages.forecaster import Forecaster
from featurestore.stages.model_files import reading_model

GROUPS = ["calendar", "weather", "load"]
MOST_SERIES = 5
_SHUFFLED_ROWS, _USUAL_ROWS, _USUAL_DAYS = 1500, 32, 365
_NO_LABEL = {"first_actual": None, "first_actual_at": None}


@dataclass(frozen=True)
class Explanation:
    """`table` has a row per feature and group, or per target of the forecast `issued_at` a time."""

    run_id: int
    task: str
    model: str
    weather: str
    unit: str
    series: list[str]
    issued_at: datetime | None
    table: pl.DataFrame
    notes: list[str]


def explain(run: Run, examples: Examples, series: list[str], at: datetime | None) -> Explanation:
    """For the one model of `examples`."""
    known, notes = examples.series, []
    for name in sorted(set(series) - set(known)):
        raise UserError(f'The task {run.task} has no series "{name}". {suggest(name, known)}')
    if not series and len(known) > MOST_SERIES:
        notes.append(f"This is for {MOST_SERIES} of {len(known)} series. Choose with --series.")
    names = list(dict.fromkeys(series)) or known[:MOST_SERIES]
    found = {
        name: part
        for name in track(names, "Explaining")
        if (part := _parts(run, examples, name, at) if at else _importance(run, examples, name))
        is not None
    }
    if not found:
        raise UserError(
            f"No load of {', '.join(names)} was known at {at:%Y-%m-%dT%H:%MZ}. Choose a later --at."
            if at
            else f"Run {run.run_id}'s test has too few complete rows of {', '.join(names)} to "
            "shuffle. Choose other --series, or explain one forecast with --at."
        )
    table = pl.concat(found.values())
    if not at:
        means = table.group_by("feature", "group", maintain_order=True).mean()
        table = means.sort("percent", "mae_increase", descending=True, maintain_order=True)
    (model,) = examples.models
    about = (run.run_id, run.task, model, run.weather, examples.unit)
    return Explanation(*about, list(found), at, table, notes)


@dataclass(frozen=True)
class _Subject:
    """A fit, with the rows that it learned from and those that it updates itself on."""

    forecaster: Forecaster
    fit_rows: Rows
    later: Rows

    def forecasts(self, variants: list[pl.DataFrame]) -> Floats:
        """A row for each of the equally long frames. Nothing is learned from them."""
        asked = pl.concat(variants).with_columns(**_NO_LABEL).with_row_index("variant")
        table = pl.concat([self.later.table, asked], how="diagonal_relaxed").sort(
            "issued_at", "target_at", maintain_order=True
        )
        is_asked = pl.col("variant").is_not_null()
        rows = replace(self.later, table=table)
        found = self.forecaster.predict(rows, is_asked, lambda: self.fit_rows)["forecast"]
        order = table["variant"].drop_nulls().arg_sort()
        return found.gather(order).to_numpy().reshape(len(variants), -1)

    def complete(self, rows: Rows) -> pl.DataFrame:
        return rows.table.filter(self.forecaster.usual.lacks(rows) == "")

    def cause(self, feature: Feature) -> str:
        """Earlier days' weather goes with their load: it tells how unusual that load was.

        So do users' own features, which describe the time of the issue.
        """
        if feature.group == "weather" and self.forecaster.usual.has_target_weather:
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
        if feature.name != "lead_hours":
            columns.setdefault(group_of(feature), []).append(feature.name)
    columns["load"] += ["issue"] if columns["load"] else []
    return columns


def _importance(run: Run, examples: Examples, series: str) -> pl.DataFrame | None:
    """How much the backtest's MAE rises when a feature, or a whole group, is shuffled."""
    period, (model,) = Period(run.test_from, run.test_to, False), examples.models.values()
    (stretch,) = stretches(examples, period, None)
    wanted = stretch.holds(period, examples.zones[series])
    if (rows := examples.read(task_spine(examples.task, [series])).get(series)) is None:
        return None
    fit_rows, later, _ = examples.split(rows, stretch.cut_off, wanted)
    subject = _Subject(Forecaster.fit(model, fit_rows), fit_rows, later)
    tested, random = subject.complete(later.where(wanted)), np.random.default_rng(0)
    if tested.height < 2:
        return None
    tested = tested[random.permutation(tested.height)[:_SHUFFLED_ROWS]]
    others = tested[np.roll(np.arange(tested.height), 1)]
    groups = _columns(examples.features, lambda feature: feature.group)
    shuffles = {(f"all {group}", group): names for group, names in groups.items() if names}
    shuffles |= {(f.name, f.group): [f.name] for f in examples.features}
    variants = [tested.with_columns(others[columns]) for columns in shuffles.values()]
    errors = subject.forecasts([tested, *variants]) - tested["actual"].to_numpy()
    plain, *shuffled = np.nanmean(np.abs(errors), axis=1)
    increase = np.array(shuffled) - plain
    return pl.DataFrame(list(shuffles), ["feature", "group"], orient="row").with_columns(
        mae_increase=increase, percent=100 * increase / max(plain, 1e-12)
    )


def _parts(run: Run, examples: Examples, series: str, at: datetime) -> pl.DataFrame | None:
    """Each group's Shapley value, against the same time of day on other days of the last year."""
    task, ((label, model),) = examples.task, examples.models.items()
    targets = nearest_targets(examples, at).filter(series=series)
    targets = targets.select("series", "target_at", issued_at=pl.lit(at), is_asked=True)
    history = f"select *, false as is_asked from ({task_spine(task, [series])})"
    spine = f"{history} union all by name from issue_rows"
    calendar = calendar_covering(examples.db, examples.project, targets["target_at"])
    rows = examples.read(spine, calendar, issue_rows=targets).get(series)
    if rows is None:
        return None
    is_asked = pl.col("is_asked")
    cut_off = run.cut_off if at >= run.cut_off else _cut_off_then(run, examples, at)
    fit_rows, later, _ = examples.split(
        rows.where(~is_asked), cut_off, pl.col("issued_at").is_between(cut_off, at)
    )
    with reading_model(run.checked_file(label), model) as fits:
        saved = fits.forecaster(series) if cut_off == run.cut_off else None
    subject = _Subject(saved or Forecaster.fit(model, fit_rows), fit_rows, later)
    asked = rows.table.filter(is_asked, pl.col(rows.own("age_hours")).is_not_null())
    usual = subject.complete(fit_rows)
    if asked.is_empty() or usual.is_empty():
        return None

    actual = asked[np.repeat(np.arange(asked.height), _USUAL_ROWS)]
    others = _at_same_times(usual, actual["minute_of_day"])
    groups = _columns(examples.features, subject.cause)
    kept = [frozenset(c) for size in range(len(GROUPS) + 1) for c in combinations(GROUPS, size)]
    variants = [
        actual.with_columns(others[n] for g in GROUPS if g not in own for n in groups[g])
        for own in kept
    ]
    means = subject.forecasts(variants).reshape(len(kept), -1, _USUAL_ROWS).mean(axis=2)
    worth = dict(zip(kept, means, strict=True))
    shares = {
        group: sum(
            (worth[own | {group}] - worth[own]) / (len(GROUPS) * comb(len(GROUPS) - 1, len(own)))
            for own in kept
            if group not in own
        )
        for group in GROUPS
    }
    return asked.select("series", "target_at", usual=means[0], **shares, forecast=means[-1])


def _cut_off_then(run: Run, examples: Examples, at: datetime) -> datetime:
    """That of the backtest's fit for that time; before the test, of a fit made at that time."""
    fits = stretches(examples, Period(run.test_from, run.test_to, False), refit_span(run.refit))
    return next((s.cut_off for s in reversed(fits) if s.start <= at), examples.newest_label(at))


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
