"""Takes written times apart. What they mean on a zone's clock is the job of `clocks`."""

import re
from collections.abc import Callable
from datetime import datetime

import polars as pl

from featurestore.errors import UserError
from featurestore.sources.times.languages import MONTHS, in_english

ORDERS = {"day-first": "bac", "month-first": "abc"}  # Which of a/b/c is month, day and year.

PARTS = pl.Schema(
    {
        "local": pl.Datetime("us"),  # Null if unreadable; midnight if there is no time of day.
        "timed": pl.Boolean(),  # Has a time of day.
        "number": pl.Int64(),  # Of the hour or period, in place of a time of day.
        "offset": pl.Int64(),  # Seconds ahead of UTC.
        "mark": pl.String(),  # A zone's abbreviation, or a flag such as DST.
        "ranged": pl.Boolean(),  # Was "from - to", of which this is the start.
        "day_end": pl.Boolean(),  # Was 24:00.
    }
)

# Not %H:%M%z, which would take the range 05:00-06:00 for a time with an offset.
_ISO = [f"%Y-%m-%d{gap}%H:%M{rest}" for gap in " T" for rest in (":%S", "", ":%SZ", "Z", ":%S%z")]
_RANGE = r"(\s+(-|TO)\s+|\s*[\u2013~]\s*)\w.*$|(Z|:\d\d)/\d{4}-.*$"
_COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-2]\d|3[01])"
_REWRITES = {
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*[.,]*\s+": "",
    r"(\s\d\d?)([AB]):(\d\d(:\d\d)?)": "${1}:${3} ${2}",
    rf"({'|'.join(MONTHS)})[A-Z]*": " ${1} ",
    r"([A-Z] \d{4}):": "${1} ",
    r"(\d)T(\d\d)($|[Z+-])": "${1} ${2}:00${3}",
    # A spreadsheet gives a date alone a time, and a time alone a date; 24:00 is the next one.
    r" 1899-12-3\d ": " ",
    r" 1900-01-01 00:00:00": " 24:00",
    r"[ T]0?0:00(:00(\.0+)?)?( AM)? +(\d|HE? ?\d)": " ${4}",
}
_GRAMMAR = r"""(?x) ^\s*
    (?P<a>\d{1,4}|[A-Z]{3}) (?P<gap>[-/.,\s]+) (?P<b>\d{1,2}|[A-Z]{3}) [-/.,\s]+ (?P<c>\d{1,4}) \.?
    (?: [T\s,_]+ (?:HE?\s*)?
        (?: (?P<packed>\d{4}|\d{6})
          | (?P<hour>\d{1,3})
            (?: [:.H\s] (?P<minute>\d\d|[05]) (?: [:.] (?P<second>\d\d(?:[.,]\d+)?) )? )? )
        \s* (?: (?P<half>[AP]) \.?M\.? )?
        \s* \(? (?P<mark>[A-Z]{1,5}|\*)?
        \s* (?: (?P<sign>[+-]) (?P<hours>\d\d?) (?: :? (?P<minutes>\d\d) )? )? \)?
    )? \s*$"""

Refuse = Callable[[int, str], UserError]


def take_apart(texts: pl.Series, time_format: str | None, refuse: Refuse) -> pl.DataFrame:
    """PARTS for each text. `refuse` makes the error for a position."""
    order = _order(time_format)
    pattern = time_format if time_format and "%" in time_format else _iso_pattern(texts)
    parts = _by_pattern(texts, pattern)
    unread = parts["local"].is_null()
    if not unread.any():
        return parts
    rest = unread.arg_true()
    others = _by_grammar(texts.gather(rest), order, lambda i, why: refuse(rest[i], why))
    positions = pl.concat([(~unread).arg_true(), rest])
    return pl.concat([parts.filter(~unread), others])[positions.arg_sort()]


