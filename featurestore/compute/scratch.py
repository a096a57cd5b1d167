"""Folders for work in progress. One that a killed process left is cleared by the next."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

_PREFIX, _DIGITS = ".featurestore-work-", 12


@contextmanager
def scratch(parent: Path) -> Iterator[Path]:
    """Inside `parent`, or if that cannot be written, with the system's temporary files."""
    name = _PREFIX + uuid4().hex[:_DIGITS]
    try:
        lock = _claim(folder := parent / name)
    except OSError:
        lock = _claim(folder := Path(tempfile.gettempdir()) / name)
    try:
        for other in folder.parent.glob(f"{_PREFIX}{'[0-9a-f]' * _DIGITS}/"):
            with suppress(OSError):  # It is in use.
                _clear(other, _claim(other))
        folder.mkdir()
        yield folder
    finally:
        _clear(folder, lock)


def _claim(folder: Path) -> FileLock:
    lock = FileLock(f"{folder}.lock", thread_local=False)
    lock.acquire(blocking=False)
    return lock


def _clear(folder: Path, lock: FileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    with suppress(OSError):
        Path(lock.lock_file).unlink()
