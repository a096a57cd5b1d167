"""Changes a large file in a time that does not grow with it, by the left-right technique.

`publishing` changes a copy and renames it into place, and the copy takes longer as the file grows.
So the file that was replaced is given the same change and kept, as the standby: the next change
starts from it. Whenever there is any doubt about the standby, that change starts from a copy.
"""

import os
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import duckdb

from featurestore.storage.database import Connection
from featurestore.storage.formats import FileFormat
from featurestore.storage.publishing import open_draft, publishing, sole_writer

Outcome = TypeVar("Outcome")


def publish(
    path: Path, file_format: FileFormat, change: Callable[[Connection], Outcome]
) -> Outcome:
    """Makes a change to the file. It may be made twice, and must do the same both times."""
    with sole_writer(path):
        standby = _Standby(path)
        try:
            with publishing(path, file_format, standby.take_or_copy) as db:
                outcome = change(db)
                standby.keep_published()
        except BaseException:
            standby.discard()
            raise
        standby.catch_up(change)
    return outcome


class _Standby:
    """A second file with the published one's contents, as long as its seal matches them both."""

    def __init__(self, published: Path) -> None:
        self._published = published
        self._folder = published.with_name(f"{published.name}.standby")
        self._file, self._seal = self._folder / "file", self._folder / "seal"

    def take_or_copy(self, source: Path, draft: Path) -> None:
        if source == self._published and self._is_sealed() and _is_private(self._file):
            self._file.rename(draft)
        else:
            shutil.copy(source, draft)

    def keep_published(self) -> None:
        """Gives the published file a second name, under which it outlasts its replacement."""
        self.discard()
        if not self._published.is_symlink() and not self._has_log():
            with suppress(OSError):
                self._folder.mkdir()
                os.link(self._published, self._file)

    def catch_up(self, change: Callable[[Connection], object]) -> None:
        """Gives the replaced file the change too, unless someone may still be reading it."""
        if not _is_private(self._file):
            self.discard()
            return
        try:
            with open_draft(self._file) as db:
                change(db)
                db.execute("checkpoint")
            self._seal.write_text(self._state())
        except (OSError, duckdb.Error):  # The change itself is published, and safe.
            self.discard()

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _has_log(self) -> bool:
        return self._published.with_name(f"{self._published.name}.wal").exists()

    def _is_sealed(self) -> bool:
        try:
            return self._seal.read_bytes() == self._state().encode() and not self._has_log()
        except OSError:
            return False

    def _state(self) -> str:
        """Differs once either file has been edited, replaced, or restored from a backup."""
        files = (self._published.stat(), self._file.stat())
        return str([(f.st_ino, f.st_size, f.st_mtime_ns, f.st_ctime_ns) for f in files])


def _is_private(file: Path) -> bool:
    """Whether the file has no other name, and no program has it open, such as a backup under way.

    Linux grants a write lease on just that condition. Other systems cannot tell.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with file.open("rb") as opened:
            # Opening a leased file signals its holder: by default with SIGIO, which would end it.
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            return os.fstat(opened.fileno()).st_nlink == 1
    except OSError:
        return False
