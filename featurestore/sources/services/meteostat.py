"""Meteostat's hourly files, one for each station and year: observations, and the current forecast.

The library gives the addresses, the settings and which providers are models. The files are fetched
here, because it would wait for one without end and report a failure as missing data.
"""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl
from meteostat import config
from meteostat.core.providers import provider_service
from meteostat.enumerations import Grade

from featurestore.errors import UserError
from featurestore.project import Kind, Source, WeatherSource
from featurestore.project.services import METEOSTAT
from featurestore.sources.services.pieces import Need, Part, Piece, server_of
from featurestore.sources.services.web import MOST_BYTES, DownloadError, Reply, Web, connected

AT_ONCE = 4
_MODELS = [
    str(p.id) for p in provider_service.providers if p.grade in (Grade.FORECAST, Grade.ANALYSIS)
]

_LAG = timedelta(seconds=METEOSTAT.delay.seconds)
_LATEST_ARRIVAL = timedelta(days=30)  # Observations have been seen to come nine days late.
_FORECAST_REACH = timedelta(days=10)
_TIME = ["year", "month", "day", "hour"]


def _dew_point(celsius: pl.Expr, humidity: pl.Expr) -> pl.Expr:
    """The Magnus formula, with the coefficients that the WMO gives over water."""
    gamma = (humidity / 100).log() + 17.62 * celsius / (243.12 + celsius)
    return (243.12 * gamma / (17.62 - gamma)).round(1)


# Each measure, and the columns that it is made from.
_MEASURES = {
    "temperature": (pl.col("temp"), ["temp"]),
    "dew_point": (_dew_point(pl.col("temp"), pl.col("rhum")), ["temp", "rhum"]),
    "wind_speed": (pl.col("wspd"), ["wspd"]),
    "cloud_cover": (pl.col("cldc").clip(0, 8) * 12.5, ["cldc"]),  # 9 oktas: the sky is hidden.
}
_COLUMNS = ["temp", "rhum", "wspd", "cldc"]


def meteostat_web() -> AbstractContextManager[Web]:
    return connected(config.network_timeout, config.network_max_retries)


@contextmanager
def pieces(source: WeatherSource, need: Need) -> Iterator[list[Piece]]:
    for station_id in source.places.values():
        _check_id(source, station_id)
    years = {(need.now - _LATEST_ARRIVAL).year, (need.now + _FORECAST_REACH).year}
    years |= need.years(source.since)
    with meteostat_web() as web:
        yield [
            Piece(
                name,
                str(year),
                _stage(year, need.now),
                partial(_fetch, web, source, name, year, need),
                server_of(config.hourly_endpoint),
            )
            for year in sorted(years, reverse=True)
            for name in source.places
        ]


def _check_id(source: Source, station_id: str) -> None:
    """Meteostat answers a wrong id as it does a year without data."""
    if re.fullmatch(r"[A-Z0-9]{5}", station_id):
        return
    likely = station_id.upper().zfill(5) if station_id.isdigit() else station_id.upper()
    hint = f'Did you mean "{likely}"? ' if len(likely) == 5 and likely != station_id else ""
    raise UserError(
        f'[{source.label}]: "{station_id}" is not a station id, which is five capitals or digits. '
        f"{hint}`fs stations LAT,LON` finds them."
    )


def _stage(year: int, now: datetime) -> str | None:
    """A year is read by every build until its late observations are in, and then once more."""
    is_open = now - datetime(year + 1, 1, 1, tzinfo=UTC) < _LATEST_ARRIVAL
    return None if is_open else "complete"


