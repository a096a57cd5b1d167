"""One month at a desk, replayed through the command line. `docs/operating.md` is its runbook."""

from datetime import date, datetime, time
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from support import HOUR, Project, hours

ZONE = ZoneInfo("America/Chicago")
PROJECT = """
timezone = "America/Chicago"
events = "events.csv"

[load.zones]
path = "load.csv"
time = "time"
series = "zone"
value = "mw"
delay = "1h"

[total.all]
of = ["coast", "=west"]

[task.day_ahead]
issue = "09:00"
horizon = "tomorrow"

[output.bid]
path = "bids/{date}.csv"
query = '''
pivot (select series, printf('HE%02d', hour_ending) as hour, forecast from forecast)
on hour using sum(forecast) order by series'''

[output.sheet]
path = "sheets/bid.xlsx"
query = '''
select series, local_date, override, sum(forecast) as mwh
from forecast group by all order by series'''
"""
MODEL = "lightgbm:trees=10"
OUTAGE = ("coast", "2024-03-07 08:00", "2024-03-07 16:00", "add")
LATER_OUTAGE = ("coast", "2024-03-13", "2024-03-13", "add", -300, "", "{=1+1}")
# The events file as it is saved on some mornings.
EVENTS = {
    4: [(*OUTAGE, -800, "2024-03-05 14:00", "smelter")],
    7: [(*OUTAGE, -500, "", "smelter")],
    11: [(*OUTAGE, -500, "", "smelter"), LATER_OUTAGE],
}
MISSED, DEAD_FEED = 20, (23, 24)


def morning(day, hour=9, minute=0):
    return datetime.combine(date(2024, 3, day), time(hour, minute), ZONE)


class Desk(Project):
    def __init__(self, folder):
        super().__init__(folder)
        (self.folder / "featurestore.toml").write_text(PROJECT)
        self.save_events([])
        random, self.said = np.random.default_rng(0), {}
        self.load = [
            (
                at,
                zone,
                round(
                    size
                    * (1 + 0.2 * np.sin(at.astimezone(ZONE).hour / 4) + random.normal(0, 0.01)),
                    1,
                ),
            )
            for at in hours("2024-01-25", 70 * 24)
            for zone, size in (("coast", 9000), ("=west", 1000))
        ]

    def save_events(self, rows):
        self.write("events.csv", "series,start,end,action,value,announced,note", rows)

    def build(self, at, feed_until=None):
        published = [
            (start, zone, mw - 500 * (zone == "coast" and morning(7, 8) <= start < morning(7, 16)))
            for start, zone, mw in self.load
            if start + 2 * HOUR <= (feed_until or at)
        ]
        self.write("load.csv", "time,zone,mw", published)
        self.fs("build", "--at", at.isoformat())

    def forecast(self, name, at, *options, exits=0):
        self.said[name] = self.fs("forecast", "--at", at.isoformat(), *options, exits=exits)

    def stored(self, where):
        return self.store.sql(
            f"from forecasts where {where} order by forecast_id, series, target_at"
        )

    def bid(self, day):
        return pl.read_csv(self.folder / f"bids/2024-03-{day:02}.csv")


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("month"))
    desk.build(morning(1))
    desk.fs("train", "--model", MODEL)
    desk.fs("train", "--model", "ar")
    desk.said["shadow of itself"] = desk.fs("runs", "promote", 2, "--shadow", exits=2)
    desk.fs("runs", "promote", 1)
    steps = {
        8: ["promote", 2, "--shadow"],
        15: ["promote", 2],
        18: ["promote", 1],
        26: ["promote", 2, "--shadow"],
        28: ["retire", 2],
    }
    for day in range(1, 31):
        if day in EVENTS:
            desk.save_events(EVENTS[day])
        if day in steps:
            desk.fs("runs", *steps[day])
        if day == MISSED:
            desk.build(morning(day, 21, 1))
            desk.said["missed"] = desk.fs("check", exits=1)
            desk.forecast("late", morning(day, 21, 1))
            continue
        is_dead = day in DEAD_FEED
        desk.build(morning(day), morning(DEAD_FEED[0] - 1) if is_dead else None)
        desk.forecast(day, morning(day), exits=3 if is_dead else 0)
        if day in (MISSED + 1, DEAD_FEED[-1]):
            desk.said["check", day] = desk.fs("check", exits=int(is_dead))
        if day == 2:
            desk.forecast("tried", morning(day), "--run", 2)
            desk.forecast("looked", morning(day), "--run", 2, "--no-store")
        if day == 6:  # The outage shrinks in time for a second bid.
            desk.save_events(EVENTS[7])
            desk.build(morning(day, 9, 30))
            desk.forecast("changed", morning(day, 9, 30))
        if day == 12:
            desk.sheet = pl.read_excel(desk.folder / "sheets/bid.xlsx")
            desk.save_events(EVENTS[7])
            desk.build(morning(day, 9, 30))
            desk.forecast("cancelled", morning(day, 9, 30))
    return desk


