"""Finds the clock that a file's times are on, where it names one."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from importlib import resources

import polars as pl

from featurestore.onboarding.drafts import Interview, Setting
from featurestore.onboarding.publishers import documented
from featurestore.onboarding.samples import Sample
from featurestore.onboarding.vocabulary import means, words
from featurestore.project import HOUR
from featurestore.project.zones import Zone
from featurestore.sources.instants import standard_time
from featurestore.sources.times.clocks import on_clock
from featurestore.sources.times.stamps import Stamps

# For each zone: the names of its winter time, then those that follow daylight saving.
_ABBREVIATIONS = {
    "Europe/Lisbon": ("wet", ""),
    "Europe/London": ("", "bst"),
    "Europe/Berlin": ("cet mez", "cest mesz"),
    "Europe/Helsinki": ("eet", "eest"),
    "America/New_York": ("est", "edt ept et eastern"),
    "America/Chicago": ("cst", "cdt cpt ct central"),
    "America/Denver": ("mst", "mdt mpt mt mountain"),
    "America/Los_Angeles": ("pst", "pdt ppt pt pacific"),
    "Australia/Sydney": ("aest nem", "aedt"),
    "Pacific/Auckland": ("nzst", "nzdt"),
    "Asia/Tokyo": ("jst", ""),
}
_HALF_HOURS = {5.5: "Asia/Kolkata", 9.5: "Australia/Darwin"}
_OFFSET = r"(?:utc|gmt|\()[ _]?([-+\u2212]|plus|minus)[ _]?(\d\d?)(?::?(\d\d))?(?!\d)"
_OTHER_CLOCK = r"\b(UTC|GMT|LST|[Ss]tandard [Tt]ime)\b"
_PACKED = r"^\d{8}( +\d+)?$|^\d{10,14}$"


def find_zone(
    sample: Sample, interview: Interview, times: tuple[list[str], Stamps], zone: Zone, key: str
) -> Setting | None:
    """A source's `timezone`, if it is not the project's `zone`. `key` is the option that gives it."""
    time, stamps = times
    read = stamps.parts.drop_nulls("local")
    if (read["offset"].is_not_null() | read["mark"].str.contains("..T|UTC").fill_null(False)).all():
        return interview.given(key)  # Each stamp has its own.
    for heading in time:
        if candidates := _zones_named(f"{sample.title(heading)} {sample.legend(heading)}", zone):
            candidates = _by_clock_changes(candidates, read["local"], zone)
            if len(candidates) > 1:
                question = (
                    f'Does "{heading}" in {sample.label} keep one offset all year, or change?'
                )
                return interview.settle(key, question, candidates, Zone)
            found = interview.prefer(key, Setting(candidates[0], f'"{heading}" says so'))
            return None if found and found.value == zone.text and zone.text != "UTC" else found
    stated = _offset_above_header(sample) or documented(sample.table.headings, "timezone")
    if found := interview.prefer(key, stated):
        return found
    is_from_an_office = key == clock_option(is_weather=True) and _is_from_an_office(sample, read)
    is_doubtful = is_from_an_office or re.search(_OTHER_CLOCK, sample.preamble)
    # Whoever gives a fixed offset as the project's zone has looked at the files' clock.
    is_fixed = zone.text == "UTC" or zone.text.startswith("Etc/")
    if is_doubtful and not is_fixed and not _skips_the_spring_hour(read["local"], zone):
        question = f"Which clock are the times in {sample.label} on?"
        choices = dict.fromkeys(["UTC", zone.text, standard_time(zone)])
        return interview.inquire(key, question, list(choices), Zone)
    return None


def _is_from_an_office(sample: Sample, parts: pl.DataFrame) -> bool:
    """Weather offices mostly keep UTC or standard time, and seldom say so."""
    has_stations = any(means(heading, "station") for heading in sample.table.headings)
    return has_stations or parts["text"].str.contains(_PACKED).all()


def clock_option(is_weather: bool) -> str:
    """A file has one clock, so weather beside load follows the load's option."""
    return "weather_timezone" if is_weather else "load_timezone"


