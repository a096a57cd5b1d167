"""Makes the outlook of a task's series a batch at a time, adds up their totals, and scores it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial

import numpy as np
import polars as pl

from featurestore.backtest.scores import score
from featurestore.compute.batches import in_batches
from featurestore.datasets.spines import ROW_KEY
from featurestore.datasets.tasks import chosen_features
from featurestore.datasets.training_sets import calendar_covering
from featurestore.errors import UserError, some, utc_text
from featurestore.features.calendar import hour_ending
from featurestore.features.catalog import catalog
from featurestore.features.definitions import Feature
from featurestore.features.derived import with_inputs
from featurestore.features.totals import Totals
from featurestore.forecast.outlook.fits import LongRangeBlend
from featurestore.forecast.outlook.inputs import is_known_ahead, is_planned
from featurestore.forecast.outlook.request import Request
from featurestore.forecast.outlook.series import Basis, Spread, series_outlook
from featurestore.forecast.outlook.weather import DAYS_AROUND, ENOUGH_YEARS, measure_of
from featurestore.history.grid import UTC_TIME, Grid
from featurestore.project import DAY, Project, Task
from featurestore.sql import statement
from featurestore.stages.batches import over_batches
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.overrides import Overrides
from featurestore.stages.paths import path_quantiles
from featurestore.stages.periods import by_period, periods_notes
from featurestore.stages.problem import Problem, zones_of
from featurestore.stages.reader import Reader
from featurestore.stages.reconciling import bottom_level
from featurestore.storage.database import Connection, frame

_MODEL = "blend"
_SERIES_PER_BATCH = 8
_OLD_LOAD = timedelta(days=60)


@dataclass(frozen=True)
class Outlook:
    """`rows` are the intervals or, with `by`, the periods. `scores` is None without any actuals.

    `problems` says which series are missing, and which rows are fallbacks.
    """

    task: str
    unit: str
    weather: str
    issued_at: datetime
    rows: pl.DataFrame
    scores: pl.DataFrame | None
    notes: list[str]
    problems: list[str]


@dataclass
class _Found:
    """What some series gave. `sums` has their share of each total, and `parts` how many are in it."""

    rows: list[pl.DataFrame] = field(default_factory=list)
    scores: list[pl.DataFrame] = field(default_factory=list)
    sums: dict[str, Spread] = field(default_factory=dict)
    parts: Counter[str] = field(default_factory=Counter)
    bases: dict[str, Basis] = field(default_factory=dict)
    overrides: set[str] = field(default_factory=set)

    def add_to(self, total: str, share: Spread, parts: int) -> None:
        self.sums[total] = self.sums[total].plus(share) if total in self.sums else share
        self.parts[total] += parts


def outlook(db: Connection, project: Project, task: Task, request: Request) -> Outlook:
    features = list(filter(is_known_ahead, chosen_features(project, task)))
    whole = Problem(
        project,
        task,
        zones_of(db, task),
        "past",
        _read(project, features),
        {_MODEL: LongRangeBlend()},
    )
    if request.periods:
        request.periods.check(whole)
    totals, problem = bottom_level(db, whole)
    batches = in_batches(dict.fromkeys(problem.series, 1), _SERIES_PER_BATCH)
    work, found = partial(_of_batch, features, totals, request), _Found()
    for batch in over_batches(Reader(db, problem), work, batches, "Looking ahead"):
        found.rows += batch.rows
        found.scores += batch.scores
        found.bases |= batch.bases
        found.overrides |= batch.overrides
        for name, share in batch.sums.items():
            found.add_to(name, share, batch.parts[name])
            if found.parts[name] == len(totals.bottom[name]):
                _finish(Reader(db, whole), name, found.sums.pop(name), request, found)
    if not found.rows:
        raise UserError(
            f"An outlook needs a year of load, and no series had that by {utc_text(request.at)}. "
            "Add older load, or choose a later --at."
        )
    rows = pl.concat(found.rows, how="diagonal").sort("series", maintain_order=True)
    return Outlook(
        task=task.key,
        unit=problem.unit,
        weather=str(request.weather),
        issued_at=request.at,
        rows=rows,
        scores=pl.concat(found.scores).sort("series") if found.scores else None,
        notes=[*_notes(found, request, project), *(periods_notes(rows) if request.periods else [])],
        problems=list(_problems(rows, {*whole.series, *problem.series})),
    )


def _read(project: Project, features: list[Feature]) -> list[Feature]:
    """The features that the join is to give. Those of the weather come from the scenarios.

    With one of the observed temperature among them, the fit learns its stations' weights and limits.
    """
    inputs = with_inputs(features)
    has_temperature = "temperature" in map(measure_of, inputs)
    latest = [f for f in catalog(project) if has_temperature and f.name == "temperature_latest"]
    return [*filter(is_planned, inputs), *latest]


def _of_batch(features: list[Feature], totals: Totals, request: Request, reader: Reader) -> _Found:
    db, problem, found = reader.db, reader.problem, _Found()
    around = timedelta(days=DAYS_AROUND)
    ends = map(problem.project.timezone.moment, (request.first - around, request.last + around))
    reader = Reader(db, problem, calendar_covering(db, problem.project, pl.Series(ends)))
    overrides = Overrides.read(db, problem)
    for name in problem.series:
        spine = _targets(problem, name, request).select(ROW_KEY)
        if (made := series_outlook(reader, features, spine, request)) is None:
            continue
        spread, found.bases[name] = made
        spread, notes = spread.overridden(overrides, spine)
        found.overrides.update(notes)
        _finish(reader, name, spread, request, found)
        for total, factors in totals.bottom.items():
            if name in factors:
                found.add_to(total, spread.times(factors[name]), 1)
    return found


def _targets(problem: Problem, series: str, request: Request) -> pl.DataFrame:
    """The series' intervals on the days asked for, each with its local time."""
    grid = Grid(problem.interval_seconds, problem.zones[series])
    days = Grid(DAY, grid.zone)
    first, end = (
        grid.step(days.start(pl.lit(day).cast(pl.Int64)))
        for day in (request.first, request.last + timedelta(days=1))
    )
    start = grid.start(pl.col("step"))
    local = start.cast(UTC_TIME).dt.convert_time_zone(grid.zone)
    return pl.select(step=pl.int_range(first, end)).select(
        series=pl.lit(series),
        issued_at=pl.lit(request.at),
        target_at=start.cast(UTC_TIME),
        local_time=local.dt.to_string("%Y-%m-%dT%H:%M%:z"),
        hour_ending=hour_ending(start, grid.zone),
        local_date=local.dt.date(),
    )


