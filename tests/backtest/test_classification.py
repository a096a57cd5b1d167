"""High days, ahead of the day and after the fact."""

import json
from datetime import date

import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import DAY, DAY_AHEAD, load_source

DAY_OF, TEST_FROM = pl.col("day"), date(2021, 12, 1)


@pytest.fixture(scope="module")
def after(home):
    return home.store.classify("after")


def test_after_the_fact_uses_the_days_own_measures_and_never_its_label(after, days):
    threshold = days.filter(date(2021, 10, 1) > DAY_OF)["kwh"].mean()
    assert after.scores["threshold"].to_list() == pytest.approx([threshold] * 4)
    assert (after.timing, after.warnings) == ("after the fact", [])
    known, asked = days.filter(DAY_OF < TEST_FROM), days.filter(DAY_OF >= TEST_FROM)
    inputs = ["heater", "noise", DAY_OF.dt.weekday() > 5]
    expected = make_pipeline(StandardScaler(), LogisticRegression())
    expected.fit(known.select(inputs).to_numpy(), known["kwh"] >= threshold)
    found = after.predictions.filter(model="logistic")
    chances = expected.predict_proba(asked.select(inputs).to_numpy())[:, 1]
    assert_allclose(found["probability"], chances, rtol=1e-6)
    assert set(found["issued_at"] - found["target_at"]) == {DAY}


def test_scores_equal_scikit_learns(after):
    assert after.scores["model"].to_list() == ["majority", "logistic", "random_forest", "lightgbm"]
    for row in after.scores.to_dicts():
        own = after.predictions.filter(model=row["model"])
        was, said = own["actual"] >= row["threshold"], own["probability"] > 0.5
        assert row["accuracy"] == pytest.approx(100 * metrics.accuracy_score(was, said))
        assert row["f1"] == pytest.approx(metrics.f1_score(was, said))
        assert row["roc_auc"] == pytest.approx(metrics.roc_auc_score(was, own["probability"]))
        matrix = [[row["true_low"], row["false_high"]], [row["missed_high"], row["true_high"]]]
        assert matrix == metrics.confusion_matrix(was, said).tolist()
    assert after.scores["roc_auc"][0] == 0.5 < 0.75 < after.scores["roc_auc"][1:].min()


def test_ahead_of_the_day_nothing_of_that_day_is_known(home, new_home, days):
    moment = date(2021, 12, 1)
    new_home.fill(days.with_columns(pl.exclude("day") * (1 + 0.4 * (moment <= DAY_OF))))
    honest, spoiled = (
        own.store.classify("ahead", models=["logistic:alpha=1,100", "lightgbm"])
        for own in (home, new_home)
    )
    assert (honest.timing, set(honest.scores["threshold"])) == ("ahead of the day", {22})
    assert_frame_equal(honest.validation.scores, spoiled.validation.scores)
    chances = [own.predictions.filter(pl.col("model") != "majority") for own in (honest, spoiled)]
    is_first = chances[0]["issued_at"].dt.date() == moment
    is_same = chances[0]["probability"] == chances[1]["probability"]
    assert is_same.filter(is_first).to_list() == [True, True]
    assert not is_same.all()


def test_a_feature_that_restates_the_label_draws_a_warning(home, tmp_path):
    file = tmp_path / "days.csv"
    result = home.fs("train", "restated", "--model", "logistic", "--predictions", file)
    warned = [line.split()[1] for line in result.stderr.splitlines() if "restates" in line]
    assert warned == ["load_latest", "current_latest"]
    assert "after the fact" in result.stdout
    assert pl.read_csv(file).group_by("model").len()["len"].to_list() == [66, 66]


def test_a_threshold_that_no_day_reaches_has_no_f1_or_auc(new_home, days):
    task = {"issue": "00:00", "horizon": "24h", "threshold": 1000}
    result = new_home.fill(days, task={"t": task}).fs("train", "--json")
    scores = json.loads(result.stdout)["scores"]
    assert {(row["accuracy"], row["f1"], row["roc_auc"]) for row in scores} == {(100, None, None)}


def test_commands_that_need_a_run_say_that_a_classification_has_none(home):
    for command in ("forecast", "score", "explain", "report"):
        assert "classifies days and has no runs" in home.fs(command, "after", exits=2).stderr
    assert "no classifier" in home.fs("train", "after", "--model", "blend", exits=2).stderr


def test_hourly_load_is_classified_by_its_days_energy(project, days):
    hourly = days.select(
        time=pl.datetime_ranges("day", DAY_OF + DAY, "1h", closed="left"), mw="kwh"
    )
    hourly.explode("time").write_csv(project.folder / "load.csv")
    task = DAY_AHEAD["day_ahead"] | {"threshold": 24 * 22, "test_from": "2021-12-01"}
    tasks = {"hours": task, "days": task | {"resolution": "1d"}}
    project.configure(load={"a": load_source()}, task=tasks).fs("build")
    found = project.store.classify("days", models=["logistic"]).predictions.filter(model="logistic")
    assert found["was_high"].to_list() == (days.filter(DAY_OF >= TEST_FROM)["kwh"] >= 22).to_list()
    assert 'resolution = "1d"' in project.fs("train", "hours", exits=2).stderr


def test_yesterday_is_no_horizon_for_a_forecast(project):
    project.configure(task={"t": {"issue": "00:00", "horizon": "yesterday"}})
    assert "Add a threshold" in project.fs("build", exits=2).stderr
