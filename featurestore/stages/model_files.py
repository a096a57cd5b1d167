"""A model's file: a zip with a folder for each series' fit.

A folder's name is the series' in hex, as names are any text. It holds `norms.json`, and the
fit's arrays and text in `fitted.msgpack`: one member, as a fleet's forecast reads thousands.
"""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, ZipFile

import msgspec
import numpy as np
from numpy.typing import NDArray

from featurestore.models.base import Fitted, Model
from featurestore.stages.case import Case
from featurestore.stages.forecasting import fit
from featurestore.stages.norms import Norms

Members = dict[str, bytes]
"""Some of a zip's files, by name."""

# Raise it when the stages would give a model other rows, or this file's layout changes. Saved runs
# are then fitted again.
STAGES_VERSION = 3
_NORMS, _FITTED = "norms.json", "fitted.msgpack"


class _Array(msgspec.Struct, array_like=True):
    """An array as it is saved."""

    dtype: str
    shape: tuple[int, ...]
    content: bytearray


def fit_members(model: Model, case: Case) -> Members:
    """Fits the model, and gives what that adds to its file."""
    members = {_NORMS: msgspec.json.encode(case.norms)}
    if fitted := fit(model, case) if model.is_saved else None:
        members[_FITTED] = msgspec.msgpack.encode({key: _packed(p) for key, p in fitted.items()})
    return {f"{case.series.encode().hex()}/{name}": content for name, content in members.items()}


def add_members(archive: ZipFile, members: Members) -> None:
    for name, content in members.items():
        archive.writestr(name, content, ZIP_STORED)


def _packed(part: NDArray[Any] | str) -> _Array | bytes:
    """Only text is compressed, as numbers hardly shrink."""
    if isinstance(part, str):
        return zlib.compress(part.encode(), level=1)
    if part.dtype.hasobject:
        raise TypeError("a fit's arrays may not hold Python objects")
    return _Array(part.dtype.str, part.shape, bytearray(part.tobytes()))


def _unpacked(part: _Array | bytes) -> NDArray[Any] | str:
    if isinstance(part, bytes):
        return zlib.decompress(part).decode()
    return np.frombuffer(part.content, part.dtype).reshape(part.shape)


@dataclass(frozen=True)
class SavedFits:
    """An open model file. `members` has the names in each series' folder."""

    archive: ZipFile
    members: dict[str, list[str]]

    def norms(self, series: str) -> Norms:
        return msgspec.json.decode(self._read(series, _NORMS), type=Norms)

    def fitted(self, series: str) -> Fitted | None:
        """None where the file has no fit, as for a model that is not saved."""
        if _FITTED not in self.members.get(series, []):
            return None
        parts = msgspec.msgpack.decode(self._read(series, _FITTED), type=dict[str, _Array | bytes])
        return {key: _unpacked(part) for key, part in parts.items()}

    def _read(self, series: str, member: str) -> bytes:
        return self.archive.read(f"{series.encode().hex()}/{member}")


@contextmanager
def reading_model(file: Path | None) -> Iterator[SavedFits]:
    """The fits in a file. Without a file there are none."""
    with ZipFile(file) if file else ZipFile(io.BytesIO(), "w") as archive:
        members: dict[str, list[str]] = {}
        for name in archive.namelist():
            folder, _, member = name.partition("/")
            members.setdefault(bytes.fromhex(folder).decode(), []).append(member)
        yield SavedFits(archive, members)
