"""The pages, as a file and served, in a real browser."""

import math
import re
import shutil
import socket
import threading
from contextlib import contextmanager
from datetime import timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright
from support import DAY_AHEAD, Project, hours, load_source, weather_source

from featurestore.report import contents
from featurestore.report.routes import pages
from featurestore.serving.app import create_app

ODD = '</template></script><img src="x" onerror="console.error(1)"> & <b>'
ZONE, TOKEN = "America/Chicago", "a token of enough characters"
TIMES = hours("2024-01-01 06:00", 50 * 24)
PICTURES = [
    *("Models compared", "The split", "Forecast against actual", "Forecast fan", "Calibration"),
    *("Bias by hour and season", "Permutation importance", "Principal components"),
    *("Feature correlations", "Load and temperature over time", "Load by hour", "Load by month"),
    *("Load by weekday and season", "Load against temperature", "Autocorrelation"),
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@contextmanager
def opened(browser, address, width=1300):
    """The page, which must have no error and ask nothing of any other place."""
    page, complaints = browser.new_page(viewport={"width": width, "height": 800}), []
    own = address.partition("#")[0]
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.route(
        lambda url: not url.startswith(own),
        lambda route: (complaints.append(route.request.url), route.abort()),
    )
    page.goto(address)
    yield settled(page)
    assert [text for text in complaints if not re.search("status of 40[14]", text)] == []
    page.close()


def settled(page):
    page.evaluate("new Promise(done => setTimeout(done, 30))")  # For a new address to be noticed.
    expect(page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
    return page


def go(page, tab):
    page.get_by_role("link", name=tab, exact=True).click()
    return settled(page)


def chart(page, title, part="data"):
    return page.get_by_role("img", name=title).first.evaluate(f"chart => chart.{part}")


def traces(page, title):
    return {trace["name"]: trace for trace in chart(page, title)}


def listed(page):
    return page.locator("#series tbody a:visible").all_inner_texts()


def built(project, names, times=TIMES, **keys):
    """Later series are larger, and earlier ones noisier."""
    project.configure(ZONE, load={"all": load_source(series="zone")}, **{"task": DAY_AHEAD} | keys)
    rows = [
        (name, t, round(100 * size * (3 + math.sin(n / 3.82)) + 30 * math.sin(n / 17), 1))
        for size, name in enumerate(names, 1)
        for n, t in enumerate(times)
    ]
    project.write("load.csv", "zone,time,mw", rows)
    project.write(
        "weather.csv", "time,temp", [(t, 5 * math.sin(n / 17)) for n, t in enumerate(times)]
    )
    project.fs("build")
    return project


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Two zones and their total. Run 1 serves, run 2 shadows, and one zone has an outage."""
    project = Project(tmp_path_factory.mktemp("desk"))
    outage = ["plain", "2024-02-20 08:00", "2024-02-20 12:00", "add", -50, "2024-02-18", ODD]
    project.write("events.csv", "series,start,end,action,value,announced,note", [outage])
    keys = {"weather": {"w": weather_source()}, "total": {"system": {"of": ["plain", ODD]}}}
    built(project, ["plain", ODD], events="events.csv", **keys)
    for model in ("blend", "last_week"):
        project.fs("train", "--model", model, "--test-to", "2024-02-17")
    project.fs("runs", "promote", 1)
    project.fs("runs", "promote", 2, "--shadow")
    project.store.forecast(at="2024-02-20 00:00", day="2024-02-20")
    return project


@pytest.fixture(scope="module")
def file(desk):
    return desk.store.report(run=1).as_uri()


@pytest.fixture(scope="module")
def server(desk):
    app = create_app(desk.store.file, TOKEN, [pages(desk.store.file, desk.store.resources)])
    running = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (thread := threading.Thread(target=running.run, args=[[listener]])).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        running.should_exit = True
        thread.join()


def test_it_opens_on_the_issued_forecast_of_the_total(desk, file, browser):
    query = (
        "select forecast from forecasts where series = 'system' and role = '{}' order by target_at"
    )
    [(peak, peak_at, odds)] = desk.rows(
        "select peak, peak_at, p_above from forecast_days where series = 'system' and forecast_id = 1"
    )
    with opened(browser, file) as page:
        drawn = traces(page, "Forecast and recent actuals")
        for role, name in (("issued", "Forecast"), ("shadow", "Shadow: run 2's last_week")):
            stored = [value for (value,) in desk.rows(query.format(role))]
            assert drawn[name]["y"] == pytest.approx(stored, rel=1e-4)
        assert drawn["Forecast"]["x"][0] == "2024-02-20 00:00"
        assert drawn["Actual"]["x"][-1] == "2024-02-19 23:00"
        assert drawn["10-90%"]["fillcolor"] != drawn["5-95%"]["fillcolor"]
        tiles = page.inner_text(".tiles")
        assert f"{peak_at.astimezone(ZoneInfo(ZONE)):%H:%M} CST" in tiles and f"{odds:.0%}" in tiles
        said = re.search(r"([\d,.]+) MW\n", tiles)[1]
        assert float(said.replace(",", "")) == pytest.approx(peak, abs=0.5)
        assert ZONE in page.inner_text("#forecast .chart")


def test_any_series_opens_from_the_table_and_its_name_stays_text(file, browser):
    with opened(browser, file) as page:
        assert listed(page) == ["system", ODD, "plain"]
        page.get_by_role("button", name="Test MAPE").click()
        assert listed(page)[0] == "plain"
        page.fill("#series input", "onerror")
        assert listed(page) == [ODD]
        page.click("#series tbody tr:visible")
        assert settled(page).inner_text("#forecast h2") == ODD
        link = page.url
    with opened(browser, link) as page:
        assert page.inner_text("#forecast h2") == ODD
        page.get_by_role("link", name="plain").click()
        assert ODD in settled(page).inner_text("#forecast .alert >> text=Override on 4 of 24")
        assert "Before overrides" in traces(page, "Forecast and recent actuals")
        assert page.locator("img").count() == 0


def test_the_backtest_draws_everything_on_a_phone_and_on_paper(desk, file, browser):
    query = "select avg(mae) from scores where run_id = 1 and model = 'blend' and kind = 'series'"
    [(error,)] = desk.rows(query)
    with opened(browser, f"{file}#backtest?series={quote(ODD)}", width=390) as page:
        said = re.search(r"is blend. It misses by ([\d.]+) MW", page.inner_text("#verdict"))[1]
        assert float(said) == pytest.approx(error, rel=0.01)
        assert set(PICTURES) <= set(page.locator("figcaption b").all_inner_texts())
        assert "`" not in page.inner_text("body")
        worst = traces(page, "Worst day 1")
        assert (
            worst["Actual"]["x"][0].endswith(" 00:00") and "MW" in worst["Actual"]["hovertemplate"]
        )
        assert "°C" in worst["Temperature"]["hovertemplate"]
        means = desk.rows(
            "select avg(load) from readings where series like '<%' group by hour order by hour"
        )
        drawn = traces(page, "Load by hour")["Mean"]["y"]
        assert drawn == pytest.approx([mean for (mean,) in means], rel=1e-4)
        cut = "cells => cells.filter(c => c.scrollWidth > c.clientWidth).length"
        assert page.eval_on_selector_all("td", cut) == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        page.emulate_media(media="print")
        expect(page.locator("figure").first).to_have_css("break-inside", "avoid")
        expect(page.locator("#verdict svg").first).to_have_attribute("width", "700")


def test_the_catalog_has_queries_that_run(desk, file, browser):
    with opened(browser, f"{file}#features") as page:
        assert page.locator(".catalog tbody tr").count() == len(desk.store.catalog())
        for name in ("load_latest", "load_lag_7d"):
            row = page.locator("tr", has=page.get_by_text(name, exact=True))
            assert desk.store.sql(row.locator(".query code").inner_text())[name].count()
            assert "for Mon 2024-02-19 23:00 CST" in row.inner_text()


def test_served_pages_need_the_token_and_follow_new_forecasts(desk, server, browser):
    with opened(browser, server) as page:
        assert "plain" not in page.content().replace("plain HTTP", "")
        page.fill("[type=password]", TOKEN)
        page.keyboard.press("Enter")
        assert "Issued Tue 2024-02-20 00:00 CST" in settled(page).inner_text("#forecast")
        assert f"{len(desk.store.check().findings)} warnings" in page.inner_text("#alarm")
        desk.store.forecast(at="2024-02-20 10:00")
        page.reload()
        assert "Issued Tue 2024-02-20 10:00 CST" in settled(page).inner_text("#forecast")
        assert "issued by run 1's blend" in go(page, "Backtest and data").inner_text("#verdict")
        assert "needs a year of load" in go(page, "Outlook").inner_text("#outlook")
        page.goto(f"{server}#now?series=plan")
        assert 'Did you mean "plain"' in settled(page).inner_text("#forecast")
        page.goto(f"{server}docs")
        assert "GET /catalog" in page.inner_text("main")


def test_the_reader_chooses_the_lead_and_a_baseline_may_win(project, browser):
    task = {"week": {"issue": "09:00", "horizon": "168h", "test_from": "2024-02-05"}}
    built(project, ["a"], task=task)
    rows = project.store.train(models=["last_week"]).predictions.filter(model="last_week")
    [(best,)] = project.rows("select arg_min(model, mae) from scores")
    assert best != "last_week"
    with opened(browser, f"{project.store.report().as_uri()}#backtest") as page:
        assert f"The best model is {best}." in page.inner_text("#verdict")
        for first in (144, 0):
            page.select_option("select", label=f"Issued at 09:00, {first} to {first + 23} h ahead")
            errors = {}
            for row in rows.iter_rows(named=True):
                if 0 <= (row["target_at"] - row["issued_at"]) / timedelta(hours=1) - first < 24:
                    day = row["target_at"].astimezone(ZoneInfo(ZONE)).date()
                    errors.setdefault(day, []).append(abs(row["forecast"] - row["actual"]))
            worst = max(errors, key=lambda day: sum(errors[day]) / len(errors[day]))
            assert f"Worst day 1: {worst:%a %F}" in settled(page).inner_text("#errors")


def test_a_full_file_keeps_the_worst_series_and_says_so(project, browser, monkeypatch):
    task = {"daily": {"issue": "00:00", "horizon": "24h", "resolution": "1d"}}
    names = [f"feeder {n}" for n in range(30)]
    built(project, names, task=task).fs("train", "--model", "persistence")
    monkeypatch.setattr(contents, "MOST_BYTES", 5_100_000)
    path = project.store.report(series=["feeder 20"])
    assert path.stat().st_size <= 5_100_000
    worst = project.rows("select series from scores where model = 'persistence' order by mape desc")
    with opened(browser, f"{path.as_uri()}#backtest") as page:
        first, *others = listed(page)
        assert first == "feeder 20" and 0 < len(others) < 29
        assert set(others) == {name for (name,) in worst[: len(others)]}
        assert f"these {len(others) + 1} of 30 series" in page.inner_text("#series")
        assert "MWh" in page.inner_text("#verdict") and chart(page, "Error across the series")
        # Every series has gone stale, which takes one line among the findings.
        assert page.locator(".finding").count() < 5
    assert 'Did you mean "feeder' in project.fs("report", "--series", "feder 3", exits=2).stderr


def test_without_a_run_it_shows_the_data_and_the_outlook(project, browser):
    built(project, ["a"], hours("2023-01-01 06:00", 400 * 24))
    months = project.store.outlook(first="2024-03-01", last="2025-02-28", by="month").rows
    with opened(browser, project.store.report().as_uri()) as page:
        assert "No forecast has been issued yet" in page.inner_text("#forecast")
        assert "no run yet" in go(page, "Backtest and data").inner_text("#verdict")
        assert page.inner_text("#load h2") == "Load of a"
        drawn = traces(go(page, "Outlook"), "Monthly peak")["10-90%"]
        assert drawn["x"][0] == "Mar"
        assert drawn["y"] == pytest.approx(months["peak_q90"].to_list(), rel=1e-4)
