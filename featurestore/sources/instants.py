"""Gives a source's rows their instants, and refuses the times that cannot be right."""

from dataclasses import dataclass, replace
from datetime import datetime

import polars as pl

from featurestore.project import HOUR, Source
from featurestore.project.schema import as_list
from featurestore.project.zones import Zone
from featurestore.sources.limits import MOST_YEARS
from featurestore.sources.records import STATED, Records
from featurestore.sources.times.clocks import TWOFOLD, with_instants
from featurestore.sources.times.periods import Numbering, period_length, place_periods
from featurestore.sources.times.repeated_hour import choose_passes
from featurestore.sources.times.stamps import Stamps
from featurestore.sources.values import Values

_TAKEN_AS = {
    False: "it is taken as the first.",
    True: "it is taken as the second, since the rows begin there.",
    None: "it is left out, since no row around it tells which. Give it an offset.",
}


@dataclass(frozen=True)
class Times:
    """Each record's instant, and what the time columns show about the rows' lengths."""

    instants: pl.Series  # Null for a row of padding.
    zone: Zone
    ending: bool  # The instants end their intervals.
    period: int | None  # The rows' length, where the file numbers them.
    usual: int  # The length to assume where the file is too short to show its own.
    whole_days: bool  # The file has dates, and no times of day.
    notes: list[str]


def place_rows(records: Records, values: Values, source: Source, zone: Zone, usual: int) -> Times:
    """Only rows with a value are checked, since files keep blank rows for hours that never were."""
    valued, are_intervals = values.valued, source.has_intervals and not source.cumulative
    stamps = records.stamps
    stamps.check_years()
    # Spreadsheets write 01:00 as 00:59:59.997.
    stamps = replace(stamps, parts=stamps.parts.with_columns(pl.col("local").dt.round("1s")))
    ending = source.stamps == "end" and not stamps.parts["ranged"].any()
    padded, period = source.dst == "padded", records.period
    if stamps.parts["number"].is_not_null().any():
        period = period or period_length(stamps, as_list(source.time)[-1], usual)
        if period < HOUR or not are_intervals:
            numbers = stamps.parts["number"]
            counted = period < HOUR or ending or (numbers >= 24).any()
            ending = counted and not (numbers == 0).any()
        stamps = place_periods(stamps, Numbering(period, ending, padded), zone, valued)
    elif are_intervals and not ending:
        stamps.forbid(
            pl.col("day_end"),
            f'ends a day, so it cannot start an interval. Set stamps = "end" in [{source.label}].',
        )
    stamps = with_instants(stamps, zone, ending, padded)
    if not padded:
        stamps.forbid(
            pl.col("first").is_null(),
            f"never happened in {zone} (the clocks skipped it). If the file ignores daylight "
            f'saving, set timezone = "{standard_time(zone)}" in [{source.label}]; if it has the '
            'same number of rows every day, set dst = "padded"'
            + ("." if ending else '; if a stamp ends its interval, set stamps = "end".'),
            valued,
        )
    _check_span(stamps, MOST_YEARS[source.kind], valued)
    instants, once = choose_passes(stamps, _sequences(stamps, values.groups, source), padded)
    notes = [
        stamps.describe(index, f"came twice in {zone} but is here once: {_TAKEN_AS[is_second]}")
        for index, is_second in once.unique("is_second", keep="first", maintain_order=True).rows()
        if not padded
    ]
    whole_days = not stamps.parts["timed"].any()
    return Times(instants, zone, ending and are_intervals, period, usual, whole_days, notes)


def _sequences(stamps: Stamps, groups: list[pl.Series], source: Source) -> list[pl.Series]:
    """The groups within which rows follow each other: each publication, only if it revises others."""
    others = [group for group in groups if group.name != STATED]
    if source.is_forecast or len(others) == len(groups):
        return groups
    if not stamps.parts.select(TWOFOLD.any()).item():
        return groups
    rows = pl.DataFrame([*others, stamps.each(pl.col("first"))]).filter(stamps.each(~TWOFOLD))
    return groups if rows.is_duplicated().any() else others


def standard_time(zone: Zone) -> str:
    """The zone that keeps this one's winter time all year. Its sign is the reverse of ISO's."""
    year = datetime.now().year
    seasons = (datetime(year, month, 1, tzinfo=zone.info).utcoffset() for month in (1, 7))
    hours = min(offset.total_seconds() for offset in seasons if offset is not None) / HOUR
    return f"Etc/GMT{-hours:+.0f}" if hours else "UTC"


def _check_span(stamps: Stamps, years: int, valued: pl.Series) -> None:
    first = pl.col("first")
    if not stamps.parts.select(first.max() - first.min() > pl.duration(days=years * 366)).item():
        return
    away = (first - first.median()).abs()
    stamps.forbid(
        away == away.max(),
        f"makes the file span more than {years} years, which is the limit. Correct the year, or "
        "remove the row.",
        valued,
    )
