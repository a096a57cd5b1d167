"""Reads Green Button XML (NAESB's ESPI), the North American format for a customer's usage.

It is an Atom feed. Links lead from a UsagePoint to its MeterReadings, and from each of those to a
ReadingType, which gives the unit and direction, and to IntervalBlocks, which hold the values.
"""

from dataclasses import dataclass
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import polars as pl

from featurestore.errors import UserError
from featurestore.project import HOUR
from featurestore.sources.meters.directions import by_direction

# The standard's codes.
_WATTS, _WATT_HOURS = 38, 72
_ELECTRICITY = 0
_ELECTRIC_COMMODITIES = (0, 1, 2)  # Not stated, secondary metered and primary metered.
_FORWARD, _NET, _REVERSE = 1, 4, 19
_RUNNING_TOTALS = (1, 2, 3, 9)

_READINGS = pl.Schema(
    {
        "meter": pl.String(),
        "is_export": pl.Boolean(),
        "rank": pl.Int64(),
        "start": pl.Int64(),
        "seconds": pl.Int64(),
        "kwh": pl.Float64(),
    }
)


@dataclass(frozen=True)
class _Entry:
    """An entry of the feed, with the addresses that link it to others."""

    element: Element
    own: str
    up: str
    related: frozenset[str]

    def code(self, path: str, default: int = 0) -> int:
        return int(self.element.findtext(f".//{{*}}{path}") or default)

    def leads_to(self, other: "_Entry") -> bool:
        is_above = bool(self.own) and other.own.startswith(f"{self.own}/")
        return is_above or bool(self.related & {other.own, other.up})


def is_green_button(data: bytes) -> bool:
    head = data[:20_000].removeprefix(b"\xef\xbb\xbf").lstrip()
    return head.startswith(b"<") and b"naesb.org/espi" in head and b"<xsl:" not in head


def read_green_button(label: str, data: bytes) -> pl.DataFrame:
    """Electricity alone. Where a meter has several kinds of readings, the finest count."""
    try:
        rows = _readings(label, ElementTree.fromstring(data.lstrip()))
    except (ElementTree.ParseError, ValueError) as error:
        raise UserError(
            f"{label} is not valid Green Button ({error}). Download it again."
        ) from None
    if not rows:
        raise UserError(
            f"{label} has no interval readings of electricity. Download the meter's usage, by the "
            "hour or finer."
        )
    seconds, rank = pl.col("seconds"), pl.col("rank")
    channel = ["meter", "is_export"]
    readings = pl.DataFrame(rows, _READINGS, orient="row")
    readings = readings.filter(rank == rank.min().over(channel))
    # A day's or a bill's total may stand beside the intervals that it covers.
    is_total = (seconds > HOUR) & (seconds.min().over(channel) <= HOUR)
    readings = readings.filter(~is_total & (seconds == seconds.min().over(*channel, "start")))
    start = pl.from_epoch("start").dt.replace_time_zone("UTC")
    return by_direction(readings.with_columns(start))


def _readings(label: str, feed: Element) -> list[tuple[object, ...]]:
    points, meter_readings, types, blocks = (
        _entries(feed, name)
        for name in ("UsagePoint", "MeterReading", "ReadingType", "IntervalReading")
    )
    rows: list[tuple[object, ...]] = []
    for block in blocks:
        parents = [entry for entry in meter_readings if entry.leads_to(block)]
        own_types = [entry for entry in types if any(p.leads_to(entry) for p in parents)] or types
        own_points = [entry for entry in points if any(map(entry.leads_to, parents))] or points
        if len(own_types) != 1 or len(own_points) > 1:
            raise UserError(
                f"{label} does not link its readings to one meter and one ReadingType, so their "
                "unit is unknown. Download it again, one meter at a time."
            )
        if not any(point.code("ServiceCategory/{*}kind") != _ELECTRICITY for point in own_points):
            meter = "".join(point.own.rpartition("/")[2] for point in own_points) or "meter"
            rows += [(meter, *row) for row in _intervals(block, own_types[0])]
    return rows


def _intervals(block: _Entry, reading_type: _Entry) -> list[tuple[object, ...]]:
    """The block's rows but for the meter; none unless it holds each interval's active energy."""
    unit, flow = reading_type.code("uom"), reading_type.code("flowDirection") or _FORWARD
    if (
        unit not in (_WATTS, _WATT_HOURS)
        or flow not in (_FORWARD, _NET, _REVERSE)
        or reading_type.code("commodity") not in _ELECTRIC_COMMODITIES
        or reading_type.code("accumulationBehaviour") in _RUNNING_TOTALS
    ):
        return []
    rank = 2 * (unit == _WATTS) + (flow == _NET)  # Energy before power, and import before net.
    kilo = 10.0 ** (reading_type.code("powerOfTenMultiplier") - 3)
    rows: list[tuple[object, ...]] = []
    for reading in block.element.iterfind(".//{*}IntervalReading"):
        start = int(reading.findtext("{*}timePeriod/{*}start", ""))
        seconds = int(reading.findtext("{*}timePeriod/{*}duration", ""))
        value = reading.findtext("{*}value")
        hours = seconds / HOUR if unit == _WATTS else 1
        kwh = round(float(value) * kilo * hours, 9) if value else None
        rows.append((flow == _REVERSE, rank, start, seconds, kwh))
    return rows


def _entries(feed: Element, holding: str) -> list[_Entry]:
    entries = []
    for element in feed.findall("{*}entry") or [feed]:
        if element.find(f".//{{*}}{holding}") is not None:
            links = [(link.get("rel"), link.get("href", "")) for link in element.findall("{*}link")]
            related = frozenset(address for rel, address in links if rel == "related" and address)
            own, up = (dict(links).get(rel, "") for rel in ("self", "up"))
            entries.append(_Entry(element, own, up, related))
    return entries
