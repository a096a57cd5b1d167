"""The frame that users' features run on: pieces of `readings`, each under a key of its own."""

import polars as pl

from featurestore.features.catalog import CALENDAR_COLUMNS, degree_days, extras
from featurestore.features.custom.files import words
from featurestore.history.grid import UTC_TIME
from featurestore.project import CustomFeature, Project
from featurestore.sql import literal, quoted, statement
from featurestore.storage.database import Connection, frame


def measures(project: Project) -> dict[str, list[str]]:
    return {
        "load_measures": ["load", *extras(project, "load")],
        "weather_measures": ["temperature", *extras(project, "weather")],
    }


def readings_columns(project: Project) -> dict[str, str]:
    """The parts that the view `readings` shares with its past versions, as SQL."""
    return {
        **{part: ", ".join(map(_usable, names)) for part, names in measures(project).items()},
        "degree_days": ", ".join(f"{d.of('w.temperature')} as {d.kind}" for d in degree_days()),
        "calendar": ", ".join(f"c.{name}" for name in CALENDAR_COLUMNS),
    }


def _usable(measure: str) -> str:
    usable = f"measure = {literal(measure)} and quality != 'suspect'"
    return f"max(value) filter ({usable}) as {quoted(measure)}"


def weather_columns(project: Project) -> list[str]:
    return [*measures(project)["weather_measures"], *(d.kind for d in degree_days())]


def measures_in(readings: pl.DataFrame, project: Project) -> list[str]:
    """Those of the columns that hold load or weather."""
    names = [*measures(project)["load_measures"], *weather_columns(project)]
    return [name for name in names if name in readings.columns]


def uses_weather(feature: CustomFeature, project: Project) -> bool:
    """One that names no weather column gets none, and so need not follow the weather's changes."""
    return not words(feature).isdisjoint(weather_columns(project))


def steps_back(feature: CustomFeature, project: Project) -> int:
    return feature.lookback // project.interval.seconds


def known_readings(
    db: Connection, project: Project, feature: CustomFeature, spans: pl.DataFrame
) -> pl.DataFrame:
    """`spans` is (piece, series, first, last, known_at): steps, and a time in microseconds."""
    wanted = (
        spans.select(
            "piece",
            "series",
            pl.col("known_at").cast(UTC_TIME),
            step=pl.int_ranges("first", pl.col("last") + 1),
        )
        .explode("step")
        .drop_nulls("step")
        .with_row_index("position")
    )
    with_weather = uses_weather(feature, project)
    query = statement(
        "features/known_readings", **readings_columns(project), with_weather=with_weather
    )
    rows = frame(
        db,
        query,
        wanted=wanted,
        first=spans["first"].min(),
        last=spans["last"].max(),
        series=spans["series"].unique().to_list(),
    )
    return rows if with_weather else rows.drop(weather_columns(project))
