"""Statuses, registers, running totals, and the meter standards."""

import pytest
from sources.helpers import column, in_order, refused, steps, toml, utc, values, zipped
from support import Project, load_source

from featurestore.project import parse_project
from featurestore.sources.reading import read_in_parts

STANDARD = {"time": "start", "value": "import_kwh", "series": "meter", "unit": "kWh"}


def hourly(header, cells, start="2024-01-15"):
    rows = zip(steps(start, len(cells)), cells, strict=True)
    return "\n".join([header, *(f"{at:%F %R},{row}" for at, row in rows)]) + "\n"


def by_hour(reading):
    return {at.hour: value for at, value in reading.rows.select("valid_at", "value").rows()}


def test_an_invalid_row_is_blank_and_an_estimate_is_a_value(read):
    cells = ["1,valid", "0,INVALID", "2,estimated", "0,no_data", "0,Ungültig", "3,no error", "4,"]
    reading = read(hourly("time,mw,state", cells), status="state")
    assert by_hour(reading) == {0: 1, 2: 2, 5: 3, 6: 4}
    assert sorted(at.hour for at in reading.blanks["valid_at"]) == [1, 3, 4]


def test_markers_of_the_sources_own(read):
    text = hourly("time,mw", ["1", " MQ", "-999.0", "999"])
    with refused('"MQ" is not a number.*missing = '):
        read(text.replace(" MQ", "MQ"))
    assert by_hour(read(text, missing=["mq", -999])) == {0: 1, 3: 999}


def test_where_keeps_the_rows_that_match(read):
    text = hourly("time,mw,kind", ["1,Offtake Day", "2,Injection", "3,offtake (night)"])
    assert by_hour(read(text, where={"kind": "Offtake*"})) == {0: 1, 2: 3}
    assert by_hour(read(text, where={"kind": ["offtake (night)", "Inj"]})) == {2: 3}
    assert 'no row has the "kind"' in read(text, where={"kind": "Afname"}).notes[0]


def test_registers_that_take_turns_or_run_together(read):
    keys = {"value": None, "registers": ["a", "b"]}
    assert by_hour(read(hourly("time,a,b", ["1,", "2,", ",3"]), **keys)) == {0: 1, 1: 2, 2: 3}
    together = read(hourly("time,a,b", ["1,10", "2,", "3,30"]), **keys)
    assert by_hour(together) == {0: 11, 2: 33}
    assert together.blanks["valid_at"].unique().to_list() == [utc("2024-01-15 01:00")]
    assert "line 3: the load is unknown" in together.notes[0]


def test_export_is_not_added_to_import(read):
    text = hourly("time,r,mw", ["Day,1", "Solar export,2"])
    with refused('line 3: the register "Solar export" would be added'):
        read(text, registers="r")
    assert by_hour(read(text, registers="r", where={"r": "Day"})) == {0: 1}


def test_a_registers_repeated_hour_and_repeated_rows(read):
    lines = [f"2024-11-03 01:00,{row}" for row in ("a,1", "b,10", "a,2", "b,20")]
    lines += ["2024-11-03 02:00,a,3", "2024-11-03 02:00,b,30", "2024-11-03 02:00,b,30"]
    reading = read("\n".join(["time,r,mw", *lines]), zone="America/New_York", registers="r")
    assert by_hour(reading) == {5: 11, 6: 22, 7: 33}


@pytest.mark.parametrize(
    ("totals", "energy"),
    [
        ("500.1 500.3 500.3 501", {0: 0.2, 1: 0, 2: 0.7}),
        ("99997 99998 99999 0 1", {0: 1, 1: 1, 2: 1, 3: 1}),
        ("500 501 502 0.4 1.4 2.4", {0: 1, 1: 1, 3: 1, 4: 1}),
        ("500 501 0 0 504 505", {0: 1, 4: 1}),
        ("500 501 9999 503 504", {0: 1, 3: 1}),
        ("500 501 - - 504 505", {0: 1, 4: 1}),
        ("80 88 96 0 8 16", {0: 8, 1: 8, 3: 8, 4: 8}),
    ],
    ids=["plain", "rollover", "reset", "dropout", "leap", "gap", "daily reset"],
)
def test_running_total(read, totals, energy):
    reading = read(hourly("time,mw", totals.split()), unit="kWh", cumulative=True)
    assert by_hour(reading) == energy
    assert set(column(reading, "seconds")) == {3600}


