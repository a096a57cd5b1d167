"""The examples against the studies' published figures, for the models that take seconds."""

import shutil

import pytest
from support import ROOT, Project


def example(name, folder):
    shutil.copy(ROOT / "examples" / name / "featurestore.toml", folder)
    store = Project(folder).store
    store.build()
    return store


def by_name(outcome, score):
    return {
        model.partition(":")[0]: found for model, found in outcome.scores["model", score].rows()
    }


@pytest.fixture(scope="module")
def household(real_data, tmp_path_factory):
    return example("household", tmp_path_factory.mktemp("household"))


def test_pjme_needs_six_components_and_its_linear_model_is_repeated(real_data, tmp_path):
    store = example("pjm-hour-ahead", tmp_path)
    training = store.train("study", models=["linear", "ridge:pca=0.9"], save=False)
    [fit] = training.fits
    assert (fit.facts["features"], fit.facts["components"]) == (16, 6)
    errors = by_name(training, "rmse")
    assert errors["persistence"] == pytest.approx(3009.01, rel=0.01)
    assert errors["linear"] == pytest.approx(1156.81, rel=0.04)


def test_the_households_next_day_is_repeated(household):
    training = household.train("tomorrow", save=False)
    errors = by_name(training, "rmse")
    assert {*training.scores["rows"]} == {284} and {*training.validation.scores["rows"]} == {283}
    assert errors["persistence"] == pytest.approx(6.8376, rel=0.01)
    assert errors["ridge"] == pytest.approx(5.68, rel=0.04)
    assert errors["random_forest"] == pytest.approx(5.59, rel=0.05)


def test_the_households_high_days_are_repeated(household):
    found = household.classify("high_day")
    accuracy = by_name(found, "accuracy")
    assert (round(found.scores["threshold"][0], 2), found.warnings) == (27.15, [])
    assert round(accuracy["majority"]) == 64
    assert accuracy["logistic"] > 86.6 - 2 and accuracy["random_forest"] > 88.4 - 2
    assert accuracy["lightgbm"] > 88.4
