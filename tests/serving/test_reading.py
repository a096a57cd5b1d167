"""`get`, HTTP, `features_as_of` and training rows agree; and what the server refuses."""

import json
import re
import shutil
import subprocess
from datetime import UTC, datetime

import duckdb
import httpx
import psutil
import pytest
from fastapi.testclient import TestClient
from support import FS, HOUR, ROOT, hours, load_source, utc, weather_source

from featurestore import Store, UserError
from featurestore.serving import snapshots
from featurestore.serving.app import create_app
from featurestore.serving.server import checked_token

TOKEN = "0123456789abcdef"


def client_of(project, token=None):
    return TestClient(create_app(project.store.file, token), base_url="http://127.0.0.1")


def catalogued(rows):
    """Without the age that only a served row has."""
    return [{k: v for k, v in row.items() if k != "temperature_age_hours"} for row in rows]


@pytest.fixture(scope="module")
def client(shared):
    return client_of(shared)


# An ordinary day, one when "a" has expired in a gap, and the day that the clocks change.
@pytest.mark.parametrize("issue", ["2024-02-20 15:00", "2024-03-02 15:00", "2024-03-10 14:00"])
def test_every_way_of_reading_gives_the_same_row(shared, client, issue):
    at = utc(issue)
    got = Store(shared.store.file).get(["a", "b"], at)
    assert got[1]["ramp"] is not None
    assert catalogued(got) == shared.store.sql(f"from features_as_of('{at}')").to_dicts()
    trained = shared.store.dataset().filter(issued_at=at).unique("series").sort("series")
    assert catalogued(got) == trained.select(list(catalogued(got)[0])).to_dicts()

    as_json = [row | {"issued_at": f"{at:%Y-%m-%dT%H:%M:%SZ}"} for row in got]
    asked = {"series": ["a", "b"], "at": at.isoformat()}
    assert client.get("/features", params=asked).json() == as_json
    assert client.post("/features", json=asked).json() == as_json
    assert client.get("/features/b", params={"at": asked["at"]}).json() == as_json[1]
    assert json.loads(shared.fs("get", "a", "b", "--at", asked["at"], "--json").stdout) == as_json


def test_a_time_without_an_offset_is_on_the_projects_clock(shared):
    assert shared.store.get("a", "2024-02-20 10:00") == shared.store.get("a", "2024-02-20T15:00Z")
    assert set(shared.store.get("a", "2020-01-01").values()) == {"a", utc("2020-01-01 05:00"), None}


def test_the_latest_row_follows_builds_and_holds_nothing_that_is_not_yet_due(project):
    project.configure(load={"a/b": load_source(delay="3h")})
    first = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - 10 * HOUR
    times = hours(first.isoformat(), 9)
    project.write("load.csv", "time,mw", zip(times[:3], range(3), strict=True))
    project.fs("build")
    reader, client = Store(project.store.file), client_of(project)
    assert (
        reader.get("a/b")["load_latest"] == client.get("/features/a/b").json()["load_latest"] == 2
    )

    project.write("load.csv", "time,mw", zip(times, range(9), strict=True))
    project.fs("build")
    row, reply = reader.get("a/b"), client.get("/features/a/b")
    assert row["load_latest"] == (row["issued_at"] - first) // HOUR - 4 < 8
    assert row == reader.get("a/b", row["issued_at"])
    assert (reply.headers["x-build-id"], reply.json()["load_latest"] >= 6) == ("2", True)

    project.store.file.unlink()
    assert client.get("/features/a/b").status_code == 503
    health = client.get("/health")
    assert (health.status_code, health.json()["status"]) == (200, "unreadable")


def test_each_measure_is_served_with_its_own_age(project):
    """The thermometer stops after a day and the other two sensors earlier, while load goes on."""
    project.configure(
        load={"a": load_source(extra={"volts": "v"})},
        weather={"w": weather_source(extra={"humidity": "rh"}, delay="1h")},
    )
    times = hours("2024-07-01", 240)
    project.write("load.csv", "time,mw,v", [(t, 5, 230 if t < times[3] else "") for t in times])
    weather = [(t, 25, 60 if t < times[12] else "") for t in times[:24]]
    project.write("weather.csv", "time,temp,rh", weather)
    project.fs("build")

    def ages(row):
        return [row[f"{name}_age_hours"] for name in ("load", "volts", "temperature", "humidity")]

    assert ages(project.store.get("a", times[0])) == [None] * 4
    assert ages(project.store.get("a", times[10])) == [0, 7, 1, 1]
    late = project.store.get("a", times[200])
    assert (late["temperature_latest"], ages(late)) == (25, [0, 197, 177, 189])
    now = client_of(project).get("/features/a").json()
    since = (datetime.fromisoformat(now["issued_at"]) - times[0]) / HOUR
    assert ages(now) == pytest.approx([since - 240, since - 3, since - 23, since - 11])
    assert "temperature_age_hours" in project.fs("get", "a").stdout
    assert "temperature_age_hours" not in [f["name"] for f in project.store.catalog()]
    assert "not a time" in project.fs("get", "a", "--at", "", exits=2).stderr


def test_on_windows_a_server_holds_no_file_open_between_requests(shared, tmp_path, monkeypatch):
    """There, no build could replace it."""
    monkeypatch.setattr(snapshots, "_KEEPS_FILE_OPEN", False)
    for file in (shared.store.file, shared.store.results):
        shutil.copy(file, tmp_path)
    client = TestClient(create_app(tmp_path / "store.duckdb"), base_url="http://127.0.0.1")
    for path in ("/features/a", "/features/a?at=2024-03-01", "/forecasts/a", "/catalog/ramp"):
        assert client.get(path).status_code == 200
        assert not [f for f in psutil.Process().open_files() if f.path.startswith(str(tmp_path))]


