"""In CSV, text stays text in a spreadsheet, and numbers stay numbers."""

import csv
import io

import polars as pl
import pytest

from featurestore.cli import exports

FORMULAS = ["=1+1", "+A1+cmd", "-A1", "@SUM(A1)", "+1+1", "\t=1", "\r=1", " =1", "\uff1d1", "-5\n"]
HARMLESS = ["-5", "+1.5e-3", "-.5", "north-east", "a=b", "a\r=1", "a\n=1", "'quoted"]
WRITTEN = [f"'{text}" for text in FORMULAS] + HARMLESS


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(FORMULAS + HARMLESS)])
def test_in_a_file(tmp_path, kind):
    rows = pl.DataFrame({"=name": pl.Series(FORMULAS + HARMLESS, dtype=kind), "load": -2.5})
    exports.write_frame(rows, tmp_path / "rows.csv")
    found = parsed((tmp_path / "rows.csv").read_bytes().decode())
    assert found == [["'=name", "load"], *([text, "-2.5"] for text in WRITTEN)]


def test_on_stdout(capsys):
    exports.print_csv(["=name", "load"], [(text, -2.5) for text in FORMULAS + HARMLESS])
    found = parsed(capsys.readouterr().out)
    assert found == [["'=name", "load"], *([text, "-2.5"] for text in WRITTEN)]
