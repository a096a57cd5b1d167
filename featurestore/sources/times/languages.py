"""Rewrites times from other languages and habits as the ones that `spellings` takes apart."""

import unicodedata
from functools import cache

import polars as pl

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]

# Croatian is missing, since its October is Czech's and Polish's November.
_LANGUAGES = "bg ca cs da de de_AT el es et fi fr hu it nb nl pl pt ro ru sk sl sv tr uk"
_WORD = r"\p{L}{3,}"
_REWRITES = {
    # A weekday, in any language.
    r"^\p{L}[\p{L}-]+[.,]*\s+(\d\d?[-./]\d\d?[-./]\d|\d{4}-|\d\d?(\.|ER)?\s+(DE\s+)?\p{L}{3})": "${1}",
    r"^(\d\d?)(ER|ST|ND|RD|TH)\b": "${1}",
    r"\s(DE|DEL|À|AT|UM|OM|KLO?\.?|ORE|A LAS|[RГ]\.)\s": " ",
    r"(\d) ?H ?(\d\d)\b": "${1}:${2}",
    r"(\d:\d\d) ?(UHR|UUR|HRS?|H)\b": "${1}",
    r"(\s\d\d?) ?(UHR|UUR|H)$": "${1}:00",
    r"([AP])\.\s+M\b": "${1}.M",
    r"(\d{4})\s*[年년]\s*(\d+)\s*[月월]\s*(\d+)\s*[日일]\s*": "${1}-${2}-${3} ",
    r"(\d)時(\d\d)分": "${1}:${2}",
    r"(\d)時": "${1}:00",
}


def in_english(texts: pl.Series) -> pl.Series:
    """The texts are in upper case. One without a letter is left as it is."""
    if not texts.str.contains(r"[\p{L}--[TZ]]").any():
        return texts
    for old, new in _REWRITES.items():
        texts = texts.str.replace_all(old, new)
    # The month is the first word, and comes before any time of day.
    words = texts.str.extract(rf"^[^:]*?({_WORD})")
    foreign = words.filter(~words.is_in(MONTHS)).drop_nulls().unique()
    if foreign.is_empty():
        return texts
    names = _month_names()
    for word in filter(names.__contains__, foreign):
        texts = texts.str.replace_all(rf"(\P{{L}}|^){word}(\P{{L}})", f"${{1}}{names[word]}${{2}}")
    return texts


@cache
def _month_names() -> dict[str, str]:
    """Each language's names and abbreviations, from Unicode's CLDR, with the English one."""
    from babel.dates import get_month_names

    names: dict[str, set[str]] = {}
    for language in _LANGUAGES.split():
        for width in ("wide", "abbreviated"):
            for context in ("format", "stand-alone"):
                for number, name in get_month_names(width, context, language).items():
                    word = name.upper().rstrip(".").split()[-1]
                    for spelling in (word, _without_accents(word)):
                        names.setdefault(spelling, set()).add(MONTHS[number - 1])
    names["MRZ"] = {"MAR"}  # As Windows and Excel abbreviate März.
    return {name: months.pop() for name, months in names.items() if len(months) == 1}


def _without_accents(word: str) -> str:
    letters = unicodedata.normalize("NFD", word)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