def country_of(zone: Zone) -> str | None:
    listed = resources.files("tzdata").joinpath("zoneinfo/zone.tab").read_text(encoding="utf-8")
    countries = [line[:2] for line in listed.splitlines() if zone.text in line.split("\t")]
    return countries[0] if len(countries) == 1 else None


def _zones_named(text: str, zone: Zone) -> list[str]:
    """The zones that a heading could mean. "CET" may be winter time all year, or local time."""
    for name in re.findall(r"[A-Z][a-z]+/[A-Z]\w+", text):
        with suppress(ValueError):
            return [Zone(name).text]
    if offset := re.search(_OFFSET, text.lower()):
        hours = int(offset[2]) + int(offset[3] or 0) / 60
        fixed = _fixed(hours if offset[1] in ("+", "plus") else -hours)
        return [fixed] if fixed else [zone.text, "UTC"]
    spoken = set(words(text).split())
    if spoken & {"utc", "ut", "zulu"} or ("gmt" in spoken and "bst" not in spoken):
        return ["UTC"]
    if "lst" in spoken or "standard time" in words(text):
        return [standard_time(zone)]
    own_names = {str(_in_month(zone, month).tzname()).lower() for month in (1, 7)}
    for name, (winter, all_year) in _ABBREVIATIONS.items():
        names = {*winter.split(), *all_year.split()}
        if spoken & names:
            local = zone if own_names & names else Zone(name)
            changes = _in_month(local, 1).utcoffset() != _in_month(local, 7).utcoffset()
            is_unclear = changes and not spoken & set(all_year.split())
            return [standard_time(local), local.text] if is_unclear else [local.text]
    return []


def _by_clock_changes(candidates: list[str], local: pl.Series, zone: Zone) -> list[str]:
    """Narrows winter time or local time to one, or doubts a fixed offset that the times belie."""
    changing = Zone(candidates[-1]) if candidates[1:] else zone
    skips = _skips_the_spring_hour(local, changing)
    if skips is None or candidates[0] != standard_time(changing):
        return candidates
    if not skips:
        return candidates[:1]
    return candidates[1:] or [*candidates, changing.text]


def _skips_the_spring_hour(local: pl.Series, zone: Zone) -> bool | None:
    """Whether times skip the hour that the zone's clocks do; None if they pass no such night."""
    hours = local.dt.truncate("1h").unique().sort().to_frame("hour")
    hour, step = pl.col("hour"), timedelta(hours=1)
    next_is_skipped = on_clock(hour + step, zone, "earliest").is_null()
    gaps = hours.select((hour.shift(-1) - hour).filter(next_is_skipped)).to_series()
    gaps = gaps.filter(gaps <= 2 * step)
    return (gaps > step).all() if len(gaps) else None


def _offset_above_header(sample: Sample) -> Setting | None:
    """Some exports open with a little table of names and values, and their fixed offset is one."""
    names, values, *_ = [*sample.preamble.splitlines(), "", ""]
    separator = sample.table.separator
    for name, value in zip(names.split(separator), values.split(separator), strict=False):
        if words(name) == "utc offset seconds" and re.fullmatch(r"-?\d{1,5}", value.strip()):
            hours = int(value) / HOUR
            if fixed := _fixed(hours):
                return Setting(fixed, f"the file gives a fixed UTC{hours:+g}")
    return None


def _fixed(hours: float) -> str | None:
    """The zone that is always so far ahead of UTC. Its name has the opposite sign."""
    if hours != int(hours) or not -12 <= hours <= 14:
        return _HALF_HOURS.get(hours)
    return f"Etc/GMT{-hours:+.0f}" if hours else "UTC"


def _in_month(zone: Zone, month: int) -> datetime:
    return datetime(datetime.now().year, month, 1, tzinfo=zone.info)
