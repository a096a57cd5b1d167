"""How long a row stands for."""

import random
from datetime import timedelta

import pytest
from sources.helpers import column, in_order, refused, steps, table, utc


def at(clocks):
    return table(f"2024-01-15 {clock}" for clock in clocks.split())


def written(times, header="time,mw"):
    return table((f"{time:%F %T}" for time in times), header)


def test_missing_rows_are_not_a_coarser_cadence(read):
    assert column(read(at("12:00 08:00")), "seconds") == [3600, 3600]


@pytest.mark.parametrize(("minutes", "interval"), [(60, "1h"), (15, "15min"), (15, "1h")])
def test_half_of_the_rows_missing(read, minutes, interval):
    times = random.Random(1).sample(steps("2024-01-01", 4000, minutes), 2000)
    reading = read(written(times), interval=interval)
    assert set(column(reading, "seconds")) == {minutes * 60}
    assert reading.notes == []


def test_resolution_change(read):
    reading = read(at("00:00 01:00 01:15 01:30 01:45"))
    assert column(reading, "seconds") == [3600, 900, 900, 900, 900]
    assert "line 3: the resolution changes from 1h to 15min" in reading.notes[0]


def test_resolution_change_with_ending_stamps(read):
    reading = read(at("00:00 01:00 01:15 01:30 01:45 02:00"), stamps="end")
    assert in_order(reading) == steps("2024-01-14 23:00", 2) + steps("2024-01-15 01:00", 4, 15)


def test_lasting_change_to_a_coarser_resolution(read):
    times = steps("2024-01-01", 96, 15) + steps("2024-01-02", 24)
    assert column(read(written(times), interval="15min"), "seconds") == [900] * 96 + [3600] * 24


def test_stray_row_leaves_its_neighbours_alone(read):
    times = [*steps("2024-01-01", 12), utc("2024-01-01 05:30")]
    reading = read(written(times))
    assert column(reading, "seconds") == [3600] * 5 + [1800] * 2 + [3600] * 6
    assert reading.notes == []


def test_uneven_samples_last_until_the_next(read):
    text = at("00:00:00 00:05:00 00:10:00 00:15:00 00:17:30 00:20:00 00:30:00")
    assert column(read(text), "seconds") == [300, 300, 300, 150, 150, 300, 300]
    assert column(read(text, stamps="end"), "seconds") == [300, 300, 300, 300, 150, 150, 300]


def test_jittering_samples_do_not_cover_a_gap(read):
    jitter = random.Random(2)
    times = steps("2024-01-01", 40, 5) + steps("2024-01-02", 40, 5)
    times = [time + timedelta(seconds=jitter.randrange(20)) for time in times]
    assert all(280 <= seconds <= 310 for seconds in column(read(written(times)), "seconds"))


def test_each_series_has_its_own_cadence(read):
    rows = [f"{t:%F %R},a" for t in steps("2024-01-01", 8, 15)]
    rows += [f"{t:%F %R},b" for t in steps("2024-01-01", 8)]
    lengths = read(table(rows, "time,zone,mw"), series="zone").rows.select("name", "seconds")
    assert set(lengths.rows()) == {("a", 900), ("b", 3600)}


def test_short_file_takes_the_usual_cadence(read):
    assert column(read(at("08:00"), usual=900), "seconds") == [900]
    assert column(read(at("08:00 09:00"), interval="15min"), "seconds") == [900, 900]
    assert column(read(at("08:00 09:00"), interval="15min", usual=3600), "seconds") == [3600] * 2


def test_rows_too_coarse_for_the_interval(read):
    with refused('rows 1d apart, but the interval is "1h". Set interval = "1d"'):
        read(written(steps("2024-01-01", 30, 24 * 60)))
    with refused("rows 1d apart"):
        read(table(["2024-01-01", "2024-01-02"]))


@pytest.mark.parametrize("minutes", [10, 60, 180])
def test_weather_step_survives_specials_and_gaps(read, minutes):
    times = steps("2024-01-01 00:52", 60, minutes)
    times = times[:20] + times[30:] + [time + timedelta(minutes=7) for time in times[::6]]
    reading = read(written(times, "time,temp"), "weather", interval="15min")
    assert set(column(reading, "seconds")) == {minutes * 60}


def test_forecast_step_is_within_a_run(read):
    rows = [
        f"{issued:%F %R},{time:%F %R}"
        for issued in steps("2024-01-01", 3)
        for time in steps(f"{issued:%F %R}", 5, 180)
    ]
    reading = read(table(rows, "run,time,temp"), "weather_forecast", issued_at="run")
    assert column(reading, "seconds") == [10800] * 15


def steady_meter(lengths, stamps):
    """The rows of a meter at 4 kW, in kWh. A negative length is a row that is missing."""
    lines, start = ["time,mw"], utc("2024-01-01")
    for minutes in lengths:
        end = start + timedelta(minutes=abs(minutes))
        if minutes > 0:
            lines.append(f"{end if stamps == 'end' else start:%F %R},{minutes / 15}")
        start = end
    return "\n".join(lines)


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize(
    "lengths",
    [
        [15] * 24 + [60] * 12 + [15] * 24,
        [15] * 24 + [60] + [15] * 24,
        [15] * 24 + [30] * 4,
        [60] * 5 + [15] * 24,
        [60] * 5,
        [15] * 96 + [1440] + [15] * 24,
        [15] * 24 + [15, -45] * 12 + [15] * 24,
    ],
)
def test_energy_rows_of_mixed_lengths_give_the_same_power(read, lengths, stamps):
    text = steady_meter(lengths, stamps)
    rows = read(text, interval="15min", unit="kWh", stamps=stamps).rows.sort("valid_at")
    assert rows["seconds"].to_list() == [60 * minutes for minutes in lengths if minutes > 0]
    assert rows["valid_at"][0] == utc("2024-01-01")


def test_an_hourly_meter_in_a_table_of_quarter_hours(read):
    lines = [f"{at:%F %R},1,{'' if at.minute else 4}" for at in steps("2024-01-01", 24, 15)]
    text = "\n".join(["time,a,b", *lines])
    rows = read(text, interval="15min", unit="kWh", value=["a", "b"]).rows
    assert set(rows.select("name", "seconds").rows()) == {("a", 900), ("b", 3600)}