def test_list_and_describe(shared, client):
    listed = json.loads(shared.fs("list", "--json").stdout)
    assert listed == client.get("/catalog").json()
    assert [f["name"] for f in listed] == shared.store.dataset().columns[3:-1]
    assert [s["series"] for s in client.get("/series").json()] == ["a", "b"]
    assert "America/New_York" in shared.fs("list", "--series").stdout

    ramp = shared.store.describe("ramp")
    assert (ramp["unit"], ramp["inputs"]) == ("MW", ["load"])
    assert (ramp["valid_at"], ramp["available_at"]) == (
        utc("2024-03-26 04:00"),
        utc("2024-03-26 06:00"),
    )
    lag = shared.store.dataset()["load_lag_1d"]
    assert client.get("/catalog/load_lag_1d").json()["null_share"] == pytest.approx(
        lag.null_count() / len(lag)
    )
    for name in ("load_age_hours", "load_last_day", "cdd_mean_24h", "hour", "lead_hours", "ramp"):
        assert "nulls" in shared.fs("describe", name).stdout
    assert 'Did you mean "ramp"' in shared.fs("describe", "rump", exits=2).stderr


def test_forecasts_are_the_newest_stored_by_a_time(shared, client):
    for day, asked in ((27, {}), (26, {"at": "2024-03-27 09:59", "task": "day_ahead"})):
        rows = client.get("/forecasts/b", params=asked).json()
        assert [(row["forecast"],) for row in rows] == shared.rows(
            f"select forecast from forecasts where series = 'b' and day(issued_at) = {day} "
            "order by target_at"
        )
        assert (len(rows), rows[0]["target_at"]) == (24, f"2024-03-{day + 1}T04:00:00Z")


@pytest.mark.parametrize(
    ("path", "body", "status", "told"),
    [
        ("/features/A", None, 404, 'Did you mean "a"'),
        ("/features/a' or '1'='1", None, 404, "no series"),
        ("/features/a?at=soon", None, 422, "not a time"),
        ("/features/a?at=0001-01-01T00:00%2B14:00", None, 422, "years"),
        ("/features", None, 422, "series"),
        ("/features/a?as_of=2024-03-01", None, 422, 'no parameter "as_of"'),
        ("/features?series=a&At=2024-03-01", None, 422, 'Did you mean "at"'),
        ("/features/a?at=2024-03-01&at=2024-03-02", None, 422, "more than once"),
        ("/features/a?at=", None, 422, "not a time"),
        ("/features?at=2024-03-01", {"series": ["a"]}, 422, 'no parameter "at"'),
        ("/forecasts/a?run=1", None, 422, 'no parameter "run"'),
        ("/forecasts/a?task=x", None, 404, "no task"),
        ("/forecasts/a?at=2020-01-01", None, 404, "fs forecast"),
        ("/features", {"series": ["a"], "sql": "select 1"}, 422, "sql"),
        ("/features", {"series": ["a"] * 5001}, 422, "5000"),
        ("/features", {"series": ["a" * 300_000]}, 413, "262,144 bytes"),
    ],
)
def test_refusals(client, path, body, status, told):
    reply = client.post(path, json=body) if body else client.get(path)
    assert (reply.status_code, told in reply.json()["detail"]) == (status, True)


def test_only_localhost_or_the_token_is_let_in(shared, client, monkeypatch):
    assert client.get("/features/a", headers={"host": "other.invalid"}).status_code == 403
    assert client.post("/features", content=iter([b"{}"])).status_code == 411
    guarded = client_of(shared, TOKEN)
    for given, status in (("", 401), (f"Bearer {TOKEN}x", 401), (f"Bearer {TOKEN}", 200)):
        assert guarded.get("/features/a", headers={"authorization": given}).status_code == status
    assert guarded.get("/openapi.json").json()["security"] == [{"token": []}]

    monkeypatch.delenv("FEATURESTORE_TOKEN", raising=False)
    assert checked_token("::1") is None
    for host in ("0.0.0.0", "", "localhost.invalid"):
        with pytest.raises(UserError, match="needs a token"):
            checked_token(host)
    monkeypatch.setenv("FEATURESTORE_TOKEN", "short")
    with pytest.raises(UserError, match="fewer than 16"):
        checked_token("127.0.0.1")


def test_the_command_serves_on_loopback(shared):
    command = [*FS, "-C", shared.store.file, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:(\d+)", server.stderr.readline())
            health = httpx.get(f"{address[0]}/health", trust_env=False, timeout=30).json()
            assert (health["build_id"], health["series"]) == (1, 2)
            assert (
                "Choose another --port" in shared.fs("serve", "--port", address[1], exits=2).stderr
            )
        finally:
            server.kill()


def test_the_analysts_queries_run_in_a_plain_client(shared):
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/analysts.md").read_text(), re.DOTALL)
    assert len(queries) >= 12
    with duckdb.connect(shared.store.file, read_only=True) as db:
        for query in queries:
            query = query.replace("warehouse/results.duckdb", str(shared.store.results))
            assert db.execute(query.replace("'pjme'", "'a'")).fetchall(), query


def test_the_state_of_daily_energy_is_served_too(new_project):
    project = new_project(
        task={"days": {"issue": "10:00", "horizon": "tomorrow", "resolution": "1d"}}
    )
    project.fs("build")
    row = project.store.get("b", "2024-03-11T14:00Z")
    expected = project.store.sql("from features_as_of('2024-03-11 14:00Z')").to_dicts()[1:]
    assert catalogued([row]) == expected
    assert row["energy_latest"] == pytest.approx(23 * 400, rel=0.03)
    assert "nulls" in project.fs("describe", "energy_lag_7d").stdout
