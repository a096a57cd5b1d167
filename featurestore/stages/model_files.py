"""A model's file: a zip with a folder per series (in hex, as names are any text) of text and arrays."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import polars as pl
from numpy.typing import NDArray

from featurestore.models.base import Model
from featurestore.stages.fallbacks import Usual
from featurestore.stages.forecaster import Forecaster


def members(series: str, model: str, forecaster: Forecaster) -> pl.DataFrame:
    """(model, member, content): what a fit adds to its model's file."""
    rows = []
    for key, part in forecaster.to_arrays().items():
        content = io.BytesIO()
        if isinstance(part, str):
            content.write(part.encode())
        else:
            np.save(content, part, allow_pickle=False)
        member = f"{series.encode().hex()}/{key}.{'txt' if isinstance(part, str) else 'npy'}"
        rows.append((model, member, content.getvalue()))
    return pl.DataFrame(rows, ["model", "member", "content"], orient="row")


@contextmanager
def writing_models(files: dict[str, Path]) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Gives a function that takes `members`."""
    archives: dict[str, ZipFile] = {}

    def keep(fits: pl.DataFrame) -> None:
        for model, member, content in fits.iter_rows(buffer_size=16):
            packing = ZIP_DEFLATED if member.endswith(".txt") else ZIP_STORED
            archives[model].writestr(member, content, packing, 1)

    with ExitStack() as stack:
        for model, file in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            archives[model] = stack.enter_context(ZipFile(file, "w"))
        yield keep


@dataclass(frozen=True)
class SavedFits:
    """One model's. A series that its run did not have is not among the `members`."""

    model: Model
    archive: ZipFile
    members: dict[str, list[str]]

    def forecaster(self, series: str) -> Forecaster | None:
        arrays = {m.rpartition(".")[0]: self._read(series, m) for m in self.members.get(series, [])}
        return Forecaster.from_arrays(self.model, arrays) if arrays else None

    def usual(self, series: str) -> Usual:
        return Forecaster.from_arrays(self.model, {"usual": self._read(series, "usual.npy")}).usual

    def _read(self, series: str, member: str) -> NDArray[Any] | str:
        content = self.archive.read(f"{series.encode().hex()}/{member}")
        if member.endswith(".txt"):
            return content.decode()
        array: NDArray[Any] = np.load(io.BytesIO(content), allow_pickle=False)
        return array


@contextmanager
def reading_model(file: Path, model: Model) -> Iterator[SavedFits]:
    with ZipFile(file) as archive:
        members: dict[str, list[str]] = {}
        for name in archive.namelist():
            folder, _, member = name.partition("/")
            members.setdefault(bytes.fromhex(folder).decode(), []).append(member)
        yield SavedFits(model, archive, members)