def _iso_pattern(texts: pl.Series) -> str:
    """The usual spelling has a quick parser. Whatever that cannot read goes to the grammar."""
    for pattern in _ISO if len(texts) else []:
        try:
            datetime.strptime(texts[len(texts) // 2], pattern)
        except ValueError:
            continue
        return pattern
    return _ISO[0]


def _by_pattern(texts: pl.Series, pattern: str) -> pl.DataFrame:
    try:
        read = texts.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    except pl.exceptions.PolarsError:
        raise _bad_format(pattern) from None
    zoned = read.dtype != PARTS["local"] or pattern.endswith(("%SZ", "%MZ", "fZ", "%s"))
    local = pl.col("local").dt.replace_time_zone(None)
    return read.to_frame("local").select(
        # %Y also takes "24", as the year 24.
        pl.when(local >= datetime(1000, 1, 1)).then(local),
        timed=pl.lit(bool(re.search("%-?[HIklTRXcs+]", pattern))),
        number=pl.lit(None, pl.Int64),
        offset=pl.lit(0 if zoned else None, pl.Int64),
        mark=pl.lit(None, pl.String),
        ranged=pl.lit(False),
        day_end=pl.lit(False),
    )


def _order(time_format: str | None) -> str | None:
    """A pattern also settles the order in times that it does not fit exactly, such as 24:00."""
    if time_format is None or time_format in ORDERS:
        return ORDERS.get(time_format or "")
    if "%" not in time_format:
        raise _bad_format(time_format)
    fields = "".join(re.findall("%-?([dmyY])", time_format)).lower()
    return {"dmy": "bac", "mdy": "abc", "ymd": "bca"}.get(fields)


def _bad_format(time_format: str) -> UserError:
    return UserError(
        f'time_format = "{time_format}" is not a format. Write "day-first", "month-first", or a '
        'pattern like "%d/%m/%Y %H:%M".'
    )


def _by_grammar(texts: pl.Series, order: str | None, refuse: Refuse) -> pl.DataFrame:
    tidy = _from_numbers(texts.str.normalize("NFKC").str.strip_chars(" \t\r\"'").str.to_uppercase())
    tidy = in_english(tidy)
    text = pl.first().str.replace(_RANGE, "${3}")
    for old, new in _REWRITES.items():
        text = text.str.replace(old, new)
    fields = tidy.to_frame().select(
        text.str.extract_groups(_GRAMMAR).alias("fields"), ranged=pl.first().str.contains(_RANGE)
    )
    bare = pl.when(pl.col("minute").is_null() & pl.col("half").is_null()).then("hour")
    number = pl.coalesce("packed", bare).cast(pl.Int64, strict=False)
    # Periods count in ones; 30, 100, 130 are times that have lost their zeros.
    lost_zeros = (bare.cast(pl.Int64, strict=False) % 5 == 0).all() & (number.max() >= 100)
    packed = pl.coalesce("packed", pl.when(lost_zeros).then(bare.str.zfill(4)))
    fields = fields.unnest("fields").with_columns(
        pl.coalesce(packed.str.slice(0, 2), "hour").cast(pl.Int64, strict=False).alias("hour"),
        pl.coalesce("minute", packed.str.slice(2, 2)).cast(pl.Int64, strict=False),
        pl.coalesce("second", packed.str.slice(4, 2))
        .str.replace(",", ".")
        .cast(pl.Float64, strict=False),
        pl.col("hours", "minutes").cast(pl.Int64, strict=False),
    )
    return _with_clock(fields.with_columns(day=_days(fields, texts, order, refuse)))


def _with_clock(fields: pl.DataFrame) -> pl.DataFrame:
    hour, minute, half = pl.col("hour"), pl.col("minute"), pl.col("half")
    second = pl.col("second").fill_null(0)
    timed = minute.is_not_null() | half.is_not_null() | pl.col("sign").is_not_null()
    hours = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "P"))
    clock = pl.when(timed).then(hours * 3600 + minute.fill_null(0) * 60 + second).otherwise(0)
    shift = pl.col("hours") * 3600 + pl.col("minutes").fill_null(0) * 60
    # In "05:00-06:00, 06:00-07:00" what looks like an offset keeps just ahead of the time.
    ahead = ((shift - clock) % 86400).is_between(1, 3600) & (pl.col("sign") == "-")
    dashed = (ahead.fill_null(False) | pl.col("day").is_null()).all() & (shift.n_unique() > 1)
    sound = (
        (clock <= 86400)
        & (minute.fill_null(0) < 60)
        & (second < 60)
        & (half.is_null() | (hour <= 12))
        & (dashed | (shift.fill_null(0) <= 14 * 3600))
    )
    elapsed = pl.duration(microseconds=(clock * 1e6).round().cast(pl.Int64))
    return fields.select(
        local=pl.when(sound).then(pl.col("day").cast(PARTS["local"]) + elapsed),
        timed=timed,
        number=pl.when(~timed).then(hour),
        offset=pl.when(~dashed).then(pl.when(pl.col("sign") == "-").then(-shift).otherwise(shift)),
        mark="mark",
        ranged=pl.col("ranged") | dashed,
        day_end=clock == 86400,
    )


