"""`fs forecast`: makes a saved run's forecast from what is known, and adds it to the record."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime

import polars as pl

from featurestore.backtest.scores import quantile_columns
from featurestore.compute.batches import in_batches
from featurestore.errors import UserError, WriteError, some, utc_text
from featurestore.features.definitions import Feature
from featurestore.forecast.live import Live
from featurestore.pipeline.build import past_has_changed
from featurestore.project import Project, WeatherMode
from featurestore.raw.ledger import read_ledger
from featurestore.runs.promotions import Choice
from featurestore.runs.refitting import current_fits
from featurestore.runs.saved import Run
from featurestore.stages.batches import over_batches
from featurestore.stages.fallbacks import Fallback, target_weather
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection, newest_build
from featurestore.storage.results import Results

_SERIES_PER_BATCH = 500
_LARGEST_SHIFT = 50
_REASONS = {
    Fallback.SUSPECT_LOAD: "do without recent load that looks wrong (see `fs check`)",
    Fallback.NEW_LEVEL: "follow a sudden change in the level of the load (see `fs check`)",
    Fallback.NO_EXTERNAL: "have no usable external forecast, and come from a model without one",
    Fallback.LATE_LOAD: "have estimates in place of the last hours' load, which is late",
    Fallback.SUSPECT_WEATHER: "do without temperatures that look wrong (see `fs check`)",
    Fallback.OLD_WEATHER: "come from an old weather forecast, since no newer one has come",
    Fallback.OUT_OF_RANGE: "repeat the last known day: the model's forecast was not believable",
    Fallback.NO_WEATHER: "have no weather forecast, and come from a model without one",
    Fallback.STALE_WEATHER: "have stale weather, and come from a model without any",
    Fallback.STALE_LOAD: "have stale load, and do without its recent values",
    Fallback.NO_LOAD: "have no load of the last week",
    Fallback.SHORT_HISTORY: "repeat the last known day: the run had too little of this series to fit on",
    Fallback.PERSISTENCE: "repeat the last known day: the model could not forecast them",
}


@dataclass(frozen=True)
class Issued:
    """A forecast, with where it came from. `forecast_id` is None where it is not stored.

    `problems` says which rows are fallbacks or missing, and `warnings` what else went wrong.
    """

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
    warnings: list[str]


@dataclass(frozen=True)
class Request:
    """A forecast that is asked for: by a run's model, `at` a time or now, `warmer_by` some degrees.

    `as_built` opens the warehouse as an earlier build left it, with some features.
    """

    choice: Choice
    at: str | date | None
    warmer_by: float
    as_built: Callable[[int, list[Feature]], AbstractContextManager[Connection]]


def issue(db: Connection, results: Results, project: Project, request: Request) -> Issued:
    choice, run = request.choice, request.choice.run
    moment = _moment(project, run, request.at)
    trained = run.problem(db, project, choice.model)
    problem, notes = _operating(trained, choice)
    _check_shift(problem, request.warmer_by)
    if not problem.series:
        raise UserError("The warehouse has no load series to forecast.")
    fits = current_fits(results, run, Reader(db, trained))
    live = Live(fits, run.weather, run.cut_off, moment, request.warmer_by)
    batches = in_batches(dict.fromkeys(problem.series, 1), _SERIES_PER_BATCH)
    earlier = (
        _build_to_replay(db, results.build_of_issue(run.task, moment), moment)
        if request.at
        else None
    )
    with request.as_built(earlier, problem.features) if earlier else nullcontext(db) as source:
        parts = over_batches(Reader(source, problem), live.forecasts, batches, "Forecasting")
        found = pl.concat(parts, how="diagonal")
    if earlier:
        notes.append(f"This replay reads build {earlier}, as the forecast issued then did.")
    if found.is_empty():
        raise UserError(f"No load was known by {utc_text(moment)}, so nothing can be forecast.")
    found = found.with_columns(model=pl.lit(choice.model), issued_at=pl.lit(moment))
    forecast = ["series", "model", "issued_at", "target_at", "forecast", *quantile_columns(found)]
    issued = Issued(
        task=run.task,
        run_id=run.run_id,
        model=choice.model,
        build_id=earlier or newest_build(db),
        weather=problem.weather,
        unit=problem.unit,
        issued_at=moment,
        forecast_id=None,
        rows=found.select(*forecast, "local_time", "hour_ending", "fallback"),
        notes=[*notes, *fits.notes],
        problems=list(_problems(found, problem.series)),
        warnings=list(fits.warnings),
    )
    return issued if request.warmer_by else _stored(results, issued, found)


def _moment(project: Project, run: Run, at: str | date | None) -> datetime:
    now = datetime.now(UTC)
    moment = now if at is None else project.timezone.moment(at)
    if moment > now:
        raise UserError(f"--at {at} is in the future. A forecast can only replay the past.")
    if moment < run.cut_off:
        raise UserError(
            f"--at {at} is before run {run.run_id}'s cut-off, {utc_text(run.cut_off)}: "
            "its models have seen later load. To forecast as of then, backtest with "
            "`fs train --test-from DAY --predictions FILE`."
        )
    return moment


def _build_to_replay(db: Connection, build_id: int | None, moment: datetime) -> int | None:
    """The build that a forecast read at that moment, if values have since been dated before it.

    That happens to a value that fell due between the build and the forecast. After a restatement
    or a change to the project, the past is what the warehouse now says.
    """
    if build_id is None or build_id >= newest_build(db):
        return None
    then, now = read_ledger(db, build_id), read_ledger(db)
    is_same_project = (then.project, then.generations) == (now.project, now.generations)
    return build_id if is_same_project and past_has_changed(db, build_id, moment) else None


def _operating(problem: Problem, choice: Choice) -> tuple[Problem, list[str]]:
    """The problem as it is in operation, with notes. No forecast can have perfect weather."""
    run_id, notes = choice.run.run_id, []
    if not choice.is_pinned:
        notes.append(
            f"No run is promoted, so the newest usable one serves: run {run_id}, with "
            f"{choice.model}. Pin it with `fs runs promote {run_id}`."
        )
    if problem.weather == "perfect":
        mode: WeatherMode = "forecast" if problem.project.has_weather_forecasts else "past"
        problem = replace(problem, weather=mode)
        notes.append(
            f"Run {run_id} was scored with perfect weather, and forecasts with `{mode}`: expect "
            "larger errors than its backtest had."
        )
    return problem, notes


def _check_shift(problem: Problem, warmer_by: float) -> None:
    if not abs(warmer_by) <= _LARGEST_SHIFT:
        raise UserError(
            f"--shift-temperature takes degrees Celsius, up to {_LARGEST_SHIFT} either way."
        )
    [(name, model)] = problem.models.items()
    uses_forecasts = problem.weather == "forecast" and target_weather(problem.features)
    if warmer_by and not (uses_forecasts and model.uses_features):
        raise UserError(
            f"--shift-temperature would change nothing: {name} in this run uses no weather forecast. "
            "Use a run of blend or lightgbm in the weather mode `forecast`."
        )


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
        span = f"{utc_text(first)} to {utc_text(last)}"
        yield f"{some(names)}: {count:,} rows, {span}, {_REASONS[Fallback[reason.upper()]]}."
    if silent := set(series) - set(rows["series"].unique()):
        yield f"{some(silent)}: no load was known yet, so there is no forecast."


def _stored(results: Results, issued: Issued, rows: pl.DataFrame) -> Issued:
    """The forecast with its number; or, if it cannot be stored, with a warning that says so."""
    record = rows.drop("local_time", "hour_ending").with_columns(
        role=pl.lit("issued"),
        model_forecast="forecast",
        unit=pl.lit(issued.unit),
        task=pl.lit(issued.task),
        weather=pl.lit(issued.weather),
        run_id=issued.run_id,
        build_id=issued.build_id,
    )
    try:
        return replace(issued, forecast_id=results.add_forecast(record))
    except WriteError as error:
        return replace(issued, warnings=[*issued.warnings, f"This forecast is not stored. {error}"])
