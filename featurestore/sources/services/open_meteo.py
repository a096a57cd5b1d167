"""Open-Meteo: today's forecast, past ones from its Previous Runs API, and the ERA5 reanalysis."""

import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import partial
from urllib.parse import quote, quote_plus

import msgspec
import polars as pl

from featurestore.project import DAY, HOUR, ForecastSource, Kind, WeatherSource
from featurestore.project.services import Point
from featurestore.sources.services.pieces import CURRENT_FORECAST, Need, Part, Piece, server_of
from featurestore.sources.services.web import DownloadError, Reply, Web, connected
from featurestore.sources.times.clocks import INSTANT

AT_ONCE = 1
ADDRESS = "https://{api}.open-meteo.com"
TIMEOUT_SECONDS, RETRIES = 60.0, 3
FREE_CALLS_PER_MINUTE = 600

_ARCHIVE_BEGINS, _JMA_ARCHIVE_BEGINS = date(2021, 3, 1), date(2018, 1, 1)
_REANALYSIS_API, _REANALYSIS_BEGINS = "archive-api", 1940
_REANALYSIS_LAG, _REANALYSIS_SLACK = timedelta(days=5), timedelta(days=25)
_MOST_LEAD_DAYS, _MOST_FORECAST_DAYS = 7, 16
_HOURS_BETWEEN_RUNS = 6
_FORBIDDEN = 403
# Builds this close together have stored what was really known between them.
_FETCHED_RUN_LASTS = "36h"
_VARIABLES = {
    "temperature": "temperature_2m",
    "dew_point": "dew_point_2m",
    "wind_speed": "wind_speed_10m",
    "cloud_cover": "cloud_cover",
    # Readings are instants. Plain shortwave_radiation is the mean of the hour before its stamp.
    "radiation": "shortwave_radiation_instant",
}


@contextmanager
def pieces(source: WeatherSource, need: Need) -> Iterator[list[Piece]]:
    key = os.environ.get("OPEN_METEO_API_KEY", "").strip()
    with connected(
        TIMEOUT_SECONDS, RETRIES, partial(_without_key, key), _pause_when_limited
    ) as web:
        api = _Api(web, key, os.environ.get("OPEN_METEO_URL", "").rstrip("/"), source, need)
        yield _runs(api, source) if isinstance(source, ForecastSource) else _reanalysis(api)


def _runs(api: "_Api", source: ForecastSource) -> list[Piece]:
    server = server_of(api.address("previous-runs-api"))
    current = [
        Piece(name, CURRENT_FORECAST, None, partial(api.current, name), server)
        for name in source.places
        if not api.need.replaying  # Today's forecast was not known then.
    ]
    archive = [
        Piece(
            name, f"{first:%Y-%m}", api.stage(last), partial(api.archive, name, first, last), server
        )
        for first, last in reversed(_months(api.need, api.lead_days))
        for name, point in source.points.items()
        if source.archive and first >= _archive_begins(source.model, point)
    ]
    return current + archive


def _reanalysis(api: "_Api") -> list[Piece]:
    """A piece for each place and year. A year is read once a day until all of it is out."""
    today, server = api.need.now.date(), server_of(api.address(_REANALYSIS_API))
    newest = today - _REANALYSIS_LAG
    years = api.need.years(api.source.since) | {(newest - _REANALYSIS_SLACK).year, newest.year}
    return [
        Piece(
            name,
            str(year),
            "settled" if (newest - _REANALYSIS_SLACK).year > year else str(today),
            partial(api.reanalysis, name, date(year, 1, 1), min(date(year, 12, 31), newest)),
            server,
        )
        for year in sorted(years, reverse=True)
        for name in api.source.places
        if _REANALYSIS_BEGINS <= year <= newest.year
    ]


def _archive_begins(model: str | None, point: Point) -> date:
    """Left to choose, Open-Meteo takes JMA's model within these bounds."""
    latitude, longitude = point
    in_japan = 27.4 <= latitude < 42.65 and 125 <= longitude < 145
    is_jma = in_japan if model in (None, "best_match") else str(model).startswith("jma")
    return _JMA_ARCHIVE_BEGINS if is_jma else _ARCHIVE_BEGINS


