"""A database's URL or a file's address, with the secrets that the environment fills in."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from featurestore.errors import UserError
from featurestore.project.addresses import PASSWORD, SECRET_PARAMETER, VARIABLE
from featurestore.sources.files.paths import environment_value, expanded

_SHORTEST_HIDDEN = 4  # Masking a value like "1" would garble every message.


@dataclass(frozen=True)
class Location:
    """A URL as written, and with its variables filled in. Only `written` may be stored or shown."""

    owner: str  # Who asks, as messages begin: "[load.scada]".
    written: str
    text: str = field(repr=False)

    @classmethod
    def of(cls, owner: str, written: str) -> "Location":
        return cls(owner, written, expanded(written, owner))

    @property
    def scheme(self) -> str:
        """Like "postgresql", also for SQLAlchemy's `postgresql+psycopg://`. Empty for a path."""
        found = re.match(r"([A-Za-z]\w+)[\w+.:-]*://", self.text)
        return found[1].lower() if found else ""

    @property
    def url(self) -> str:
        """The text with its login percent-encoded, so that no part of it passes for a host."""
        if found := PASSWORD.search(self.written):  # Its variable holds the password as typed.
            pieces = found.string[: found.start()], *found.groups(), found.string[found.end() :]
            scheme, user, password, rest = (
                VARIABLE.sub(lambda name: environment_value(name[1]), piece) for piece in pieces
            )
        elif found := PASSWORD.search(self.text):  # A whole URL may be encoded already.
            scheme, rest = self.text[: found.start()], self.text[found.end() :]
            user, password = found["user"], unquote(found["secret"])
        else:
            return self.text
        return f"{scheme}://{quote(unquote(user), safe='')}:{quote(password, safe='')}@{rest}"

    def hidden(self, message: str) -> str:
        """A library's message without addresses, passwords or what the variables hold."""
        message = re.sub(r"\w+://[^\s'\"]+", lambda _: self.written, message)
        masks = {
            value: f"${{{name}}}"
            for name in VARIABLE.findall(self.written)
            if len(value := environment_value(name)) >= _SHORTEST_HIDDEN
        }
        for found in (*PASSWORD.finditer(self.text), *SECRET_PARAMETER.finditer(self.text)):
            secret = found["secret"]
            masks |= dict.fromkeys((secret, unquote(secret), quote(secret, safe="")), "***")
        for secret in sorted(masks, key=len, reverse=True):
            message = message.replace(secret, masks[secret])
        return message

    def needs_extra(self, extra: str) -> UserError:
        return UserError(
            f"{self.owner}: {self.scheme}:// needs an extra. Install it with `pip install "
            f"'featurestore[{extra}]'`, or in a checkout `uv sync --inexact --extra {extra}`."
        )