def test_a_running_total_is_read_at_its_stamp_whatever_stamps_says(read):
    text = hourly("time,mw", [5, 6, 8])
    assert by_hour(read(text, unit="kWh", cumulative=True, stamps="end")) == {0: 1, 1: 2}


def test_a_running_total_needs_a_unit_of_energy(read):
    with refused("a running total is energy"):
        read(hourly("time,mw", [1, 2]), cumulative=True)


def test_a_reset_of_one_register_is_no_low_load(read):
    text = hourly("time,a,b", ["10,500", "11,505", "12,0", "13,5"])
    reading = read(text, value=None, registers=["a", "b"], unit="kWh", cumulative=True)
    assert by_hour(reading) == {0: 6, 2: 6}


def test_a_running_total_goes_on_from_the_file_before(tmp_path):
    (tmp_path / "1.csv").write_text(hourly("time,kwh", [10, 11, 13]))
    (tmp_path / "2.csv").write_text(hourly("time,kwh", [16, 20], "2024-01-15 03:00"))
    keys = {"path": "*.csv", "time": "time", "value": "kwh", "cumulative": True, "delay": "1h"}
    project = parse_project(f'timezone = "UTC"\nunit = "kWh"\n[load.a]\n{toml(keys)}')
    [reading] = read_in_parts(
        tmp_path / "2.csv", project.load["a"], project, None, tmp_path / "1.csv"
    )
    assert by_hour(reading) == {2: 3, 3: 4}


def channel(suffix, value, unit="kWh", minutes=30, quality="A"):
    day = ",".join([str(value)] * (1440 // minutes))
    return (
        f"200,NMI1,E1E2B1Q1,1,{suffix},N1,S1,{unit},{minutes},\n300,20240115,{day},{quality},,,,\n"
    )


def nem12(*records):
    return "100,NEM12,202401170000,FROM,TO\n" + "".join(records) + "900\n"


def test_nem12_adds_a_meters_import_and_keeps_its_export_apart(read):
    text = nem12(
        channel("E1", 0.5, quality="V") + "400,1,46,A,,\n400,47,48,N,,\n",
        channel("E2", 100, "WH", minutes=15),
        channel("B1", 3),
        channel("Q1", 9, "kVArh"),
    )
    reading = read(text, zone="Australia/Sydney", **STANDARD)
    assert values(reading) == {f"{at:%F %R}": 0.7 for at in steps("2024-01-14 14:00", 46, 30)}
    assert column(read(text, **STANDARD | {"value": "export_kwh"}), "value") == [3] * 48


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nem12(channel("E1", 1).replace(",30,", ",15,")), "line 3: .* 96 numbers"),
        (nem12(channel("E1", 1, minutes=15).replace(",15,", ",30,")), "line 3: .* 48 numbers"),
        (nem12(channel("E1", 1))[:120], "line 3"),
        (nem12(channel("Q1", 1, "kVArh")), "no interval readings"),
        (nem12("300,20240115,A\n"), "not valid NEM12"),
        (nem12(channel("E1", 1, "litres")), "litres"),
    ],
    ids=["short day", "long day", "cut short", "reactive", "no meter", "unit"],
)
def test_bad_nem12(read, text, message):
    with refused(message):
        read(text, **STANDARD)


def entry(own, related, content):
    links = "".join(f'<link rel="related" href="{address}"/>' for address in related)
    up = f'<link rel="up" href="{own.rpartition("/")[0]}"/>'
    return f'<entry><link rel="self" href="{own}"/>{up}{links}<content>{content}</content></entry>'