def _months(need: Need, lead_days: int) -> list[tuple[date, date]]:
    """The first and last days of the archive's months that the load and its forecasts touch."""
    if need.load_span is None:
        return []
    first, last = (min(at, need.now).date() for at in need.load_span)
    first, reach = max(first.replace(day=1), _JMA_ARCHIVE_BEGINS), timedelta(days=lead_days)
    months = []
    while first <= last + reach:
        following = (first + timedelta(days=31)).replace(day=1)
        months.append((first, min(following - timedelta(days=1), need.now.date() + reach)))
        first = following
    return months


def _without_key(key: str, text: str) -> str:
    for spelling in {key, quote(key, safe=""), quote_plus(key)} - {""}:
        text = text.replace(spelling, "***")
    return text


def _pause_when_limited(body: bytes) -> float:
    """Its 429 says which limit was reached. Only the minute's is worth waiting for."""
    if b"Hourly" in body or b"Daily" in body:
        return math.inf
    return 60.0 if b"Minutely" in body else 0.0


@dataclass
class _Api:
    """The requests of one source in one build."""

    web: Web
    key: str = field(repr=False)
    own_address: str
    source: WeatherSource
    need: Need
    _calls: list[tuple[float, float]] = field(default_factory=list)  # (when, weight)
    _archive_refusal: str = ""

    def address(self, api: str) -> str:
        return self.own_address or ADDRESS.format(api=f"customer-{api}" if self.key else api)

    @property
    def lead_days(self) -> int:
        """Enough for the newest run known at any issue to reach the end of the longest horizon."""
        reach = self.need.horizon_seconds + self.source.delay_seconds + _HOURS_BETWEEN_RUNS * HOUR
        return min(max(math.ceil(reach / DAY), 3), _MOST_LEAD_DAYS)

    @property
    def overlap_hours(self) -> int:
        """An interval is made from one run alone, so each run repeats that much of the last."""
        return math.ceil(self.need.interval_seconds / HOUR)

    def stage(self, last: date) -> str:
        """A month is read once a day until all of its runs are out."""
        known_to = (self.need.now - timedelta(seconds=self.source.delay_seconds)).date()
        progress = "settled" if known_to > last else self.need.now.date()
        return f"{self.lead_days}d {self.overlap_hours}h {progress}"

    def current(self, name: str) -> dict[Kind, Part]:
        days = min(max(math.ceil(self.need.horizon_seconds / DAY) + 2, 7), _MOST_FORECAST_DAYS)
        # The days just past stand in for observations that are not due yet.
        span = {"past_days": "2", "forecast_days": str(days)}
        values = self._hourly("api", name, [0], days + 2, span)
        run = values.with_columns(stated_at=self.need.now)
        return {"weather_forecast": Part.of(name, run, values)}

    def archive(self, name: str, first: date, last: date) -> dict[Kind, Part]:
        span = {"start_date": str(first), "end_date": str(last)}
        leads = list(range(1, self.lead_days + 1))
        if self._archive_refusal:  # It would be the same for every month and place.
            raise DownloadError(self._archive_refusal)
        try:
            values = self._hourly("previous-runs-api", name, leads, (last - first).days + 1, span)
        except DownloadError as error:
            if error.status != _FORBIDDEN:
                raise
            self._archive_refusal = (
                f"{error}. Past runs need the Professional plan or above. To do without them, set "
                "archive = false"
            )
            raise DownloadError(self._archive_refusal) from None
        fetched = pl.DataFrame(
            {"fetched_at": self.need.fetched_runs[name]}, {"fetched_at": INSTANT}
        )
        runs = (
            _as_runs(values, self.overlap_hours)
            .with_columns(
                known_at=pl.col("stated_at") + timedelta(seconds=self.source.delay_seconds)
            )
            .filter(pl.col("known_at") < self.need.now)  # Later runs still overwrite the others.
            .sort("known_at")
            .join_asof(
                fetched.sort("fetched_at"),
                left_on="known_at",
                right_on="fetched_at",
                tolerance=_FETCHED_RUN_LASTS,
            )
            .filter(pl.col("fetched_at").is_null())
        )
        return {"weather_forecast": Part.of(name, runs, values)}

    def reanalysis(self, name: str, first: date, last: date) -> dict[Kind, Part]:
        span = {"start_date": str(first), "end_date": str(last), "models": "era5"}
        values = self._hourly(_REANALYSIS_API, name, [0], (last - first).days + 1, span)
        return {"weather": Part.of(name, values.with_columns(stated_at=None))}

    def _hourly(
        self, api: str, name: str, leads: list[int], days: int, span: dict[str, str]
    ) -> pl.DataFrame:
        """(valid_at, measure, lead, value), where a lead of 0 is the newest forecast."""
        source, key = self.source, self.key
        variables = {
            _VARIABLES[measure] + (f"_previous_day{lead}" if lead else ""): (measure, lead)
            for measure in (source.measure, *source.extras)
            for lead in leads
        }
        latitude, longitude = source.points[name]
        params = {
            "latitude": str(latitude),
            "longitude": str(longitude),
            "hourly": ",".join(variables),
            "timezone": "GMT",
            "models": source.model if isinstance(source, ForecastSource) else None,
            "apikey": key,
            **span,
        }
        if not key and not self.own_address:
            self._keep_to_free_rate(max(1.0, len(variables) / 10 * max(1.0, days / 14)))
        given = {name: value for name, value in params.items() if value}
        path = "archive" if api == _REANALYSIS_API else "forecast"
        return self.web.get(f"{self.address(api)}/v1/{path}", partial(_read, variables), given)

    def _keep_to_free_rate(self, weight: float) -> None:
        while sum(spent for _, spent in self._calls) + weight >= FREE_CALLS_PER_MINUTE:
            made_at, _ = self._calls.pop(0)
            time.sleep(max(0.0, made_at + 60 - time.monotonic()))
        self._calls.append((time.monotonic(), weight))


