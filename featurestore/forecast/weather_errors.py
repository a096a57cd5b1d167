"""How much of each day's error was the weather forecast's, and how much the model's.

The saved model that issued a forecast is run again on the weather that was later observed. The error
that it still makes is the model's part, and the rest is the weather's.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from featurestore.compute.progress import track
from featurestore.datasets.joining import joined
from featurestore.datasets.spines import ROW_KEY
from featurestore.errors import UserError
from featurestore.features.derived import with_inputs
from featurestore.features.join import Join
from featurestore.project import Project
from featurestore.runs.saved import Run, read_run
from featurestore.runs.saving import version_of
from featurestore.stages.case import case_as_of
from featurestore.stages.fallbacks import target_weather
from featurestore.stages.forecasting import fit, forecast
from featurestore.stages.model_files import reading_model
from featurestore.stages.problem import Problem
from featurestore.stages.reader import Reader
from featurestore.storage.database import Connection
from featurestore.storage.results import Results

# Each series' whole history is read again for each run, so the work is bounded.
_MOST_DAYS, _MOST_SERIES = 31, 20


def weather_split(
    db: Connection, results: Results, project: Project, issued: pl.DataFrame
) -> tuple[pl.DataFrame, list[str]]:
    """A row for each day of the issued rows that used weather forecasts, and notes.

    `mae`, before any override, is `model_part` plus `weather_part`. `weather_mae` and `weather_bias`
    are the errors of the forecast `measure` itself.
    """
    day, notes = pl.col("local_date"), []
    parts: list[pl.DataFrame] = []
    issued = issued.filter(weather="forecast")
    issued = issued.filter(day > day.max() - pl.duration(days=_MOST_DAYS))
    sizes = issued.group_by("series").agg(pl.col("actual").abs().mean())
    issued = issued.join(
        sizes.top_k(_MOST_SERIES, by=["actual", "series"]), on="series", how="semi"
    )
    for rows in track(issued.partition_by("run_id", "model"), "Replaying"):
        try:
            parts += _replayed(db, read_run(results, None, rows["run_id"][0]), project, rows)
        except UserError as problem:
            notes.append(f"The weather's part is not known for run {rows['run_id'][0]}. {problem}")
    if not parts:
        return pl.DataFrame(), notes
    if sizes.height > _MOST_SERIES:
        notes.append(f"The weather's part is for the largest {_MOST_SERIES} series.")
    error, left = (
        (pl.col(name) - pl.col("actual")).abs() for name in ("model_forecast", "replayed")
    )
    miss = pl.col("expected") - pl.col("observed")
    days = (
        pl.concat(parts)
        .drop_nulls(["replayed", "observed"])
        .group_by("local_date")
        .agg(
            rows=pl.len(),
            mae=error.mean(),
            model_part=left.mean(),
            weather_part=(error - left).mean().round(6) + 0.0,  # No dust, and no "-0".
            measure=pl.first("measure"),
            weather_mae=miss.abs().mean(),
            weather_bias=miss.mean(),
        )
    )
    return days.sort("local_date"), notes


def _replayed(
    db: Connection, run: Run, project: Project, issued: pl.DataFrame
) -> Iterator[pl.DataFrame]:
    """The rows of one run's model, a series at a time, with what it says of the observed weather."""
    name = issued["model"][0]
    problem = replace(run.problem(db, project, name), weather="perfect")
    model, measure = problem.models[name], target_weather(problem.features)
    if measure is None or not model.uses_features:
        return
    if run.models[name].version != version_of(model):
        raise UserError("Its model was saved by an earlier release.")
    series = sorted(set(issued["series"]) & set(problem.series) & set(run.calendars))
    reader = Reader(db, problem.only(series))
    with reading_model(run.checked_file(name)) as saved:
        for one, rows in reader.each_series():
            own = issued.filter(series=one)
            wanted = pl.col("issued_at").is_in(own["scheduled_at"].unique().implode())
            if not rows.table.select(wanted.any()).item():
                continue
            case = case_as_of(reader, one, rows, run.cut_off, wanted)
            again = forecast(model, [(case, saved.fitted(one) or fit(model, case))])
            again = again.select("target_at", scheduled_at="issued_at", replayed="forecast")
            own = own.join(again, on=["scheduled_at", "target_at"])
            yield _with_weather(db, problem, own, measure)


def _with_weather(
    db: Connection, problem: Problem, rows: pl.DataFrame, measure: str
) -> pl.DataFrame:
    """The rows with a feature of their target's weather, as `expected` and as `observed`."""
    feature = [f for f in with_inputs(problem.features) if f.name == measure]
    interval, keys = problem.project.interval, rows.select(ROW_KEY)
    joins = {"expected": Join(interval, "forecast"), "observed": Join(interval, "perfect")}
    for name, join in joins.items():
        rows = rows.join(joined(db, join, keys, feature).rename({measure: name}), on=ROW_KEY)
    return rows.with_columns(measure=pl.lit(measure))
