"""Holds the history to the record of builds: no value may be dated before a build that lacked it.

The rest of the audit recomputes features from the times that a build gives values, so it would
repeat a wrong time. This works them out again in SQL, from `raw` and the builds' times alone.
"""

import polars as pl

from featurestore.errors import utc_text
from featurestore.history.availability import LATE_WITHIN
from featurestore.history.grid import MICROSECONDS
from featurestore.history.interpolation import LONGEST_GAP
from featurestore.pipeline.inputs import OF_SERIES, Inputs
from featurestore.pipeline.regions import lay_out
from featurestore.project import AHEAD_KINDS, HOUR, Kind
from featurestore.raw.layout import RAW_VIEWS
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

# How far, in seconds, a delivered value may be from an interval that it contributes to.
_REACH = {"weather": HOUR, "weather_forecast": HOUR + LONGEST_GAP}


def backdated(db: Connection, inputs: Inputs, series: list[str]) -> list[str]:
    """A message for each of these series, or of their regions, that has such values."""
    messages = []
    for (kind,), deliveries in _deliveries(inputs, series).group_by("kind", maintain_order=True):
        if deliveries["build_id"].n_unique() > 1:
            messages += [
                f'{kind} of "{owner}" for {utc_text(valid_at)} counts as known from '
                f"{utc_text(available_at)}, but earlier builds had another value or none, and build "
                f"{build_id} read it only at {utc_text(built_at)} (hours with such values: {count:,}). "
                "`fs build --full` dates them again."
                for owner, valid_at, available_at, build_id, built_at, count in _unvouched(
                    db, inputs, kind, deliveries
                ).rows()
            ]
    return messages


def _deliveries(inputs: Inputs, series: list[str]) -> pl.DataFrame:
    """Those behind the series, each with the `owner` and `track` of its history, and its `delay`."""
    project, deliveries = inputs.project, inputs.deliveries
    load, weather = deliveries.filter(OF_SERIES), deliveries.filter(~OF_SERIES)
    areas, _ = lay_out(inputs)
    members = pl.DataFrame(
        [
            (name, area.name)
            for area in areas
            if set(area.series) & set(series)
            for name in area.weights
        ],
        {"name": pl.String, "owner": pl.String},
        orient="row",
    )
    owned = [
        load.filter(pl.col("name").is_in(series)).with_columns(owner="name"),
        weather.join(members, on="name"),
    ]
    delays = {
        source.label: 0 if source.is_forecast and source.available_at else source.delay_seconds
        for source in project.sources()
    }
    return pl.concat(owned).with_columns(
        delay=pl.col("source").replace_strict(delays, return_dtype=pl.Int64) * MICROSECONDS,
        track=pl.when(pl.col("kind").is_in(AHEAD_KINDS)).then("source").otherwise("measure"),
    )


def _unvouched(
    db: Connection, inputs: Inputs, kind: Kind, deliveries: pl.DataFrame
) -> pl.DataFrame:
    is_weather = kind in _REACH
    interval = inputs.project.interval.seconds
    query = statement(
        "checks/backdated_versions",
        kind=kind,
        stated_at=RAW_VIEWS[kind].stated_at,
        table="weather" if is_weather else "load",
        owner="region" if is_weather else "series",
    )
    # Intervals longer than an hour follow the clock, so one may be an hour longer still.
    longest = interval + HOUR if interval > HOUR else interval
    return frame(
        db,
        query,
        deliveries=deliveries,
        builds=inputs.times.built,
        looks=inputs.times.looked.to_frame("looked_at"),
        is_forecast=kind not in ("load", "weather"),
        has_length=not is_weather,
        interval=longest * MICROSECONDS,
        reach=(_REACH[kind] + longest if is_weather else 0) * MICROSECONDS,
        late_within=LATE_WITHIN,
    )
