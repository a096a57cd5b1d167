"""Counts what one build's deliveries brought, for its report."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from featurestore.errors import first_few
from featurestore.history.feeds import Feeds
from featurestore.history.grid import MICROSECONDS
from featurestore.history.versions import same_as
from featurestore.pipeline.report import BuildReport
from featurestore.project import Kind

_NAMES_SHOWN = 5
_Key = TypeVar("_Key", str, tuple[str, str])


@dataclass
class Tallies:
    """Counts that add up over batches.

    `values` is by source and field of its report, `suspects` by series, and `silences` by station
    and region.
    """

    values: Counter[tuple[str, str]] = field(default_factory=Counter)
    suspects: Counter[str] = field(default_factory=Counter)
    silences: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, other: "Tallies") -> None:
        self.values += other.values
        self.suspects += other.suspects
        self.silences += other.silences

    def count_values(self, feeds: dict[Kind, Feeds], build_id: int) -> None:
        for own in feeds.values():
            self._count_values(own, build_id)

    def _count_values(self, feeds: Feeds, build_id: int) -> None:
        # A new run's forecast for the same time is a new value, not a correction.
        revises = same_as(-1, "feed", "valid_at") & (
            ~feeds.setting("is_forecast") | same_as(-1, "stated_at")
        )
        # Half a row of slack, since weather reports and uneven samples wander.
        expected_by = (
            pl.col("valid_at") + pl.col("seconds").cast(pl.Int64) * (MICROSECONDS * 3 // 2)
        ).shift()
        kinds = {
            "new": ~revises,
            "revised": revises,
            "late": pl.col("missed_at").is_not_null(),
            "gaps": same_as(-1, "feed") & (pl.col("valid_at") > expected_by),
        }
        counted = feeds.table.filter("is_counted", ~pl.col("is_copy"))
        for source, own in counted.group_by("source").agg("feed").rows():
            is_own = (pl.col("build_id") == build_id) & pl.col("feed").is_in(own)
            rows = feeds.values.select(is_own=is_own, **kinds)
            sums = rows.select((pl.col(*kinds) & pl.col("is_own")).sum()).row(0, named=True)
            self.values.update({(source, kind): count for kind, count in sums.items()})

    def count_suspects(self, history: pl.DataFrame, tracks: pl.DataFrame, build_id: int) -> None:
        counts = history.filter(quality="suspect", build_id=build_id).group_by("track").len()
        for name, count in counts.join(tracks, on="track").select("name", "len").rows():
            self.suspects[name] += count

    def count_silences(
        self, at_stations: pl.DataFrame, members: pl.DataFrame, build_id: int
    ) -> None:
        """The intervals that a station lacks, and that this build brought from others of a region."""
        members = members.filter(measure="temperature").select("region", "track", "name")
        at_stations = at_stations.drop_nulls("value")
        steps = at_stations.filter(build_id=build_id).join(members, on="track")
        counts = (
            steps.select("region", "step")
            .unique()
            .join(members, on="region")
            .join(at_stations, on=["track", "step"], how="anti")
            .group_by("name", "region")
            .len()
        )
        self.silences.update({(name, region): count for name, region, count in counts.rows()})

    def tell(self, report: BuildReport) -> None:
        for (source, kind), count in self.values.items():
            setattr(report.sources[source], kind, count)
        if self.silences:
            listed = [
                f"{name} ({n:,}) in region {region}"
                for (name, region), n in _most_first(self.silences)
            ]
            report.notes.append(
                "Other stations stand in for the intervals that these lack: "
                f"{first_few(listed, _NAMES_SHOWN)}."
            )
        if self.suspects:
            listed = [f"{name} ({count:,})" for name, count in _most_first(self.suspects)]
            report.notes.append(
                "These values are marked suspect, and are kept out of features and labels: "
                f"{first_few(listed, _NAMES_SHOWN)}. `fs check` shows them."
            )


def _most_first(counts: Counter[_Key]) -> list[tuple[_Key, int]]:
    return sorted(counts.items(), key=lambda row: (-row[1], row[0]))
