"""The error that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can fix. The message gives its place, its cause and the fix."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    shown = ", ".join(list(names.values())[:20]) + (", ..." if len(names) > 20 else "")
    return f"Choose from: {shown}." if names else "There are none."


def some(names: Iterable[str], shown: int = 10) -> str:
    return first_few(sorted(names), shown)


def first_few(names: list[str], shown: int) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
