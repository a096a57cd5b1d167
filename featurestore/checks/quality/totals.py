"""Finds where a metered total leaves the sum of its parts."""

from collections.abc import Iterator

from featurestore.checks.quality.findings import Finding, severity, when
from featurestore.errors import first_few
from featurestore.features.totals import read_totals, rest_of
from featurestore.sql import statement
from featurestore.storage.database import Connection, frame

_DAYS_SHOWN = 3


def unexplained(db: Connection) -> Iterator[Finding]:
    """It is serious while it lasts, since the rest's next forecast starts from it."""
    for name in read_totals(db).metered:
        query = statement("checks/unexplained_days")
        days = frame(db, query, total=name, rest=rest_of(name))
        if days.is_empty():
            continue
        worst = [
            f"{abs(day['gap']):,.{0 if abs(day['gap']) >= 100 else 2}f} {day['unit']} "
            f"{'above' if day['gap'] > 0 else 'below'} on {day['local_date']} "
            f"({when(day['valid_at'])})"
            for day in days.iter_rows(named=True)
        ]
        message = (
            f"It leaves the sum of its parts on {len(worst):,} day{'s' if worst[1:] else ''}: "
            f"{first_few(worst, _DAYS_SHOWN)}. Correct or exclude the wrong meter's values, or "
            f"add what is missing to [total.{name}]."
        )
        yield Finding("total", severity(days["is_newest"].any()), name, message)
