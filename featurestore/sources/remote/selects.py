"""A source's `select`, as it is sent to the database."""

import re
from datetime import date

from featurestore.errors import UserError

BEGINNING = date(1900, 1, 1)  # The first day that the store takes, and that every database does.

_SINCE = re.compile(r"'\$since'|\$since\b")
# How each database is given a day, so that it compares with its timestamps, dates and ISO text.
_DAY_FORMATS = {
    "postgresql": "'%Y-%m-%d 00:00+00'",  # Without the offset, the session's zone would decide.
    "mssql": "'%Y%m%d'",  # With hyphens, the login's language would decide which is the month.
}
_COMMENT = r"--[^\n]*|/\*.*?\*/"
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]"""
_OPENERS = {"select", "with", "from", "table", "pivot", "unpivot"}
# SQL Server has no read-only session, and needs no semicolon between statements.
_SQL_SERVER_COMMANDS = {
    *("insert", "update", "delete", "merge", "truncate", "create", "alter", "drop", "exec"),
    *("execute", "grant", "deny", "revoke", "backup", "restore", "dbcc", "kill", "shutdown"),
    *("openquery", "openrowset", "opendatasource", "writetext", "updatetext", "reconfigure"),
}


def query_for(select: str, dialect: str, since: date, owner: str) -> str:
    """The one query that `select` must be, with `$since` filled in."""
    words = _words(select)
    while words[-1:] == [";"]:
        words.pop()
    forbidden = {";", "into", *(_SQL_SERVER_COMMANDS if dialect == "mssql" else ())}
    if not words or words[0] not in _OPENERS or forbidden.intersection(words):
        raise UserError(
            f'{owner}: select must be one query that only reads, like "select * from telemetry".'
        )
    query = _SINCE.sub(since.strftime(_DAY_FORMATS.get(dialect, "'%Y-%m-%d'")), select)
    # Drivers put the query in parentheses, which a last semicolon or comment would break.
    return re.sub(f"({_QUOTED})|{_COMMENT}|;", lambda kept: kept[1] or " ", query, flags=re.DOTALL)


def is_ordered(select: str) -> bool:
    return "order" in _words(select)


def table_named(select: str) -> str | None:
    """The first table that it reads, without its schema, if the name is a plain one."""
    found = re.search(r"\bfrom\s+(?:\w+\.)*(\w+)", select, re.IGNORECASE)
    return found[1] if found else None


def _words(select: str) -> list[str]:
    """The words and semicolons outside comments, strings and quoted names, in lower case."""
    bare = re.sub(f"{_QUOTED}|{_COMMENT}", " ", select, flags=re.DOTALL)
    return re.findall(r"[^\W\d]\w*|;", bare.lower())