def _as_runs(values: pl.DataFrame, overlap_hours: int) -> pl.DataFrame:
    """What was new in the forecast at 00, 06, 12 and 18 UTC, with that time as `stated_at`.

    A lead of N days comes from a run begun at least N days before its hour. So a moment may have
    each hour at the shortest lead that reaches back to that moment or before it.
    """
    step = timedelta(hours=_HOURS_BETWEEN_RUNS)
    begun_by = pl.col("valid_at") - pl.duration(days="lead")
    first_run = (begun_by - timedelta(seconds=1)).dt.truncate(step) + step
    return pl.concat(
        values.with_columns(stated_at=first_run + later * step)
        for later in range(24 // _HOURS_BETWEEN_RUNS)
    ).filter(pl.col("stated_at") - begun_by < step + timedelta(hours=overlap_hours))


class _Answer(msgspec.Struct):
    """The parts of a reply that are read."""

    reason: str = ""
    utc_offset_seconds: int = 0
    hourly: dict[str, list[float | str | None]] = {}


def _read(variables: dict[str, tuple[str, int]], reply: Reply) -> pl.DataFrame:
    # It has sent a bare nan, which is not JSON, as the latitude of a good forecast.
    body = re.sub(rb"(?<=[:,\[])\s*-?nan(?=\s*[,\]}])", b"null", reply.body)
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except msgspec.DecodeError:
        answer = _Answer()
    if reply.status != 200:
        raise reply.refusal(answer.reason)
    try:
        local = pl.Series(answer.hourly["time"], dtype=pl.String).str.to_datetime("%Y-%m-%dT%H:%M")
        valid_at = local.dt.replace_time_zone("UTC") - timedelta(seconds=answer.utc_offset_seconds)
        return pl.concat(
            pl.DataFrame(
                {"valid_at": valid_at, "value": answer.hourly[variable]},
                {"valid_at": INSTANT, "value": pl.Float64},
            ).with_columns(measure=pl.lit(measure), lead=lead)
            for variable, (measure, lead) in variables.items()
        )
    except (KeyError, TypeError, pl.exceptions.PolarsError):
        raise DownloadError("the reply is cut short, or is not the forecast asked for") from None
