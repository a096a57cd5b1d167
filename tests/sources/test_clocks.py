"""Local clocks, and the hours that they skip and repeat."""

from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from sources.helpers import CHICAGO, NEW_YORK, column, in_order, refused, steps, table, utc, values


def day(date, clocks):
    return table(f"{date} {clock}" for clock in clocks.split())


def numbered(date, numbers):
    return table((f"{date},{number}" for number in numbers), "date,hour,mw")


def test_repeated_hour_follows_file_order(read):
    reading = read("time,mw\n2023-11-05 01:00,90\n2023-11-05 01:00,88\n", zone=NEW_YORK)
    assert values(reading) == {"2023-11-05 05:00": 90, "2023-11-05 06:00": 88}
    assert reading.notes == []


def test_repeated_hour_in_a_file_with_the_newest_row_first(read):
    reading = read(day("2023-11-05", "03:00 02:00 01:00 01:00 00:00"), zone=NEW_YORK)
    assert in_order(reading) == steps("2023-11-05 04:00", 5)[::-1]


def test_repeated_hour_is_counted_within_each_series(read):
    rows = [f"2023-11-05 01:00,{name}" for name in "abab"]
    reading = read(table(rows, "time,zone,mw"), zone=NEW_YORK, series="zone")
    first, second = steps("2023-11-05 05:00", 2)
    assert in_order(reading) == [first, first, second, second]


def test_blank_first_pass_still_counts(read):
    reading = read("time,mw\n2023-11-05 01:00,\n2023-11-05 01:00,88\n", zone=NEW_YORK)
    assert values(reading) == {"2023-11-05 06:00": 88}


def test_sample_that_only_the_second_pass_has(read):
    reading = read(day("2023-11-05", "01:00 01:30 01:00 01:15 01:30"), zone=NEW_YORK)
    assert values(reading)["2023-11-05 06:15"] == 4


def test_repeated_hour_that_appears_once_is_the_first(read):
    reading = read(day("2023-11-05", "00:00 01:00 02:00"), zone=NEW_YORK)
    assert [at.hour for at in in_order(reading)] == [4, 5, 7]
    assert 'line 3: "2023-11-05 01:00" came twice' in reading.notes[0]


@pytest.mark.parametrize("clocks", ["01:00 02:00 04:00", "01:00 03:00 04:00"])
def test_two_spellings_of_spring(read, clocks):
    reading = read(day("2023-03-12", clocks), zone=CHICAGO, stamps="end")
    assert in_order(reading) == steps("2023-03-12 06:00", 3)


@pytest.mark.parametrize("clocks", ["01:00 02:00 02:00 03:00", "01:00 01:00 02:00 03:00"])
def test_two_spellings_of_autumn(read, clocks):
    reading = read(day("2023-11-05", clocks), zone=CHICAGO, stamps="end")
    assert in_order(reading) == steps("2023-11-05 05:00", 4)


def test_flag_on_the_repeated_hour_outranks_file_order(read):
    rows = [f"11/05/2023 {clock}" for clock in ("01:00", "02:00 DST", "02:00", "03:00")]
    reading = read(table(rows), zone=CHICAGO, stamps="end", time_format="month-first")
    assert column(reading, "value") == [1, 3, 2, 4]


def test_flag_on_all_of_summer_marks_the_first_pass(read):
    rows = [f"2023-11-05 {c}" for c in ("00:00,Y", "01:00,N", "01:00,Y", "02:00,N")]
    reading = read(table(rows, "time,dst,mw"), zone=NEW_YORK, time=["time", "dst"])
    assert column(reading, "value") == [1, 3, 2, 4]


def test_zone_column_outranks_file_order(read):
    rows = ["2023-11-05 01:00,EST", "2023-11-05 01:00,EDT"]
    reading = read(table(rows, "time,tz,mw"), zone=NEW_YORK, time=["time", "tz"])
    assert values(reading) == {"2023-11-05 05:00": 2, "2023-11-05 06:00": 1}


def test_abbreviation_of_another_zone_is_refused(read):
    with refused('line 2: "2024-01-15 08:00 PST" names a zone that is not America/New_York'):
        read(table(["2024-01-15 08:00 PST"]), zone=NEW_YORK)


def test_an_hour_that_never_was(read):
    with refused(r'line 3: "2024-03-10 02:00" never happened.*"Etc/GMT\+5".*dst = "padded"'):
        read(day("2024-03-10", "01:00 02:00 03:00"), zone=NEW_YORK)


def test_blank_row_for_the_skipped_hour_is_harmless(read):
    text = "time,mw\n2024-03-10 01:00,1\n2024-03-10 02:00,\n2024-03-10 03:00,2\n"
    assert in_order(read(text, zone=NEW_YORK)) == steps("2024-03-10 06:00", 2)


@pytest.mark.parametrize(
    ("stamps", "clocks"), [("start", "00:00 01:00 02:00 03:00"), ("end", "01:00 02:00 03:00 04:00")]
)
def test_padded_days(read, stamps, clocks):
    spring = read(day("2024-03-10", clocks), zone=NEW_YORK, stamps=stamps, dst="padded")
    assert values(spring) == {"2024-03-10 05:00": 1, "2024-03-10 06:00": 2, "2024-03-10 07:00": 4}
    autumn = read(day("2024-11-03", clocks), zone=NEW_YORK, stamps=stamps, dst="padded")
    assert [at.hour for at in in_order(autumn)] == [4, 5, 7, 8]
    assert set(column(autumn, "seconds")) == {3600}
    assert autumn.notes == []


