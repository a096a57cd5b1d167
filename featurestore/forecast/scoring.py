"""`fs score`: stored forecasts against the actuals that have arrived since."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import polars as pl

from featurestore.backtest.external import notes_on_external, with_external
from featurestore.backtest.scores import quantile_columns, score
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.training_sets import Days
from featurestore.errors import UserError
from featurestore.features.totals import read_totals
from featurestore.forecast.drift import drifts
from featurestore.forecast.weather_errors import weather_split
from featurestore.models.registry import parse_model
from featurestore.project import Project, Task
from featurestore.runs.comparing import Comparison, bottom_rows, diebold_mariano
from featurestore.sql import statement
from featurestore.stages.problem import Problem, zones_of
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection, frame, store_path
from featurestore.storage.results import RESULTS, Results

_BASELINES = ["persistence", "last_week"]
_TARGET = ["series", "scheduled_at", "target_at"]
_ERROR = pl.col("forecast") - pl.col("actual")


class NothingScored(UserError):
    """No issued forecast has an actual yet."""


@dataclass(frozen=True)
class Shadow:
    """A shadow against the issued forecast. `scores` has every model, on the rows that it forecast."""

    comparison: Comparison
    scores: pl.DataFrame


@dataclass(frozen=True)
class Scorecard:
    """`scores` is by series and model, with the issued forecast first.

    `days` is by local day and model, and `breakdowns` by lead time, hour, holiday and peak.
    `overrides` is by series and note. `weather` is by day, and empty without weather forecasts.
    """

    task: str
    unit: str
    first: date
    last: date
    scores: pl.DataFrame
    days: pl.DataFrame
    breakdowns: pl.DataFrame
    shadows: list[Shadow]
    overrides: pl.DataFrame
    weather: pl.DataFrame
    notes: list[str]
    warnings: list[str]


def scored_rows(db: Connection, task: Task, first: date | None, last: date | None) -> pl.DataFrame:
    """The task's stored forecasts that have an actual. `db` has the results attached."""
    query = statement("forecast/last_forecasts", target=task.target)
    days = {"first": first or date.min, "last": last or date.max}
    return frame(db, query, task=task.key, series=task.chosen_series, **days)


def scorecard(db: Connection, project: Project, task: Task, days: Days) -> Scorecard:
    """`db` has the results attached."""
    stored = scored_rows(db, task, days.first, days.last)
    card = _scored(db, project, task, stored)
    issued = bottom_rows(stored.filter(role="issued"), read_totals(db).derived)
    results = Results(store_path(db).with_name(RESULTS.file_name))
    weather, notes = weather_split(db, results, project, issued)
    return replace(card, weather=weather, notes=card.notes + notes)


def issued_scores(db: Connection, project: Project, task: Task, days: Days) -> Scorecard:
    """The scorecard without shadows, and without the weather's part, which runs saved models."""
    issued = scored_rows(db, task, days.first, days.last).filter(role="issued")
    return _scored(db, project, task, issued)


def _scored(db: Connection, project: Project, task: Task, stored: pl.DataFrame) -> Scorecard:
    issued = stored.filter(role="issued")
    if issued.is_empty():
        raise NothingScored(
            f'No stored forecast that the task "{task.key}" issued has an actual on the days asked '
            "for. Issue some with `fs forecast`, and bring in their load with `fs build`."
        )
    models = issued["model"].unique(maintain_order=True)
    # Where runs changed, the forecasts are still one record, to be set beside one of each baseline.
    served = models[0] if len(models) == 1 else "issued"
    ours = issued.with_columns(model=pl.lit(served))
    baselines = [name for name in _BASELINES if name != served]
    repeating = {name: parse_model(name) for name in _BASELINES}
    problem = Problem(project, task, zones_of(db, task), "past", [], repeating)
    predictions = pl.concat([ours, *_repeats(Reader(db, problem), ours, baselines)], how="diagonal")
    predictions, counts = with_external(db, problem, predictions)
    notes = list(notes_on_external(problem, counts))
    if fallbacks := ours["fallback"].count():
        notes.append(f"{fallbacks:,} of the {ours.height:,} forecasts were fallbacks.")
    if len(models) > 1:
        notes.append(f"`issued` stands for the models that served in turn: {', '.join(models)}.")

    derived = read_totals(db).derived
    by_day, breakdowns = _breakdowns(db, bottom_rows(predictions, derived))
    scored = predictions["local_date"].sort()
    return Scorecard(
        task=task.key,
        unit=problem.unit,
        first=scored[0],
        last=scored[-1],
        scores=score(db, predictions),
        days=by_day,
        breakdowns=breakdowns,
        shadows=list(_shadows(db, predictions, stored.filter(role="shadow"), derived)),
        overrides=_overrides(issued),
        weather=pl.DataFrame(),
        notes=notes,
        warnings=[f"{drift.series}: {drift.message}" for drift in drifts(db, issued)],
    )


def _repeats(reader: Reader, ours: pl.DataFrame, names: list[str]) -> Iterator[pl.DataFrame]:
    """What the baselines would have said at the same moments."""
    for batch in ours.with_columns(batch=pl.col("series").rle_id() // 250).partition_by("batch"):
        asked = batch.drop("forecast", "fallback", "batch", *quantile_columns(batch))
        for rows in reader.read(asked.select(ROW_KEY).unique()).by_series().values():
            for name in names:
                said = rows.table.select(ROW_KEY).with_columns(
                    **reader.problem.models[name].predict({}, rows)
                )
                yield said.join(asked, on=ROW_KEY).with_columns(model=pl.lit(name)).fill_nan(None)


def _breakdowns(db: Connection, predictions: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The errors by day, and by everything else."""
    rows = predictions.with_columns(in_band=pl.col("actual").is_between("q10", "q90"))
    found = frame(db, statement("forecast/score_breakdowns"), predictions=rows)
    days = found.filter(by="day").drop("by").rename({"value": "local_date"})
    return days.cast({"local_date": pl.Date}), found.filter(pl.col("by") != "day")


def _shadows(
    db: Connection, predictions: pl.DataFrame, shadows: pl.DataFrame, derived: set[str]
) -> Iterator[Shadow]:
    """Each has its own common rows, so that a short trial does not shrink the issued scores."""
    served = predictions.filter(model=predictions["model"][0])
    by_run = shadows.sort("run_id", "model", maintain_order=True).partition_by("run_id", "model")
    for rows in by_run:
        name = f"run {rows['run_id'][0]}'s {rows['model'][0]}"
        own = rows.join(served, on=_TARGET, how="semi").with_columns(model=pl.lit(name))
        if own.is_empty():
            continue
        others = predictions.join(own, on=_TARGET, how="semi", maintain_order="left")
        errors = served.select(*_TARGET, "local_date", champion=_ERROR).join(
            own.select(*_TARGET, challenger=_ERROR), on=_TARGET
        )
        yield Shadow(
            diebold_mariano(bottom_rows(errors, derived), "the issued forecast", name),
            score(db, pl.concat([own, others], how="diagonal")),
        )


def _overrides(issued: pl.DataFrame) -> pl.DataFrame:
    """`gain` is by how much an override lowered the MAE of the rows that it changed."""
    return (
        issued.drop_nulls("override")
        .group_by("series", "override", maintain_order=True)
        .agg(
            rows=pl.len(),
            mae=_ERROR.abs().mean(),
            model_mae=(pl.col("model_forecast") - pl.col("actual")).abs().mean(),
        )
        .with_columns(gain=pl.col("model_mae") - pl.col("mae"))
    )
