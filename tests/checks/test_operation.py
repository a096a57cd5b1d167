"""Scores, alarms and the server's view of them, over a replayed fortnight."""

import json
import shutil
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from fixtures.utility import Utility
from prometheus_client.parser import text_string_to_metric_families
from support import DAY, HOUR, hours, load_source, utc

from featurestore.forecast.drift import alarms, daily_errors
from featurestore.raw.ledger import read_ledger
from featurestore.runs.comparing import compare_runs, diebold_mariano
from featurestore.serving import health
from featurestore.serving.app import create_app
from featurestore.storage.database import open_store
from featurestore.storage.results import Results

FIRST = utc("2023-11-06T15:00")
WRONG_RUN, MISSED, LAST = 1, 6, 9
TOKEN = "0123456789abcdef"


def client_of(project, token=None):
    return TestClient(create_app(project.store.file, token), base_url="http://127.0.0.1")


def alarms_of(project):
    kinds = ("missed_issue", "fallback", "drift", "output")
    return {f.check: f for f in project.store.check().findings if f.check in kinds}


def store_again(project, where, **changes):
    """Stores changed copies of some forecasts."""
    rows = project.store.sql(f"from forecasts where {where}").with_columns(**changes)
    days = project.store.sql("from forecast_days limit 0").drop("forecast_id")
    Results(project.store.results).add_forecast(rows.drop("forecast_id", "stored_at"), days)


@pytest.fixture(autouse=True)
def patient_server(monkeypatch):
    monkeypatch.setattr(health, "_WAIT_SECONDS", 120)


@pytest.fixture(scope="module")
def replayed(tables, tmp_path_factory):
    """The weather runs are exact, but for one that is 8 °C too warm."""
    utility = Utility(tmp_path_factory.mktemp("replayed"), tables).set_up()
    is_wrong = pl.col("issued_at").dt.date() == (FIRST + WRONG_RUN * DAY).date()
    runs = tables["weather_forecasts"].select("issued_at", "station", "time")
    runs = runs.with_columns(time=pl.datetime_ranges("time", pl.col("time") + 5 * HOUR, "1h"))
    observed = tables["weather"].select("station", "time", "temp_c").unique(["station", "time"])
    utility.tables["weather_forecasts"] = (
        runs.explode("time")
        .unique()
        .join(observed, on=["station", "time"])
        .with_columns(pl.col("temp_c") + 8 * is_wrong)
    )
    utility.deliver(FIRST)
    utility.store.train(models=["lightgbm"])
    utility.deliver(FIRST + LAST * DAY + 2 * HOUR)
    for day in range(LAST + 1):
        if day != MISSED:
            utility.store.forecast(at=FIRST + day * DAY)
    return utility


@pytest.fixture
def desk(replayed, tmp_path):
    shutil.copytree(replayed.folder, tmp_path / "desk")
    return Utility(tmp_path / "desk", replayed.tables)


def test_a_wrong_weather_run_is_the_weathers_part(replayed):
    card = replayed.store.score()
    days = card.weather.join(card.days.filter(model="lightgbm"), on="local_date", suffix="_issued")
    assert days["mae"].to_list() == pytest.approx(days["mae_issued"].to_list())
    is_wrong = pl.col("local_date") == (FIRST + (WRONG_RUN + 1) * DAY).date()
    [wrong], right = days.filter(is_wrong).to_dicts(), days.filter(~is_wrong)
    assert wrong["weather_bias"] == pytest.approx(8, abs=0.3)
    what_if = replayed.store.forecast(at=FIRST + WRONG_RUN * DAY, shift_temperature=-8)
    actuals = replayed.store.sql("select valid_at as target_at, load from clean.load")
    errors = what_if.join(actuals, on="target_at").select(pl.col("forecast") - pl.col("load"))
    assert wrong["model_part"] == pytest.approx(errors.to_series().abs().mean(), abs=1)
    assert right["weather_part"].abs().max() < 1 and abs(wrong["weather_part"]) > 10
    assert "weather's part" in replayed.fs("score").stdout
    assert "MAE by local hour" in replayed.fs("score", "--by", "hour").stdout


def test_a_shadow_is_scored_on_its_own_rows_and_never_served(desk):
    before, served = desk.store.score().scores, client_of(desk).get("/forecasts").json()
    shifted = {"forecast": pl.col("forecast") + 5000, "model": pl.lit("ar"), "run_id": 7}
    store_again(desk, "forecast_id > 2", role=pl.lit("shadow"), **shifted)
    card = json.loads(desk.fs("score", "--json").stdout)
    assert [row["mae"] for row in card["scores"]] == pytest.approx(before["mae"].to_list())
    [shadow] = card["shadows"]
    theirs, ours, *_ = shadow["scores"]
    assert {row["rows"] for row in shadow["scores"]} == {before["rows"][0] - 48}
    assert (theirs["model"], theirs["bias"] - ours["bias"]) == ("run 7's ar", pytest.approx(5000))
    assert shadow["difference"] == pytest.approx(theirs["mae"] - ours["mae"])
    assert "Shadow: run 7's ar" in desk.fs("score").stdout
    assert client_of(desk).get("/forecasts").json() == served
    assert served[0]["local_time"] == "2023-11-16T00:00-05:00" and served[0]["unit"] == "MW"
    assert "drift" not in alarms_of(desk)


