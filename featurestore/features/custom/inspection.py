"""Reads a SQL feature for windows that reach forward, which a sample of rows could miss."""

import json
from typing import Any

from featurestore.errors import UserError
from featurestore.sql import literal
from featurestore.storage.database import Connection, value


def refuse_windows_ahead(db: Connection, text: str) -> None:
    def check(node: dict[str, Any]) -> dict[str, Any]:
        for order in node["orders"][:1] if node.get("class") == "WINDOW" else []:
            by_time = order["expression"].get("column_names", [""])[-1].lower() == "valid_at"
            later, end, side = "lead", "end", "FOLLOWING"
            if order["type"] == "DESCENDING":
                later, end, side = "lag", "start", "EXPR_PRECEDING"
            if by_time and (node["function_name"].lower() == later or side in node[end]):
                raise UserError(
                    f"Its window on {node['function_name']}() reads later rows, and so leaks the "
                    "future. Use only the current row and earlier ones."
                )
        return node

    json.loads(value(db, f"select json_serialize_sql({literal(text)})"), object_hook=check)
