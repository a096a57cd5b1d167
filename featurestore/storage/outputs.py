"""Files for users and other programs, each written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from featurestore.errors import WriteError


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the file's place if the block ends well."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = target.with_name(f".{target.name}.{os.urandom(3).hex()}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("r+b") as written:  # Some disks only now say that they are full.
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise WriteError(
            f"{path} cannot be written: {error.strerror or error}. Check that its folder is "
            "writable and that the disk has room."
        ) from error
    finally:
        with suppress(OSError):
            draft.unlink()
