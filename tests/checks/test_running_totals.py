"""A running total that was read as load."""

import math

import pytest
from support import Project, hours, load_source

from featurestore.checks.quality.running_totals import running_totals


@pytest.mark.parametrize("cumulative", [False, True])
def test_only_totals_that_were_not_declared_are_found(tmp_path, cumulative):
    project = Project(tmp_path)
    totals = load_source(value=["total", "today"], cumulative=cumulative)
    project.configure(unit="kWh", load={"totals": totals, "load": load_source(value="load")})
    rows, total, today = [], 5000, 0
    for at in hours("2024-01-01", 24 * 9):
        load = 2 + math.sin(at.hour / 24 * 2 * math.pi)
        rows.append((at, total, today if at.hour else 0, load))
        total, today = total + load, rows[-1][2] + load
    project.write("load.csv", "time,total,today,load", rows)
    project.store.build()
    values = project.store.sql("from clean.load order by series, valid_at")
    found = [finding.subject for finding in running_totals(values, None)]
    assert found == ([] if cumulative else ["today", "total"])
