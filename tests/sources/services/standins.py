"""One loopback server that answers as Meteostat and Open-Meteo do, by their docs and source."""

import gzip
import json
import sqlite3
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HOUR = timedelta(hours=1)
UNITS = {"temperature_2m": "°C", "dew_point_2m": "°C", "wind_speed_10m": "km/h", "cloud_cover": "%"}
UNITS |= dict.fromkeys(["shortwave_radiation", "shortwave_radiation_instant"], "W/m²")


def station_id(name):
    """An id is five capitals or digits. The tests' short names are padded to one."""
    return name.upper().zfill(5)[:5]


def with_ids(*names):
    """A value for the key `meteostat`."""
    return {name: station_id(name) for name in names}


def hourly_files(station, hours):
    """Meteostat's files by path, from {time: {column: (value, source)}}."""
    columns = list(dict.fromkeys(column for cells in hours.values() for column in cells))
    header = ",".join(["year,month,day,hour", *(f"{c},{c}_source" for c in columns)])
    years = {}
    for at, cells in hours.items():
        pairs = ("{},{}".format(*cells.get(column, ("", ""))) for column in columns)
        line = ",".join([f"{at.year},{at.month},{at.day},{at.hour}", *pairs])
        years.setdefault(at.year, [header]).append(line)
    return {
        f"/hourly/{year}/{station_id(station)}.csv.gz": gzip.compress(
            "\n".join([*lines, ""]).encode(), 6
        )
        for year, lines in years.items()
    }


def station_list(stations, inventory):
    """Meteostat's database, from (id, name, latitude, longitude) and the inventory's rows."""
    db = sqlite3.connect(":memory:")
    db.executescript(
        "create table stations (id, country, region, latitude, longitude, elevation, timezone);"
        "create table names (station, language, name);"
        "create table identifiers (station, key, value);"
    )
    for key, name, *point in stations:
        db.execute("insert into stations values (?, 'US', 'PA', ?, ?, 9, 'UTC')", (key, *point))
        db.execute("insert into names values (?, 'en', ?)", (key, name))
    if inventory is not None:
        db.execute(
            "create table inventory (station, provider, parameter, start, end, completeness)"
        )
        db.executemany("insert into inventory values (?, ?, ?, ?, ?, ?)", inventory)
    db.commit()
    content = db.serialize()
    db.close()
    return content


