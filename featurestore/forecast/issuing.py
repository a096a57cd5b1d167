"""`fs forecast`: makes a saved run's forecast from what is known, and adds it to the record."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from functools import cache, partial
from pathlib import Path

import polars as pl

from featurestore.backtest.fleet import over_batches
from featurestore.backtest.scores import quantile_columns
from featurestore.compute.batches import in_batches
from featurestore.datasets.tasks import task_spine
from featurestore.errors import UserError, some
from featurestore.forecast.live_rows import Live
from featurestore.forecast.targets import nearest_targets
from featurestore.models.base import Rows
from featurestore.project import Project, WeatherMode
from featurestore.runs.promotions import Choice
from featurestore.sql import quoted
from featurestore.stages.examples import Examples
from featurestore.stages.fallbacks import Usual, target_weather
from featurestore.stages.forecaster import Forecaster
from featurestore.stages.model_files import reading_model
from featurestore.storage.comments import comment_all
from featurestore.storage.database import Connection, append, newest_build, value
from featurestore.storage.publishing import publishing, sole_writer
from featurestore.storage.results import RESULTS

_SERIES_PER_BATCH = 500
_LARGEST_SHIFT = 50
_IS_LIVE = pl.col("is_live")


@dataclass(frozen=True)
class Issued:
    """`forecast_id` is None for a what-if. `problems` says which rows are fallbacks or missing."""

    task: str
    run_id: int
    model: str
    build_id: int
    weather: WeatherMode
    unit: str
    issued_at: datetime
    forecast_id: int | None
    rows: pl.DataFrame
    notes: list[str]
    problems: list[str]


def issue(
    db: Connection,
    results: Path,
    project: Project,
    choice: Choice,
    at: str | date | None,
    warmer_by: float,
) -> Issued:
    run, now = choice.run, datetime.now(UTC)
    moment = now if at is None else project.timezone.moment(at)
    if moment > now:
        raise UserError(f"--at {at} is in the future. A forecast can only replay the past.")
    if moment < run.cut_off:
        raise UserError(
            f"--at {at} is before run {run.run_id}'s cut-off, {run.cut_off:%Y-%m-%dT%H:%M:%SZ}: "
            "its models have seen later load. To forecast as of then, backtest with "
            "`fs train --test-from DAY --predictions FILE`."
        )
    examples, notes = _operating(run.examples(db, project, choice.model), choice)
    _check_shift(examples, warmer_by)
    if not examples.series:
        raise UserError("The warehouse has no load series to forecast.")
    work = partial(_forecasts, run.checked_file(choice.model), run.cut_off, moment, warmer_by)
    batches = in_batches(dict.fromkeys(examples.series, 1), _SERIES_PER_BATCH)
    found = pl.concat(over_batches(examples, work, batches, "Forecasting"), how="diagonal")
    if found.is_empty():
        raise UserError(
            f"No load was known by {moment:%Y-%m-%dT%H:%MZ}, so nothing can be forecast."
        )
    rows = found.select(
        *("series", pl.lit(choice.model).alias("model"), pl.lit(moment).alias("issued_at")),
        *("target_at", "forecast", *quantile_columns(found)),
        *("local_time", "hour_ending", "fallback", "scheduled_at"),
    )
    issued = Issued(
        task=run.task,
        run_id=run.run_id,
        model=choice.model,
        build_id=newest_build(db),
        weather=examples.weather,
        unit=examples.unit,
        issued_at=moment,
        forecast_id=None,
        rows=rows.drop("scheduled_at"),
        notes=notes,
        problems=list(_problems(rows, examples.series)),
    )
    return issued if warmer_by else replace(issued, forecast_id=_store(results, issued, rows))


def _operating(examples: Examples, choice: Choice) -> tuple[Examples, list[str]]:
    """No forecast can have perfect weather, so a run that did gets the best that there is."""
    run_id, notes = choice.run.run_id, []
    if not choice.is_pinned:
        notes.append(
            f"No run is promoted, so the newest usable one serves: run {run_id}, with "
            f"{choice.model}. Pin it with `fs runs promote {run_id}`."
        )
    if examples.weather == "perfect":
        mode: WeatherMode = "forecast" if examples.project.has_weather_forecasts else "past"
        examples = replace(examples, weather=mode)
        notes.append(
            f"Run {run_id} was scored with perfect weather, and forecasts with `{mode}`: expect "
            "larger errors than its backtest had."
        )
    return examples, notes


def _check_shift(examples: Examples, warmer_by: float) -> None:
    if not abs(warmer_by) <= _LARGEST_SHIFT:
        raise UserError(
            f"--shift-temperature takes degrees Celsius, up to {_LARGEST_SHIFT} either way."
        )
    [(name, model)] = examples.models.items()
    uses_forecasts = examples.weather == "forecast" and target_weather(examples.features)
    if warmer_by and not (uses_forecasts and model.uses_features):
        raise UserError(
            f"--shift-temperature would change nothing: {name} in this run uses no weather forecast. "
            "Use a run of blend or lightgbm in the weather mode `forecast`."
        )


def _forecasts(
    file: Path, cut_off: datetime, at: datetime, warmer_by: float, examples: Examples
) -> pl.DataFrame:
    """One batch's forecasts, by the saved fits in that file."""
    [model], parts = examples.models.values(), []
    live, targets = Live(examples, cut_off, at, warmer_by), nearest_targets(examples, at)
    with reading_model(file, model) as fits:
        fitted = fits.members.keys() & examples.series if model.learns else ()
        ages = {name: fits.usual(name).load_age_hours for name in fitted}
        for name, rows in sorted(live.rows(targets, ages).items()):
            if forecaster := fits.forecaster(name):
                fit_rows = cache(partial(_fit_rows, live, name))
            else:  # A series that the run never had is one with too short a history.
                forecaster = Forecaster(model, Usual.of(rows), None if model.learns else {})
                fit_rows = cache(partial(rows.where, pl.lit(False)))
            parts.append(forecaster.predict(rows, _IS_LIVE, fit_rows))
    found = pl.concat(parts, how="diagonal").drop("issued_at").drop_nulls("forecast")
    return found.join(targets, on=["series", "target_at"], maintain_order="left")


