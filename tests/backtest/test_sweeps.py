"""A sweep is settled on the validation days, and only its choice is tested and saved."""

import json
from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import DAY

SWEEP = "ar:window=1,7,60"
VALIDATION = {"test_from": "2021-10-01", "test_to": "2021-11-30"}


def test_the_best_setting_on_validation_is_refitted_tested_and_saved(new_home, days):
    home = new_home.fill(days)
    words = ["train", "tomorrow", "--model", SWEEP, "--validate-from", "2021-10-01"]
    result = json.loads(home.fs(*words, "--json").stdout)
    errors = {}
    for model in ("ar:window=1", "ar:window=7", "ar:window=60"):
        rows = home.forecasts(model, **VALIDATION)
        errors[model] = (rows["forecast"] - rows["actual"]).abs().mean()
    best, validation = min(errors, key=errors.get), result["validation"]
    assert (validation["from"], validation["to"]) == tuple(VALIDATION.values())
    assert {row["model"]: row["mae"] for row in validation["scores"]} == pytest.approx(errors)
    assert [row["model"] for row in validation["scores"] if row["is_chosen"]] == [best]
    assert [row["model"] for row in result["scores"]][3:] == [best]
    assert_frame_equal(home.forecasts(SWEEP, validate_from="2021-10-01"), home.forecasts(best))
    assert home.rows("select best_model from runs") == [(best,)]


def test_neither_the_test_nor_a_later_revision_reaches_the_choice(home, new_home, days):
    day, kwh = pl.col("day"), pl.col("kwh")
    first = days.with_columns(
        kwh=kwh + 5 * (day >= date(2021, 12, 1)), published=day.cast(pl.Datetime) + DAY
    )
    revised = first.filter(day.dt.month() == 11).with_columns(
        kwh + 3, published=datetime(2021, 12, 9)
    )
    new_home.fill(pl.concat([first, revised]))
    honest, spoiled = (
        own.store.train("tomorrow", models=["ridge:alpha=1,300:pca=2,4"], save=False).validation
        for own in (home, new_home)
    )
    assert (honest.first, honest.last) == (date(2021, 9, 25), date(2021, 11, 30))
    assert honest.scores.height == 4
    assert_frame_equal(spoiled.scores, honest.scores)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([SWEEP, "--validate-from", "2021-12-05"], "--validate-from before the test"),
        ([SWEEP, "--validate-from", "2021-01-03"], "In the validation period"),
        (["ar", "--validate-from", "2021-10-01"], "nothing to choose among"),
        (["ar:window=7,x"], '"ar:window=x"'),
        ([f"ar:window={','.join(map(str, range(1, 202)))}"], "the limit is 200"),
    ],
)
def test_a_sweep_that_cannot_be_settled_is_refused(home, words, message):
    assert message in home.fs("train", "tomorrow", "--model", *words, exits=2).stderr
