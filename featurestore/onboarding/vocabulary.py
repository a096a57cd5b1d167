"""What the words in a heading say about its column."""

import re
import unicodedata

_FORECAST = r"forecast|predict|\bfcst\b|\bfc\b|day ahead|progno|previs|expected|scheduled"
_LOAD = (
    r"load|demand|consum|consomm|usage|\bactive power|\bpower\b|energy|verbrauch|\blast\b|carga"
    r"|\b[kmg]?wh?\b"
)
_TEMPERATURE = r"temp|dry bulb|\bt ?2 ?m\b|\btmp[cf]?\b|°|celsius|fahrenheit|kelvin"
_NOT_AIR = r"dew|apparent|wet|feel|soil|\bm(in|ax)(imum)?\b|departure|normal|chill"
_OTHER = (
    r"price|\brrp\b|\blmp\b|cost|\beur\b|\busd\b|generation|interchange|capacity|\bflow\b|voltage"
    r"|reactive|intensity|humid|\bwind\b|cloud|precip|\brain\b|pressure|radiation|\bdew\b|\bcode\b"
    r"|^(is|n) |holiday|week|season|flag|quality|status|weight|latitude|longitude|elevation|rolling"
    r"|^(year|month|day|hour|minute|period|index|column \d+|unnamed.*)$"
)
_NAME = (
    r"(\b(zone|region|area|authority|station|name|meter|series|city|site|node|feeder|substation"
    r"|customer|building|location|country|id)|ptid)$"
)

MEANINGS = {
    "forecast": _FORECAST,
    "load": _LOAD,
    "temperature": rf"^(?!.*({_NOT_AIR})).*({_TEMPERATURE})",
    "other quantity": f"{_OTHER}|{_TEMPERATURE}",
    "name": rf"^(?!time ?zone).*{_NAME}",
    "station": r"station|temperature|weather",
    "time": r"time|dat[eu]|\bday\b|hour|stamp|period|zeit|epoch|fecha|^(ts|ds|dt|t)$",
    "number in day": r"hour|period|interval|stunde|heure|^(he|hb|hr|sp)$",
    "zone": r"time ?zone|^tz$|offset|\bdst\b|repeated",
    "utc": r"\b(utc|gmt)\b(?! \d)",
    "start": r"\b(start|begin)|\b(from|von|hb)\b",
    "end": r"\bend(ing|e)?\b|\b(to|bis|he)\b",
    "stamped at the start": r"\b(hour|interval|period) (beginning|starting)\b",
    "stamped at the end": r"\b(hour|interval|period) ending\b",
    "issued_at": r"issue|\brun\b|\binit|reference|forecast (made|created|origin)",
    "available_at": r"availab|publi|releas|received",
}
_FILLER = r"hourly|daily|data|actuals?|history|load|demand|weather|export|native|csv|gz|\d{4,}"


def words(heading: str) -> str:
    """`HourEnding_UTC` as `hour ending utc`, without accents."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})", " ", heading)
    letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    return " ".join(re.findall(r"[^\W_]+|°", letters.lower()))


def means(heading: str, meaning: str) -> bool:
    return bool(re.search(MEANINGS[meaning], words(heading)))


def load_words(heading: str) -> frozenset[str]:
    return frozenset(re.findall(_LOAD, words(heading)))


def load_unit(heading: str) -> str | None:
    match = re.search(r"\b([kmg]wh?|wh?)\b", words(heading))
    return match[1] if match else None


def temperature_unit(heading: str) -> str | None:
    match = re.search(r"\b(?:deg|tmp|temp)?([cfk])(?:elsius|ahrenheit|elvin)?\b", words(heading))
    return match[1].upper() if match else None


def short_name(stem: str) -> str:
    """What tells a file's name from others: `PJME_hourly` gives pjme."""
    parts = words(stem).replace("°", "").split()
    telling = [part for part in parts if not re.fullmatch(_FILLER, part)]
    while telling[1:] and re.fullmatch(r"0\d|1[0-2]", telling[-1]) and re.search(r"\d{4}", stem):
        telling.pop()
    return "_".join(telling or [part for part in parts if not part.isdigit()][:1] or ["main"])
