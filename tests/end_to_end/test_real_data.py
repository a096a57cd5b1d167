"""The warehouse on real files, against answers computed apart from it."""

import shutil

import polars as pl
import pytest
from support import ROOT, Project, load_source, utc, weather_source


def example(name, folder):
    project = Project(folder)
    shutil.copy(ROOT / "examples" / name / "featurestore.toml", project.folder)
    project.fs("build")
    return project


@pytest.fixture(scope="module")
def pjm(real_data, tmp_path_factory):
    return example("pjm", tmp_path_factory.mktemp("pjm"))


def test_pjme_has_the_right_values_across_clock_changes(pjm):
    [(count, first, mean, peak, peak_at)] = pjm.rows(
        "select count(*), min(valid_at), avg(load), max(load), arg_max(valid_at, load) "
        "from clean.load where quality = 'observed'"
    )
    assert (count, first, round(mean, 2)) == (145_366, utc("2002-01-01T05:00"), 32_080.22)
    assert (peak, peak_at) == (62_009, utc("2006-08-02T20:00"))
    assert pjm.rows("select count(*) from readings") == [(145_391,)]
    for start, loads in {
        "2017-11-05 04:00": [22_166, 21_236, 20_666, 20_409],
        "2017-03-12 05:00": [30_935, 30_384, 29_985, 30_109],
    }.items():
        found = pjm.rows(
            f"select load from clean.load where valid_at >= '{start}' order by valid_at limit 4"
        )
        assert [load for (load,) in found] == loads


def test_pjme_baselines_score_the_checked_figures(pjm):
    scores = pjm.store.train("day_ahead", models=["last_week"], save=False).scores
    assert set(scores["rows"]) == {29_040}
    errors = dict(scores.select("model", pl.col("mape").round(2)).rows())
    assert (errors["persistence"], errors["last_week"]) == (9.14, 10.56)


def test_three_real_stations_leave_no_gap_that_one_could_fill(project, real_data):
    path = real_data / "pjm/stations_2016_2018.csv"
    stations = weather_source(str(path), time="time_utc", station="station", temperature="temp_c")
    project.configure(weather={"w": stations}).fs("build")
    reported = (
        pl.read_csv(path, try_parse_dates=True)
        .drop_nulls("temp_c")
        .group_by(valid_at=pl.col("time_utc").dt.replace_time_zone("UTC"))
        .agg(count=pl.len(), mean=pl.mean("temp_c"))
    )
    rows = reported.join(project.store.sql("from clean.weather"), on="valid_at", how="left")
    assert (rows["stations"] == rows["count"]).all(ignore_nulls=False)
    complete = rows.filter(count=3)
    assert (complete["temperature"] - complete["mean"]).abs().max() < 1e-9


def test_no_training_row_holds_a_run_issued_after_it(project, real_data):
    actuals, runs = (
        str(real_data / f"post_covid/{name}.csv") for name in ("actuals", "weather_forecasts")
    )
    project.configure(
        unit="kW",
        load={"city": load_source(actuals, value="load_kw")},
        weather={"city": weather_source(actuals, temperature="temp_c")},
        weather_forecast={
            "city": weather_source(runs, temperature="temp_c", issued_at="issued_at")
        },
        task={
            "contest": {"issue": "08:00", "horizon": "24h..48h"},
            "early": {"issue": "07:00", "horizon": "24h..48h"},
        },
    ).fs("build")
    issued = pl.read_csv(runs, try_parse_dates=True).select(
        "temp_c",
        run_at=pl.col("issued_at").dt.replace_time_zone("UTC"),
        target_at=pl.col("time").dt.replace_time_zone("UTC"),
    )
    for task, share in (("contest", 0.99), ("early", 0.0)):
        rows = project.store.dataset(task).join(issued, on="target_at")
        known = rows.select(
            pl.when(pl.col("run_at") <= pl.col("issued_at")).then("temp_c")
        ).to_series()
        assert rows["temperature"].equals(known)
        assert share <= known.count() / len(known) < share + 0.1
