"""What reading a user's feature can turn up, before any row is compared."""

from dataclasses import dataclass
from typing import Any

Node = Any
"""A part of a parsed query or plan, as JSON."""


@dataclass(frozen=True)
class Concern:
    """A step that reads later rows (`is_leak`), or of which it cannot be told whether it does."""

    step: str
    is_leak: bool = False


def members(tree: Node, key: str) -> list[Node]:
    """Every object in the tree that has this key, from the outside in."""
    if isinstance(tree, dict):
        own = [tree] if key in tree else []
        return own + members(list(tree.values()), key)
    if isinstance(tree, list):
        return [found for part in tree for found in members(part, key)]
    return []
