"""Files at an address: on a web server, or in an object store that fsspec knows.

A file's version is what its server gives to tell whether it has changed. One without a version is
downloaded by every build.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from featurestore.errors import UserError
from featurestore.sources.limits import MOST_BYTES
from featurestore.sources.remote.locations import Location
from featurestore.sources.services.web import DownloadError, Reply, connected, one_line
from featurestore.storage.fingerprints import fingerprint
from featurestore.storage.publishing import disk_errors

TIMEOUT_SECONDS, RETRIES = 60.0, 3

_NOT_MODIFIED = 304
# What fsspec's file systems call a hash of the content, or else the time of the last change.
_VERSION_KEYS = ("ETag", "etag", "mtime", "modify", "last_modified", "LastModified")


@dataclass(frozen=True)
class RemoteFile:
    """A file at an address.

    `download(version, path)` saves it and gives its version, or None if it still has that one.
    """

    name: str  # Its address with the variables left in, which is safe to store and show.
    download: Callable[[str, Path], str | None]


def files_at(location: Location) -> list[RemoteFile]:
    """The files, at least one, that an address names. In an object store, * and ? are wild."""
    if location.scheme in ("http", "https"):
        return [RemoteFile(location.written, partial(_from_web, location))]
    with _failures_of(location):
        store, pattern = _open_store(location)
        if re.search(r"[*?]", pattern):
            found = store.glob(pattern.replace("[", "[[]"), detail=True)
        else:
            found = {pattern: store.info(pattern)}
    files = [
        RemoteFile(_name(location, pattern, key), partial(_from_store, location, store, about))
        for key, about in sorted(found.items())
        if about["type"] == "file"
    ]
    if not files:
        is_folder = pattern in found
        raise DownloadError(
            'it is a folder: end it like "/*.csv"' if is_folder else "no file matches"
        )
    return files


def _from_web(location: Location, known: str, path: Path) -> str | None:
    """A conditional request. The version is the headers that make the next one."""
    with connected(TIMEOUT_SECONDS, RETRIES, location.hidden) as web:
        web.most_bytes = MOST_BYTES
        web.client.headers.update(json.loads(known or "{}"))
        reply = web.get(location.url, _checked)
    if reply.status == _NOT_MODIFIED:
        return None
    with disk_errors(path):
        path.write_bytes(reply.body)
    if "ETag" in reply.headers:
        return json.dumps({"If-None-Match": reply.headers["ETag"]})
    modified = reply.headers.get("Last-Modified")
    # A file that changed in this very second could change again under the same time.
    if modified and modified != reply.headers.get("Date"):
        return json.dumps({"If-Modified-Since": modified})
    return ""


def _checked(reply: Reply) -> Reply:
    if reply.status == _NOT_MODIFIED:
        return reply
    if reply.status != 200:
        raise reply.refusal()
    if not reply.body:
        raise DownloadError("the reply is empty")
    if re.match(rb"\s*<(!doctype html|html)", reply.body, re.IGNORECASE):
        raise DownloadError("the reply is a web page, such as a login form, and not a table", None)
    return reply


def _open_store(location: Location) -> tuple[Any, str]:
    """The file system, and the path in it. It is a new one, since an old one keeps its listings."""
    try:
        from fsspec.core import url_to_fs

        store, pattern = url_to_fs(location.text, skip_instance_cache=True)
    except (ImportError, ValueError) as error:
        if location.scheme == "s3" and isinstance(error, ImportError):
            raise location.needs_extra("s3") from None
        cause = one_line(location.hidden(str(error)))
        raise UserError(
            f"{location.owner}: {location.written} cannot be opened: {cause}. An address begins "
            "with https:// or s3://, or needs fsspec and its package for that protocol."
        ) from None
    return store, pattern


def _name(location: Location, pattern: str, key: str) -> str:
    """The address as written up to its first wild folder or name, and then the match's own."""
    if key == pattern:
        return location.written
    wild = r"/[^/]*[*?].*"
    return re.sub(wild, "", location.written) + key.removeprefix(re.sub(wild, "", pattern))


def _from_store(
    location: Location, store: Any, about: Mapping[str, Any], known: str, path: Path
) -> str | None:
    mark = next((about[key] for key in _VERSION_KEYS if about.get(key)), None)
    version = fingerprint(about["size"], str(mark)) if mark else ""
    if version and version == known:
        return None
    if (about["size"] or 0) > MOST_BYTES:
        raise DownloadError(f"it holds over {MOST_BYTES >> 30} GiB, the limit for one file")
    with _failures_of(location):
        store.get_file(about["name"], str(path))
    return version


@contextmanager
def _failures_of(location: Location) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except FileNotFoundError:
        raise DownloadError("there is no such file") from None
    except Exception as error:  # Each store's library has errors of its own.
        raise DownloadError(one_line(location.hidden(str(error) or repr(error)))) from None