def _fetch(web: Web, source: Source, name: str, year: int, need: Need) -> dict[Kind, Part]:
    url = config.hourly_endpoint.replace("{year}", str(year))
    hours = _with_clear_skies(web.get(url.replace("{station}", source.places[name]), _read))
    values = pl.concat(_values(hours, measure) for measure in (source.measure, *source.extras))
    is_past = pl.col("valid_at") <= need.now
    observed = values.filter(is_past, "observed").with_columns(stated_at=None)
    parts: dict[Kind, Part] = {"weather": Part.of(name, observed)}
    run = values.filter(pl.col("valid_at") > _run_begins(observed, source, need.now))
    knows_more = need.replaying and (
        config.hourly_endpoint == type(config).hourly_endpoint
        or not values.filter(~is_past, "observed").is_empty()
    )
    if not run.is_empty() and not knows_more:
        parts["weather_forecast"] = Part.of(name, run.with_columns(stated_at=need.now), values)
    return parts


def _run_begins(observed: pl.DataFrame, source: Source, now: datetime) -> datetime:
    """Where the observations that a forecast can use end, and so where the run takes over.

    An observation counts from its due time, as in any backtest. Where they are days late, the
    model's values bridge the time since the last one.
    """
    due_to = now - max(_LAG, timedelta(seconds=source.delay_seconds))
    newest: datetime | None = (
        observed.filter(measure=source.measure).select(pl.max("valid_at")).item()
    )
    oldest_bridged = now - _LATEST_ARRIVAL
    return min(due_to, max(newest or oldest_bridged, oldest_bridged))


def _values(hours: pl.DataFrame, measure: str) -> pl.DataFrame:
    value, columns = _MEASURES[measure]
    observed = pl.all_horizontal(map(_is_observed, columns))
    return hours.select(
        "valid_at", measure=pl.lit(measure), value=value, observed=observed
    ).drop_nulls("value")


def _is_observed(column: str) -> pl.Expr:
    return ~pl.col(f"{column}_source").is_in([*_MODELS, "model"])


def _with_clear_skies(hours: pl.DataFrame) -> pl.DataFrame:
    """Meteostat takes no cloud cover from a METAR that says the sky is clear, and fills in a model's.

    So where a station's METARs give clouds at all, one that gives none is an observation of zero.
    """
    reports_clouds = (pl.col("cldc_source") == "metar").any()
    has_cover = (pl.col("cldc").is_not_null() & _is_observed("cldc")).fill_null(False)
    is_clear = reports_clouds & (pl.col("temp_source") == "metar") & ~has_cover
    return hours.with_columns(
        cldc=pl.when(is_clear).then(0.0).otherwise("cldc"),
        cldc_source=pl.when(is_clear).then("temp_source").otherwise("cldc_source"),
    )


def _read(reply: Reply) -> pl.DataFrame:
    """The file's hours. Meteostat has no file for a year without data."""
    if reply.status not in (200, 404):
        raise reply.refusal()
    text = _unpacked(reply.body) if reply.status == 200 else b""
    try:
        cells = pl.read_csv(text.strip() or ",".join(_TIME).encode(), infer_schema=False)
        for column in _COLUMNS:
            if column not in cells.columns:
                blank = pl.lit(None, pl.String)
                cells = cells.with_columns(blank.alias(column), blank.alias(f"{column}_source"))
        year, month, day, hour = (pl.col(part).cast(pl.Int32) for part in _TIME)
        hours = cells.select(
            pl.col(_COLUMNS).cast(pl.Float64),
            *(f"{column}_source" for column in _COLUMNS),
            valid_at=pl.datetime(year, month, day, hour, time_zone="UTC"),
        )
    except pl.exceptions.PolarsError:
        raise DownloadError("the reply is not an hourly file of Meteostat's") from None
    return hours.drop_nulls("valid_at").unique("valid_at", keep="last").sort("valid_at")


def _unpacked(body: bytes) -> bytes:
    if body.startswith(b"year,"):  # It came with Content-Encoding: gzip, which httpx has undone.
        return body
    try:
        if not body:
            raise EOFError
        text = gzip.GzipFile(fileobj=io.BytesIO(body)).read(MOST_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise DownloadError("the reply is cut short, or is not a gzip file") from None
    if len(text) > MOST_BYTES:
        raise DownloadError(f"the reply unpacks to over {MOST_BYTES >> 20} MB", None)
    return text
