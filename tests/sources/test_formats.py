"""The same table, saved in many ways."""

import gzip
import io
from datetime import date, datetime, time

import polars as pl
import pytest
from sources.helpers import (
    NEW_YORK,
    column,
    in_order,
    refused,
    steps,
    table,
    toml,
    utc,
    values,
    workbook,
    zipped,
)
from support import load_source

from featurestore.project import parse_project
from featurestore.sources import records

CLEAN = "time,zone,mw\n2024-01-15 00:00,Süd,1200.5\n2024-01-15 01:00,Süd,-3.25\n"
ROWS = [("Süd", utc("2024-01-15 00:00"), 1200.5), ("Süd", utc("2024-01-15 01:00"), -3.25)]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def parquet(frame):
    packed = io.BytesIO()
    frame.write_parquet(packed)
    return packed.getvalue()


CELLS = [["time", "zone", "mw"], *([at.replace(tzinfo=None), name, mw] for name, at, mw in ROWS)]
FRAME = pl.DataFrame(ROWS, ["zone", "time", "mw"], orient="row")
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "decomposed accent": CLEAN.replace("ü", "u\u0308", 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",Süd,1200.5", ', "Süd", "1,200.5"'),
    "decimal comma": EUROPEAN,
    "thousands points": EUROPEAN.replace("1200", "1.200"),
    "thousands spaces": EUROPEAN.replace("1200", "1\u00a0200"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted decimal comma": CLEAN.replace("1200.5", '"1200,5"').replace("-3.25", '"-3,25"'),
    "accountant's minus": CLEAN.replace("-3.25", "(3.25)"),
    "titles": f"Load, by zone\nExported,2024-02-01\n\n{CLEAN}",
    "separator hint": f"sep=;\n{EUROPEAN}",
    "units row": CLEAN.replace("mw\n", "mw\n,,MW\n"),
    "empty rows": CLEAN.replace("\n", "\n\n") + ",,\n,,\n",
    "footer": f"{CLEAN}Total,,1197.25\n\nSource: us, in May, as is, thanks\n",
    "pasted twice": CLEAN + CLEAN,
    "other headings": CLEAN.replace("time,zone,mw", " Time ,ZONE,M W"),
    "trailing separator": CLEAN.replace("5\n", "5,\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped(
        {
            "1.csv": "time,zone,mw\n2024-01-15 00:00,Süd,1200.5\n",
            "2.csv": "MW,Zone,Time\n-3.25,Süd,2024-01-15 01:00\n",
            "README.txt": "Read me",
            "__MACOSX/._1.csv": "\0\5",
        }
    ),
    "xlsx": workbook(About=[["Made in January"]], Data=[[], ["Load"], [], *CELLS]),
    "parquet": parquet(FRAME),
    "parquet in a zone": parquet(FRAME.with_columns(pl.col("time").dt.convert_time_zone(NEW_YORK))),
    "parquet of text": parquet(pl.read_csv(CLEAN.encode(), infer_schema=False)),
}


@pytest.mark.parametrize("way", SAVED)
def test_saved_as(read, way):
    rows = read(SAVED[way], series="zone").rows
    assert rows.sort("valid_at").select("name", "valid_at", "value").rows() == ROWS


def test_named_encoding(read):
    content = CLEAN.replace("Süd", "東京").encode("shift_jis")
    assert column(read(content, series="zone", encoding="shift_jis"), "name") == ["東京"] * 2
    with refused("is not text in klingon"):
        read(content, encoding="klingon")


def test_a_name_in_an_unnamed_encoding_is_refused(read):
    russian = CLEAN.replace("Süd", "Москва")
    with refused('the name "Ìîñêâà" may be misread.*encoding = '):
        read(russian.encode("cp1251"), series="zone")
    for saved_as in ("cp1251", "utf-8"):  # One source's files may differ.
        found = read(russian.encode(saved_as), series="zone", encoding="cp1251")
        assert column(found, "name") == ["Москва"] * 2
    assert column(read(CLEAN.encode("cp1252")), "value") == [1200.5, -3.25]


def test_a_zip_gives_the_tables_that_have_the_columns(read):
    reading = read(zipped({"a.csv": CLEAN, "b.csv": "time,kw\n", "meta.txt": "id;since\n7;2010"}))
    assert column(reading, "value") == [1200.5, -3.25]
    assert [note.partition("data.csv/")[2] for note in reading.notes] == [
        'b.csv is left out, since it has no column "mw".'
    ]


@pytest.mark.parametrize("order", ["zone", "time"])
def test_a_large_text_file_gives_the_same_in_parts(read, tmp_path, monkeypatch, order):
    rows = [(at, f"m{n}", n * 1000 + at.hour) for at in steps("2024-01-15", 30) for n in range(9)]
    rows.sort(key=lambda row: row[order == "zone"])
    lines = [f"{at:%d.%m.%Y;%R};x;{name};{value},5\n" for at, name, value in rows]
    text = f"A title\ndate;time;other;zone;mw\n{''.join(lines)}Total;;;;12,5\n"
    keys = {"time": ["date", "time"], "series": "zone"}
    whole = read(text, **keys)
    monkeypatch.setattr(records, "ROWS_PER_PART", 100)
    source = parse_project(f'timezone = "UTC"\n[load.a]\n{toml(load_source(**keys))}').load["a"]
    assert len(records.open_parts(tmp_path / "data.csv", source)) == 3
    parted = read(text, **keys)
    assert sorted(parted.rows.rows()) == sorted(whole.rows.rows())
    assert (parted.notes, parted.rows.height) == (whole.notes, 270)
    with refused("line 203: .* is not a number"):
        read(text.replace(lines[200], lines[200].replace(",5", "x")), **keys)
    with refused("line 203: this line has more cells"):
        read(text.replace(lines[200], lines[200].replace(",5", ";5")), **keys)


