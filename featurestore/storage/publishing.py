"""Writing without ever exposing half a change: take a lock, change a copy, rename it into place."""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from featurestore.compute.scratch import scratch
from featurestore.errors import WriteError
from featurestore.sql import literal, statement
from featurestore.storage.database import Connection, attach, connect, limit_memory, spill_to
from featurestore.storage.formats import FileFormat

LOCK_WAIT_SECONDS = 30.0
RENAME_TRIES = 50
_OLD_LOG = "replaced.log"

CopyFile = Callable[[Path, Path], object]


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Holds the right to replace this file. The system releases it if the process dies."""
    holder = _beside(path, ".writer")
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(_beside(path, ".lock"))
        wait = float(os.environ.get("FEATURESTORE_LOCK_WAIT", LOCK_WAIT_SECONDS))
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            who = holder.read_text() if holder.exists() else "another process"
            raise WriteError(
                f"{path} is locked by {who}. It was still writing after {wait:g} s: "
                "try again when it has finished."
            ) from None
        try:
            _discard_draft(path)
            holder.write_text(f"process {os.getpid()} on {socket.gethostname()}")
            yield
        finally:
            with suppress(OSError):
                holder.unlink()
            lock.release()


@contextmanager
def publishing(
    path: Path, file_format: FileFormat, copy_file: CopyFile = shutil.copy
) -> Iterator[Connection]:
    """A copy of the file that replaces it if all goes well. Call this as its `sole_writer`."""
    folder = _beside(path, ".draft")
    folder.mkdir()
    try:
        with _draft(path, folder, file_format, copy_file) as db:
            yield db
            db.execute("checkpoint")
        _replace(folder / path.name, path)
    finally:
        _discard_draft(path)


@contextmanager
def temporary_copy(path: Path, file_format: FileFormat) -> Iterator[Connection]:
    """A copy of the file that is thrown away afterwards."""
    with (
        disk_errors(path),
        tempfile.TemporaryDirectory(prefix="featurestore-") as folder,
        # Without the file's permissions, which may forbid writing.
        _draft(path, Path(folder), file_format, shutil.copyfile) as db,
    ):
        yield db


@contextmanager
def snapshot(path: Path) -> Iterator[Path]:
    """Another name for the file as it is now, by which workers find it even after a build."""
    if not path.exists():
        yield path
        return
    with ExitStack() as stack:
        try:
            pinned = _link(path, stack.enter_context(scratch(path.parent)))
        except (OSError, WriteError):  # No disk has room, so no build can replace it either.
            stack.close()
            pinned = path
        yield pinned


def _link(path: Path, folder: Path) -> Path:
    """Links the file and its log into the folder, or copies them where a link is not possible."""
    original, link = path.resolve(), folder / path.name
    for ending in ("", ".wal") if _beside(original, ".wal").exists() else ("",):
        try:
            os.link(_beside(original, ending), _beside(link, ending))
        except OSError:
            shutil.copy(_beside(original, ending), _beside(link, ending))
    return link


@contextmanager
def _draft(
    path: Path, folder: Path, file_format: FileFormat, copy_file: CopyFile
) -> Iterator[Connection]:
    """A connection to a copy of the file in `folder`, or to a new file there."""
    copy = folder / path.name
    is_new = not path.exists()
    if not is_new:
        with connect() as db:
            attach(db, path, "original", file_format)  # Refuses a newer or locked file.
            copy_file(path, copy)
            with suppress(FileNotFoundError):  # The commits of a client that edited it and crashed.
                copy_file(_beside(path, ".wal"), _beside(copy, ".wal"))
    with open_draft(copy) as db:
        if is_new:
            db.execute(statement(file_format.schema, version=file_format.version))
        yield db


@contextmanager
def open_draft(file: Path) -> Iterator[Connection]:
    """A connection that may write a file which nobody reads yet."""
    with connect() as db:
        limit_memory(db)
        spill_to(db, file.with_name("spill"))
        # A draft that fails is thrown away, so it needs no log to recover from.
        options = "storage_version 'v1.4.0', recovery_mode 'no_wal_writes'"
        db.execute(f"attach {literal(file)} as store ({options}); use store")
        yield db


def _replace(copy: Path, path: Path) -> None:
    with copy.open("r+b") as written:
        os.fsync(written.fileno())
    # The old file's log would make the new one unreadable, but is needed if the rename fails.
    with suppress(FileNotFoundError):
        _beside(path, ".wal").replace(copy.with_name(_OLD_LOG))
        _sync_folder(path.parent)
    for _ in range(RENAME_TRIES):
        with suppress(PermissionError):  # Windows refuses while a reader has the file open.
            copy.replace(path)
            _sync_folder(path.parent)
            return
        time.sleep(0.2)
    raise WriteError(
        f"{path} cannot be replaced while another program has it open. Close that one."
    )


def _sync_folder(folder: Path) -> None:
    """Makes a rename outlast a power cut. Windows and some network disks cannot sync a folder."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _discard_draft(path: Path) -> None:
    """If the draft never took the file's place, the file gets its log back."""
    folder = _beside(path, ".draft")
    if (folder / path.name).exists() and (folder / _OLD_LOG).exists():
        (folder / _OLD_LOG).replace(_beside(path, ".wal"))
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    """Turns a failure to write `path` into a WriteError."""
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as e:
        raise WriteError(
            f"Writing {path} failed: {str(e).splitlines()[0]}. Check that its folder is writable "
            "and that the disk has room for a second copy of the file."
        ) from e


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
