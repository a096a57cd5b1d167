"""Folders for work in progress. One that a killed process left is cleared by the next."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

from featurestore.errors import WriteError

_PREFIX, _DIGITS = ".featurestore-work-", 12


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """A folder inside `parent`, or if that cannot be written, among the system's temporary files."""
    with ExitStack() as stack:
        try:
            folder = stack.enter_context(_new_folder(parent))
        except OSError as error:
            try:
                folder = stack.enter_context(_new_folder(Path(tempfile.gettempdir())))
            except OSError:
                raise WriteError(
                    f"No working folder can be made in {parent} ({error.strerror}), or among the "
                    "temporary files. Free some room, or set TMPDIR to a folder that has some."
                ) from error
        yield folder


@contextmanager
def _new_folder(parent: Path) -> Iterator[Path]:
    for other in parent.glob(f"{_PREFIX}{'[0-9a-f]' * _DIGITS}/"):
        with suppress(OSError), _claimed(other):  # A folder that is in use cannot be claimed.
            pass
    with _claimed(parent / f"{_PREFIX}{uuid4().hex[:_DIGITS]}") as folder:
        folder.mkdir()
        yield folder


@contextmanager
def _claimed(folder: Path) -> Iterator[Path]:
    """Locks the folder, and removes it afterwards."""
    lock = FileLock(f"{folder}.lock", thread_local=False)
    lock.acquire(blocking=False)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
