"""Finds a source's files. A build with nothing to do stops here, so it imports nothing heavy."""

import glob
import os
import re
from pathlib import Path

from featurestore.errors import UserError, suggest
from featurestore.project import Source
from featurestore.project.schema import as_list


def find_files(folder: Path, source: Source) -> list[Path]:
    """The files that a source's `path` names, sorted."""
    patterns = as_list(source.path)
    return sorted({path for one in patterns for path in matching(folder, one, f"[{source.label}]")})


def matching(folder: Path, pattern: str, owner: str) -> list[Path]:
    """The files, at least one, that a path or glob names. `owner` says who asks, in errors."""

    def variable(match: re.Match[str]) -> str:
        if not os.environ.get(match[1]):
            raise UserError(
                f'{owner}: the path "{pattern}" uses {match[0]}, which is not set. Set that '
                "environment variable, or write the folder in its place."
            )
        value = os.environ[match[1]]
        # Whoever set it to ./data or ../data meant that from where they stood.
        from_here = match.start() == 0 and value.startswith(("./", "../"))
        return str(Path(value).resolve()) if from_here else value

    written = os.path.expanduser(re.sub(r"\$\{(\w+)\}", variable, pattern))  # noqa: PTH111
    path = folder / written
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises on an impossible name
        return [path]
    # Only * and ? are wild: brackets are more often part of a name, as in "load [2024]".
    names = glob.glob(written.replace("[", "[[]"), root_dir=folder, recursive=True)  # noqa: PTH207
    # Excel keeps a lock file, ~$NAME, beside a workbook that is open.
    files = [p for name in names if (p := folder / name).is_file() and not p.name.startswith("~$")]
    if files:
        return files
    if names and path.is_dir():
        fix = f'That is a folder: name its files, like "{pattern.rstrip("/")}/*.csv".'
    elif beside := glob.glob("*", root_dir=path.parent):  # noqa: PTH207
        fix = f"Correct the path. {suggest(path.name, sorted(beside))}"
    else:
        fix = "Correct the path, which is relative to the project's folder."
    raise UserError(f'{owner}: no file matches "{path}". {fix}')
