"""What the words in a heading, or in a cell that labels a row, say about the numbers.

Each pattern is matched against `words`: lower case, without accents or punctuation.
"""

import re
import unicodedata
from functools import cache

from featurestore.sources.selection import EXPORT

_UNIT = r"\b[kmgt]?wh?\b|watt"
_LOAD = (
    r"load|demand|consum|consomm|usage|\bactive power|\bpower\b|energ[yi]|electric|verbrauch"
    r"|\blast(gang)?\b|leistung|puissance|carga|verbruik|for?bruk|forbrug|kulutus|zuzycie|需要|電力"
)
_IMPORT = (
    r"import|offtake|afname|bezug|soutirage|prelev|delivered|forward|\b1 (8|29) \d\b|^(e\d|gc|cl)$"
)
_EXPORT = (
    rf"{EXPORT}|generat|produ[ck]|erzeug|returned|reverse|surplus|vertid|exced|immess|\bpv\b"
    r"|\b(kwh|energy) received|received (kwh|energy)|^received$|\b2 (8|29) \d\b|^(b\d|gg)$"
)
_NOT_ELECTRICITY = (
    r"\b(gas|gaz|water|wasser|ccf|therms?|gj|[km]?va(rh?|h)?|amps?|hz)\b|aardgas|erdgas|\w m3\b"
    r"|rea[ck]ti|blind|volt|current \w?$|factor|frequen|\b[3-8] (8|29) \d\b|^[qk]\d$"
)
_TARIFF = (
    r"tarif\w*|\b(t ?[1-4]|f[1-3]|p[1-6]|[hn]t|h[pc]|(on |off |mid )?peak|offpeak|shoulder|day|night"
    r"|dag|nacht|tag|jour|nuit|dal|piek|normaal|normal|low|high|laag|hoog|pleines|creuses"
    r"|controlled|rate|register|1 8 [1-9])\b|^(e\d|gc|cl)$"
)
_TEMPERATURE = (
    r"temp[cf]?\b|temperat|dry bulb|\bt ?2 ?m\b|\btmp[cf]?\b|\btair\b|°|celsius|fahrenheit"
    r"|kelvin|lampotila|teplota|気温|气温|기온|температур"
)
_NOT_AIR = (
    r"dew|apparent|wet|feel|soil|ground|water|\bsea\b|\bm(in|ax)(imum)?\b|departure|normal|chill"
    r"|taupunkt|boden|dauwpunt|rosee|latitude|longitude|direction|露点"
)
_WEATHER = (
    r"humid|\bwind(sp|dir|gust|ge|ri|sn|\b)|\bcloud|precip|\b(rain|snow)(fall)?\b|pressure"
    r"|radiation|irradian|\bdew(p|\b)|visib|feuchte"
    r"|niederschlag|luftdruck|neerslag|\bvent\b|pluie|viento|湿度|降水|風速"
)
_STATUS = r"status|statut|estado|stato|[qk][uvw]ali|calidad|valid|flag|\bq[cn]\b|品質|均質"
_OTHER = (
    r"price|prijs|preis|prix|\b(rrp|lmp|eur|usd|gbp|aud|pence|co2|code|type|max|min|percent|pct)\b"
    r"|\bcosts?\b|\bkosten|interchange|capacity|\bflow\b|intensity|^(is|n) |holiday|week|season"
    r"|weight|latitude|longitude|elevation|rolling|duration|length|multiplier|estimated$|\bdst\b"
    r"|^(lat|lon|lng|alt|alti|altitude)$"
    r"|^(year|month|day|hour|minute|period|index|column \d+|unnamed.*)$"
)
_NAME = (
    r"(\b(zone|region|area|authority|station|name|meter|series|city|site|node|feeder|substation"
    r"|customer|building|location|country|id|stn|sta|poste|estacion|zahler|compteur|contador"
    r"|ean|mpan|mprn|nmi|cups|prm|pdl|pod)|ptid|lclid|zahlpunkt|lokation)$"
    r"|^(meter|station|account) (number|no|nr|code|abbr)$"
)

