"""Series, extras, publication times, queries, paths and events."""

import subprocess
import sys

import pytest
from sources.helpers import NEW_YORK, column, refused, steps, table, toml, utc, values

from featurestore.project import parse_project
from featurestore.sources.events import read_events
from featurestore.sources.files.paths import find_files

WIDE = "time,North,South,Dew Point\n2024-01-15 00:00,1,2,-5\n2024-01-15 01:00,3,,\n"


def named(reading):
    return sorted(reading.rows.select("name", "measure", "value").rows())


def test_name_is_the_key_unless_given(read):
    assert column(read(WIDE, value="north"), "name") == ["city"] * 2
    assert column(read(WIDE, value="north", name="town"), "name") == ["town"] * 2


@pytest.mark.parametrize("columns", [["North", "South"], "north..south"])
def test_a_column_for_each_series(read, columns):
    expected = [("North", "load", 1), ("North", "load", 3), ("South", "load", 2)]
    assert named(read(WIDE, value=columns)) == expected


def test_extras(read):
    reading = read(WIDE, value="South", extra=["Dew Point"])
    assert named(reading) == [("city", "dew_point", -5), ("city", "load", 2)]
    with refused("each extra needs a name of its own"):
        read(WIDE, value="South", extra=["Load"])


def test_weather_may_have_extras_alone(read):
    reading = read(f"{WIDE}Source: us\n", "weather", temperature=None, extra={"sun": "North"})
    assert named(reading) == [("city", "sun", 1), ("city", "sun", 3)]
    with refused("temperature is missing"):
        read(WIDE, "weather", temperature=None)


def test_names_from_a_column_and_from_headings_conflict(read):
    with refused("only one column of values"):
        read(WIDE, value=["North", "South"], series="Dew Point")


def test_codes_keep_their_zeros_and_lookalikes_are_noted(read):
    rows = [f"2024-01-15 00:00,{name}" for name in ("007", "7", "north", "North")]
    reading = read(table(rows, "time,id,mw"), series="id")
    assert column(reading, "name") == ["007", "7", "north", "North"]
    assert 'both "North" and "north"' in reading.notes[0]


def test_revisions_are_kept_apart(read):
    rows = [
        "2024-01-15 08:00,2024-01-15T09:10Z",
        "2024-01-15 08:00,",
        "2024-01-15 08:00,2024-01-17",
    ]
    text = table(rows, "time,seen,mw")
    stated = column(read(text, available_at="seen"), "stated_at")
    assert stated == [utc("2024-01-15 09:10"), None, utc("2024-01-17")]
    with refused('line 3: "seen" is blank'):
        read(text, available_at="seen", delay=None)
    with refused("line 3: this forecast does not say when it was issued"):
        read(text, "weather_forecast", temperature="mw", issued_at="seen")


def test_a_day_of_publication_means_its_end(read):
    reading = read("time,seen,mw\n2024-01-15 08:00,2024-01-16,5\n", available_at="seen")
    assert column(reading, "stated_at") == [utc("2024-01-17")]


def test_numbered_series_are_not_hours(read):
    names = [str(number) for number in range(1, 31)]
    text = f"time,{','.join(names)}\n2024-01-15,{','.join(names)}\n"
    assert column(read(text, interval="1d", value="1..30"), "name") == names


def test_weather_reports_that_share_an_instant(read):
    text = table((f"{time:%F %R}" for time in steps("2024-01-15", 30)), "time,temp")
    reading = read(text + "2024-01-15 04:00,6\n", "weather")
    assert values(reading)["2024-01-15 04:00"] == 6
    assert "line 32 is a second report" in reading.notes[0]
    with refused("line 32: .* is 16, but 5 at .*line 6"):
        read(text + "2024-01-15 04:00,16\n", "weather")


def test_query_sees_numbers_and_text(read):
    query = "SELECT time, North + coalesce(South, 0) AS mw FROM file WHERE time LIKE '2024%'"
    assert column(read(f"A title\n\n{WIDE}", query=query), "value") == [3, 3]


def test_query_keeps_the_decimal_mark_and_can_pivot(read):
    text = "time;kind;amount\n2024-01-15 00:00;mw;1.234\n"
    assert column(
        read(text, query="PIVOT file ON kind USING sum(amount)", decimal=","), "value"
    ) == [1234]
    with refused("could have a decimal mark or a thousands mark"):
        read(text, query="FROM file", value="amount")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT time, West AS mw FROM file", r"\[load.city\]: query fails.*West"),
        ("SELEKT 1", "query fails"),
        ("CREATE TABLE copy AS FROM file", "must be a SELECT"),
        ("SELECT time FROM file", 'after its query: there is no column "mw"'),
    ],
)
def test_bad_query(read, query, message):
    with refused(message):
        read(WIDE, query=query)


def test_query_sees_no_other_file(read, tmp_path):
    (tmp_path / "other.csv").write_text(table(["2024-01-15 00:00"]))
    with refused("query fails"):
        read(WIDE, query=f"FROM '{tmp_path / 'other.csv'}'")


def found(folder, path):
    keys = toml({"path": path, "time": "t", "value": "v", "delay": "1h"})
    source = parse_project(f'timezone = "UTC"\n[load.city]\n{keys}').load["city"]
    return [file.name for file in find_files(folder, source)]


def test_paths(tmp_path, monkeypatch):
    data = tmp_path / "load [new]"
    data.mkdir()
    for name in ("b.csv", "a.csv", "~$a.csv", "c.txt"):
        (data / name).touch()
    monkeypatch.setenv("LOADS", str(data))
    assert found(tmp_path, "load [new]/*.csv") == ["a.csv", "b.csv"]
    assert found(data, ["c.txt", "${LOADS}/?.*"]) == ["a.csv", "b.csv", "c.txt"]
    with refused('no file matches .*Did you mean "c.txt"'):
        found(data, "cc.txt")
    with refused("That is a folder"):
        found(tmp_path, "load [new]")
    monkeypatch.delenv("LOADS")
    with refused(r"uses \$\{LOADS\}, which is not set"):
        found(data, "${LOADS}/a.csv")


def test_finding_files_imports_nothing_heavy():
    code = "import sys, featurestore.sources.files.paths; print({'polars', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def events(tmp_path, lines):
    (tmp_path / "events.csv").write_text(f"Series,Start,End,Action,Note\n{lines}\n")
    found = read_events(tmp_path / "events.csv", parse_project(f'timezone = "{NEW_YORK}"'))
    return [row[:4] for row in found.rows()]


def test_events(tmp_path):
    lines = "7,2024-03-09,2024-03-10,Exclude,storm\n\n,2024-07-01 14:00,2024-07-01T20:00Z,vouch,"
    assert events(tmp_path, lines) == [
        ("7", utc("2024-03-09 05:00"), utc("2024-03-11 04:00"), "exclude"),
        (None, utc("2024-07-01 18:00"), utc("2024-07-01 20:00"), "vouch"),
    ]
    assert events(tmp_path, "") == []


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a,2024-01-02,2024-01-03,exlude", 'line 2: "exlude" is not an action. Did you mean'),
        ("a,2024-01-05,2024-01-03,exclude", "line 2: an event needs a start, and an end after"),
        ("a,2024-01-05,,exclude", "line 2: an event needs a start, and an end after"),
        ("a,2024-01-05,later,exclude", 'line 2: "later" is not a time'),
    ],
)
def test_bad_event(tmp_path, line, message):
    with refused(message):
        events(tmp_path, line)
