"""What people are told about a forecast's rows: its days, its fallbacks and its overrides."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from featurestore.errors import UserError, some
from featurestore.forecast.targets import ON_TIME
from featurestore.project import Project
from featurestore.project.zones import Zone
from featurestore.sources.events import IS_OVERRIDE, read_events
from featurestore.stages.fallbacks import Fallback
from featurestore.stages.overrides import override_spans
from featurestore.storage.database import Connection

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


def days_of(rows: pl.DataFrame) -> str:
    """The local days that are forecast, like `Tuesday 2024-03-12`."""
    ends = rows["local_date"].unique().sort()[[0, -1]].unique(maintain_order=True)
    return " to ".join(f"{day:%A %Y-%m-%d}" for day in ends)


def timing(rows: pl.DataFrame, zone: Zone) -> Iterator[str]:
    """Says which issue a forecast stands for, if it is made far from that one's time."""
    for (issued_at, scheduled_at), own in rows.group_by(
        "issued_at", "scheduled_at", maintain_order=True
    ):
        if abs(late := issued_at - scheduled_at) > ON_TIME:
            hours, side = (
                abs(late.total_seconds()) / 3600,
                "after" if issued_at > scheduled_at else "before",
            )
            yield (
                f"This forecast is for {days_of(own)}. It was made {hours:.1f} hours {side} its "
                f"scheduled issue, {zone.clock_text(scheduled_at)}. For another day, use --for DAY."
            )


def fallbacks(rows: pl.DataFrame, series: list[str], zone: Zone) -> Iterator[str]:
    """Says which rows are fallbacks, and which of the series have none at all."""
    reasons = rows.with_columns(pl.col("fallback").str.split("+")).explode("fallback")
    for reason, where in _places(reasons, "fallback", zone):
        yield f"{where}, {_REASONS[Fallback[reason.upper()]]}."
    if silent := set(series) - set(rows["series"].unique()):
        yield f"{some(silent)}: no load was known yet, so there is no forecast."


def overrides(rows: pl.DataFrame, zone: Zone) -> Iterator[str]:
    for note, where in _places(rows, "override", zone):
        yield f"{where}, are overridden: {note}."


def doubtful_overrides(rows: pl.DataFrame) -> Iterator[str]:
    """An override in the wrong unit, or for the wrong series, mostly shows in one of these ways."""
    own, changed = pl.col("model_forecast"), pl.col("forecast")
    turns_negative = (own.min() > 0) & (changed.min() < 0)
    is_tenfold = changed.abs().max() > 10 * own.abs().max()
    wild = rows.filter(((turns_negative | is_tenfold) & (own.abs().max() > 0)).over("series"))
    if wild.height:
        yield (
            f"{some(wild['series'].unique())}: an override takes the forecast below zero, or to over "
            "ten times the model's. Check its value, which is in the project's unit."
        )


def unbuilt_overrides(db: Connection, project: Project, folder: Path | None) -> Iterator[str]:
    """Says if the events file has other overrides than the warehouse, as after a build that failed."""
    if not (project.events and folder):
        return
    event = ["series", "starts_at", "ends_at", "action", "value"]
    try:
        listed = read_events(folder / project.events, project).filter(IS_OVERRIDE)
    except UserError as error:
        yield f"This forecast has the overrides that the last build read, since now: {error}"
        return
    built = override_spans(db).filter(pl.col("known_until").is_null())
    if Counter(listed.select(event).rows()) != Counter(built.select(event).rows()):
        yield (
            f"The overrides in {project.events} have changed since the last build, and this forecast "
            "has the old ones. Run `fs build`, and forecast again."
        )


def _places(rows: pl.DataFrame, column: str, zone: Zone) -> Iterator[tuple[str, str]]:
    """Each value of the column, with the series and times that have it."""
    found = (
        rows.drop_nulls(column)
        .group_by(column, "series", maintain_order=True)
        .agg(pl.len(), first=pl.min("target_at"), last=pl.max("target_at"))
        .group_by(column, "len", "first", "last", maintain_order=True)
        .agg("series")
    )
    for text, count, first, last, names in found.rows():
        yield (
            text,
            f"{some(names)}: {count:,} rows, {zone.clock_text(first)} to {zone.clock_text(last)}",
        )
