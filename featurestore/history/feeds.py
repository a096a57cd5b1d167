"""The feeds being recomputed: their sources' settings, and their values stamped with availability."""

from dataclasses import dataclass

import polars as pl

from featurestore.history.availability import stamp_forecasts, stamp_values
from featurestore.history.build_times import BuildTimes
from featurestore.history.grid import MICROSECONDS
from featurestore.history.priority import best_known
from featurestore.project import AHEAD_KINDS, Kind, LoadSource, Project, Source, WeatherSource
from featurestore.raw.changes import counted_measure
from featurestore.raw.deliveries import raw_values
from featurestore.storage.database import Connection


@dataclass(frozen=True)
class Feeds:
    """Some feeds of one kind. `table` has a row per feed, in order; `tracks` has one per track."""

    table: pl.DataFrame
    tracks: pl.DataFrame
    values: pl.DataFrame

    def setting(self, name: str) -> pl.Expr:
        """A column of `table` for each row's feed."""
        column = self.table[name]
        if column.n_unique() == 1:
            return pl.lit(column[0], column.dtype)
        return pl.lit(column).gather(pl.col("feed"))


def read_feeds(
    db: Connection, project: Project, kind: Kind, deliveries: pl.DataFrame, times: BuildTimes
) -> Feeds:
    """The deliveries' values, each from its `since` on."""
    table = (
        deliveries.group_by("name", "measure", "source")
        .agg(pl.all("is_copy"))
        .join(source_settings(project, kind), on="source")
        .sort("name", "measure", "source")
        .with_row_index("feed")
        .with_columns(
            track=pl.struct("name", "measure").rle_id().cast(pl.UInt32),
            is_main=pl.col("measure") == pl.col("main_measure"),
            is_counted=pl.col("measure") == pl.col("counted_measure"),
        )
    )
    tracks = tracks_of(table)
    identity = ["name", "measure", "source"]
    deliveries = deliveries.join(table.select("feed", *identity), on=identity)
    values = raw_values(db, kind, deliveries.filter(pl.col("last_at") >= pl.col("since")))
    setting = Feeds(table, tracks, values).setting
    delay = setting("delay")
    if _is_ahead(kind):
        # A download is known by the build that made it, whatever its delay.
        downloaded_at = pl.when(setting("is_download")).then(times.of_build())
        due_at = pl.min_horizontal(pl.col("stated_at") + delay, downloaded_at)
        return Feeds(table, tracks, stamp_forecasts(values, due_at, deliveries, times))
    return Feeds(table, tracks, stamp_values(values, measured_by(kind), delay, deliveries, times))


def measured_by(kind: Kind) -> pl.Expr:
    """When a measurement is complete: at the end of load's interval, or at a reading's instant."""
    seconds = pl.col("seconds").cast(pl.Int64) if kind == "load" else 0
    return pl.col("valid_at") + seconds * MICROSECONDS


def _is_ahead(kind: Kind) -> bool:
    return kind in ("weather_forecast", *AHEAD_KINDS)


def tracks_of(table: pl.DataFrame) -> pl.DataFrame:
    return table.group_by("track", "name", "measure", "is_main").agg(longest_max_age())


def longest_max_age() -> pl.Expr:
    """The longest `max_age` of a track's sources; null if any of them has none."""
    return pl.when(pl.col("max_age").null_count() == 0).then(pl.max("max_age")).alias("max_age")


def source_settings(project: Project, kind: Kind) -> pl.DataFrame:
    return pl.DataFrame(
        [_settings(source, project, kind) for source in project.sources()],
        schema_overrides={"max_age": pl.Int64},
    )


def _settings(source: Source, project: Project, kind: Kind) -> dict[str, object]:
    """All that applies after raw. A value in the project's unit is (value - zero) / divisor."""
    zero, divisor, is_energy = 0.0, 1.0, False
    if isinstance(source, WeatherSource):
        zero, divisor = source.unit.zero, source.unit.per_degree
    elif isinstance(source, LoadSource):
        unit = source.unit or project.unit
        divisor, is_energy = project.unit.watts / unit.watts, unit.is_energy
    # The forecasts that come with a service's observations are not bound by their max_age.
    max_age = source.max_age if source.kind == kind else None
    states_availability = source.is_forecast and source.available_at is not None
    return {
        "source": source.label,
        "main_measure": source.measure,
        "counted_measure": counted_measure(source),
        "delay": 0 if states_availability else source.delay_seconds * MICROSECONDS,
        "max_age": max_age.seconds * MICROSECONDS if max_age else None,
        "priority": source.priority,
        "zero": zero,
        "divisor": divisor,
        "is_energy": is_energy,
        "is_forecast": _is_ahead(kind),
        "is_download": source.service is not None,
    }


def in_project_unit(feeds: Feeds) -> pl.Expr:
    """Extras keep the unit that they came in."""
    converted = (pl.col("value") - feeds.setting("zero")) / feeds.setting("divisor")
    return pl.when(feeds.setting("is_main")).then(converted).otherwise(pl.col("value"))


def merge_sources(versions: pl.DataFrame, feeds: Feeds) -> pl.DataFrame:
    """One line of versions per track: while a source has a value, lower priorities are not heard."""
    versions = versions.with_columns(
        track=feeds.setting("track"), priority=feeds.setting("priority")
    )
    return best_known(versions, ["track", "step"], line="feed", rank=["priority"])


def as_runs(feeds: Feeds) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The forecast values with each one's `run`, and a row for each run."""
    values = feeds.values.sort("feed", "due_at", "valid_at", "available_at").with_columns(
        run=pl.struct("feed", "due_at").rle_id().cast(pl.UInt32)
    )
    runs = values.group_by("run").agg(
        pl.first("feed", "due_at"), pl.max("stated_at"), pl.min("delivery_id")
    )
    return values, runs
