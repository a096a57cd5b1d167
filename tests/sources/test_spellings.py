"""Ways to write a time."""

import pytest
from sources.helpers import in_order, refused, steps, table, utc


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-15 13:30",
        "2024-01-15T13:30:00.000",
        "2024-01-15T12:30Z",
        "2024-01-15 07:30:00-05:00",
        "2024-01-15 18:00:00 +0530",
        "2024-01-15 12:30 UTC",
        "2024-01-15 14:30 GMT+2",
        "2024/1/15 13:30",
        "15.01.2024 13:30",
        "15.01.24 13.30",
        "1/15/2024 1:30:00 PM",
        "1/15/24 1:30 p.m.",
        "15-JAN-2024 13:30",
        "15 Jan 2024 13:30",
        "15Jan2024:13:30:00",
        "Monday, January 15, 2024 1:30 PM",
        "15/01/2024 13h30",
        "20240115 1330",
        "20240115T133000",
        "202401151330",
        "15.01.2024 13:30 - 15.01.2024 14:30",
        "15/01/2024 13:30 (CET) - 15/01/2024 14:30 (CET)",
        "2024-01-15T12:30Z/2024-01-15T13:30Z",
        "45306.5625",
        "45306.562499999",
        "2024-01-15 13:29:59.997",
        "1705321800",
        "1705321800000",
        " 2024-01-15  13:30 ",
    ],
)
def test_one_instant(read, text):
    assert in_order(read(table([f'"{text}"']), zone="Europe/Paris")) == [utc("2024-01-15 12:30")]


def test_twelve_am_is_midnight(read):
    reading = read(table(["1/15/2024 12:00 AM", "1/15/2024 12:00 PM"]))
    assert in_order(reading) == [utc("2024-01-15 00:00"), utc("2024-01-15 12:00")]


def test_midnight_saved_as_a_date_alone(read):
    reading = read(table(["2024-01-14 23:00", "2024-01-15", "2024-01-15 01:00"]))
    assert in_order(reading) == steps("2024-01-14 23:00", 3)


def test_ranges_without_spaces_are_not_offsets(read):
    text = table(["2024-01-15,05:00-06:00", "2024-01-15,06:00-07:00"], "date,span,mw")
    assert in_order(read(text, time=["date", "span"], stamps="end")) == steps("2024-01-15 05:00", 2)


def test_clock_times_that_lost_their_zeros(read):
    text = table([f"2024-01-15,{clock}" for clock in (0, 30, 100, 130)], "date,clock,mw")
    assert in_order(read(text, time=["date", "clock"])) == steps("2024-01-15", 4, minutes=30)


def test_midnight_in_the_last_column_ends_the_day(read):
    ends = steps("2024-01-15 00:30", 48, minutes=30)
    text = (
        f"time,{','.join(f'{end:%R}' for end in ends)}\n2024-01-15,{str(list(range(48)))[1:-1]}\n"
    )
    reading = read(text, value="00:30..00:00", stamps="end")
    assert in_order(reading) == steps("2024-01-15", 48, minutes=30)


def test_calendar_columns(read):
    text = table(["2024,1,15,8,0", "2024,1,15,8,30"], "y,m,d,h,min,mw")
    reading = read(text, time=["y", "m", "d", "h", "min"])
    assert in_order(reading) == steps("2024-01-15 08:00", 2, minutes=30)


def test_one_date_settles_the_order_for_all(read):
    assert in_order(read(table(["01/02/2024 00:00", "13/02/2024 00:00"])))[0] == utc("2024-02-01")
    assert in_order(read(table(["01/02/2024 00:00", "02/13/2024 00:00"])))[0] == utc("2024-01-02")


@pytest.mark.parametrize("text", ["01/02/2024 00:00", "24-01-15 00:00"])
def test_order_that_nothing_settles(read, text):
    with refused(f'line 2: "{text}" could be .* time_format'):
        read(table([text]))


def test_orders_that_contradict(read):
    with refused("line [23].*another order"):
        read(table(["13/02/2024 00:00", "02/14/2024 00:00"]))


@pytest.mark.parametrize(
    ("time_format", "text"),
    [
        ("day-first", "01/02/2024 00:00"),
        ("month-first", "02/01/2024 00:00"),
        ("%d/%m/%Y %H:%M", "01/02/2024 00:00"),
        ("%d/%m/%Y %H:%M", "1/2/2024 0:00:00"),
        ("%y-%m-%d %H:%M", "24-02-01 00:00"),
        ("%H:%M on %j of %Y", "00:00 on 032 of 2024"),
    ],
)
def test_time_format(read, time_format, text):
    assert in_order(read(table([text]), time_format=time_format)) == [utc("2024-02-01")]


@pytest.mark.parametrize("time_format", ["DD/MM/YYYY", "%Q"])
def test_time_format_that_is_none(read, time_format):
    with refused("time_format"):
        read(table(["01/02/2024 00:00"]), time_format=time_format)


@pytest.mark.parametrize(
    "text", ["2024-02-30 00:00", "2024-01-15 25:00", "2024-01-15 08:61", "soon", "15/01 08:00"]
)
def test_unreadable_time_names_its_line(read, text):
    with refused(f'data.csv, line 3: "{text}" is not a time'):
        read(table(["2024-01-15 00:00", text, "2024-01-15 02:00"]))


@pytest.mark.parametrize(
    ("year", "cause"),
    [(2202, "outside the years"), (9999, "outside"), (1970, "more than 50 years")],
)
def test_stray_year(read, year, cause):
    with refused(f'line 3: "{year}-01-15 01:00" .*{cause}'):
        read(table(["2024-01-15 00:00", f"{year}-01-15 01:00", "2024-01-15 02:00"]))


@pytest.mark.parametrize(
    "written",
    [
        *("15 mars 2024 20h00", "vendredi 15 mars 2024 à 20 h 00", "15. März 2024, 20:00 Uhr"),
        *("Fr., 15.03.2024 20 Uhr", "15. Mrz 24 20:00", "15 de marzo de 2024 8:00 p. m."),
        *("15-mrt-2024 20:00", "15 marca 2024 20:00", "15. maaliskuuta 2024 klo 20.00"),
        *("15 марта 2024 20:00", "2024年3月15日 20:00", "15/03/2024 20h00 - 21h00"),
    ],
)
def test_other_languages(read, written):
    assert in_order(read(f"time;mw\n{written};1\n")) == [utc("2024-03-15 20:00")]


def test_a_foreign_month_is_not_the_english_one_that_it_begins_like(read):
    reading = read("time;mw\n15. marraskuuta 2024 20:00;1\n1er août 2024 20:00;2\n")
    assert [at.month for at in in_order(reading)] == [11, 8]
