"""What the project file may say about databases and addresses.

The file's text is stored in the warehouse, so it must hold no secret: only `${NAME}`, which stands
for an environment variable.
"""

import re

VARIABLE = re.compile(r"\$\{(\w+)\}")
# People paste passwords that hold @, / or #, so one ends at the last @, if possible before any ?.
PASSWORD = re.compile(
    r"://(?P<user>[^:/]*):(?!(?:\d+|\$\{\w+\})[/?])(?P<secret>\$\{\w+\}|[^?]+|.+)@"
)
SECRET_PARAMETER = re.compile(
    r"(?:^|[?&;\s])[\w.-]*(?:password|passwd|pwd|secret|token|signature|(?<![a-z])sig|(?<![a-z])key"
    r"|apikey|accesskey|accountkey|credential)=(?P<secret>[^&;\s]+)",
    re.IGNORECASE,
)


def is_address(text: str) -> bool:
    """Whether it begins like `https://` or `s3://`, and so is no path on this computer."""
    return bool(re.match(r"[A-Za-z][\w+.:-]+://", text))


def check_no_secret(key: str, written: str) -> None:
    """`key` is where it is written. The message does not repeat the text."""
    found = [*PASSWORD.finditer(written), *SECRET_PARAMETER.finditer(written)]
    if not all(VARIABLE.fullmatch(match["secret"]) for match in found):
        raise ValueError(
            f"{key} holds a password or a token, and the project file is stored in the warehouse. "
            "Put the secret, or the whole address, in an environment variable, and write ${NAME} "
            "in its place"
        )


def check_origin(paths: list[str], database: str | None, select: str | None, reread: bool) -> None:
    """A source's rows come from `path`, or from `database` and `select`."""
    for path in filter(is_address, paths):
        check_no_secret("path", path)
    if not database:
        if select or reread:
            raise ValueError(
                'select and reread go with database = "...". To reshape a file, use query'
            )
        if not paths:
            raise ValueError('path is missing. Add path = "...", or database and select')
        return
    check_no_secret("database", database)
    if paths:
        raise ValueError("path and database both say where the rows are. Remove one")
    if not select:
        raise ValueError(
            'select is missing. Add select = "select * from TABLE where TIME >= $since"'
        )
    if reread and "$since" not in select:
        raise ValueError(
            'reread needs $since in select, like "... where TIME >= $since". Add it, or remove reread'
        )