def _finish(reader: Reader, series: str, spread: Spread, request: Request, found: _Found) -> None:
    """Adds a series' rows or periods, and its scores."""
    db, problem = reader.db, reader.problem
    levels = problem.models[_MODEL].quantile_levels
    labels = {bits: Fallback(bits).label for bits in np.unique(spread.fallback).tolist()}
    numbers = pl.DataFrame(
        {
            "target_at": pl.Series(spread.targets).cast(UTC_TIME),
            "forecast": spread.forecast,
            **dict(zip(levels, path_quantiles(spread.paths, levels), strict=True)),
            "fallback": pl.Series(spread.fallback).replace_strict(labels, return_dtype=pl.String),
        }
    )
    query = statement("datasets/spine_with_actual", target=problem.task.target)
    targets = frame(db, query, spine_rows=_targets(problem, series, request))
    rows = numbers.join(targets, on="target_at", maintain_order="left").select(
        "series",
        pl.lit(_MODEL).alias("model"),
        *("issued_at", "target_at", "forecast", *levels, "local_time", "hour_ending", "fallback"),
        "local_date",
        pl.lit(problem.unit).alias("unit"),
        "actual",
    )
    if rows["actual"].count():
        found.scores.append(score(db, rows.drop_nulls("actual")).drop("skill"))
    if request.periods:
        rows = by_period(db, problem, rows, request.periods, spread.paths)
    found.rows.append(rows)


def _notes(found: _Found, request: Request, project: Project) -> Iterator[str]:
    bases = found.bases.items()
    years = {name: basis.weather_years for name, basis in bases}
    few = {name: n for name, n in years.items() if n is not None and round(n) < ENOUGH_YEARS}
    if few and request.weather == "history":
        yield (
            f"{some(few)}: only {min(few.values()):.1f} years of weather were known, under the "
            f"{ENOUGH_YEARS} that its spread needs. The band is widened with made-up warm and cold "
            "months, and rare peaks are likely too low. Add earlier years: a weather service takes "
            "`since = YEAR`."
        )
    if without := [name for name, n in years.items() if n is None]:
        yield (
            f"{some(without)}: this outlook rests on the calendar alone, as there is no year of "
            "weather beside the load. Its band holds the weather of the last year only."
        )
    if old := [
        f"{name} on {basis.newest_load:%Y-%m-%d}"
        for name, basis in bases
        if request.at - basis.newest_load > _OLD_LOAD
    ]:
        yield f"The outlook starts from an old level, as the usable load ends early: {some(old)}."
    if steps := [
        f"{name} by {basis.step.factor - 1:+.0%} around {basis.step.at:%Y-%m-%d}"
        for name, basis in bases
        if basis.step
    ]:
        yield f"The load changed its level, and the outlook keeps the new one: {some(steps)}."
    if found.overrides:
        yield f"Overrides from the events file are applied: {some(found.overrides)}."
    if found.scores and request.at > project.timezone.moment(request.first):
        yield "The fit has seen load from these days, so their scores are not those of a forecast."


def _problems(rows: pl.DataFrame, series: set[str]) -> Iterator[str]:
    if missing := series - set(rows["series"].unique()):
        yield (
            f"{some(missing)}: no outlook, as under a year of load was known for it, or for a part "
            "of it."
        )
    if lacking := set(rows.drop_nulls("fallback")["series"].unique()):
        yield f"{some(lacking)}: the rows marked no_weather do without the weather asked for."
