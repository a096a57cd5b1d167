"""Reads a unit out of a heading or a label, however it is spelled there."""

import re
import unicodedata
from functools import cache

from featurestore.onboarding.vocabulary import words
from featurestore.project.units import LoadUnit

_PREFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_SPELLED_OUT = {
    r"\b(?:([kmgt])(?:ilo|ega|iga|era) ?)?watts? ?(?:hours?|stunden?|heures?|uur|ora|h)\b": r"\1wh",
    r"\b(?:([kmgt])(?:ilo|ega|iga|era) ?)watts?\b": r"\1w",
    r"\bwatts?\b": "in w",
    r"\bk (wh?)\b": r"k\1",
    r"\bквт\b": "kw",
    r"\bмвт\b": "mw",
    r"\b([kmgt]w) (?:h|hr|hrs|hours?|ч)\b": r"\1h",
    r"\b([kmgt]w)h (?:h|per hour)\b": r"\1",
}
_MULTIPLIERS = {
    r"\b(thousands?|tausend|tsd|milliers)\b|千": 10**3,
    r"(?<!百)万": 10**4,
    r"\b(millions?|mio)\b|百万": 10**6,
}
# A number is a multiplier only where it cannot be part of a name, as it is in "Feeder 10 MW".
_POWER_OF_TEN = (
    r"(?:[(\[]|\bin\s|\bx|\u00d7)\s*(?:x|\u00d7)?\s*(1[ ,.']?000|10+|0[.,]0*1)(?![\d.,])"
)
_UNCLEAR = r"[*/^]\s*10*\b|\b10\s*[\^e]|\b000s?\b|\bm ?2\b|\b[kmg]w/h\b|\b[mgt] wh?\b"
_WATTS = r"(?m)(^|[(\[;,\t])W([)\];,\t]|\s*$)"
_SCALE = r"\b(?:deg(?:rees?)? ?|tmp|temp)?([cfk])(?:elsius|ahrenheit|elvin)?\b"


@cache
def load_unit(text: str) -> str | None:
    """Such as "kWh" or "10 MW"; None unless the text names exactly one, and clearly."""
    spoken = words(text)
    for old, new in _SPELLED_OUT.items():
        spoken = re.sub(old, new, spoken)
    # A bare W may be the west.
    is_watts = re.search(_WATTS, text) or re.search(r"\b(in|power|load|value) w\b", spoken)
    named = {
        (prefix, hours)
        for prefix, hours in re.findall(r"\b([kmgt]?)w(h?)\b", spoken)
        if prefix or hours or is_watts
    }
    written = unicodedata.normalize("NFKC", text).lower()
    if len(named) != 1 or re.search(_UNCLEAR, re.sub(_POWER_OF_TEN, "", written)):
        return None
    prefix, hours = named.pop()
    multiplier = _multiplier(written)
    watts = _PREFIXES[prefix] * max(multiplier, 1)
    prefix = max(
        (p for p in ("", "k", "m", "g") if _PREFIXES[p] <= watts), key=_PREFIXES.__getitem__
    )
    return LoadUnit(f"{min(multiplier, 1) * watts / _PREFIXES[prefix]:g} {prefix}w{hours}").text


def temperature_unit(text: str) -> str | None:
    """C, F or K, or a part of one like "0.1 C"."""
    scales = set(re.findall(_SCALE, words(text)))
    if len(scales) != 1:
        return None
    is_tenths = re.search(r"\b0[.,]1(?![\d.,]| ?m\b)|tenth|zehntel|dixi|1/10\b", text.lower())
    return ("0.1 " if is_tenths else "") + str(scales.pop()).upper()


def _multiplier(written: str) -> float:
    if number := re.search(_POWER_OF_TEN, written):
        is_fraction = number[1].startswith("0")
        return float(number[1].replace(",", ".") if is_fraction else re.sub(r"\D", "", number[1]))
    return next((size for word, size in _MULTIPLIERS.items() if re.search(word, written)), 1)