class StandIn:
    """`faults` maps a part of a request's address to what its next requests get instead:

    a status, (status, body, headers), "stall", "cut" (fewer bytes than announced) or "half".
    """

    def __init__(self):
        self.reset()
        self._stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "MS_HOURLY_ENDPOINT": self.url + "/hourly/{year}/{station}.csv.gz",
            "MS_DAILY_ENDPOINT": self.url + "/daily/{year}/{station}.csv.gz",
            "MS_MONTHLY_ENDPOINT": self.url + "/monthly/{station}.csv.gz",
            "MS_STATIONS_DB_ENDPOINTS": json.dumps([self.url + "/stations.db"]),
            "MS_METNO_FORECAST_ENDPOINT": self.url + "/metno",
            "MS_AVIATIONWEATHER_ENDPOINT": self.url + "/metar",
            "OPEN_METEO_URL": self.url,
            "OPEN_METEO_API_KEY": "",
            **dict.fromkeys(["NO_PROXY", "no_proxy"], "*"),
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        self.files, self.faults, self.requests = {}, {}, []
        self.now = None
        self.model = lambda variable, run, at, latitude: None
        self.has_past_runs = True  # A self-hosted server has none, and answers null for them.
        self.standard_keys = set()  # Keys below the Professional plan.
        self.echoes_nan = False

    def observe(self, station, temperatures, source="isd_lite"):
        hours = {at: {"temp": (value, source)} for at, value in temperatures.items()}
        self.files |= hourly_files(station, hours)

    def report_metars(self, station, skies):
        """{time: oktas}. A clear sky gives no value, so a model's 3 oktas are filled in."""
        hours = {
            at: {"temp": (10, "metar"), "cldc": (oktas, "metar") if oktas else (3, "dwd_mosmix")}
            for at, oktas in skies.items()
        }
        self.files |= hourly_files(station, hours)

    def asked(self):
        """The requests since the last call."""
        requests, self.requests = self.requests, []
        return requests

    def answer(self, address):
        url = urlsplit(address)
        if url.path.endswith("/v1/forecast"):
            return self._forecast(dict(parse_qsl(url.query)))
        if url.path.endswith("/v1/archive"):
            return self._reanalysis(dict(parse_qsl(url.query)))
        return (200, self.files[url.path]) if url.path in self.files else (404, b"Not Found")

    def _reanalysis(self, query):
        """ERA5 begins in 1940 and is five days behind. Its values are those of a run with no lead."""
        today = (self.now or datetime.now(UTC)).date()
        if query["start_date"] < "1940" or query["end_date"] > str(today):
            return 400, error("Parameter 'start_date' is out of allowed range")
        first, last = (
            datetime.fromisoformat(query[k] + "T00Z") for k in ("start_date", "end_date")
        )
        times = [first + n * HOUR for n in range(((last - first).days + 1) * 24)]
        is_out = [query.get("models") == "era5" and (today - at.date()).days > 5 for at in times]
        hourly = {"time": [f"{at:%Y-%m-%dT%H:%M}" for at in times]}
        for name in query["hourly"].split(","):
            hourly[name] = [
                self.model(name, at, at, float(query["latitude"])) if known else None
                for at, known in zip(times, is_out, strict=True)
            ]
        return 200, json.dumps({"utc_offset_seconds": 0, "hourly": hourly}).encode()

    def _forecast(self, query):
        """A run begins every 6 hours and is out 5 hours later, or 9 for UKMO. Lead N has the newest
        run that began N days or more before the hour, so for coming hours it is still overwritten."""
        if "start_date" in query and query.get("apikey") in self.standard_keys:
            return 403, error("This API endpoint requires the API Professional or Enterprise plan")
        model, longitude = query.get("models", ""), float(query["longitude"])
        publishing = (9 if model.startswith("ukmo") else 5) * HOUR
        is_jma = model.startswith("jma") or (not model and 125 <= longitude < 145)
        archived_from = (
            datetime(2018, 1, 1, tzinfo=UTC) if is_jma else datetime(2021, 3, 1, tzinfo=UTC)
        )
        now = self.now or datetime.now(UTC)
        if "start_date" in query:
            first, last = (
                datetime.fromisoformat(query[k] + "T00Z") for k in ("start_date", "end_date")
            )
        else:
            today = now.replace(hour=0, minute=0, second=0, microsecond=0)
            first = today - timedelta(days=int(query.get("past_days", 0)))
            last = today + timedelta(days=int(query.get("forecast_days", 7)) - 1)
        times = [first + n * HOUR for n in range(((last - first).days + 1) * 24)]
        hourly, units = {"time": [f"{at:%Y-%m-%dT%H:%M}" for at in times]}, {"time": "iso8601"}
        latitude = float(query["latitude"])
        for name in query["hourly"].split(","):
            variable, _, lead = name.partition("_previous_day")
            if variable not in UNITS or int(lead or 0) > 7:
                return 400, error(f"Cannot initialize a variable from invalid String value {name}")
            begun = (min(at - timedelta(days=int(lead or 0)), now - publishing) for at in times)
            runs = (
                b.replace(hour=b.hour // 6 * 6, minute=0, second=0, microsecond=0) for b in begun
            )
            hourly[name] = [
                self.model(variable, run, at, latitude)
                if not lead or (self.has_past_runs and at >= archived_from)
                else None
                for run, at in zip(runs, times, strict=True)
            ]
            units[name] = UNITS[variable]
        about = {
            "latitude": "NAN" if self.echoes_nan else latitude,
            "longitude": longitude,
            "elevation": 9.0,
        }
        about |= {"generationtime_ms": len(self.requests) / 7, "utc_offset_seconds": 0}
        about |= {"timezone": "GMT", "timezone_abbreviation": "GMT"}
        text = json.dumps(about | {"hourly_units": units, "hourly": hourly}, separators=",:")
        return 200, text.replace('"NAN"', "-nan").encode()


def error(reason):
    return json.dumps({"error": True, "reason": reason}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        stand_in = self.server.stand_in
        stand_in.requests.append(self.path)
        waiting = (left for part, left in stand_in.faults.items() if part in self.path and left)
        fault = next(waiting, [None]).pop(0)
        (status, body), headers = stand_in.answer(self.path), {}
        if fault == "stall":
            stand_in._stopping.wait(3)
            return
        if isinstance(fault, int):
            status, body = fault, b"<html>No</html>"
        elif isinstance(fault, tuple):
            status, body, headers = fault
        sent = body[: len(body) // 2] if fault in ("cut", "half") else body
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body if fault == "cut" else sent),
            **headers,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)

    def log_message(self, *_):
        pass
