"""Reads the parse tree of a SQL feature for steps that do, or might, look at later rows."""

import json
from collections import Counter
from collections.abc import Iterator

from featurestore.features.custom.concerns import Concern, Node, members
from featurestore.storage.database import Connection, value

_COUNT_ALL_ROWS = ("ntile", "percent_rank", "cume_dist", "fill")


def sql_concerns(db: Connection, text: str) -> Iterator[Concern]:
    """There are none if rows pass through once, and meet others only in windows that trail."""
    tree = json.loads(value(db, "select json_serialize_sql(:text)", text=text))
    if tree["error"]:
        yield Concern("a statement that cannot be parsed")
    reads = Counter(table["table_name"].lower() for table in members(tree, "table_name"))
    if any(count > 1 for count in reads.values()):
        yield Concern("a second use of the same table")
    if _changes_time(tree):
        yield Concern("a change to valid_at")
    for node in members(tree, "type"):
        match node:
            case {"class": "WINDOW"}:
                yield from _window(node)
            case {"group_expressions": [_, *_]} | {"aggregate_handling": "FORCE_AGGREGATES"}:
                yield Concern("GROUP BY")
            case {"type": "DISTINCT_MODIFIER" | "LIMIT_MODIFIER" | "TABLE_FUNCTION" | "PIVOT"}:
                yield Concern(node["type"].removesuffix("_MODIFIER").replace("_", " "))


def _changes_time(tree: Node) -> bool:
    """Giving a row an earlier `valid_at` moves its values into the past."""
    named = [node["alias"] for node in members(tree, "alias")]
    named += [
        entry["key"] for star in members(tree, "replace_list") for entry in star["replace_list"]
    ]
    return "valid_at" in (str(name).lower() for name in named)


def _window(node: Node) -> Iterator[Concern]:
    function = node["function_name"].lower()
    step = f"window on {function}()"
    match node["orders"]:
        case [{"expression": {"column_names": [*_, column]}, "type": direction}, *_] if (
            column.lower() == "valid_at" and function not in _COUNT_ALL_ROWS
        ):
            is_ascending = direction != "DESCENDING"
        case _:
            yield Concern(step)
            return
    if function in ("lag", "lead"):
        offset = _offset(node)
        if offset is None:
            yield Concern(step)
        elif offset and (offset > 0) == ((function == "lead") == is_ascending):
            yield Concern(step, is_leak=True)
    elif "FOLLOWING" in node["end"] if is_ascending else "EXPR_PRECEDING" in node["start"]:
        yield Concern(step, is_leak=True)
    elif not is_ascending or any(map(_may_be_negative, (node["start_expr"], node["end_expr"]))):
        yield Concern(step)


def _offset(node: Node) -> int | None:
    """How many rows a `lag` or `lead` moves by, if that is a plain number."""
    match node["arguments"]:
        case [_]:
            return 1
        case [_, {"expression": {"literal": {"kind": "INTEGER", "text": number}}}, *_]:
            return int(number)
    return None


def _may_be_negative(bound: Node) -> bool:
    """A frame that ends at `-2 preceding` ends after its row."""
    return "-" in json.dumps(bound) or bool(members(bound, "column_names"))
