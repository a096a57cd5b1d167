"""The formats of the warehouse's two files. Each has a version, and migrations, of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileFormat:
    """`schema` names the statement that sets up a new file."""

    file_name: str
    schema: str
    version: int


STORE = FileFormat("store.duckdb", "schema/ledger_tables", 3)

# Raise this when the same raw values would give other derived tables: the next build remakes them.
DERIVATION_VERSION = 6