def test_an_override_is_set_against_the_models_own_number(desk):
    [(plain,)] = desk.rows(
        "select avg(abs(forecast - load)) from forecasts join clean.load on target_at = valid_at "
        "where forecast_id = 1"
    )
    store_again(desk, "forecast_id = 1", forecast=pl.col("forecast") - 800, override=pl.lit("mill"))
    [row] = desk.store.score().overrides.to_dicts()
    assert (row["override"], row["rows"], row["model_mae"]) == ("mill", 24, pytest.approx(plain))
    assert -800 <= row["gain"] < -800 + 2 * plain
    assert "mill" in desk.fs("score").stdout
    assert client_of(desk).get("/scores", params={"to": "2023-11-07"}).json()["overrides"] == [
        pytest.approx(row)
    ]
    assert client_of(desk).get("/scores", params={"to": "2020-01-01"}).status_code == 404


def test_each_alarm_sounds_and_clears(desk):
    assert {check: f.severity for check, f in alarms_of(desk).items()} == {
        "missed_issue": "warning"
    }
    assert client_of(desk).get("/health").json()["status"] == "stale"  # It is years old.

    morning = FIRST + (LAST + 1) * DAY
    runs = desk.tables["weather_forecasts"]
    desk.tables["weather_forecasts"] = runs.filter(pl.col("issued_at") < morning - 20 * HOUR)
    desk.deliver(morning + 2 * HOUR)
    assert "scheduled 2023-11-16T15:00Z" in desk.fs("check", exits=1).stdout
    desk.store.forecast(at=morning + 2 * HOUR)
    found = alarms_of(desk)
    assert found["missed_issue"].severity == "warning"
    assert "weather" in found["fallback"].message

    store_again(desk, "true", forecast=pl.col("forecast") * 1.15, fallback=pl.lit(None, pl.String))
    found = alarms_of(desk)
    assert "drifted high" in found["drift"].message and "fallback" not in found

    client = client_of(desk, TOKEN)
    reply = client.get("/health")
    assert (reply.json()["status"], reply.json()["serious"]) == ("alarm", 1)
    assert "city" not in reply.text
    assert client.get("/metrics").status_code == 401
    text = client.get("/metrics", headers={"authorization": f"Bearer {TOKEN}"}).text
    families = {family.name: family.samples for family in text_string_to_metric_families(text)}
    assert families["featurestore_serious_findings"][0].value == 1
    drift = {"check": "drift", "severity": "serious", "subject": "city"}
    assert drift in [sample.labels for sample in families["featurestore_findings"]]


def test_a_failed_output_is_an_alarm_until_it_is_written(desk):
    settings = desk.folder / "featurestore.toml"
    output = '[output.bid]\nquery = "from forecast"\npath = "bid.csv"\n'
    settings.write_text(settings.read_text() + output)
    desk.deliver(FIRST + LAST * DAY + 3 * HOUR)
    for minute, error in enumerate(["The disk is full.", None]):
        attempt = {"task": "day_ahead", "output": "bid", "error": error}
        at = FIRST + timedelta(minutes=minute)
        Results(desk.store.results).add_outputs([attempt | {"written_at": at}])
        assert ("output" in alarms_of(desk)) == bool(error)


def test_a_live_project_is_held_to_the_clock(project):
    """Its scheduler died three days ago, so no build has noticed anything."""
    died = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - 3 * DAY
    project.configure(load={"a": load_source()}, task={"t": {"issue": "every 1h", "horizon": "1h"}})
    times = hours((died - 20 * DAY).replace(tzinfo=None).isoformat(), 20 * 24)
    project.write("load.csv", "time,mw", [(t, 100 + abs((t.hour + 9) % 24 - 12)) for t in times])
    project.store.build(at=died)
    project.store.train(models=["latest"])
    project.store.forecast(at=died)
    assert not project.store.check().is_serious
    store_again(project, "true", issued_at=pl.lit(datetime.now(UTC)))
    serious = {f.check for f in project.store.check().findings if f.severity == "serious"}
    assert serious == {"stale", "missed_issue"}


def test_runs_are_compared_on_their_common_days(desk):
    desk.store.train(models=["persistence"], test_from="2023-10-28", test_to="2023-11-04")
    with open_store(desk.store.file) as db:
        [found] = compare_runs(
            db, Results(desk.store.results), read_ledger(db).project, [1, 2]
        ).values()
    assert (found.days, found.challenger) == (8, "run 2's persistence")
    assert found.difference > 0 and 0 < found.p_value < 1


def test_the_test_holds_its_level_though_days_go_together():
    random, days = (
        np.random.default_rng(0),
        pl.date_range(date(2024, 1, 1), date(2024, 3, 1), eager=True),
    )

    def share_found(advantage):
        found = []
        for _ in range(200):
            noise = np.convolve(random.normal(size=len(days) + 2), np.ones(3) / 3**0.5, "valid")
            rows = pl.DataFrame({"local_date": days, "challenger": 20 + advantage + noise})
            rows = rows.with_columns(champion=20.0)
            found.append(diebold_mariano(rows, "a", "b").p_value < 0.05)
        return np.mean(found)

    assert 0.01 < share_found(0) < 0.1
    assert share_found(1) > 0.85


@pytest.mark.parametrize(
    ("errors", "signs"),
    [
        ([0] * 20 + [90] * 3, []),
        ([0] * 20 + [-10] * 6, ["low"]),
        ([10] * 20 + [0] * 3, []),
        ([3] * 28, []),
        ([10, -10] * 5, ["error"]),
        ([25, -25] * 3, ["coverage"]),
    ],
)
def test_drift_needs_days_and_ends_with_its_cause(errors, signs):
    rows = pl.DataFrame({"error": errors}).select(
        series=pl.lit("a"),
        local_date=pl.int_range(pl.len()).cast(pl.Date),
        forecast=100.0 + pl.col("error"),
        **{
            "actual": 100.0,
            "q10": pl.col("error") + 80,
            "q90": pl.col("error") + 120,
            "backtest_mae": 2.0,
        },
    )
    [raised] = alarms(daily_errors(rows)).drop("series").to_dicts()
    assert [sign for sign in raised if raised[sign]] == signs