def test_header_without_rows(read):
    empty = read("time,mw\n").rows
    assert empty.is_empty()
    assert empty.schema == read(CLEAN).rows.schema


def test_markers_are_missing_not_zero(read):
    cells = ["10", "", "MISSING", "?", "n/e", "-", "#N/A", "NaN", "0"]
    text = "time,mw\n" + "".join(f"2024-01-15 {h:02}:00,{c}\n" for h, c in enumerate(cells))
    assert values(read(text)) == {"2024-01-15 00:00": 10, "2024-01-15 08:00": 0}


def test_late_decimal(read):
    lines = [f"{at:%F %R},100" for at in steps("2020-01-01", 30_001)]
    loads = column(read("time,mw\n" + "\n".join(lines) + ".6\n"), "value")
    assert (len(loads), loads[-1]) == (30_001, 100.6)


@pytest.mark.parametrize("separator", ";\t|")
def test_decimal_mark_that_nothing_settles(read, separator):
    text = "time;mw\n2024-01-15 00:00;987\n2024-01-15 01:00;1.234\n".replace(";", separator)
    with refused('line 3: "1.234" could have a decimal mark or a thousands mark'):
        read(text)
    assert column(read(text, decimal=","), "value") == [987, 1234]
    assert column(read(text, decimal="."), "value") == [987, 1.234]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2024-01-15 02:00,Süd,about 5", 'line 4: "about 5" is not a number'),
        ('2024-01-15 02:00,Süd,"2,5"', 'line 4: "2,5" is not a number with "."'),
        ("2024-01-15 02:00,Süd,inf", 'line 4: "inf" is beyond the limit'),
        ("2024-01-15 02:00,Süd,1e16", "line 4: .* is beyond the limit"),
        ("2024-01-15 02:00,Süd,1,200.5", "line 4: this line has more cells than the header"),
        ("2024-01-15 02:00,,5", "line 4: this row has a value but no name"),
        (",Süd,5\n2024-01-15 03:00,Süd,5", "line 4: this row has a value but no time"),
        ("2024-01-15 01:00,Süd,7", r"line 4: load of \"Süd\" .* is 7, but -3.25 at .*line 3"),
        ('2024-01-15 02:00,"Süd,5', "quotation mark"),
    ],
)
def test_bad_line(read, line, message):
    with refused(message):
        read(f"{CLEAN}{line}\n", series="zone")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><title>Sign in</title>", "is not a table"),
        (SAVED["gzip"][:-12], "cannot be read"),
        (SAVED["zip"][:60], "cannot be read"),
        (SAVED["zip"][:50] + SAVED["zip"][52:], "cannot be read"),
        (SAVED["parquet"][:-20], "cannot be read"),
        (b"time,mw\na,b\nc,d\ne,f\n", 'line 2: "a" is not a time'),
        (zipped({}), "holds 0 tables"),
        (bytes(range(256)), "data.csv"),
        (
            CLEAN.replace("mw", "mwh").encode(),
            'line 1: there is no column "mw". Did you mean "mwh"',
        ),
        (CLEAN.replace("zone", "mw").encode(), 'there is no column "mw". Did you mean "mw [23]"'),
        (zipped({"b.csv": "time,kw\n"}), 'b.csv, line 1: there is no column "mw"'),
        (workbook(Data=[[], *CELLS, ["soon", "Süd", 1], CELLS[1]]), 'sheet "Data", row 5: "soon"'),
        (workbook(Jan=CELLS, Feb=CELLS), "several sheets: Jan, Feb"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file(read, content, message):
    with refused(message):
        read(content)


def test_sheet_by_name_or_number(read):
    book = workbook(Jan=CELLS[:2], Feb=[CELLS[0], CELLS[2]])
    assert column(read(book, sheet="feb"), "value") == [-3.25]
    assert column(read(book, sheet=1), "value") == [1200.5]
    with refused('no sheet "Febr". Did you mean "Feb"'):
        read(book, sheet="Febr")


@pytest.mark.parametrize("hours", [[8, 9], [8.0, 9.0], [time(8), time(9)]])
@pytest.mark.parametrize("day", [date(2024, 1, 15), datetime(2024, 1, 15)])
def test_typed_date_and_hour(read, day, hours):
    frame = pl.DataFrame({"date": [day, day], "hour": hours, "mw": [1, 2]})
    for content in parquet(frame), workbook(Data=[frame.columns, *frame.rows()]):
        assert in_order(read(content, time=["date", "hour"])) == steps("2024-01-15 08:00", 2)


def test_total_below_hours_that_were_saved_as_floats(read):
    text = "date,hour,mw\n2024-01-15,24.0,1\n2024-01-16,1.0,2\nTotal,25.0,3\n"
    reading = read(text, time=["date", "hour"], stamps="end")
    assert in_order(reading) == steps("2024-01-15 23:00", 2)
    assert "line 4 is left out as a total" in reading.notes[0]


def test_size_limits(read, monkeypatch):
    monkeypatch.setattr("featurestore.sources.files.archives.MOST_BYTES", 5000)
    large = table(["2024-01-15 00:00"] * 400).encode()
    for content in large, gzip.compress(large), zipped({"a.csv": large}):
        with refused("the limit for one file"):
            read(content)


def test_column_limit(read):
    with refused("20,002 columns, and the limit is 20,000"):
        read("time,mw," + ",".join(f"c{i}" for i in range(20_000)) + "\n")
