"""The further models against their libraries used directly, live, and with a spoiled future."""

import json
import subprocess
import sys
import zipfile
from datetime import date
from importlib.util import find_spec

import msgspec
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import DAY, DAY_AHEAD, hours, load_source, utc

TEST_FROM = utc("2021-12-01T00:00")
FLAT = {"issue": "00:00", "horizon": "24h", "features": ["*_latest"]}
EXTRAS = {
    "xgboost:trees=40": "xgboost",
    "prophet": "prophet",
    "prophet:holidays=true": "prophet",
    "arima:window=50": "statsmodels",
    "lstm:epochs=8:rate=0.01": "torch",
}
MODELS = [
    *("linear", "ridge:pca=3", "random_forest:trees=10", "hist_gradient_boosting:trees=30"),
    *("sklearn.svm.SVR:standardise=true", "lightgbm:pca=0.9:trees=30"),
    *(model for model, library in EXTRAS.items() if find_spec(library)),
]


def split(home):
    """(training inputs, their labels, test inputs), from the exported training set."""
    rows = home.store.dataset("tomorrow")
    inputs = rows.drop("series", "issued_at", "target_at", "actual").cast(pl.Float64)
    inputs = inputs.filter(has_load := rows["load_latest"].is_not_null()).to_numpy()
    rows = rows.filter(has_load)
    known = (rows["target_at"] < TEST_FROM).to_numpy()
    return inputs[known], rows["actual"].to_numpy()[known], inputs[~known]


@pytest.mark.parametrize(
    ("model", "steps"),
    [
        ("linear", [LinearRegression()]),
        ("ridge:alpha=50", [StandardScaler(), Ridge(50)]),
        ("linear:pca=2", [StandardScaler(), PCA(2), LinearRegression()]),
        (
            "random_forest:trees=10:depth=4:leaf=5",
            [RandomForestRegressor(10, max_depth=4, min_samples_leaf=5, random_state=0)],
        ),
        (
            "hist_gradient_boosting:trees=20:depth=3:rate=0.2",
            [HistGradientBoostingRegressor(max_iter=20, max_depth=3, learning_rate=0.2)],
        ),
        (
            "sklearn.neighbors.KNeighborsRegressor:n_neighbors=7:weights=distance:standardise=true",
            [StandardScaler(), KNeighborsRegressor(7, weights="distance")],
        ),
    ],
)
def test_forecasts_equal_scikit_learn_on_the_training_rows(home, model, steps):
    known, label, asked = split(home)
    expected = make_pipeline(*steps).fit(known, label).predict(asked)
    assert_allclose(home.forecasts(model)["forecast"], expected, rtol=1e-6)


def test_pca_reports_the_components_and_variance_of_the_training_rows(home):
    known = split(home)[0]
    expected = PCA().fit(StandardScaler().fit_transform(known)).explained_variance_ratio_.cumsum()
    count = int((expected < 0.7).sum()) + 1
    words = ["train", "tomorrow", "--model", "ridge:pca=0.7", "--no-save"]
    [fit] = json.loads(home.fs(*words, "--json").stdout)["fits"]
    variance = pytest.approx(expected[count - 1])
    assert fit["facts"] == {"features": 5, "components": count, "variance": variance}
    assert f"{count} components, {expected[count - 1]:.2%} of the" in home.fs(*words).stdout


@pytest.mark.parametrize("order", [(1, 1, 1), (2, 0, 0)])
@pytest.mark.filterwarnings("ignore")
def test_arima_equals_statsmodels_run_a_day_at_a_time(home, order):
    arima = pytest.importorskip("statsmodels.tsa.arima.model").ARIMA
    found = home.forecasts("arima:p={}:d={}:q={}:window=300".format(*order))["forecast"]
    values = home.days["kwh"].to_numpy()
    known = values[1 : -len(found)]
    fitted = arima(known - known.mean(), order=order, trend="n").fit()
    expected = fitted.apply(values - known.mean()).fittedvalues[-len(found) :] + known.mean()
    assert_allclose(found, expected, rtol=5e-3)


@pytest.mark.filterwarnings("ignore")
def test_arima_forecasts_several_steps_from_one_issue(home):
    arima = pytest.importorskip("statsmodels.tsa.arima.model").ARIMA
    found = home.forecasts("arima:p=2:d=0:q=0", "three_days").filter(issued_at=TEST_FROM)
    values = home.days.filter(pl.col("day") < TEST_FROM.date())["kwh"].to_numpy()
    known = values[1:-2]  # The first issue for the test is two days before it.
    fitted = arima(known - known.mean(), order=(2, 0, 0), trend="n").fit()
    expected = fitted.apply(values - known.mean()).forecast(3) + known.mean()
    assert_allclose(found["forecast"], expected, rtol=5e-3)


def test_prophet_keeps_to_the_local_clock_and_learns_holidays(project):
    pytest.importorskip("prophet")
    times = pl.Series(hours("2023-01-20T00:00", 24 * 110)).dt.convert_time_zone("Pacific/Auckland")
    is_holiday = times.dt.date().is_in([date(2023, 2, 6), date(2023, 4, 7), date(2023, 4, 10)])
    is_holiday |= times.dt.date() == date(2023, 4, 25)
    load = 100 + 20 * np.sin(times.dt.hour().to_numpy() * np.pi / 12) - 15 * is_holiday.to_numpy()
    project.write("load.csv", "time,mw", zip(times, load, strict=True))
    task = {"t": DAY_AHEAD["day_ahead"] | {"features": ["hour"]}}
    project.configure("Pacific/Auckland", holidays="NZ", load={"a": load_source()}, task=task)
    project.store.build()
    models = ["prophet", "prophet:holidays=true"]
    days = {"test_from": "2023-04-25", "test_to": "2023-04-25"}
    scores = project.store.train(models=models, save=False, **days).scores
    errors = dict(scores.select("model", "mae").rows())
    assert errors["prophet:holidays=true"] < 0.5 < 10 < errors["prophet"]


