"""A model's file: a zip with a folder per series (in hex, as names are any text) of text and arrays."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import polars as pl

from featurestore.forecasting.forecaster import Forecaster
from featurestore.models.base import Fitted, Model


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


@contextmanager
def reading_model(file: Path, model: Model) -> Iterator[Callable[[str], Forecaster | None]]:
    members: dict[str, list[str]] = {}

    def load(series: str) -> Forecaster | None:
        folder = series.encode().hex()
        arrays: Fitted = {}
        for member in members.get(folder, []):
            key, _, ending = member.rpartition(".")
            content = archive.read(f"{folder}/{member}")
            is_text = ending == "txt"
            arrays[key] = (
                content.decode() if is_text else np.load(io.BytesIO(content), allow_pickle=False)
            )
        return Forecaster.from_arrays(model, arrays) if arrays else None

    with ZipFile(file) as archive:
        for name in archive.namelist():
            folder, _, member = name.partition("/")
            members.setdefault(folder, []).append(member)
        yield load