@pytest.mark.parametrize(
    ("date", "numbers", "start"),
    [
        ("2023-11-05", range(1, 26), "2023-11-05 05:00"),
        ("2023-11-05", [1, 2, *range(2, 25)], "2023-11-05 05:00"),
        ("2023-03-12", range(1, 24), "2023-03-12 06:00"),
        ("2023-03-12", [1, 2, *range(4, 25)], "2023-03-12 06:00"),
        ("2023-03-12", [1, 2, 4, 5], "2023-03-12 06:00"),
    ],
)
def test_numbered_hours(read, date, numbers, start):
    reading = read(numbered(date, numbers), zone=CHICAGO, time=["date", "hour"], stamps="end")
    assert in_order(reading) == steps(start, len(numbers))


def test_hour_25_on_a_day_of_24(read):
    with refused('line 26: "2023-11-06 25" is not among that day\'s periods'):
        read(numbered("2023-11-06", range(1, 26)), time=["date", "hour"], stamps="end")


def test_hour_24_cannot_start_an_interval(read):
    with refused('numbered from 1 need "end"'):
        read(numbered("2023-11-06", range(1, 25)), time=["date", "hour"])
    with refused('line 3: "2024-01-15 24:00" ends a day.*stamps = "end"'):
        read(day("2024-01-15", "23:00 24:00"))


@pytest.mark.parametrize(
    ("date", "count", "start"),
    [("2019-03-31", 46, "2019-03-31 00:00"), ("2019-10-27", 50, "2019-10-26 23:00")],
)
def test_settlement_periods(read, date, count, start):
    text = numbered(date, range(1, count + 1)).replace("hour", "period")
    reading = read(text, zone="Europe/London", time=["date", "period"])
    assert in_order(reading) == steps(start, count, minutes=30)
    assert set(column(reading, "seconds")) == {1800}


def test_part_of_a_day_of_periods_takes_the_usual_length(read):
    text = numbered("2019-01-15", [1, 2, 3]).replace("hour", "period")
    reading = read(text, time=["date", "period"], usual=1800)
    assert in_order(reading) == steps("2019-01-15 00:00", 3, minutes=30)


def test_daily_rows_are_local_days(read):
    reading = read(table(["2024-03-30", "2024-03-31", "2024-04-01"]), "load", "Europe/Berlin", "1d")
    assert column(reading, "seconds") == [86400, 82800, 86400]
    assert in_order(reading)[1] == utc("2024-03-30 23:00")


def test_a_day_whose_midnight_was_skipped(read):
    text = table(["2018-11-03", "2018-11-04", "2018-11-05"])
    reading = read(text, zone="America/Sao_Paulo", interval="1d")
    assert in_order(reading)[1] == utc("2018-11-04 03:00")
    assert column(reading, "seconds") == [86400, 82800, 86400]


def test_weather_is_never_shifted(read):
    header = "date," + ",".join(f"h{hour}" for hour in range(1, 25))
    text = f"{header}\n2024-01-15,{','.join(map(str, range(1, 25)))}\n"
    reading = read(text, "weather", time="date", temperature="h1..h24", stamps="end")
    assert in_order(reading) == steps("2024-01-15 01:00", 24)


def test_ambiguous_publication_time_is_the_later(read):
    text = "time,seen,mw\n2023-11-05 00:00,2023-11-05 01:30,5\n"
    reading = read(text, zone=NEW_YORK, available_at="seen")
    assert column(reading, "stated_at") == [utc("2023-11-05 06:30")]


@pytest.mark.parametrize("way", ["oldest first", "newest first", "by the clock", "summer flag"])
@pytest.mark.parametrize(("minutes", "stamps"), [(60, "start"), (30, "start"), (60, "end")])
def test_no_window_of_a_rolling_export_misplaces_a_value(read, minutes, stamps, way):
    starts = steps("2024-11-03 03:00", 6 * 60 // minutes, minutes)
    shift = timedelta(minutes=minutes if stamps == "end" else 0)
    clocks = [(start + shift).astimezone(ZoneInfo(NEW_YORK)) for start in starts]
    rows = [f"{at:%F %R},{'Y' if at.dst() else 'N'},{i}" for i, at in enumerate(clocks)]
    time = ["time", "dst"] if way == "summer flag" else "time"
    for size in (1, 4 * 60 // minutes):
        for first in range(len(rows) - 1):
            window = rows[first : first + size]
            if way == "by the clock":
                window.sort(key=lambda row: row[:16])
            text = "\n".join(["time,dst,mw", *(window[::-1] if way == "newest first" else window)])
            found = read(text, zone=NEW_YORK, time=time, stamps=stamps, usual=60 * minutes).rows
            assert found["valid_at"].to_list() == [starts[int(i)] for i in found["value"]], window
            assert size == 1 or found.height == len(window)


def test_a_day_of_hours_ending_may_open_with_the_repeated_hour_once(read):
    clocks = " ".join(f"{hour:02}:00" for hour in range(1, 25))
    reading = read(day("2024-11-03", clocks), zone=NEW_YORK, stamps="end")
    assert [at.hour for at in in_order(reading)[:3]] == [4, 5, 7]


def test_both_passes_with_their_own_times_of_publication(read):
    rows = [f"2024-11-03 0{h}:00,2024-11-03T0{5 + i}:10Z" for i, h in enumerate((0, 1, 1, 2))]
    reading = read(table(rows, "time,seen,mw"), zone=NEW_YORK, available_at="seen")
    assert in_order(reading) == steps("2024-11-03 04:00", 4)


def test_hours_2a_and_2b(read):
    reading = read(day("2024-10-27", "01:00 2B:00 2A:00 03:00"), zone="Europe/Berlin")
    assert column(reading, "value") == [1, 3, 2, 4]
