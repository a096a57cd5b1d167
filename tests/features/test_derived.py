"""Derived features are computed from a row's other features, and from nothing else."""

import polars as pl
import pytest
from support import DAY_AHEAD, hours, load_source

from featurestore.features.catalog import catalog
from featurestore.features.derived import with_derived
from featurestore.project.loading import parse_project


def configure(project, **derived):
    project.configure(load={"a": load_source()}, task=DAY_AHEAD, features={"derived": derived})
    project.write(
        "load.csv", "time,mw", [(t, n % 5) for n, t in enumerate(hours("2024-01-01", 99))]
    )
    return project


def test_one_can_be_chosen_alone_and_a_row_that_fails_is_null(project):
    configure(
        project,
        logged="ln(Load_Lag_2d) -- of zero on some rows",
        inverse="1 / load_lag_2d",
        scaled="inverse * twice",
        quoted="coalesce(holiday_name, 'it''s; none') = 'it''s; none' and not is_weekend",
    )
    project.feature(
        "own.sql", "-- lookback: 0h\nselect series, valid_at, 2 * load as twice from readings"
    )
    project.fs("build")
    rows = project.store.dataset()
    lag = rows["load_lag_2d"].replace(0, None)
    assert rows["load_lag_2d"].min() == 0
    assert rows["logged"].to_list() == pytest.approx(lag.log().to_list())
    assert rows["quoted"].unique().to_list() == [1]
    alone = project.store.dataset(features=["scaled"])
    assert alone.columns == ["series", "issued_at", "target_at", "scaled", "actual"]
    assert alone["scaled"].to_list() == pytest.approx((rows["twice"] / lag).to_list())
    assert project.store.audit(samples=2).passed
    assert project.store.describe("scaled")["inputs"] == ["inverse", "twice"]


def test_a_frames_columns_are_derived_again(project):
    configure(project, double="2 * load_latest", more="double + is_weekend")
    features = catalog(parse_project((project.folder / "featurestore.toml").read_text()))
    rows = pl.DataFrame({"more": 0.0, "load_latest": [1.0, None, 3.0], "is_weekend": True})
    assert with_derived(rows, features[-1:])["more"].to_list() == [3, None, 7]


@pytest.mark.parametrize(
    ("derived", "told"),
    [
        ({"x": "load_latest +"}, "not one SQL expression"),
        ({"x": "hour from history.load"}, "must be one SQL expression"),
        ({"x": "hour, weekday"}, "must be one SQL expression"),
        ({"x": "hour weekday"}, "must be one SQL expression"),
        ({"x": "hour; select 1"}, "must be one SQL expression"),
        ({"x": "hour + (select max(value) from history.load)"}, "a subquery"),
        ({"x": "lead(load_latest) over ()"}, "a window"),
        ({"x": "load_latest / avg(load_latest)"}, "avg() is not"),
        ({"x": "geomean(load_latest)"}, "geomean() is not"),
        ({"x": "hour + random()"}, "random() is not"),
        ({"x": "hour + epoch(now())"}, "now() is not"),
        ({"x": "actual"}, 'no feature "actual"'),
        ({"x": "asked.actual"}, "no feature"),
        ({"x": "load_lastest * 2"}, 'Did you mean "load_latest"'),
        ({"x": "y + 1", "y": "hour"}, "above it"),
        ({"x": "x + 1"}, "above it"),
        ({"x": "holiday_name"}, "gives VARCHAR"),
        ({"x": "holiday_name * 2"}, "cannot be computed"),
        ({"x": "2"}, "uses no feature"),
        ({"hour": "weekday"}, "is taken"),
        ({"My PV": "weekday"}, "Rename it"),
    ],
)
def test_refusals(project, derived, told):
    error = " ".join(configure(project, **derived).fs("build", exits=2).stderr.split())
    assert told in error
    assert "[features.derived]" in error
    assert not project.store.file.exists()
