"""Jobs and results as they cross a cluster: large frames go as Parquet, through a shared folder."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from uuid import uuid4

import polars as pl

_SMALL_BYTES = 64 * 1024


@dataclass(frozen=True)
class Parcel:
    """Only `message` is a pickle, and it never touches the folder."""

    message: bytes
    files: list[Path]

    @staticmethod
    def of(content: object, folder: Path) -> "Parcel":
        message, files = io.BytesIO(), []

        class Packer(pickle.Pickler):
            def persistent_id(self, part: object) -> int | None:
                if not isinstance(part, pl.DataFrame) or part.estimated_size() < _SMALL_BYTES:
                    return None
                files.append(folder / f"{uuid4().hex}.parquet")
                part.write_parquet(files[-1], compression="lz4", statistics=False)
                return len(files) - 1

        Packer(message).dump(content)
        return Parcel(message.getvalue(), files)

    def open(self) -> Any:
        files = self.files

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, number: int) -> pl.DataFrame:
                return pl.read_parquet(files[number], glob=False)

        return Unpacker(io.BytesIO(self.message)).load()

    def discard(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)


def run_parcel(parcel: Parcel, folder: Path) -> Parcel:
    """What a worker does. It leaves its input alone, so that another can take over if it dies."""
    job: Callable[[], object] = parcel.open()
    return Parcel.of(job(), folder)