def meter_reading(own, value, seconds=3600, **codes):
    fields = "".join(f"<e:{key}>{code}</e:{key}>" for key, code in ({"uom": 72} | codes).items())
    readings = "".join(
        f"<e:IntervalReading><e:timePeriod><e:duration>{seconds}</e:duration><e:start>"
        f"{1705276800 + n * seconds}</e:start></e:timePeriod><e:value>{value}</e:value>"
        "</e:IntervalReading>"
        for n in range(4)
    )
    reading_type = f"Type/{own.replace('/', '')}"
    return (
        entry(own, [f"{own}/Block", reading_type], "<e:MeterReading/>")
        + entry(f"{own}/Block/1", [], f"<e:IntervalBlock>{readings}</e:IntervalBlock>")
        + entry(reading_type, [], f"<e:ReadingType>{fields}</e:ReadingType>")
    )


def green_button(*meter_readings):
    points = (
        entry(f"Point/{name}", [f"Point/{name}/Reading"], f"<e:UsagePoint>{service}</e:UsagePoint>")
        for kind, name in enumerate(["house", "gas"])
        for service in [f"<e:ServiceCategory><e:kind>{kind}</e:kind></e:ServiceCategory>"]
    )
    namespaces = 'xmlns="http://www.w3.org/2005/Atom" xmlns:e="http://naesb.org/espi"'
    return f"<feed {namespaces}>{''.join([*points, *meter_readings])}</feed>"


def test_green_button_takes_the_finest_import_of_electricity(read):
    text = green_button(
        meter_reading("Point/house/Reading/1", 1_500_000, powerOfTenMultiplier=-3),
        meter_reading("Point/house/Reading/2", 700, flowDirection=19),
        meter_reading("Point/house/Reading/3", 800, flowDirection=4),
        meter_reading("Point/house/Reading/4", 36_000, seconds=86400),
        meter_reading("Point/house/Reading/5", 9e6, accumulationBehaviour=1),
        meter_reading("Point/gas/Reading/1", 5),
    )
    reading = read(zipped({"usage.xml": text, "style.xslt": "<xsl/>"}), **STANDARD)
    assert reading.rows.select("name", "value").rows() == [("house", 1.5)] * 4
    assert sorted(in_order(reading)) == steps("2024-01-15", 4)
    assert column(read(text, **STANDARD | {"value": "export_kwh"}), "value") == [0.7] * 4


def test_bad_green_button(read):
    with refused("no interval readings of electricity"):
        read(green_button(meter_reading("Point/gas/Reading/1", 5)), **STANDARD)
    with refused("not valid Green Button"):
        read(green_button(meter_reading("Point/house/Reading/1", 5))[:-30], **STANDARD)


def test_blocks_of_days_are_one_table_unless_they_cover_the_same_times(read):
    def block(day, value):
        return f"Data for period starting:,{day} 00:00 for 1 day\n" + hourly(
            "time,mw", [value] * 3, day
        )

    assert read(block("2024-01-15", 1) + block("2024-01-16", 2)).rows.height == 6
    with refused("line 7, so the file holds two tables"):
        read(block("2024-01-15", 1) + block("2024-01-15", 2))


def test_daily_files_of_totals_leave_no_gap_between_days(tmp_path):
    project = Project(tmp_path)
    project.configure(unit="kWh", load={"a": load_source("*.csv", cumulative=True)})
    for day in (1, 2):
        totals = [(at, 2 * (24 * day + at.hour)) for at in steps(f"2024-01-0{day}", 24)]
        project.write(f"{day}.csv", "time,mw", totals)
        project.store.build()
    assert project.rows("select load, quality, count(*) from clean.load group by all") == [
        (2, "observed", 47)
    ]


def test_the_newest_coarser_row_is_corrected_by_the_next(tmp_path):
    project = Project(tmp_path)
    project.configure(interval="15min", unit="kW", load={"a": load_source(unit="kWh")})
    rows = [(at, 1) for at in steps("2024-01-01", 24, 15)]
    for count in (1, 2, 3):
        project.write(
            "load.csv", "time,mw", rows + [(at, 4) for at in steps("2024-01-01 06:00", count)]
        )
        project.store.build()
    assert project.rows("select load, count(*) from clean.load group by all") == [(4, 36)]
