"""Checks on when values come: stale series, silent stations, and delays that are too hopeful."""

from collections.abc import Iterator

import polars as pl

from featurestore.checks.quality.findings import Finding, severity, span, when
from featurestore.history.availability import LATE_WITHIN
from featurestore.history.feeds import Feeds, measured_by
from featurestore.history.grid import MICROSECONDS, UTC_TIME
from featurestore.history.versions import same_as
from featurestore.pipeline.inputs import Inputs
from featurestore.project import DAY, SERIES_KINDS, Kind
from featurestore.raw.changes import counted_measure

_OVERDUE = 2 * DAY * MICROSECONDS  # Many operators publish once a day.


def arrivals(feeds: Feeds, kind: Kind) -> pl.DataFrame:
    """Counts the values that came, by name, source and build: all, `assumed` and `late`.

    `waited` is the longest that a build saw one missing after it was measured.
    """
    is_unstated = pl.col("stated_at").is_null()
    is_late = is_unstated & pl.col("missed_at").is_not_null()
    return (
        feeds.values.with_columns(assumed=is_unstated & ~is_late & ~same_as(-1, "feed", "valid_at"))
        .group_by("feed", "build_id")
        .agg(
            pl.len(),
            pl.sum("assumed"),
            late=is_late.sum(),
            waited=(pl.col("missed_at") - measured_by(kind)).filter(is_late).max(),
        )
        .join(feeds.table.filter("is_counted").select("feed", "name", "source"), on="feed")
        .drop("feed")
    )


def delays(came: pl.DataFrame, inputs: Inputs) -> Iterator[Finding]:
    """Sources with late values. If most builds find some, `delay` is too short and backtests leak."""
    late = pl.col("late")
    sources = (
        came.group_by("source", "build_id")
        .agg(pl.sum("late"), pl.max("waited"), series_share=(late > 0).mean())
        .filter(pl.col("build_id") > pl.col("build_id").min().over("source"))
        .group_by("source")
        .agg(late.sum(), pl.median("waited"), usual=(pl.col("series_share") >= 0.5).mean())
        .filter(late > 0)
        .sort("source")
    )
    declared = {source.label: source.delay for source in inputs.project.sources()}
    for source, count, waited, usual in sources.rows():
        yield Finding(
            "delay",
            severity(usual >= 0.5),
            source,
            f'Values that came later than delay = "{declared[source]}" says: {count:,}. Builds '
            f"typically still missed some {span(waited / MICROSECONDS)} after their time. If that is "
            "usual, lengthen `delay`, or backtests will know more than live forecasts do.",
        )


def staleness(inputs: Inputs, looked_at: int) -> Iterator[Finding]:
    """What has stopped while the rest of its kind goes on, or while builds kept waiting for it."""
    settings = pl.DataFrame(
        [
            (
                s.label,
                counted_measure(s),
                s.delay_seconds * MICROSECONDS,
                s.max_age and s.max_age.seconds * MICROSECONDS,
            )
            for s in inputs.project.sources()
            if s.kind != "known_ahead"  # A list of plans may rightly end in the past.
        ],
        {"source": pl.String, "measure": pl.String, "delay": pl.Int64, "max_age": pl.Int64},
        orient="row",
    )
    last_at, seconds = pl.col("last_at"), pl.col("seconds").cast(pl.Int64) * MICROSECONDS
    due = last_at + 2 * seconds + pl.col("delay")
    feeds = (
        inputs.deliveries.join(settings, on=["source", "measure"])
        .join(inputs.times.built, on="build_id")
        .group_by("kind", "name")
        .agg(
            last_at.max(),
            next_due=due.max(),
            was_live=(pl.col("built_at") - due < LATE_WITHIN).any(),
            expired=((last_at + seconds + pl.col("max_age")).max() < looked_at).fill_null(False),
        )
        .with_columns(others_at=last_at.max().over("kind"))
        .with_columns(is_behind=pl.col("others_at") - pl.col("next_due") > _OVERDUE)
        .sort("kind", "name")
    )
    overdue = looked_at - pl.col("next_due") > _OVERDUE
    stopped = feeds.filter(pl.col("is_behind") | overdue | pl.col("expired")).with_columns(
        pl.col("last_at", "others_at").cast(UTC_TIME)
    )
    is_archive = ~pl.any_horizontal("is_behind", "was_live", "expired")
    for kind, newest in (
        stopped.filter(is_archive).group_by("kind", maintain_order=True).agg(last_at.max()).rows()
    ):
        message = (
            f"The newest value is of {when(newest)}. That will do to backtest, but not to forecast."
        )
        yield Finding("stale", "warning", kind, message)
    for row in stopped.filter(~is_archive).iter_rows(named=True):
        is_load, ends = row["kind"] in SERIES_KINDS, f"ends at {when(row['last_at'])}"
        subject = row["name"] if is_load else f"station {row['name']}"
        what = "Its forecast" if row["kind"].endswith("_forecast") else "It"
        if row["is_behind"]:
            message = f"{what} {ends}, while others go on to {when(row['others_at'])}."
        else:
            message = f"{what} {ends}, and the last build found nothing newer."
        check = "silent_station" if row["is_behind"] and not is_load else "stale"
        serious = row["was_live"] or row["expired"] or (is_load and row["is_behind"])
        yield Finding(check, severity(serious), subject, f"{message} Check its feed.")


def patchy_stations(feeds: Feeds) -> Iterator[Finding]:
    """Stations that were silent for over two days, and came back."""
    silence = pl.when(same_as(1, "feed")).then(pl.col("valid_at").shift(-1) - pl.col("valid_at"))
    longest = (
        feeds.values.with_columns(silence=silence)
        .filter(pl.col("silence") > _OVERDUE)
        .group_by("feed")
        .agg(pl.len(), pl.max("silence"), pl.col("valid_at").get(pl.col("silence").arg_max()))
        .join(feeds.table.filter("is_counted"), on="feed")
        .select("name", "len", "silence", pl.col("valid_at").cast(UTC_TIME))
        .sort("name")
    )
    for name, count, silence, after in longest.rows():
        yield Finding(
            "silent_station",
            "warning",
            f"station {name}",
            f"It was silent for {span(silence / MICROSECONDS)} after {when(after)} (silences over two "
            f"days: {count:,}).",
        )
