"""What a build did."""

from dataclasses import dataclass, field
from datetime import datetime

from featurestore.project import Project


@dataclass
class SourceReport:
    """What one source brought, in load or temperature values. `late` ones are also `new`."""

    source: str
    files_read: int = 0
    new: int = 0
    revised: int = 0
    late: int = 0
    gaps: int = 0


@dataclass
class BuildReport:
    """What a build did. `build_id` is what the warehouse then holds, or would after a dry run."""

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
