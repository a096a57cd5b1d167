"""Gives a database's columns the plain types that a Parquet file of them would have."""

import polars as pl
import pyarrow as pa

from featurestore.project import DAY
from featurestore.sources.remote.drivers import QueryError

_UUID_GROUPS = [(0, 8), (8, 4), (12, 4), (16, 4), (20, 12)]  # Each one's start and length.
_MOST_DAYS_FROM_1970 = 3_000_000  # Past the year 9999, where the databases' "infinity" lies.


def as_frame(batch: pa.Table) -> pl.DataFrame:
    names = batch.column_names
    if twice := [name for name in names if names.count(name) > 1]:
        raise QueryError(f'it has two columns called "{twice[0]}"')
    return pl.DataFrame([_as_column(name, batch[name]) for name in names])


def _as_column(name: str, cells: pa.ChunkedArray) -> pl.Series:
    kind = cells.type
    if kind == pa.uuid():
        digits = pl.Series(name, cells.cast(kind.storage_type)).bin.encode("hex")
        groups = (digits.str.slice(start, length) for start, length in _UUID_GROUPS)
        return pl.select(pl.concat_str(groups, separator="-").alias(name)).to_series()
    if pa.types.is_interval(kind) or pa.types.is_duration(kind):
        raise QueryError(f'"{name}" is an interval, which must be added to a time or left out')
    if isinstance(kind, pa.BaseExtensionType):
        stored = pl.Series(name, cells.cast(kind.storage_type))
        return _from_digits(stored) if getattr(kind, "type_name", "") == "numeric" else stored
    column = pl.Series(name, cells)
    if column.dtype == pl.Decimal:
        return _from_digits(column.cast(pl.String).str.replace(r"\.0*$", ""))
    if column.dtype == pl.Float32:  # As the database prints it: 0.1, and not 0.10000000149.
        return column.cast(pl.String).cast(pl.Float64)
    if pa.types.is_time64(kind):  # 24:00 ends a day, but Polars has no such time.
        ends_day = pl.Series(cells.cast(pa.time64("ns")).cast(pa.int64())) >= DAY * 10**9
        if ends_day.any():
            return column.dt.to_string("%H:%M:%S").scatter(ends_day.arg_true(), "24:00:00")
    if column.dtype in (pl.Date, pl.Datetime):
        days = column.to_frame().select(first=pl.first().min(), last=pl.first().max()).cast(pl.Date)
        if any(abs(day or 0) > _MOST_DAYS_FROM_1970 for day in days.cast(pl.Int32).row(0)):
            raise QueryError(f'"{name}" holds an infinite time')
    return column


def _from_digits(decimals: pl.Series) -> pl.Series:
    """Decimals as numbers. Whole ones may be meters' ids, so they keep every digit."""
    if decimals.str.contains(".", literal=True).any():
        return decimals.cast(pl.Float64)
    whole = decimals.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == decimals.null_count() else decimals
