"""Rows for other programs: CSV on stdout, and files."""

import csv
import sys
from collections.abc import Iterable, Sequence

from featurestore.cli.output import plain
from featurestore.storage.exports import check_ending, escaped, write_frame, write_parts

__all__ = ["check_ending", "print_csv", "write_frame", "write_parts"]


class _UnixLines:
    """Standard output for `csv`, which quotes a carriage return only if its own lines end in one."""

    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")


def print_csv(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(_UnixLines())
    writer.writerow(map(escaped, columns))
    for row in rows:
        writer.writerow([escaped(c) if isinstance(c, str) else c for c in map(plain, row)])
    sys.stdout.flush()  # A closed pipe must show now, and not as Python ends.
