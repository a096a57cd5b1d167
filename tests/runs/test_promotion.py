"""Which run serves, and when one is refused."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import utc

from featurestore.storage.publishing import sole_writer

TRAINED = utc("2023-11-02T14:00")


def served(utility):
    result = utility.fs("forecast", "--at", TRAINED, "--json")
    issued = json.loads(result.stdout)
    return issued["run_id"], issued["model"], "No run is promoted" in result.stderr


def test_the_newest_run_serves_until_one_is_promoted(utility):
    [(best,)] = utility.rows("select model from scores order by mae limit 1")
    assert served(utility) == (1, best, True)
    utility.fs("train", "--model", "ar")
    assert served(utility) == (2, "ar", True)
    utility.fs("runs", "promote", 2, "--model", "last_week")
    utility.fs("train", "--model", "ar:window=3")
    assert served(utility) == (2, "last_week", False)
    utility.fs("runs", "promote", 1)
    assert served(utility) == (1, best, False)

    listed = json.loads(utility.fs("runs", "--json").stdout)
    assert [(run["model"], run["is_promoted"]) for run in listed] == [
        (best, True),
        ("ar", False),
        ("ar:window=3", False),
    ]
    assert "promoted" in utility.fs("runs").stdout
    compared = json.loads(utility.fs("runs", "compare", 1, 2, "--json").stdout)
    assert [row["run_id"] for row in compared if row["model"] == "ar"] == [1, 2]
    assert "no saved run 9" in utility.fs("runs", "promote", 9, exits=2).stderr
    assert "no run 9" in utility.fs("runs", "compare", 9, exits=2).stderr


def test_a_feature_added_later_changes_nothing(utility):
    before = utility.store.forecast(at=TRAINED)
    utility.set_up(features={"lags": ["5d"], "windows": ["12h"]}).deliver(TRAINED)
    assert "load_lag_5d" in utility.store.dataset().columns
    assert utility.store.forecast(at=TRAINED).equals(before)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"unit": "kW"}, "has changed its meaning"),
        ({"holidays": "CA"}, 'is now "America/New_York CA"'),
        ({"weather": {}, "weather_forecast": {}}, "does not have"),
        (
            {"task": {"day_ahead": {"issue": "16:00", "horizon": "tomorrow"}}},
            "the task has changed",
        ),
    ],
)
def test_a_run_whose_inputs_changed_meaning_is_refused(utility, change, says):
    utility.set_up(**change).deliver(TRAINED)
    for command in (["forecast", "--at", TRAINED], ["runs", "promote", 1]):
        message = utility.fs(*command, exits=2).stderr
        assert says in message
        assert "fs train" in message


STATIONS = {"station": "station", "time": "time", "temperature": "temp_c"}
OBSERVED = STATIONS | {"path": "weather.parquet", "delay": "1h"}
RUNS = STATIONS | {"path": "weather_forecasts.parquet", "issued_at": "issued_at", "delay": "4h"}
METERS = {"path": "load.parquet", "time": "hour_starting", "value": "mw", "series": "zone"}


@pytest.mark.parametrize("change", ["unit", "stations", "restated"])
def test_a_run_whose_sources_changed_is_fitted_again_as_of_its_cut_off(utility, change):
    utility.fs("runs", "promote", 1, "--model", "lightgbm")
    before = utility.store.forecast(at=TRAINED)
    first = utility.tables["weather"]["station"].min()
    changes = {
        "unit": {
            "weather": {"w": OBSERVED | {"unit": "F"}},
            "weather_forecast": {"f": RUNS | {"unit": "F"}},
        },
        "stations": {"region": {"all": {"series": ["city"], "stations": [first]}}},
        "restated": {"load": {"meters": METERS | {"delay": "1h", "stamps": "end"}}},
    }
    utility.set_up(**changes[change]).fs("build", "--at", TRAINED)

    result = utility.fs("forecast", "--at", TRAINED, "--json", exits=3)
    assert "fitted again as of its cut-off" in result.stderr and "city" in result.stderr
    refitted = utility.fs("forecast", "--at", TRAINED, "--json")  # The new fit is kept.
    assert json.loads(refitted.stdout)["forecasts"] == json.loads(result.stdout)["forecasts"]
    found = utility.store.forecast(at=TRAINED)
    assert not found.equals(before)
    if change != "restated":  # There the newest label has moved, and a new run's cut-off with it.
        utility.store.train(models=["lightgbm"])
        assert_frame_equal(found, utility.store.forecast(at=TRAINED, run=2))


def test_a_forecast_that_cannot_be_stored_is_still_given(utility, monkeypatch):
    expected = utility.store.forecast(at=TRAINED)
    monkeypatch.setenv("FEATURESTORE_LOCK_WAIT", "0")
    with sole_writer(utility.store.results):
        result = utility.fs("forecast", "--at", TRAINED, "--json", exits=3)
        with pytest.warns(UserWarning, match="not stored"):
            assert_frame_equal(utility.store.forecast(at=TRAINED), expected)
    assert "not stored" in result.stderr
    issued = json.loads(result.stdout)
    assert issued["forecast_id"] is None
    assert pl.DataFrame(issued["forecasts"])["forecast"].equals(expected["forecast"])


def test_definitions_are_stored_in_a_form_of_their_own(utility):
    [(stored,)] = utility.rows("select features from runs")
    forms, grid = json.loads(stored), {"interval": 3600}
    assert (
        forms["load_lag_7d"]
        == {"kind": "lag", "of": "load.load", "span": "7d", "unit": "MW"} | grid
    )
    assert (
        forms["hdd_mean_24h"]
        == {
            "kind": "window mean",
            "of": "weather.temperature",
            "steps": 24,
            "degrees": "hdd 18",
            "unit": "°C",
        }
        | grid
    )
    assert len({json.dumps(form) for form in forms.values()}) == len(forms)


def test_a_damaged_model_and_a_time_before_the_cut_off_are_refused(utility):
    assert (
        "before run 1's cut-off"
        in utility.fs("forecast", "--at", "2023-11-01 10:00", exits=2).stderr
    )
    [file] = utility.store.file.parent.glob("models/*/*lightgbm*")
    file.write_bytes(file.read_bytes()[:-100])
    assert "is damaged" in utility.fs("forecast", "--model", "lightgbm", exits=2).stderr
    assert utility.rows("select count(*) from forecasts") == [(0,)]
