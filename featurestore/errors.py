"""The errors that users are meant to see, and the wording that messages share."""

from collections.abc import Iterable
from datetime import UTC, datetime
from difflib import get_close_matches


class UserError(Exception):
    """A mistake that the user can fix. The message gives its place, its cause and the fix."""


class WriteError(UserError):
    """A file could not be written, as when its disk is full or read-only."""


class UnreadableError(UserError):
    """A file of the warehouse is damaged, or cannot be opened."""


def utc_text(moment: datetime) -> str:
    """An instant as 2024-03-01T09:00Z, with seconds if it has any. Without a zone, it is UTC."""
    if moment.tzinfo:
        moment = moment.astimezone(UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}" if moment.second else f"{moment:%Y-%m-%dT%H:%MZ}"


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or else lists them."""
    names = {name.lower(): name for name in known}
    if nearest := get_close_matches(word.lower(), names, n=1):
        return f'Did you mean "{names[nearest[0]]}"?'
    shown = ", ".join(list(names.values())[:20]) + (", ..." if len(names) > 20 else "")
    return f"Choose from: {shown}." if names else "There are none."


def some(names: Iterable[str], shown: int = 10) -> str:
    """The first few names in alphabetical order, and how many more there are."""
    return first_few(sorted(names), shown)


def first_few(names: list[str], shown: int) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