MEANINGS = {
    # What a column measures.
    "forecast": r"forecast|predict|\bfcst\b|\bfc\b|day ahead|progno|previs|vorhersage|expected"
    r"|scheduled|予測",
    "load": f"{_LOAD}|{_UNIT}|{_IMPORT}",
    "import": _IMPORT,
    "export": _EXPORT,
    "not electricity": _NOT_ELECTRICITY,
    "tariff": _TARIFF,
    "total": r"total|\bsum\b|\bnet\b|gesamt|totaal",
    "running total": r"cumul|kumul|running total|zahlerstand|meterstand|\bindex\b|odometer|counter",
    "multiplier": r"multiplier|\bct ratio|wandlerfaktor|scal(e|ing)( factor)?$",
    "temperature": rf"^(?!.*({_NOT_AIR})).*({_TEMPERATURE})",
    "temperature at a station": r"^(t|ta|tl|tt|tt \w+|tmed|tre200\w+)$",
    "weather": rf"^(?!.*({_EXPORT}|capacity)).*({_WEATHER})",
    "radiation": r"radiation|irradian|\bghi\b|strahlung|straling|rayonnement",
    "wind speed": r"^(?!.*(dir|gust|chill|max|deg|peak)).*\bwind(sp|ge|sn|\b)",
    "station": r"(?<!sub)station|\b(stn|sta|estacion|num poste)\b|^(lat|latitude)$",
    "about weather": r"temperature|weather|wetter|meteo",
    "other quantity": f"{_OTHER}|{_WEATHER}|{_STATUS}|{_TEMPERATURE}|{_NOT_ELECTRICITY}",
    # What a column says about a row.
    "name": rf"^(?!time ?zone).*({_NAME})",
    "identifier": r"\b(no|nr|num|numer|number|nummer|serial|account|contract|postcode|zip|version)\b",
    "status": _STATUS,
    "validity": r"\b(is )?valid$",
    "label": r"regist|typ|direction|richt|\bsens\b|channel|kanal|suffix|categor|param|variable"
    r"|element|measure|quantity|commodity|fuel|obis|tarif|\brate\b|\btou\b|\b(unit|uom)"
    r"|einheit|eenheid",
    # Times.
    "time": r"time|dat[eua]\b|datum|\bday\b|hour|stamp|period|zeit|epoch|fecha|horodat|yyyymm|aaaamm"
    r"|日時|^(ts|ds|dt|t)$",
    "year": r"^(year|yr|yyyy|jahr|annee|ano|anno|jaar|vuosi)$",
    "month": r"^(month|mo|mm|monat|mois|mes|mese|maand|kk|kuukausi)$",
    "day": r"^(day|dy|dd|tag|jour|dia|giorno|dag|pv|paiva)$",
    "hour": r"^(hour|hr|hh|hh24|stunde|heure|hora|ora|uur)( utc| gmt)?$",
    "minute": r"^(minute|min|mi|minuto|minuut)$",
    "time of day": r"time|zeit|heure|\b(hora|ora|tid|tijd|klo|von|from|start)\b|時刻",
    "number in day": r"hour|period|interval|stunde|heure|godz|^(he|hb|hr|hh|sp|hora|ora|uur)\b",
    "zone": r"time ?zone|^tz$|offset|zeitzone|\bdst|daylight|summer|sommer|verano|repeat|^fold$",
    "utc": r"\b(utc|gmt)\b(?! \d| plus| minus)",
    "start": r"\b(start|begin|debut|inicio|inizio|alku)|starttime"
    r"|\b(from|von|van|vanaf|desde|fran|fra|hb)\b",
    "end": r"\b(end(ing|e|date)?|to|until|bis|tot|fine?|hasta|till?|he)\b|endtime|\b(eind|slut|loppu)",
    "stamped at the start": r"\b(hour|interval|period) (beginning|starting)\b",
    "stamped at the end": r"\b(hour|interval|period) ending\b",
    "issued_at": r"issue|\brun\b|\binit|reference|forecast (made|created|origin)",
    "made": r"forecast|creat|\bas ?of\b|origin|\bbase\b|vintage|generated"
    r"|updat|modif|revis|insert|fetch",
    "lead time": r"\blead\b|horizon|^step$|forecast (hour|step|period)",
    "available_at": r"availab|publi|releas|received",
}
_FILLER = r"hourly|daily|data|actuals?|history|load|demand|weather|export|native|csv|gz|\d{4,}"
_WRITTEN_UNIT = r"(?:[kKmMGT]W[hH]?|Wh)(?![a-z])|[kmg]wh(?![a-z])"


@cache
def words(heading: str) -> str:
    """`HourEnding_UTC` as `hour ending utc`, and `TotalkWh` as `total kwh`, without accents."""
    text = re.sub(_WRITTEN_UNIT, lambda unit: f" {unit[0].lower()} ", heading)
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|[A-Z]{2})|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})", " ", text)
    letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+|°", unicodedata.normalize("NFC", letters).lower()))


def means(text: str, *meanings: str) -> bool:
    """Whether the text has any of these meanings."""
    spoken = words(text)
    return any(re.search(MEANINGS[meaning], spoken) for meaning in meanings)


def load_words(heading: str) -> frozenset[str]:
    """The words by which it is load, apart from its unit."""
    return frozenset(match[0] for match in re.finditer(_LOAD, words(heading)))


def without_tariff(heading: str) -> str:
    """What the headings of one meter's registers share."""
    return " ".join(re.sub(rf"{_TARIFF}|\d", " ", words(heading)).split())


def short_name(stem: str) -> str:
    """What tells a file's name from others: `PJME_hourly` gives pjme."""
    parts = words(stem).replace("°", "").split()
    telling = [part for part in parts if not re.fullmatch(_FILLER, part)]
    while telling[1:] and re.fullmatch(r"0\d|1[0-2]", telling[-1]) and re.search(r"\d{4}", stem):
        telling.pop()
    return "_".join(telling or [part for part in parts if not part.isdigit()][:1] or ["main"])