def _fit_rows(live: Live, series: str) -> Rows:
    examples = live.examples
    return examples.fit_rows(
        examples.read(task_spine(examples.task, [series]))[series], live.cut_off
    )


_REASONS = {
    "no_weather": "have no weather forecast, and come from a model without one",
    "stale_weather": "have stale weather, and come from a model without any",
    "stale_load": "have stale load, and do without its recent values",
    "no_load": "have no load of the last week",
    "short_history": "repeat the last known day: the run had too little of this series to fit on",
    "persistence": "repeat the last known day: the model could not forecast them",
}


def _problems(rows: pl.DataFrame, series: list[str]) -> Iterator[str]:
    reasons = (
        rows.drop_nulls("fallback")
        .with_columns(pl.col("fallback").str.split("+"))
        .explode("fallback")
        .group_by("fallback", "series", maintain_order=True)
        .agg(pl.len(), first=pl.min("target_at"), last=pl.max("target_at"))
        .group_by("fallback", "len", "first", "last", maintain_order=True)
        .agg("series")
    )
    for reason, count, first, last, names in reasons.rows():
        span = f"{first:%Y-%m-%dT%H:%MZ} to {last:%Y-%m-%dT%H:%MZ}"
        yield f"{some(names)}: {count:,} rows, {span}, {_REASONS[reason]}."
    if silent := set(series) - set(rows["series"].unique()):
        yield f"{some(silent)}: no load was known yet, so there is no forecast."


def _store(results: Path, issued: Issued, rows: pl.DataFrame) -> int:
    with sole_writer(results), publishing(results, RESULTS) as db:
        forecast_id: int = value(db, "select coalesce(max(forecast_id), 0) + 1 from forecasts")
        if added := set(quantile_columns(rows)) - set(db.sql("from forecasts").columns):
            for name in sorted(added):
                db.execute(f"alter table forecasts add column {quoted(name)} double")
            comment_all(db, {}, {})
        facts = {name: getattr(issued, name) for name in ("task", "weather", "run_id", "build_id")}
        facts |= {"forecast_id": forecast_id, "stored_at": datetime.now(UTC)}
        labelled = rows.with_columns(**{name: pl.lit(fact) for name, fact in facts.items()})
        append(db, "forecasts", labelled.drop("local_time", "hour_ending"))
    return forecast_id
