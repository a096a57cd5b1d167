"""Rows as a Parquet, CSV, JSON or Excel file, in which text stays text."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from featurestore.errors import UserError
from featurestore.storage.outputs import whole_file

if TYPE_CHECKING:
    import polars as pl

# A spreadsheet takes text that starts so for a formula, unless all of it is a number.
_FORMULA = r"^([\t\r\n]|\s*[=+\-@＝＋－＠])"  # noqa: RUF001
_NUMBER = r"^[+\-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+\-]?[0-9]+)?$"
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_TIME_STYLES = {"Date": "yyyy-mm-dd", "Datetime": "yyyy-mm-dd hh:mm", "Time": "hh:mm"}


def write_frame(rows: pl.DataFrame, path: Path, about: dict[str, str] | None = None) -> None:
    write_parts([rows], path, about)


def write_parts(
    parts: Iterable[pl.DataFrame], path: Path, about: dict[str, str] | None
) -> tuple[int, list[str]]:
    """In the format of the file's ending. `about` goes into Parquet, or a file beside it.

    Only one part is in memory at a time. Returns the number of rows, and the columns.
    """
    import polars as pl

    ending = check_ending(path)
    with whole_file(path) as draft:
        try:
            with _spooled(parts, draft.parent) as rows:
                _write(rows, draft, ending, about)
                written = rows.select(pl.len()).collect().item(), rows.collect_schema().names()
        except pl.exceptions.ComputeError as error:  # How Polars reports some failures to write.
            if "os error" not in str(error):
                raise
            raise OSError(str(error).splitlines()[0].rpartition(": ")[2]) from error
        if about and ending != ".parquet":
            with whole_file(path.with_name(f"{path.name}.about.json")) as note:
                note.write_text(json.dumps(about) + "\n")
    return written


def _write(rows: pl.LazyFrame, file: Path, ending: str, about: dict[str, str] | None) -> None:
    import polars as pl

    if ending == ".parquet":
        rows.sink_parquet(file, compression="snappy", metadata=about)
        return
    stamps = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
    rows = rows.with_columns(stamps.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    if ending == ".json":
        rows.collect().write_json(file)
        return
    if ending == ".xlsx":
        file.write_bytes(_workbook(rows.collect()))
        return
    text = (pl.selectors.string(include_categorical=True) | pl.selectors.enum()).cast(pl.String)
    safe = (
        pl.when(text.str.contains(_NUMBER)).then(text).otherwise(text.str.replace(_FORMULA, "'$0"))
    )
    rows.with_columns(safe).rename(escaped).sink_csv(file)


def _workbook(rows: pl.DataFrame) -> bytes:
    import xlsxwriter

    if rows.height >= _SHEET_ROWS or rows.width > _SHEET_COLUMNS:
        raise UserError(
            f"{rows.height:,} rows of {rows.width:,} columns are more than a sheet holds."
        )
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        # Left to itself, it makes formulas and links of some text.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for number, column in enumerate(rows):
            if column.dtype.is_nested() or str(column.dtype) == "Binary":
                raise UserError(f'A sheet cannot hold "{column.name}", which is {column.dtype}.')
            style = book.add_format(
                {"num_format": _TIME_STYLES.get(str(column.dtype.base_type()), "General")}
            )
            sheet.write_column(0, number, [column.name, *column], style)
        sheet.autofit()
    return content.getvalue()


def with_sensible_digits(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """For a file that people open: three decimals, or four digits of a number below one."""
    import polars as pl

    if path.suffix.lower() not in (".csv", ".xlsx"):
        return rows

    def rounded(column: pl.Series) -> pl.Series:
        exact = column.cast(pl.Float64)
        return exact.round(3).zip_with(exact.abs() >= 1, exact.round_sig_figs(4))

    return pl.DataFrame([rounded(column) if column.dtype.is_float() else column for column in rows])


@contextmanager
def _spooled(parts: Iterable[pl.DataFrame], parent: Path) -> Iterator[pl.LazyFrame]:
    """All the parts as one table. Those before the last wait on disk."""
    import polars as pl

    with ExitStack() as stack:
        found, folder = list[pl.LazyFrame](), None
        for number, part in enumerate(parts):
            if found:
                from featurestore.compute.scratch import scratch

                folder = folder or stack.enter_context(scratch(parent))
                found[-1].sink_ipc(file := folder / f"{number}.arrow", compression="lz4")
                found[-1] = pl.scan_ipc(file, glob=False)
            found.append(part.lazy())
        yield pl.concat(found)


def check_ending(path: Path) -> str:
    if path.suffix.lower() not in (".parquet", ".csv", ".json", ".xlsx"):
        raise UserError(
            f"{path} must end in .parquet, .csv, .json or .xlsx, which sets its format."
        )
    return path.suffix.lower()


def escaped(text: str) -> str:
    """The text as a CSV cell that no spreadsheet takes for a formula."""
    is_formula = re.match(_FORMULA, text) and not re.fullmatch(_NUMBER, text)
    return f"'{text}" if is_formula else text
