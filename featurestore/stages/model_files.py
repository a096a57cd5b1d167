"""A model's file: a zip with a folder for each series' fit.

A folder's name is the series' in hex, as names are any text. It holds `norms.json`, and under
`fitted/` the fit's arrays (`.npy`) and text (`.txt`).
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import msgspec
import numpy as np

from featurestore.models.base import Fitted, Model
from featurestore.stages.case import Case
from featurestore.stages.norms import Norms
from featurestore.stages.path import fit

Members = dict[str, bytes]
"""Some of a zip's files, by name."""

# Raise it when the stages would give a model other rows, or this file's layout changes. Saved runs
# are then fitted again.
STAGES_VERSION = 2
_NORMS, _FITTED = "norms.json", "fitted/"


def fit_members(model: Model, case: Case) -> Members:
    """Fits the model, and gives what that adds to its file."""
    members = {_NORMS: msgspec.json.encode(case.norms)}
    fitted = fit(model, case) if model.is_saved else None
    for key, part in (fitted or {}).items():
        if isinstance(part, str):
            members[f"{_FITTED}{key}.txt"] = part.encode()
        else:
            np.save(content := io.BytesIO(), part, allow_pickle=False)
            members[f"{_FITTED}{key}.npy"] = content.getvalue()
    return {f"{case.series.encode().hex()}/{name}": content for name, content in members.items()}


def add_members(archive: ZipFile, members: Members) -> None:
    for name, content in members.items():
        packing = ZIP_STORED if name.endswith(".npy") else ZIP_DEFLATED  # Numbers hardly shrink.
        archive.writestr(name, content, packing, compresslevel=1)


@dataclass(frozen=True)
class SavedFits:
    """An open model file. `members` has the names in each series' folder."""

    archive: ZipFile
    members: dict[str, list[str]]

    def norms(self, series: str) -> Norms:
        return msgspec.json.decode(self._read(series, _NORMS), type=Norms)

    def fitted(self, series: str) -> Fitted | None:
        """None where the file has no fit, as for a model that is not saved."""
        fitted: Fitted = {}
        for member in self.members.get(series, []):
            if member.startswith(_FITTED):
                key, _, ending = member.removeprefix(_FITTED).rpartition(".")
                content = self._read(series, member)
                is_text = ending == "txt"
                fitted[key] = (
                    content.decode()
                    if is_text
                    else np.load(io.BytesIO(content), allow_pickle=False)
                )
        return fitted or None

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
