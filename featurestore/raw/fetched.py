"""The outcome of asking a weather service, a database or an address for what is new."""

from dataclasses import dataclass, field
from typing import ClassVar

from featurestore.raw.changes import Change


@dataclass
class Fetched:
    """What came, and what failed. A failure records nothing, so the next build asks again."""

    RETRY: ClassVar[str] = "The next build tries again."

    changes: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def add(self, other: "Fetched") -> None:
        self.changes += other.changes
        self.notes += other.notes
        self.failures += other.failures

    def fail(self, what: str, cause: str) -> None:
        """`what` is like "[load.scada]: its database was not read"."""
        self.failures.append(f"{what}, because {cause}. {self.RETRY}")
