"""Short hashes by which the warehouse knows that a file or a setting has changed."""

import hashlib
from pathlib import Path

from featurestore.errors import UserError


def fingerprint(*parts: object) -> str:
    """A hash of the parts' `repr`. One that is stored for good takes only built-in types."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