@pytest.fixture(scope="module")
def backtest(home):
    return home.store.train("tomorrow", models=MODELS, save=False)


@pytest.mark.parametrize("model", dict.fromkeys([*MODELS, *EXTRAS]))
def test_each_model_learns_something(backtest, model):
    if model not in MODELS:
        pytest.skip(f"{EXTRAS[model]} is not installed")
    errors = dict(backtest.scores.select("model", "rmse").rows())
    # ARIMA knows of no weekend, so it can hardly better the latest value.
    assert errors[model] < errors["persistence"] * (1.05 if "arima" in model else 0.9)
    assert backtest.predictions.filter(model=model)["fallback"].count() == 0


@pytest.mark.parametrize("moment", [TEST_FROM, TEST_FROM + 20 * DAY])
def test_nonsense_after_a_moment_changes_nothing_issued_up_to_it(new_home, days, backtest, moment):
    factor = pl.Series(np.random.default_rng(0).uniform(0.6, 1.5, days.height))
    values = pl.exclude("day")
    new_home.fill(
        days.with_columns(
            values * pl.when(pl.col("day") >= moment.date()).then(factor).otherwise(1)
        )
    )
    found = new_home.store.train("tomorrow", models=MODELS, save=False).predictions.drop("actual")
    honest, by_then = backtest.predictions.drop("actual"), pl.col("issued_at") <= moment
    assert_frame_equal(found.filter(by_then), honest.filter(by_then), check_exact=True)
    changed = found.filter(found["forecast"] != honest["forecast"])["model"]
    assert set(changed) >= {model for model in MODELS if "prophet" not in model}


def test_live_forecasts_equal_the_backtest_and_no_file_holds_a_pickle(new_home, days, backtest):
    for day in (TEST_FROM, TEST_FROM + 3 * DAY):
        new_home.fill(days.filter(pl.col("day") < day.date()), at=day)
        if day == TEST_FROM:
            new_home.store.train("tomorrow", models=MODELS, test_from="2021-11-25")
    for model in MODELS:
        live = new_home.store.forecast("tomorrow", at=day, model=model)
        expected = backtest.predictions.filter(model=model, issued_at=day)
        bound = 1e-7 if model.startswith("lstm") else 1e-9
        assert live["forecast"].item() == pytest.approx(expected["forecast"].item(), rel=bound), (
            model
        )
        assert live["fallback"].item() is None
    files = list(new_home.folder.glob("warehouse/models/*/*.zip"))
    assert len(files) == len(MODELS) + 3
    for file in files:
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                # Neither format can hold an object, nor can an array that is made from bytes.
                decode = msgspec.json.decode if name.endswith(".json") else msgspec.msgpack.decode
                assert isinstance(decode(archive.read(name)), dict)


def test_a_constant_series_is_forecast_as_that_constant(new_home, days):
    new_home.fill(days[-120:].with_columns(kwh=-3.0, heater=0.0, noise=0.0), task={"t": FLAT})
    scores = new_home.store.train(models=MODELS, save=False).scores
    assert scores.filter(pl.col("mae") > 0.01)["model"].to_list() == []


def test_calendar_features_alone_forecast_far_ahead_whatever_the_load_does(home, new_home, days):
    honest = home.forecasts("linear", "years_ahead")
    assert set(honest["target_at"] - honest["issued_at"]) == {100 * DAY}
    later = pl.col("day") >= honest["issued_at"].min().date()
    new_home.fill(days.with_columns(kwh=pl.col("kwh") + 4 * later))
    assert new_home.forecasts("linear", "years_ahead")["forecast"].equals(honest["forecast"])
    weekend = honest.group_by(pl.col("target_at").dt.weekday() > 5).agg(pl.mean("forecast"))
    weekday, weekend = weekend.sort("target_at")["forecast"]
    assert weekend > weekday + 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("this.s", "is not a regressor of scikit-learn"),
        ("sklearn.svm.SVC", 'Did you mean "sklearn.svm.SVR"'),
        ("sklearn.svm.SVR:c=1", 'no parameter "c"'),
        ("sklearn.svm.SVR:C=-1", "cannot be fitted: The 'C' parameter"),
        ("sklearn.ensemble.VotingRegressor", "made of other estimators"),
        ("ar:pca=3", "takes no features"),
        ("ridge:pca=1.5", "ridge:pca=1.5"),
        ("randomforest", 'Did you mean "random_forest"'),
    ],
)
def test_a_wrong_model_is_refused_and_a_path_is_never_imported(home, model, message):
    assert message in home.fs("train", "tomorrow", "--model", model, "--no-save", exits=2).stderr
    assert "this" not in sys.modules


def test_a_missing_extra_says_how_to_install_it(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    result = home.fs("train", "tomorrow", "--model", "lstm", exits=2)
    assert "pip install '.[lstm]'" in result.stderr


def test_the_usual_seven_run_by_default_and_import_no_adapter(home):
    script = (
        "import sys; from featurestore import Store; "
        "print(*Store(sys.argv[1]).train('tomorrow', save=False).scores['model'], "
        "*(name for name in sys.modules if 'models.adapters' in name))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, home.folder], text=True)
    assert printed == "persistence last_week latest ar ar_calendar lightgbm blend\n"
