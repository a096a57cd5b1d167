"""`fs score`: stored forecasts against the actuals that have arrived since."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import polars as pl

from featurestore.backtest.external import notes_on_external, with_external
from featurestore.backtest.scores import quantile_columns, score
from featurestore.datasets.training_sets import Days
from featurestore.errors import UserError
from featurestore.models.registry import parse_model
from featurestore.project import Project, Task
from featurestore.sql import statement
from featurestore.stages.problem import Problem, zones_of
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection, frame

_BASELINES = ["persistence", "last_week"]
_KEY = ["series", "issued_at", "target_at"]
_DRIFT_DAYS, _FEWEST_DAYS = 28, 7
_ERROR_RATIO, _COVERAGE_POINTS = 1.5, 15


@dataclass(frozen=True)
class Scorecard:
    """`scores` is by series and model; `breakdowns` by lead time, hour, holiday and peak."""

    task: str
    unit: str
    first: date
    last: date
    scores: pl.DataFrame
    breakdowns: pl.DataFrame
    notes: list[str]
    warnings: list[str]


def scorecard(
    db: Connection,
    project: Project,
    task: Task,
    days: Days,
) -> Scorecard:
    """`db` has the results attached."""
    first, last = days.first, days.last
    stored = frame(db, statement("forecast/last_forecasts", target=task.target), task=task.key)
    stored = stored.filter(pl.col("local_date").is_between(first or date.min, last or date.max))
    if stored.is_empty():
        raise UserError(
            f'No stored forecast of the task "{task.key}" has an actual'
            f"{' on those days' if first or last else ''} yet. Issue some with `fs forecast`, and "
            "bring in their load with `fs build`."
        )
    models = stored["model"].unique(maintain_order=True)
    # Where runs changed, the forecasts are still one record, to be set beside one of each baseline.
    served = models[0] if len(models) == 1 else "issued"
    ours = stored.with_columns(model=pl.lit(served))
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
    in_band = pl.col("actual").is_between("q10", "q90")
    scored = predictions["local_date"].sort()
    return Scorecard(
        task.key,
        problem.unit,
        scored[0],
        scored[-1],
        score(db, predictions),
        frame(
            db,
            statement("forecast/score_breakdowns"),
            predictions=predictions.with_columns(in_band=in_band),
        ),
        notes,
        list(_drift(db, stored)),
    )


def _repeats(reader: Reader, ours: pl.DataFrame, names: list[str]) -> Iterator[pl.DataFrame]:
    """What the baselines would have said at the same moments."""
    for batch in ours.with_columns(batch=pl.col("series").rle_id() // 250).partition_by("batch"):
        asked = batch.drop("forecast", "fallback", "batch", *quantile_columns(batch))
        for rows in reader.read(asked.select(_KEY)).by_series().values():
            for name in names:
                said = rows.table.select(_KEY).with_columns(
                    **reader.problem.models[name].predict({}, rows)
                )
                yield said.join(asked, on=_KEY).with_columns(model=pl.lit(name)).fill_nan(None)


def _drift(db: Connection, stored: pl.DataFrame) -> Iterator[str]:
    """Compares each series' last four weeks under its latest run with that run's backtest."""
    day, latest = pl.col("local_date"), pl.struct("run_id", "model")
    recent = stored.filter(
        latest == latest.last().over("series"),
        day > day.max().over("series") - timedelta(days=_DRIFT_DAYS),
    ).filter(day.n_unique().over("series") >= _FEWEST_DAYS)
    if recent.is_empty():
        return
    # Of a cold start's two bounds, the worse is the one to be held to.
    backtests = frame(
        db,
        "select run_id, series, model, max(mae) as mae, avg(coverage) as coverage "
        "from results.scores group by all",
    )
    runs = recent.group_by("series").agg(pl.first("run_id"), days=day.n_unique())
    compared = (
        score(db, recent)
        .join(runs, on="series")
        .join(backtests, on=["run_id", "series", "model"], suffix="_then")
    )
    for row in compared.sort("series").iter_rows(named=True):
        lately, then = (
            f"{row['series']}: over its last {row['days']} days",
            f"run {row['run_id']}'s backtest",
        )
        if row["mae"] > _ERROR_RATIO * row["mae_then"] + 1e-9:
            yield (
                f"{lately}, error has drifted to an MAE of {row['mae']:,.4g} from "
                f"{row['mae_then']:,.4g} in {then}. Run `fs check`, then train again."
            )
        coverages = row["coverage"], row["coverage_then"]
        if None not in coverages and abs(coverages[0] - coverages[1]) > _COVERAGE_POINTS:
            yield (
                f"{lately}, the 10-90% band's coverage has drifted to {coverages[0]:.0f}% from "
                f"{coverages[1]:.0f}% in {then}."
            )
