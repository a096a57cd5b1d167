"""Makes a saved run's forecast from what is known. `recording.py` says what becomes of it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Literal

import polars as pl

from featurestore.backtest.scores import quantile_columns
from featurestore.compute.batches import in_batches
from featurestore.errors import UserError
from featurestore.features.definitions import Feature
from featurestore.forecast import remarks
from featurestore.forecast.live import Live
from featurestore.pipeline.build import past_has_changed
from featurestore.project import Project, WeatherMode
from featurestore.project.zones import Zone
from featurestore.raw.ledger import read_ledger
from featurestore.runs.promotions import Choice
from featurestore.runs.refitting import current_fits
from featurestore.runs.saved import Run
from featurestore.stages.batches import over_batches
from featurestore.stages.fallbacks import target_weather
from featurestore.stages.overrides import Overrides
from featurestore.stages.paths import RANKS
from featurestore.stages.periods import Periods, by_period, periods_notes
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.stages.reconciling import added_up, bottom_level
from featurestore.storage.database import Connection, newest_build
from featurestore.storage.results import Results

_SERIES_PER_BATCH = 500
_LARGEST_SHIFT = 50


@dataclass(frozen=True)
class Desk:
    """An open warehouse, with its project and, unless only the file was opened, that one's folder.

    `as_built` opens the warehouse as an earlier build left it, with some features.
    """

    db: Connection
    results: Results
    project: Project
    folder: Path | None
    as_built: Callable[[int, list[Feature]], AbstractContextManager[Connection]]


@dataclass(frozen=True)
class Request:
    """The options of `fs forecast`. Every forecast that is made for it has the same `now`."""

    at: str | date | None = None
    day: str | date | None = None
    warmer_by: float = 0.0
    periods: Periods | None = None
    issue: bool = False
    store: bool = True
    now: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass
class Issued:
    """A forecast, with where it came from and what became of it.

    `problems` says which rows are fallbacks or missing, and `warnings` what else went wrong.
    `written` has the path of each output. A forecast that is not kept has no `role`.
    """

    task: str
    run_id: int
    model: str
    build_id: int
    weather: WeatherMode
    unit: str
    issued_at: datetime
    heading: str
    found: pl.DataFrame
    days: pl.DataFrame
    periods: pl.DataFrame | None
    notes: list[str]
    problems: list[str]
    warnings: list[str]
    role: Literal["issued", "shadow"] | None = None
    forecast_id: int | None = None
    written: dict[str, str] = field(default_factory=dict)

    @property
    def record(self) -> pl.DataFrame:
        """The rows with all that is known of them."""
        about = ["task", "run_id", "build_id", "weather", "unit"]
        return self.found.with_columns(pl.lit(getattr(self, name)).alias(name) for name in about)

    @property
    def rows(self) -> pl.DataFrame:
        """The rows as users get them."""
        numbers = ["forecast", *quantile_columns(self.found)]
        about = [
            "local_time",
            "hour_ending",
            "fallback",
            "local_date",
            "unit",
            "model_forecast",
            "override",
        ]
        return self.record.select("series", "model", "issued_at", "target_at", *numbers, *about)


def make_forecast(desk: Desk, choice: Choice, request: Request) -> Issued:
    db, run, zone = desk.db, choice.run, desk.project.timezone
    moment = _moment(zone, run, request)
    trained = run.problem(db, desk.project, choice.model)
    problem, notes = _operating(replace(trained, paths=True), choice)
    _check_shift(problem, request.warmer_by)
    if request.periods:
        request.periods.check(problem)
    if not problem.series:
        raise UserError("The warehouse has no load series to forecast.")
    day = _day(zone, request, moment)
    fits = current_fits(desk.results, run, Reader(db, trained))
    live = Live(fits, run.weather, run.cut_off, moment, request.warmer_by, day)
    earlier = None
    if request.at:
        earlier = _build_to_replay(db, desk.results.build_of_issue(run.task, moment), moment)
    with desk.as_built(earlier, problem.features) if earlier else nullcontext(db) as source:
        found = _forecasts(Reader(source, problem), live, Overrides.read(db, problem, earlier))
        if found.is_empty():
            raise UserError(
                f"No load was known by {zone.clock_text(moment)}, so nothing can be forecast."
            )
        found = found.with_columns(model=pl.lit(choice.model))
        days = by_period(source, problem, found, _daily(problem))
        periods = by_period(source, problem, found, request.periods) if request.periods else None
    if earlier:
        notes.append(f"This replay reads build {earlier}, as the forecast issued then did.")
    notes += [*fits.notes, *remarks.overrides(found, zone)]
    if day is None:
        notes += remarks.timing(found, zone)
    if periods is not None:
        notes += periods_notes(periods)
    return Issued(
        task=run.task,
        run_id=run.run_id,
        model=choice.model,
        build_id=earlier or newest_build(db),
        weather=problem.weather,
        unit=problem.unit,
        issued_at=moment,
        heading=f"for {remarks.days_of(found)}, issued {zone.clock_text(moment)}",
        found=found.drop(RANKS, strict=False),
        days=days,
        periods=periods,
        notes=notes,
        problems=list(remarks.fallbacks(found, problem.series, zone)),
        warnings=[*fits.warnings, *remarks.doubtful_overrides(found)],
    )


def _forecasts(reader: Reader, live: Live, overrides: Overrides) -> pl.DataFrame:
    """The models' forecasts with their overrides, and then the totals of those."""
    totals, parts = bottom_level(reader.db, reader.problem)
    batches = in_batches(dict.fromkeys(parts.series, 1), _SERIES_PER_BATCH)
    frames = (
        overrides.applied(rows.with_columns(issued_at=pl.lit(live.at)))
        for rows in over_batches(Reader(reader.db, parts), live.forecasts, batches, "Forecasting")
        if rows.height
    )
    found = list(added_up(frames, totals))
    return pl.concat(found, how="diagonal").sort("series", "target_at") if found else pl.DataFrame()


def _daily(problem: Problem) -> Periods:
    """Days, with the odds of a record where there are any. They need paths, which are not stored."""
    has_bands = any(model.quantile_levels for model in problem.models.values())
    return Periods("day", "record" if has_bands and not problem.task.resolution else None)


def _moment(zone: Zone, run: Run, request: Request) -> datetime:
    at = request.at
    moment = request.now if at is None else zone.moment(at)
    if moment > request.now:
        raise UserError(f"--at {at} is in the future. A forecast can only replay the past.")
    if moment < run.cut_off:
        raise UserError(
            f"--at {at} is before run {run.run_id}'s cut-off, {zone.clock_text(run.cut_off)}: "
            "its models have seen later load. To forecast as of then, backtest with "
            "`fs train --test-from DAY --predictions FILE`."
        )
    return moment


def _day(zone: Zone, request: Request, moment: datetime) -> date | None:
    """The local day that is asked for, if one is."""
    if request.day is None:
        return None
    today = zone.day(moment)
    named = {"today": today, "tomorrow": today + timedelta(days=1)}
    day = named.get(str(request.day).lower()) or zone.day(request.day)
    if day < today:
        raise UserError(
            f"--for {request.day} was over by {zone.clock_text(moment)}. To see what would have been "
            "forecast for it, replay its issue with --at TIME."
        )
    return day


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
