"""Drafts sources for a database or for addresses, from temporary copies of what they hold."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from featurestore.errors import UserError
from featurestore.onboarding.drafting import draft_project
from featurestore.onboarding.drafts import Ask, Draft, Setting, Settings, Value
from featurestore.project.addresses import check_no_secret
from featurestore.project.schema import as_list
from featurestore.sources.files.paths import is_remote
from featurestore.sources.remote.databases import read_rows
from featurestore.sources.remote.locations import Location
from featurestore.sources.remote.objects import files_at
from featurestore.sources.remote.selects import BEGINNING, table_named
from featurestore.sources.services.web import DownloadError

_DATABASE_KEYS = ("database", "select")


@dataclass(frozen=True)
class _Copy:
    """Temporary files, and what the project file and messages say in their place."""

    pattern: str
    origin: Settings
    names: dict[str, str]  # By each file's path.


def draft_from_anywhere(
    folder: Path, files: Sequence[str], options: Mapping[str, Value], ask: Ask | None = None
) -> Draft:
    """As `draft_project`, but `files` may be addresses, and `options` may name a database."""
    database, select = (str(options.get(key, "")) for key in _DATABASE_KEYS)
    if bool(database) != bool(select):
        raise UserError("--database and --select go together. Give both.")
    if not files and not database:
        raise UserError(
            "Name some files, like `fs init load.csv`, or give --database and --select."
        )
    others = {key: value for key, value in options.items() if key not in _DATABASE_KEYS}
    with tempfile.TemporaryDirectory() as temporary:
        places = (Path(temporary, str(number)) for number in range(len(files) + 1))
        copies = [_select(database, select, folder, next(places))] if database else []
        copies += [_download(file, next(places)) for file in files if is_remote(file)]
        patterns = [copy.pattern for copy in copies] + [f for f in files if not is_remote(f)]
        try:
            draft = draft_project(folder, patterns, others, ask)
        except UserError as error:
            raise UserError(_renamed(str(error), copies)) from None
    draft.notes = [_renamed(note, copies) for note in draft.notes]
    for source in draft.sources:
        if paths := source.settings.pop("path", None):
            source.settings = _origin(paths, folder, copies) | source.settings
    if database and "$since" not in select:
        draft.notes.append(
            "Every build will read all that select gives. To read only recent rows, add a condition "
            "like `where TIME >= $since` to it."
        )
    return draft


def _download(address: str, place: Path) -> _Copy:
    """The copies keep their names, from which sources take theirs."""
    names = {}
    with _reaching("the address", address) as location:
        for number, file in enumerate(files_at(location)):
            name = PurePosixPath(unquote(file.name.partition("?")[0])).name
            path = place / f"{number:06}" / (re.sub(r"[^\w. -]", "", name).strip(".") or "main")
            path.parent.mkdir(parents=True)
            file.download("", path)
            names[str(path)] = file.name
    return _Copy((place / "*" / "*").as_posix(), {"path": Setting(address)}, names)


def _select(database: str, select: str, folder: Path, place: Path) -> _Copy:
    with _reaching("--database", database) as location:
        rows = read_rows(location, select, BEGINNING, folder)
    if rows.is_empty():
        raise UserError("--select gives no rows. Start from a query that gives some.")
    place.mkdir()
    path = place / f"{table_named(select) or 'main'}.parquet"
    rows.write_parquet(path)
    origin = {"database": Setting(database), "select": Setting(select)}
    return _Copy(path.as_posix(), origin, {str(path): "the result of --select"})


@contextmanager
def _reaching(what: str, written: str) -> Iterator[Location]:
    try:
        check_no_secret(what, written)
    except ValueError as error:
        raise UserError(f"init: {error}, in single quotes so that the shell leaves it.") from None
    try:
        yield Location.of("init", written)
    except DownloadError as error:
        raise UserError(f"{written} cannot be read, because {error}.") from None


def _renamed(message: str, copies: list[_Copy]) -> str:
    for copy in copies:
        for path, name in copy.names.items():
            message = message.replace(path, name)
    return message


def _origin(paths: Setting, folder: Path, copies: list[_Copy]) -> Settings:
    """A source's keys for where its rows are: its paths, with the copies' origins in their place."""
    origins: dict[Path, Settings] = {}
    for copy in copies:
        origins |= {Path(path): {"path": Setting(name)} for path, name in copy.names.items()}
        origins[Path(copy.pattern)] = copy.origin
    found = [
        origins.get(folder.absolute() / pattern, {"path": Setting(pattern)})
        for pattern in as_list(paths.value)
    ]
    if len(found) == 1:
        return found[0]
    if any("database" in origin for origin in found):
        raise UserError(
            "--select gives the same columns as a file. Start from one of them, and add the other "
            "to the project file as a second source."
        )
    return {"path": Setting([str(origin["path"].value) for origin in found])}
