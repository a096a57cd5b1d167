"""Reads NEM12, the Australian market's format for interval meters, with the nemreader library."""

import csv
import re

import polars as pl

from featurestore.errors import UserError
from featurestore.project import DAY, HOUR
from featurestore.project.units import LoadUnit
from featurestore.sources.meters.directions import by_direction

_MARKET_TIME = "Etc/GMT-10"  # UTC+10 all year.
# The first letter of a channel's suffix. The others are reactive energy, volts and the like.
_IS_EXPORT = {"E": False, "B": True}
_OPENING = re.compile(rb'\W*(100"?,"?NEM1[23]|200,.*[\r\n]+300,\d{8},)')
_QUALITY = re.compile(r"[AEFNSV](\d\d)?")
_READINGS = pl.Schema(
    {
        "meter": pl.String(),
        "channel": pl.String(),
        "start": pl.Datetime("us"),
        "end": pl.Datetime("us"),
        "value": pl.Float64(),
        "unit": pl.String(),
        "quality": pl.String(),
    }
)


def is_nem12(data: bytes) -> bool:
    return bool(_OPENING.match(data[:1000]))


def read_nem12(label: str, data: bytes) -> pl.DataFrame:
    """Each meter's channels are added up, such as general supply and controlled load."""
    readings = _readings(label, data).unique(["meter", "channel", "start"], keep="last")
    seconds = (pl.col("end") - pl.col("start")).dt.total_seconds()
    units = {written: LoadUnit(written) for written in readings["unit"].unique()}
    kilo = pl.col("unit").replace_strict({name: unit.watts / 1e3 for name, unit in units.items()})
    is_energy = pl.col("unit").is_in([name for name, unit in units.items() if unit.is_energy])
    kwh = pl.col("value") * kilo * pl.when(is_energy).then(1).otherwise(seconds / HOUR)
    # A meter's channels may differ in length, and are then added at the longest.
    longest = seconds.max().over("meter", "is_export", pl.col("start").dt.date())
    totals = (
        readings.with_columns(is_export=pl.col("channel").str.head(1).replace_strict(_IS_EXPORT))
        .with_columns(
            start=pl.from_epoch(pl.col("start").dt.epoch("s") // longest * longest),
            kwh=pl.when(pl.col("quality") != "N").then(kwh),  # N is "null data", written as zero.
        )
        .group_by("meter", "is_export", pl.col("start").dt.replace_time_zone(_MARKET_TIME))
        .agg(pl.when(~pl.col("kwh").has_nulls()).then(pl.sum("kwh").round(9)))
    )
    return by_direction(totals)


def _readings(label: str, data: bytes) -> pl.DataFrame:
    from nemreader.nem_reader import parse_nem12_rows

    lines = csv.reader(data.decode("utf-8-sig", errors="replace").splitlines())
    records = [[cell.strip() for cell in record] if any(record) else [] for record in lines]
    _check_lengths(label, records)
    try:
        meters = parse_nem12_rows(records).readings
    except (ValueError, AttributeError) as error:
        raise UserError(f"{label} is not valid NEM12 ({error}). Download it again.") from None
    rows = [
        (meter, channel, one.t_start, one.t_end, one.read_value, one.uom, one.quality_method)
        for meter, channels in meters.items()
        for channel, readings in channels.items()
        if channel[:1] in _IS_EXPORT
        for one in readings
    ]
    if not rows:
        raise UserError(
            f"{label} has no interval readings of active energy (channels E1, B1 and the like). "
            "Ask for the meter's detailed data, in NEM12."
        )
    return pl.DataFrame(rows, _READINGS, orient="row")


def _check_lengths(label: str, records: list[list[str]]) -> None:
    """The library passes over a day with too few values, and cuts one with too many."""
    expected = 0
    for line, record in enumerate(records, start=1):
        if record[:1] == ["200"] and record[8:] and record[8].isdigit():
            expected = DAY // 60 // max(int(record[8]), 1)
        elif record[:1] == ["300"]:
            values, quality = record[2 : 2 + expected], "".join(record[2 + expected : 3 + expected])
            are_numbers = all(re.fullmatch(r"-?\d*\.?\d*([eE][-+]?\d+)?", cell) for cell in values)
            if not (are_numbers and _QUALITY.fullmatch(quality)):
                raise UserError(
                    f"{label}, line {line}: by the 200 record above it, this day should have "
                    f"{expected} numbers and then a quality flag. Download the file again."
                )
