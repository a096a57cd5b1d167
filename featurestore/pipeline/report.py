"""What a build did."""

from dataclasses import dataclass, field
from datetime import datetime

from featurestore.project import Project


@dataclass
class SourceReport:
    """Counts are of the source's load or temperature values; `late` ones are also `new`."""

    source: str
    files_read: int = 0
    new: int = 0
    revised: int = 0
    late: int = 0
    gaps: int = 0


@dataclass
class BuildReport:
    """`build_id` is the build that the warehouse holds afterwards, or would after a dry run."""

    build_id: int
    built_at: datetime
    changed: bool
    dry_run: bool
    sources: dict[str, SourceReport]
    series_recomputed: int = 0
    regions_recomputed: int = 0
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # What was left out; the rest is published.

    @staticmethod
    def blank(
        project: Project, build_id: int, built_at: datetime, *, dry_run: bool
    ) -> "BuildReport":
        tallies = {source.label: SourceReport(source.label) for source in project.sources()}
        return BuildReport(build_id, built_at, True, dry_run, tallies)
