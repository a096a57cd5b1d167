"""The formats of the warehouse's two files. Each has a version, and migrations, of its own."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileFormat:
    """`schema` names the statement that sets up a new file."""

    file_name: str
    schema: str
    version: int


STORE = FileFormat("store.duckdb", "schema/ledger_tables", 2)