def _days(fields: pl.DataFrame, texts: pl.Series, order: str | None, refuse: Refuse) -> pl.Series:
    """The dates, in the one order of day and month that fits the whole column."""
    a, b = pl.col("a"), pl.col("b")

    def dates(usual: str) -> pl.Series:
        return fields.select(
            pl.when(a.str.len_chars() == 4)
            .then(_date("bca"))
            .when(a.is_in(MONTHS))
            .then(_date("abc"))
            .when(b.is_in(MONTHS))
            .then(_date("bca" if order == "bca" else "bac"))
            .otherwise(_date(usual))
        ).to_series()

    if order:
        return dates(order)
    short = (pl.col("gap") == "-") & (pl.col("c").str.len_chars() == 2) & (a.str.len_chars() == 2)
    orders = [*ORDERS.values(), *(["bca"] if fields.select(short.any()).item() else [])]
    best, rival, *_ = sorted(map(dates, orders), key=lambda days: days.null_count())
    position = best.ne_missing(rival).index_of(True)
    if best.null_count() == rival.null_count() and position is not None:
        one, other = best[position], rival[position]
        problem = (
            f"could be {one:%d %B %Y} or {other:%d %B %Y}, and no other date tells which"
            if one and other
            else "has its day and month in another order than other dates here"
        )
        raise refuse(
            position,
            f'"{texts[position]}" {problem}. Set time_format = "day-first" or "month-first", or to '
            'a pattern like "%d/%m/%Y %H:%M".',
        )
    return best


def _date(order: str) -> pl.Expr:
    month, day, year = (pl.col(field) for field in order)
    century = pl.when(year < "70").then(pl.lit("20")).otherwise(pl.lit("19"))
    digits = year.str.len_chars()
    return pl.concat_str(
        pl.when(digits == 2).then(century + year).when(digits == 4).then(year),
        month.replace(MONTHS, [str(number) for number in range(1, 13)]),
        day,
        separator="-",
    ).str.to_date("%Y-%m-%d", strict=False)


def _from_numbers(texts: pl.Series) -> pl.Series:
    """Writes out times that are one number: 20240115, 2024011508, epochs, spreadsheet serials."""
    text = pl.first()
    digits = text.str.contains(r"^\d{9,}$")
    # Ten digits are also epoch seconds, which do not keep to months and days for long.
    packed = (text.str.contains(_COMPACT) | ~digits).all() | ~digits
    unpacked = (
        text.str.replace(_COMPACT + r"(\d\d)$", "${1}-${2}-${3} ${4}:00")
        .str.replace(_COMPACT + r"(\d{4}|\d{6})$", "${1}-${2}-${3} ${4}")
        .str.replace(_COMPACT + r"($|\D)", "${1}-${2}-${3}${4}")
    )
    epoch = pl.coalesce(
        text.str.extract(rf"^(\d{{{width}}}(\.\d+)?)$").cast(pl.Float64, strict=False) * scale
        for width, scale in (("9,10", 1e6), ("13", 1e3), ("16", 1.0), ("19", 1e-3))
    )
    serial = text.str.extract(r"^(\d{5}([.,]\d+)?)($|\s)").str.replace(",", ".")
    seconds = (serial.cast(pl.Float64, strict=False) - 25569) * 86400
    minutes = (seconds / 60).round() * 60
    # A serial cut to four decimals is up to 4.3 seconds off.
    seconds = (
        pl.when(((seconds - minutes).abs() < 5).all()).then(minutes).otherwise(seconds.round())
    )

    def written(microseconds: pl.Expr) -> pl.Expr:
        moment = microseconds.round().cast(pl.Int64).cast(PARTS["local"])
        return moment.dt.to_string("%Y-%m-%d %H:%M:%S%.f")

    spelled = pl.coalesce(
        pl.when(packed & (unpacked != text)).then(unpacked),
        written(epoch) + "Z",
        written(seconds * 1e6).str.strip_suffix(" 00:00:00") + text.str.replace(r"^\S+", ""),
        text,
    )
    if not texts.str.contains(r"^\d{5}").any():
        return texts
    return texts.to_frame().select(spelled).to_series()