def test_an_outage_is_bid_as_it_was_known(desk):
    rows = desk.stored("role = 'issued' and override is not null")
    change = (pl.col("forecast") - pl.col("model_forecast")).round(6)
    found = (
        rows.group_by("issued_at", "series", change, "override").len().sort("issued_at", "series")
    )
    assert found.rows() == [
        (at, series, size, note, count)
        for at, size, note, count in [
            (morning(6), -800, "smelter", 8),
            (morning(6, 9, 30), -500, "smelter", 8),
            (morning(12), -300, "{=1+1}", 24),
        ]
        for series in ("all", "coast")
    ]
    assert "are overridden: smelter" in desk.said[6].stderr


def test_a_replay_sees_the_outage_only_from_its_announcement(desk):
    def overridden(at):
        rows = desk.store.forecast(at=at, day="2024-03-07", store=False).filter(series="coast")
        return round((rows["forecast"] - rows["model_forecast"]).sum())

    times = [morning(5, 13, 59), morning(5, 14), morning(6), morning(6, 9, 30)]
    assert [overridden(at) for at in times] == [0, -6400, -6400, -4000]


def test_the_bid_is_the_forecast_of_record_and_adds_up(desk):
    for day in range(2, 32):
        issued = desk.stored(f"role = 'issued' and local_date = '2024-03-{day:02}'")
        issued = issued.filter(pl.col("forecast_id") == pl.max("forecast_id"))
        bid = desk.bid(day)
        assert bid["series"].to_list() == ["'=west", "all", "coast"]
        west, total, coast = numbers = bid.drop("series").to_numpy()
        assert numbers.shape[1] == (23 if day == 10 else 24)
        assert numbers.ravel() == pytest.approx(issued["forecast"].to_numpy(), abs=5e-4)
        assert total == pytest.approx(west + coast, abs=2e-3)
    assert desk.rows("select distinct unit from forecasts") == [("MW",)]
    assert desk.rows("select count(*), count(error) from outputs") == [(2 * 32, 0)]


def test_text_stays_text_in_a_workbook(desk):
    day = date(2024, 3, 13)
    assert desk.sheet.drop("mwh").rows() == [
        ("=west", day, None),
        ("all", day, "{=1+1}"),
        ("coast", day, "{=1+1}"),
    ]


def test_a_challenger_shadows_serves_and_is_rolled_back(desk):
    rows = desk.stored("true").select("role", "run_id", day=pl.col("scheduled_at").dt.day())
    found = rows.group_by("role", "run_id").agg(pl.col("day").unique().sort())
    days = {(role, run): days for role, run, days in found.rows()}
    assert days == {
        ("issued", 1): [*range(1, 15), *range(18, 31)],
        ("issued", 2): [15, 16, 17],
        ("shadow", 2): [2, *range(8, 15), 26, 27],
    }
    assert "is a shadow" in desk.said["tried"].stderr and "Not stored" in desk.said["looked"].stdout
    assert "cannot be a shadow" in desk.said["shadow of itself"].stderr
    assert "is not a shadow" in desk.fs("runs", "retire", 1, exits=2).stderr


def test_a_late_run_keeps_its_day_and_says_so(desk):
    assert (
        "This forecast is for Thursday 2024-03-21. It was made 12.0 hours after"
        in desk.said["late"].stderr
    )
    assert "for Saturday 2024-03-02, issued 2024-03-01 09:00 CST" in desk.said[1].stdout
    assert "This forecast is for" not in desk.said[1].stderr
    at = morning(20).isoformat()
    assert "was over" in desk.fs("forecast", "--at", at, "--for", "2024-03-19", exits=2).stderr
    assert "fs outlook" in desk.fs("forecast", "--at", at, "--for", "2024-04-19", exits=2).stderr


def test_the_alarm_rings_on_the_bad_days(desk):
    assert "(missed_issue)" in desk.said["missed"].stdout
    assert "(fallback)" in desk.said["check", DEAD_FEED[-1]].stdout
    assert "Serious findings: 0" in desk.said["check", MISSED + 1].stdout


def test_a_dead_feed_still_gives_a_bid_and_labels_it(desk):
    labelled = desk.stored("fallback is not null")
    assert set(labelled["local_date"].dt.day()) == {day + 1 for day in DEAD_FEED}
    usual = desk.bid(23).drop("series").to_numpy()
    assert desk.bid(25).drop("series").to_numpy() == pytest.approx(usual, rel=0.1)
