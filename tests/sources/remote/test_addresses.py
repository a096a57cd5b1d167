"""Files on a web server and in an object store, both on loopback."""

import base64
import gzip
import hashlib
import logging
import os
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sources.remote.checks import assert_nowhere, counts
from sources.remote.servers import free_port
from support import hours, load_source, utc


def day(first, mw=100):
    return "".join(["time,mw\n", *(f"{at.isoformat()},{mw}\n" for at in hours(first, 24))]).encode()


def set_up(project, path):
    """Beside a file of its own, so that there is always something to publish."""
    project.write("load.csv", "time,mw", [(utc("2024-01-01"), 1)])
    return project.configure(load={"a": load_source(path), "b": load_source()})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, name = self.server, self.path.partition("?")[0]
        site.requests.append((self.path, self.headers.get("Authorization")))
        body, headers = site.files.get(name, b""), {}
        if site.validator == "ETag":
            headers["ETag"] = f'"{hashlib.sha256(body + site.modified.encode()).hexdigest()}"'
        elif site.validator:
            headers["Last-Modified"] = site.modified
        asked = self.headers.get("If-None-Match") or self.headers.get("If-Modified-Since")
        status = 304 if asked in headers.values() else 200 if name in site.files else 404
        status = site.fault if isinstance(site.fault, int) else status
        site.statuses.append(status)
        self.send_response_only(status)
        for header, text in (headers | {"Date": site.now, "Content-Length": len(body)}).items():
            self.send_header(header, str(text))
        self.end_headers()
        if status != 304:
            self.wfile.write(body[: len(body) // 2] if site.fault == "cut" else body)


@pytest.fixture
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.statuses = {"/load.csv": day("2024-01-01")}, [], []
        server.validator, server.fault = "ETag", None
        server.modified, server.now = (
            "Tue, 02 Jan 2024 06:00:00 GMT",
            "Tue, 02 Jan 2024 07:00:00 GMT",
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("validator", "statuses"),
    [
        ("ETag", [200, 304, 200, 304, 200]),
        ("Last-Modified", [200, 304, 200, 304, 200]),
        (None, [200] * 5),
    ],
)
def test_an_unchanged_file_is_not_downloaded_again(project, site, validator, statuses):
    site.validator = validator
    assert counts(set_up(project, f"{site.url}/load.csv?zone=*").store.build())["new"] == 24
    assert not project.store.build().changed
    site.modified = "Tue, 02 Jan 2024 06:10:00 GMT"  # Saved again as it was.
    assert counts(project.store.build()) == {"new": 0, "revised": 0, "late": 0}
    assert not project.store.build().changed
    site.modified, site.files["/load.csv"] = "Tue, 02 Jan 2024 06:20:00 GMT", day("2024-01-01", 101)
    assert counts(project.store.build())["revised"] == 24
    assert site.statuses == statuses


def test_a_change_within_the_second_of_a_download_is_seen(project, site):
    site.validator, site.now = "Last-Modified", site.modified
    set_up(project, f"{site.url}/load.csv").fs("build")
    site.files["/load.csv"] = day("2024-01-01", 101)
    assert counts(project.store.build())["revised"] == 24


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (401, "401 Unauthorized"),
        (503, "503 Service Unavailable"),
        ("cut", "broke off"),
        (b"", "is empty"),
        (b"<!DOCTYPE html><p>Log in", "a web page"),
    ],
)
def test_a_failed_download_stores_nothing_and_is_tried_again(project, site, fault, cause):
    site.fault = fault
    if isinstance(fault, bytes):
        site.files["/load.csv"] = fault
    stderr = set_up(project, f"{site.url}/load.csv").fs("build", exits=3).stderr
    assert f"[load.a], {site.url}/load.csv: not downloaded" in stderr and cause in stderr
    assert project.rows("select distinct series from clean.load") == [("b",)]
    site.fault, site.files["/load.csv"] = None, day("2024-01-01")
    assert counts(project.store.build(dry_run=True))["new"] == 24


def test_addresses_mix_with_files_and_errors_name_the_address(project, site):
    site.files |= {"/packed": gzip.compress(day("2024-01-02")), "/bad.csv": day("2024-01-04", "x1")}
    (project.folder / "old.csv").write_bytes(day("2023-12-31"))
    paths = ["old.csv", *(f"{site.url}/{name}" for name in ("load.csv", "packed", "absent"))]
    assert "404 Not Found" in set_up(project, paths).fs("build", exits=3).stderr
    assert project.rows("select count(*) from clean.load where series = 'a'") == [(72,)]
    stderr = set_up(project, f"{site.url}/bad.csv").fs("build", exits=2).stderr
    assert f"{site.url}/bad.csv, line 2" in stderr


@pytest.mark.parametrize("whole", [True, False])
def test_secrets_reach_the_server_and_nothing_else(project, site, monkeypatch, caplog, whole):
    address = site.url.replace("//", "//me:${SECRET}@") + "/load.csv?token=${SECRET}"
    monkeypatch.setenv("SECRET", "hunter2")
    monkeypatch.setenv("URL", address.replace("${SECRET}", "hunter2"))
    with caplog.at_level(logging.DEBUG):
        output = set_up(project, "${URL}" if whole else address).fs("build").output
        site.fault = 403
        output += project.fs("build", "--json", exits=3).output
    login = "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert site.requests[0] == ("/load.csv?token=hunter2", login) and "HTTP Request" in caplog.text
    assert_nowhere("hunter2", project, output, caplog.text)


