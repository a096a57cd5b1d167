"""Puts a comment on every table and column, from `sql/schema/comments.toml`."""

import re
import tomllib
from collections.abc import Mapping

from featurestore.sql import FOLDER, literal, quoted
from featurestore.storage.database import Connection


def comment_all(db: Connection, tables: Mapping[str, str], columns: Mapping[str, str]) -> None:
    """The given comments are for the tables and columns that depend on the project."""
    written = tomllib.loads((FOLDER / "schema/comments.toml").read_text(encoding="utf-8"))
    about_table, about_column = {**tables, **written["tables"]}, {**columns, **written["columns"]}
    found = db.execute(
        "select table_schema, table_name, table_type, list(column_name) "
        "from information_schema.tables join information_schema.columns "
        "using (table_catalog, table_schema, table_name) "
        "where table_catalog = current_database() group by all"
    ).fetchall()
    statements = []
    for schema, table, table_type, names in found:
        label, target = f"{schema}.{table}", f"{quoted(schema)}.{quoted(table)}"
        if label not in about_table:  # An analyst's own.
            continue
        kind = "view" if table_type == "VIEW" else "table"
        statements.append(f"comment on {kind} {target} is {literal(about_table[label])}")
        for name in names:
            text = (
                about_column.get(f"{label}.{name}")
                or about_column.get(name)
                or about_column[re.sub(r"\d+", "N", name)]
            )
            statements.append(f"comment on column {target}.{quoted(name)} is {literal(text)}")
    db.execute(";".join(statements))
