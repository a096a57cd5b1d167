"""Schedules, outputs that fail, housekeeping, and forecasts that an older release stored."""

import shutil
import signal
import subprocess
import sys
import tarfile

import duckdb
import pytest
from support import ROOT, Project, hours, load_source, utc

from featurestore.storage.results import Results

AT = "2024-03-01 12:00"
TASK = {"rest": {"issue": ["12:00", "06:00"], "horizon": "today"}}


@pytest.fixture(scope="module")
def trained_small(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("record"))
    project.write(
        "load.csv", "time,mw", [(at, 100 + at.hour) for at in hours("2024-02-01", 29 * 24 + 11)]
    )
    project.configure("Europe/Paris", load={"a": load_source()}, task=TASK).store.build(at=AT)
    for _ in range(4):
        project.store.train(models=["last_week"])
    return project


@pytest.fixture
def small(trained_small, tmp_path):
    return Project(shutil.copytree(trained_small.folder, tmp_path / "copy"))


def add_outputs(project, text):
    with (project.folder / "featurestore.toml").open("a") as file:
        file.write(text)


def test_each_listed_issue_forecasts_the_rest_of_its_day(small):
    query = """
        select issued_at, min(target_at), count(*) from training.rest
        where issued_at::date = '2024-02-20' group by all order by all"""
    times = [utc("2024-02-20T05:00"), utc("2024-02-20T11:00")]
    assert small.rows(query) == [(times[0], times[0], 18), (times[1], times[1], 12)]
    assert small.store.forecast(at=AT)["hour_ending"].to_list() == list(range(13, 25))
    assert small.rows("select period::text, energy, covered from forecast_days") == [
        ("2024-03-01", sum(range(111, 123)), 0.5)
    ]


def test_an_output_that_fails_spoils_no_other_and_is_recorded(small):
    queries = {
        "good.json": "select max(forecast) as peak from forecast",
        "typo.csv": "select forcast from forecast",
        "reads.csv": "from 'load.csv'",
        "nested.xlsx": "select list(forecast) from forecast",
        "load.csv/below.csv": "from forecast",
    }
    add_outputs(
        small,
        "".join(
            f'[output.o{n}]\npath = "{path}"\nquery = "{query}"\n'
            for n, (path, query) in enumerate(queries.items())
        ),
    )
    (small.folder / "typo.csv").write_text("older")
    small.fs("build", "--at", AT)
    said = small.fs("forecast", "--at", AT, exits=3)
    assert "Stored as forecast 1" in said.stdout and '"forcast" not found' in said.stderr
    assert (small.folder / "good.json").read_text() == '[{"peak":122.0}]'
    assert (small.folder / "typo.csv").read_text() == "older"
    assert (
        small.rows("select path from outputs where error is not null")
        == [(path,) for path in queries][1:]
    )


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ('path = "bid.txt"', "must end in"),
        ('path = "{day}.csv"', "only have {date}"),
        ('path = "bid.csv"\ntask = "rets"', 'Did you mean "rest"'),
    ],
)
def test_a_wrong_output_is_refused_by_the_build(small, keys, said):
    add_outputs(small, f'[output.bid]\nquery = "from forecast"\n{keys}\n')
    assert said in small.fs("build", "--at", AT, exits=2).stderr


def test_an_override_in_the_wrong_unit_is_not_bid_silently(small):
    small.write(
        "events.csv",
        "series,start,end,action,value",
        [("a", "2024-03-01", "2024-03-01", "add", -8000)],
    )
    small.configure("Europe/Paris", events="events.csv", load={"a": load_source()}, task=TASK)
    small.fs("build", "--at", AT)
    assert "below zero" in small.fs("forecast", "--at", AT, exits=3).stderr


def test_a_live_forecast_says_if_the_events_file_is_not_built(small):
    def said(header, *events):
        small.write("events.csv", header, events)
        return small.fs("forecast", exits=3).stderr  # The load is stale by now.

    header, outage = "series,start,end,action,value", ("a", "2024-03-01", "2024-03-01", "add", -8)
    small.write("events.csv", header, [outage])
    small.configure("Europe/Paris", events="events.csv", load={"a": load_source()}, task=TASK)
    small.fs("build", "--at", AT)
    assert "events.csv" not in said(header, outage)
    assert "have changed since the last build" in said(header)
    assert 'just "announced"' in said(f"{header},Announced at", (*outage, AT))


def test_pruning_spares_runs_in_use_and_loses_nothing(small):
    small.store.promote(1)
    small.store.promote(2, shadow=True)
    before = small.store.forecast(at=AT, run=3, issue=True), small.store.runs()
    assert small.rows("select distinct run_id, role from forecasts order by all") == [
        (2, "shadow"),
        (3, "issued"),
    ]
    assert small.store.prune(keep=1) == [3]
    assert small.store.prune(keep=0) == [4]
    files = small.rows("select run_id, file from models")
    assert {run for run, file in files if (small.folder / "warehouse" / file).exists()} == {1, 2}
    assert "common days" in small.fs("runs", "compare", 1, 3).stdout
    assert "its file was pruned" in small.fs("forecast", "--at", AT, "--run", 3).stderr
    assert small.store.forecast(at=AT, run=3).equals(before[0]) and small.store.runs().equals(
        before[1]
    )


def test_a_training_that_is_killed_as_it_saves_leaves_nothing(small):
    def entries():
        return sorted(path for path in small.folder.rglob("*") if path.suffix != ".lock")

    before = entries()
    program = (
        "import os; from featurestore import Store; from featurestore.storage.results import Results\n"
        "Results.add_run = lambda *_: os.kill(os.getpid(), 9)\n"
        "Store().train(models=['last_week'])"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=small.folder).returncode
        == -signal.SIGKILL
    )
    assert entries() != before
    small.store.prune(keep=9)
    assert entries() == before


def test_older_forecasts_are_shadows_if_another_run_was_promoted(project):
    with tarfile.open(ROOT / "tests/released/0.2.0.tar.xz") as archive:
        archive.extractall(project.folder, filter="data")
    with duckdb.connect(project.store.results) as older:
        older.execute("update forecasts set run_id = 2 where forecast_id in (1, 3)")
        older.execute(
            "update promotions set promoted_at = stored_at from forecasts where forecast_id = 2"
        )
    for _ in ("as it is", "migrated"):
        assert project.rows(
            "select distinct forecast_id from forecasts where role <> 'issued'"
        ) == [(3,)]
        query = """
            select distinct unit, local_date::text, model_forecast = forecast
            from forecasts where forecast_id = 2"""
        assert project.rows(query) == [("MW", "2024-02-17", True)]
        Results(project.store.results).promote("day_ahead", 1, "blend")
