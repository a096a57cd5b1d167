"""Every test here talks to a stand-in on loopback, and fails if it tries anything else."""

import socket
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from sources.services.standins import StandIn
from support import utc


@pytest.fixture(scope="package")
def _server():
    with StandIn() as server:
        yield server


@pytest.fixture(autouse=True)
def service(_server, monkeypatch, tmp_path_factory):
    strays = []
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def local(host):
        if host != "127.0.0.1":
            strays.append(host)
            raise OSError(f"{host} is not the stand-in")

    monkeypatch.setattr(socket, "getaddrinfo", lambda h, *a, **k: local(h) or look_up(h, *a, **k))
    monkeypatch.setattr(socket.socket, "connect", lambda s, to: local(to[0]) or connect(s, to))
    settings = {
        "MS_STATIONS_DB_FILE": str(tmp_path_factory.mktemp("meteostat") / "stations.db"),
        "MS_STATIONS_DB_TTL": "604800",
        "MS_NETWORK_TIMEOUT": "30",
        "MS_NETWORK_MAX_RETRIES": "3",
    }
    for name, value in (_server.environment | settings).items():
        monkeypatch.setenv(name, value)
    from meteostat import config

    from featurestore.sources.services import open_meteo

    config.load_env()
    assert config.hourly_endpoint.startswith(_server.url)
    assert config.stations_db_endpoints == [_server.url + "/stations.db"]
    monkeypatch.setattr(open_meteo, "ADDRESS", _server.url + "/{api}")
    _server.reset()
    yield _server
    assert not strays


@pytest.fixture(autouse=True)
def pauses(service, monkeypatch):
    """The seconds that downloads would have waited."""
    from featurestore.sources.services import open_meteo, web

    waited = []
    for module in (web, open_meteo):
        clock = SimpleNamespace(
            sleep=waited.append, monotonic=lambda: time.monotonic() + sum(waited)
        )
        monkeypatch.setattr(module, "time", clock)
    return waited


@pytest.fixture
def set_clock(service, monkeypatch):
    """Sets the time for builds and the stand-in. Unlike `--at`, it makes a build a live one."""

    def set_to(text):
        service.now = utc(text)

    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return service.now

    monkeypatch.setattr("featurestore.pipeline.build.datetime", Clock)
    return set_to
