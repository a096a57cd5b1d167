"""Servers on loopback. A test is skipped where its server or its extra is not installed."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from sources.remote import servers
from sources.remote.servers import Database


@pytest.fixture(scope="session")
def _postgresql():
    pytest.importorskip("adbc_driver_postgresql")
    if not servers.program("initdb"):
        pytest.skip("PostgreSQL is not installed")
    with servers.postgresql() as server:
        yield server


@pytest.fixture(scope="session")
def _mariadb():
    pytest.importorskip("connectorx")
    if not (servers.program("mariadbd") and servers.program("mariadb")):
        pytest.skip("MariaDB is not installed")
    with servers.mariadb() as server:
        yield server


@pytest.fixture
def postgresql(_postgresql, monkeypatch):
    _postgresql.run("drop schema public cascade; create schema public")
    monkeypatch.setenv("DB", _postgresql.url)
    return _postgresql


@pytest.fixture
def mariadb(_mariadb, monkeypatch):
    _mariadb.run("drop database grid; create database grid")
    monkeypatch.setenv("DB", _mariadb.url)
    return _mariadb


@pytest.fixture
def sqlite(tmp_path, monkeypatch):
    def run(statements):
        with closing(sqlite3.connect(tmp_path / "grid.sqlite")) as db:
            db.executescript(statements)

    monkeypatch.setenv("DB", "sqlite://grid.sqlite")
    return Database("sqlite://grid.sqlite", run)


@pytest.fixture
def duck(tmp_path, monkeypatch):
    def run(statements):
        with duckdb.connect(tmp_path / "grid.duckdb") as db:
            db.execute(statements)

    monkeypatch.setenv("DB", "grid.duckdb")
    return Database("grid.duckdb", run)


@pytest.fixture(params=["postgresql", "mariadb", "sqlite", "duck"])
def database(request):
    """Each kind in turn. Its URL is in the variable DB."""
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _no_pauses_or_proxies(monkeypatch):
    monkeypatch.setattr("featurestore.sources.services.web.FIRST_PAUSE_SECONDS", 0)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "*")