@pytest.mark.parametrize("rest", ["me:hunter2@127.0.0.1/a", "127.0.0.1/a?X-Amz-Signature=hunter2"])
def test_a_written_secret_is_refused(project, rest):
    stderr = set_up(project, f"https://{rest}").fs("build", exits=2).stderr
    assert "holds a password or a token" in stderr and "hunter2" not in stderr


def test_offline_asks_nothing_and_restating_downloads_again(project, site):
    set_up(project, f"{site.url}/load.csv").fs("build", "--offline")
    assert site.requests == []
    project.fs("build")
    site.files["/load.csv"] = day("2024-01-01", 101)
    project.fs("build", "--restate", "a")
    query = "select load, available_at from clean.load where series = 'a' order by valid_at limit 1"
    assert project.rows(query) == [(101, utc("2024-01-01T01:00"))]


def test_an_unknown_protocol_is_explained(project):
    assert "cannot be opened" in set_up(project, "htps://127.0.0.1/a").fs("build", exits=2).stderr


@pytest.fixture(scope="module")
def _s3_server():
    pytest.importorskip("s3fs")
    application = pytest.importorskip("moto.server").create_backend_app("s3")
    from werkzeug.serving import make_server

    def recording(environ, start_response):
        if environ["REQUEST_METHOD"] == "GET" and environ["PATH_INFO"].endswith(".csv"):
            server.downloads.append(environ["PATH_INFO"].rpartition("/")[2])
        return application(environ, start_response)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()


@pytest.fixture
def bucket(_s3_server, monkeypatch):
    """An empty bucket at ${BUCKET}. No client has a reason to look anywhere but at this server."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    name = f"desk-{os.urandom(4).hex()}"
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{_s3_server.port}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "hunter2",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "BUCKET": f"s3://{name}",
    }
    for variable, value in settings.items():
        monkeypatch.setenv(variable, value)
    import boto3

    client = boto3.Session().client("s3")
    client.create_bucket(Bucket=name)
    _s3_server.downloads = []
    _s3_server.put = lambda key, body: client.put_object(Bucket=name, Key=key, Body=body)
    return _s3_server


def test_only_new_and_changed_objects_are_downloaded(project, bucket, caplog):
    for number in (1, 2):
        bucket.put(f"load/2024/{number}.csv", day(f"2024-01-0{number}"))
    bucket.put("load/2024/notes.txt", b"not load")
    with caplog.at_level(logging.DEBUG):
        assert counts(set_up(project, "${BUCKET}/load/**/*.csv").store.build())["new"] == 48
    assert not project.store.build().changed
    assert sorted(bucket.downloads) == ["1.csv", "2.csv"]

    bucket.downloads.clear()
    for number, mw in [(1, 100), (2, 101), (3, 100)]:
        bucket.put(f"load/2024/{number}.csv", day(f"2024-01-0{number}", mw))
    assert counts(project.store.build()) == {"new": 24, "revised": 24, "late": 0}
    assert sorted(bucket.downloads) == ["2.csv", "3.csv"]
    assert ("${BUCKET}/load/2024/3.csv",) in project.rows("select file from meta.files")
    assert_nowhere("hunter2", project, caplog.text)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("${BUCKET}/load/2.csv", "there is no such file"),
        ("${BUCKET}/load/*.xlsx", "no file matches"),
        ("${BUCKET}/load", "it is a folder"),
        ("s3://no-such-bucket/*.csv", "no file matches"),
    ],
)
def test_a_missing_object_is_a_failed_download(project, bucket, path, cause):
    bucket.put("load/1.csv", day("2024-01-01"))
    assert cause in set_up(project, path).fs("build", "--dry-run", exits=3).stderr


def test_a_store_out_of_reach_is_a_failed_download(project, bucket, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    assert "Could not connect" in set_up(project, "${BUCKET}/*.csv").fs("build", exits=3).stderr


def test_a_store_that_refuses_the_login_says_so(project, bucket, site, monkeypatch):
    site.fault = 403
    monkeypatch.setenv("AWS_ENDPOINT_URL", site.url)
    assert "Forbidden" in set_up(project, "${BUCKET}/*.csv").fs("build", exits=3).stderr


def test_init_drafts_sources_for_addresses(project, bucket, site):
    for number in (1, 2):
        bucket.put(f"load/north_{number}.csv", day(f"2024-01-0{number}"))
    site.files["/air.csv"] = day("2024-01-01", 5).replace(b"mw", b"temperature_c")
    paths = ["${BUCKET}/load/*.csv", f"{site.url}/air.csv"]
    drafted = tomllib.loads(
        project.fs("init", *paths, "--timezone", "UTC", "--delay", "1h", "--stamps", "start").stdout
    )
    assert [s["path"] for kind in ("load", "weather") for s in drafted[kind].values()] == paths
    project.fs("build")
    assert project.rows("select count(*) from clean.load") == [(48,)]
    assert project.rows("select distinct temperature from clean.weather") == [(5,)]
