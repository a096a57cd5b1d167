"""Removes model files: those of old runs, and those that a killed training never got to record."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from featurestore.compute.scratch import scratch
from featurestore.errors import UserError
from featurestore.sql import statement
from featurestore.storage.database import fetch
from featurestore.storage.publishing import disk_errors
from featurestore.storage.results import Results

_UNSAVED = ".unsaved"


def prune(results: Results, keep: int) -> list[int]:
    """Keeps the files of each task's newest runs, and of those in use. Returns the others' numbers."""
    if keep < 0:
        raise UserError("--keep takes the number of each task's newest runs to keep: 0 or more.")
    with results.reading() as db:
        old = fetch(db, statement("runs/prunable"), keep=keep)
    serving = {
        found[0] for task in {task for task, _, _ in old} if (found := results.serving(task))
    }
    files = {file: run_id for _, run_id, file in old if run_id not in serving}
    runs = sorted(set(files.values()))
    if runs:
        results.mark_pruned(runs)  # First, so that the results never count on a file that has gone.
    with disk_errors(results.folder), scratch(results.folder):  # Which clears older work.
        for file in files:
            (results.folder / file).unlink(missing_ok=True)
        clear_unsaved(results)
    return runs


@contextmanager
def unsaved(path: Path) -> Iterator[None]:
    """Marks a model's file or folder while the results do not name it yet. A failure removes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    mark = path.with_name(path.name + _UNSAVED)
    try:
        with FileLock(mark):
            yield
    except BaseException:
        _remove(path)
        raise
    finally:
        mark.unlink(missing_ok=True)


def clear_unsaved(results: Results) -> None:
    """Removes what killed processes had marked, unless they lived to record it."""
    for mark in list(results.folder.glob(f"models/**/*{_UNSAVED}")):
        with suppress(OSError), FileLock(mark, blocking=False):  # A live process holds its own.
            with results.reading() as db:
                named = [
                    results.folder / file
                    for (file,) in fetch(db, "select file from results.models")
                ]
            if not any(file.is_relative_to(mark.with_suffix("")) for file in named):
                _remove(mark.with_suffix(""))
            mark.unlink()


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
