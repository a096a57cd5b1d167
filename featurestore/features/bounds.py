"""Scan bounds: what is known of a spine beforehand, so that the join can read less.

They never change a result. The audit holds a join with bounds to one without.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from featurestore.project import DAY, HOUR
from featurestore.sql import literal, quoted, statement


@dataclass(frozen=True)
class Bounds:
    """Facts that hold for every row of a spine. By default none is known."""

    among: str = "true"
    """A SQL condition on `series`."""
    targets: tuple[datetime, datetime] | None = None
    """The first and last target."""
    issued_from: str | None = None
    """SQL for a time that no row is issued before."""
    issued_at: str | None = None
    """SQL for the time at which every row is issued."""

    def near_targets(self, seconds: int = 0) -> str:
        """A condition on `valid_at` that holds within that long of any target's day."""
        if not self.targets:
            return "true"
        margin = timedelta(seconds=seconds + DAY + HOUR)  # A day may have 25.
        first, last = self.targets[0] - margin, self.targets[1] + margin
        return f"valid_at between {literal(first)} and {literal(last)}"

    def state_rows(self, table: str) -> str:
        """SQL for the rows of a table of `features` that can have stood at one of the issues."""
        name, owner = f"features.{quoted(table)}", state_owner(table)
        among = self.among if owner == "series" else "true"
        moment = self.issued_at or self.issued_from
        if moment is None:
            return f"(from {name} where {among})"
        standing = statement(
            "features/state_standing",
            table=name,
            owner=owner,
            among=among,
            moment=moment,
            compared="=" if self.issued_at else ">=",
        )
        return f"({standing})"


UNBOUNDED = Bounds()


def state_owner(table: str) -> str:
    """The column that says whose state a row of a table of `features` is."""
    return "region" if table == "weather" else "series"
