"""A user's own rows come back once, in order, whatever frame or file they are in."""

import json

import pandas as pd
import polars as pl
import pytest
from support import utc

from featurestore import UserError

SPINE = pl.DataFrame(
    {
        "note": ["last", "twin", "twin", None],
        "series": ["b", "a", "a", "b"],
        "issued_at": [utc(f"2024-03-{day} 14:00") for day in ("20", "12", "12", "01")],
        "target_at": [utc(f"2024-03-{day} 02:00") for day in ("22", "14", "14", "03")],
    }
)
LOCAL = pl.col("issued_at", "target_at").dt.convert_time_zone("America/New_York")
FORMS = {
    "polars": lambda: SPINE,
    "lazy": SPINE.lazy,
    "arrow": SPINE.to_arrow,
    "pandas": lambda: SPINE.to_pandas().set_axis([7, 3, 3, 0]).astype({"series": "category"}),
    "pandas in another zone": lambda: SPINE.with_columns(LOCAL.dt.cast_time_unit("ns")).to_pandas(),
    "pandas on the clock": lambda: SPINE.with_columns(LOCAL.dt.replace_time_zone(None)).to_pandas(),
    "pandas with an index": lambda: SPINE.to_pandas().set_index(["note", "series"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_row_comes_back_once_and_in_order(shared, form):
    rows = shared.store.dataset(spine=FORMS[form](), features=["load_latest", "ramp"])
    assert rows.columns == [*SPINE.columns, "load_latest", "ramp", "actual"]
    assert rows.select(SPINE.columns).rows() == SPINE.rows()
    for row in rows.to_dicts():
        assert row["ramp"] == shared.store.get(row["series"], row["issued_at"])["ramp"]


def test_days_are_those_of_the_target_on_the_local_clock(shared):
    rows = shared.store.dataset(spine=SPINE, first="2024-03-13", last="2024-03-21")
    assert rows["note"].to_list() == ["last", "twin", "twin"]
    rows = shared.store.dataset(spine=SPINE.drop("target_at"), first="2024-03-13")
    assert rows["note"].to_list() == ["last"]
    assert shared.store.dataset(spine=SPINE, first="2025-01-01").height == 0
    day = shared.store.dataset(first="2024-03-10", last="2024-03-10", features="hour")
    assert day.filter(series="a")["hour"].to_list() == [0, 1, *range(3, 24)]


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"spine": SPINE.with_columns(series=pl.lit("A"))}, 'row 1.*Did you mean "a"'),
        ({"spine": SPINE.drop("target_at"), "features": ["hour"]}, "target_at"),
        ({"spine": pd.DataFrame({"series": ["a", 1], "issued_at": [1, "x"]})}, "cannot be read"),
        ({"spine": 7}, "cannot be read"),
        ({"features": ["rump"]}, 'Did you mean "ramp"'),
        ({"first": "2024-03-02", "last": "2024-03-01"}, "Swap them"),
    ],
)
def test_refusals(shared, options, told):
    with pytest.raises(UserError, match=told):
        shared.store.dataset(**options)


@pytest.mark.parametrize("ending", ["parquet", "csv", "json"])
def test_exports_say_where_they_came_from(shared, tmp_path, ending):
    path = tmp_path / f"rows.{ending}"
    shared.fs("dataset", "--features", "ramp, hour", "--from", "2024-03-25", "-o", path)
    rows = getattr(pl, f"read_{ending}")(path)
    assert (rows.height, set(rows.columns[3:])) == (50, {"ramp", "hour", "actual"})
    if ending == "parquet":
        about = pl.read_parquet_metadata(path)
    else:
        about = json.loads((tmp_path / f"rows.{ending}.about.json").read_text())
    told = {"task": "day_ahead", "weather": "past", "build": "1", "from": "2024-03-25"}
    assert about.items() >= told.items()
